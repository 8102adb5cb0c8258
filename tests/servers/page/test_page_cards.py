"""The web page: deciding on requests."""

import re

from browsing import ends_with, press, scroll_up, send, type_in, write
from command import results_sent
from playwright.sync_api import expect
from scripted import call, calls, say

pytest_plugins = ["browsing"]


def test_an_approval_shows_its_diff_and_survives_a_refresh_with_its_edit(site, visit):
    (site.folder / "edited.txt").write_text("old\n")
    site.provider.add(call("edit_file", path="edited.txt", old="old", new="new"), say("Changed."))
    page = visit()
    send(page, "Change it")
    expect(page.locator(".diff .removed")).to_have_text("-old")
    expect(page.locator(".diff .added")).to_have_text("+new")
    press(page, "Edit")
    type_in(page.get_by_label("new").last, "mine")
    type_in(page.locator("#message"), "half a thought")
    page.reload()
    expect(page.locator("#message")).to_have_value("half a thought")
    assert (site.folder / "edited.txt").read_text() == "old\n"
    press(page, "Approve with changes")
    ends_with(page, "Changed.")
    assert (site.folder / "edited.txt").read_text() == "mine\n"


def test_requests_are_decided_one_at_a_time_or_all_at_once(site, visit):
    site.provider.add(calls(*(write(f"{name}.txt") for name in "abcd")), say("Three of four."))
    page = visit()
    send(page, "Write four files")
    cards = page.locator(".card")
    press(cards.nth(1), "Approve")
    expect(cards).to_have_count(3)
    expect(page.locator("#status")).to_have_attribute("data-phase", "paused")
    assert [file.name for file in site.folder.glob("?.txt")] == ["b.txt"]
    press(cards.first, "Reject")
    page.keyboard.type("not that one\n")
    expect(cards).to_have_count(2)
    press(page, "Approve all")
    ends_with(page, "Three of four.")
    assert sorted(file.stem for file in site.folder.glob("?.txt")) == ["b", "c", "d"]
    assert "not that one" in results_sent(site.provider)[0]
    expect(page.locator(".call .state")).to_contain_text(["Declined", "Done", "Done", "Done"])


def test_an_edit_that_is_refused_says_why_and_can_be_put_right(site, visit):
    site.provider.add(call("pay", amount=5), say("Paid."))
    page = visit(expected=[422])
    send(page, "Pay")
    press(page, "Edit")
    amount = page.get_by_label("amount")
    type_in(amount, "{")
    assert amount.evaluate("field => field.validationMessage") == "This must be valid JSON."
    type_in(amount, '"plenty"')
    press(page, "Approve with changes")
    expect(page.get_by_role("alert")).to_contain_text("amount")
    type_in(amount, "3")
    press(page, "Approve with changes")
    ends_with(page, "Paid.")
    assert results_sent(site.provider)[0].endswith("paid 3")


