"""The web page: runs that are stopped, fail or lose their connection, and cards while a run works."""

import re

import pytest
from browsing import address_of, ends_with, press, send, type_in, write
from playwright.sync_api import expect
from scripted import call, calls, error, say
from served import texts
from warm import pawl_json

pytest_plugins = ["browsing"]


def test_stop_keeps_what_was_streamed_and_marks_the_thread(site, visit, held):
    site.provider.add(held("Half an answer"))
    page = visit()
    send(page, "Begin")
    expect(page.locator(".reply")).to_have_text("Half an answer")
    press(page, "Stop")
    for _ in ("live", "stored"):
        expect(page.locator(".reply.stopped > *")).to_have_text(["Half an answer", "Stopped"])
        expect(page.locator("#threads [aria-current] .badge")).to_have_text("Stopped")
        expect(page.locator("#message")).to_be_focused()
        page.reload()


def test_without_pawls_additions_the_tab_keeps_a_stopped_answer(site, visit, held):
    site.provider.add(held("Half an answer"))
    page = visit(expected=[404], prepare=lambda page: page.route("**/pawl/**", lambda route: route.fulfill(status=404)))
    send(page, "Begin")
    expect(page.locator(".reply")).to_have_text("Half an answer")
    press(page, "Stop")
    expect(page.locator(".reply.stopped > *")).to_have_text(["Half an answer", "Stopped"])


def test_the_latest_error_is_shown_though_it_came_in_the_terminal(site, visit):
    site.provider.add(error(400, "The first fault."), error(400, "The second fault."))
    thread = site.server.thread()
    page = visit(address_of(site, thread))
    send(page, "Fail")
    expect(page.get_by_role("status")).to_contain_text("The first fault")
    pawl_json("resume", thread, code=1, **site.where)
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("The second fault")


def test_a_retry_leaves_no_notice_and_the_trace_counts_it_with_the_tokens(site, visit):
    usage = {"prompt_tokens": 1200, "completion_tokens": 34, "total_tokens": 1234}
    site.provider.add(error(503, "Busy.", headers={"Retry-After": "2"}), say("At last.", usage=usage))
    page = visit()
    send(page, "Try")
    ends_with(page, "At last.")
    expect(page.locator("#notices .retry")).to_have_count(0)
    press(page, "Trace")
    figures = ["Retries1", "Input tokens1,200", "Output tokens34", "CostNot known"]
    expect(page.locator(".totals div")).to_contain_text(figures)
    expect(page.locator(".span.model .tokens")).to_have_text("1,200 → 34 tok")


def test_other_cards_stay_while_a_command_runs_and_the_trace_times_it(site, visit):
    command = "until [ -e go-on ]; do sleep 0.1; done"
    site.provider.add(calls(("run_command", {"command": command}), write("other.txt")), say("Both."))
    page = visit()
    send(page, "Two things")
    press(page.locator(".card").first, "Approve")
    expect(page.locator(".call").first).to_have_attribute("data-status", "running")
    expect(page.locator(".card h2 code")).to_have_text(["write_file"])
    press(page, "Trace")
    expect(page.locator(".span.tool .figure").first).to_have_text(re.compile(r"\d s…"))
    press(page, "Close")
    (site.folder / "go-on").touch()
    press(page, "Approve")
    ends_with(page, "Both.")


def test_always_shows_its_rule_and_the_thread_stops_asking(site, visit):
    site.provider.add(calls(write("always.txt")), calls(write("always.txt", "two\n")), say("Twice."))
    page = visit()
    send(page, "Write twice")
    press(page, "Always…")
    expect(page.locator(".rule code")).to_contain_text("write_file")
    press(page, "Approve always")
    ends_with(page, "Twice.")
    assert (site.folder / "always.txt").read_text() == "two\n"


def test_an_edit_that_cannot_run_is_refused_on_its_card(site, visit):
    (site.folder / "refused.txt").write_text("old\n")
    site.provider.add(call("edit_file", path="refused.txt", old="old", new="new"), say("Mended."))
    page = visit(expected=[422])
    send(page, "Change it")
    press(page, "Edit")
    type_in(page.locator(".card").get_by_label("new"), "[masked:secret]")
    press(page, "Approve with changes")
    expect(page.locator(".card .refusal")).to_contain_text("the edited call cannot run")
    type_in(page.locator(".card").get_by_label("new"), "new")
    type_in(page.locator(".card").get_by_label("old"), "absent")
    press(page, "Approve with changes")
    expect(page.locator(".card .refusal")).to_contain_text("is not in the file")
    press(page, "Cancel")
    press(page, "Approve")
    ends_with(page, "Mended.")
    assert (site.folder / "refused.txt").read_text() == "new\n"


@pytest.mark.parametrize("does_arrive", [False, True])
def test_a_message_and_an_approval_each_run_once_when_a_request_or_its_response_is_lost(site, visit, does_arrive):
    def lose(route):
        if does_arrive:
            route.fetch()
        route.fulfill(status=502)

    site.provider.add(calls(write(f"lost-{does_arrive}.txt")), say("Once."))
    thread = site.server.thread()
    page = visit(address_of(site, thread), expected=[502])
    page.route("**/runs", lose, times=1)
    send(page, "Only once")
    expect(page.locator(".card")).to_be_visible()
    page.route("**/runs", lose, times=1)
    press(page, "Approve")
    ends_with(page, "Once.")
    expect(page.locator("#message")).to_have_value("")
    expect(page.locator("#problem")).to_be_empty()
    assert texts(site.server.sdk, thread).count("Only once") == 1


def test_stop_gives_up_on_a_message_that_cannot_be_sent(site, visit):
    page = visit(address_of(site, site.server.thread()), expected=[502])
    page.route("**/runs", lambda route: route.fulfill(status=502))
    send(page, "Never sent")
    expect(page.get_by_role("alert")).to_contain_text("Trying again")
    press(page, "Stop")
    expect(page.locator("#message")).to_have_value("Never sent")
    expect(page.locator(".user")).to_have_count(0)


def test_a_refused_message_goes_back_to_its_own_thread(site, visit):
    first, _ = (site.server.sdk.threads.create(metadata={"title": title}) for title in ("Sender", "Bystander"))
    page, sent = visit(address_of(site, first["thread_id"]), expected=[429]), []
    page.route("**/runs", lambda route: sent.append(route))
    send(page, "For the sender")
    page.get_by_role("link", name="Bystander").click()
    expect(page.locator("#title")).to_have_text("Bystander")
    sent[0].fulfill(status=429, json={"detail": "Too many runs."})
    expect(page.get_by_role("alert")).to_have_text("Too many runs.")
    expect(page.locator("#message")).to_have_value("")
    page.get_by_role("link", name="Sender").click()
    expect(page.locator("#message")).to_have_value("For the sender")