def test_a_question_and_an_approval_need_only_the_keyboard(site, visit):
    site.provider.add(call("ask_user", question="Which name?"), calls(write("keys.txt")), say("Written."))
    page = visit()
    expect(page.locator("#message")).to_be_focused()
    page.keyboard.type("Ask me\n")
    expect(page.get_by_label("Your answer")).to_be_focused()
    page.keyboard.type("keys\n")
    expect(page.locator(".card.approval")).to_be_visible()
    for key in ("Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    ends_with(page, "Written.")
    assert (results_sent(site.provider)[0], (site.folder / "keys.txt").exists()) == ("keys", True)


def test_an_approval_spells_out_characters_that_could_disguise_it(site, visit):
    site.provider.add(calls(write("plain\u202etxt.sh", "safe\x1b[2K\u200b\rhidden\n")))
    page = visit()
    send(page, "Write")
    expect(page.locator(".diff .added").first).to_contain_text("+safeU+001B[2KU+200B")
    expect(page.locator(".card > p mark")).to_have_text("U+202E")
    assert not re.search("[\u202e\x1b\u200b\r]", page.locator(".card").text_content())


def test_approve_all_counts_what_was_entered_on_each_card(site, visit):
    (site.folder / "keep.txt").write_text("precious")
    removal = ("run_command", {"command": "rm keep.txt"})
    site.provider.add(calls(write("first.txt"), removal, ("pay", {"amount": 81}), write("last.txt")), say("As told."))
    page = visit()
    send(page, "Do four things")
    edited, rejected, mistyped, restored = (page.locator(".card").nth(at) for at in range(4))
    for card, argument, text in ((edited, "content", "mine"), (mistyped, "amount", "{"), (restored, "content", "no")):
        press(card, "Edit")
        type_in(card.get_by_label(argument), text)
    press(restored, "Cancel")
    press(rejected, "Reject")
    page.keyboard.type("I need it")
    page.reload()
    press(page, "Approve all")
    expect(mistyped.get_by_label("amount")).to_be_focused()
    type_in(mistyped.get_by_label("amount"), "82")
    press(page, "Approve all")
    ends_with(page, "As told.")
    held = [(site.folder / f"{name}.txt").read_text() for name in ("first", "keep", "last")]
    _, refusal, payment, _ = results_sent(site.provider)
    assert (held, "I need it" in refusal, payment.endswith("paid 82")) == (["mine", "precious", "one\n"], True, True)


def alike(names):
    return calls(*(("write_file", {"content": "x" * 600, "path": name}) for name in names))


def test_calls_that_begin_alike_keep_their_own_drafts_when_put_off(site, visit):
    names = ["alike-1.txt", "alike-2.txt", "alike-3.txt"]
    site.provider.add(alike(names), say("Apart."))
    page = visit()
    send(page, "Write three")
    cards = page.locator(".card")
    press(cards.nth(1), "Edit")
    type_in(cards.nth(1).get_by_label("content"), "second")
    press(cards.first, "Approve")
    expect(cards).to_have_count(2)
    page.reload()
    press(cards.last, "Edit")
    expect(cards.last.get_by_label("content")).to_have_value("x" * 600)
    press(cards.first, "Approve with changes")
    expect(cards).to_have_count(1)
    press(page, "Approve with changes")
    ends_with(page, "Apart.")
    assert [(site.folder / name).read_text() for name in names] == ["x" * 600, "second", "x" * 600]


def test_a_pause_with_only_descriptions_is_drawn_and_answered(site, visit):
    def as_released(route):
        state = route.fetch().json()
        for pause in state["interrupts"]:
            requests = pause["value"]["action_requests"]
            requests[:] = [{name: each[name] for name in ("name", "args", "description")} for each in requests]
        route.fulfill(json=state)

    names = ["older-1.txt", "older-2.txt"]
    site.provider.add(alike(names), say("Still fine."))
    page = visit(prepare=lambda page: page.route("**/state", as_released))
    send(page, "Write two")
    cards = page.locator(".card")
    expect(cards.first.locator("p")).to_contain_text("+xxx")
    press(cards.first, "Edit")
    type_in(cards.first.get_by_label("content"), "first")
    page.reload()
    press(page, "Approve all")
    ends_with(page, "Still fine.")
    page.unroute_all(behavior="ignoreErrors")
    assert [(site.folder / name).read_text() for name in names] == ["first", "x" * 600]


def test_an_edit_that_names_another_file_shows_that_files_diff_first(site, visit):
    (site.folder / "other.txt").write_text("theirs\n")
    site.provider.add(calls(write("meant.txt")), say("Replaced."))
    page = visit()
    send(page, "Write it")
    press(page, "Edit")
    type_in(page.get_by_label("path"), "other.txt")
    press(page, "Approve with changes")
    expect(page.locator(".diff .removed")).to_have_text("-theirs")
    expect(page.locator(".call .gist")).to_have_text("other.txt")
    assert (site.folder / "other.txt").read_text() == "theirs\n"
    press(page, "Approve")
    ends_with(page, "Replaced.")
    assert (site.folder / "other.txt").read_text() == "one\n"


def test_an_edit_keeps_every_digit_of_a_long_integer(site, visit):
    site.provider.add(call("pay", amount=2**63 + 1, trouble="a"), say("Exact."))
    page = visit()
    send(page, "Pay")
    expect(page.locator(".card dd").first).to_have_text(str(2**63 + 1))
    press(page, "Edit")
    type_in(page.get_by_label("trouble"), "b")
    press(page, "Approve with changes")
    ends_with(page, "Exact.")
    assert results_sent(site.provider)[0].endswith(f"paid {2**63 + 1}")


def test_every_control_of_a_card_works_after_scrolling_up(site, visit):
    questions = [("ask_user", {"question": question}) for question in ("Which?", "Why?")]
    writes = [write(f"scrolled-{number}.txt") for number in range(5)]
    site.provider.add(calls(*questions, text="Filler.\n\n" * 60), calls(*writes), say("All pressed."))
    page = visit(viewport={"width": 1000, "height": 500})
    send(page, "Ask away")
    cards = page.locator(".card")

    def use(name, *, among, text=None):
        expect(cards).to_have_count(among)
        expect(cards.first.get_by_role("button").first).to_be_enabled()
        if text:
            type_in(cards.first.locator("textarea").last, text)
        scroll_up(page)
        press(cards.first, name)

    use("Answer", among=2, text="that one")
    use("Skip", among=1)
    use("Edit", among=5)
    use("Cancel", among=5)
    cards.first.get_by_text("Arguments").click()
    expect(cards.first.locator("dd").first).to_be_visible()
    use("Edit", among=5)
    use("Approve with changes", among=5, text="mine")
    use("Reject", among=4)
    use("Reject", among=4, text="not this")
    use("Approve", among=3)
    expect(cards).to_have_count(2)
    scroll_up(page)
    press(page, "Approve all")
    ends_with(page, "All pressed.")
    expect(page.locator(".call .state")).to_contain_text(["Done", "Declined", "Done", "Declined", *["Done"] * 3])
    assert [file.read_text() for file in sorted(site.folder.glob("scrolled-*"))] == ["mine", *["one\n"] * 3]


def test_the_second_half_of_a_double_click_sends_nothing(site, visit):
    site.provider.add(calls(write("twice.txt")), say("Once."))
    page = visit()
    send(page, "Write")
    press(page, "Reject")
    page.get_by_role("button", name="Reject").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Cancel")
    press(page, "Approve")
    ends_with(page, "Once.")
    assert (site.folder / "twice.txt").exists()
