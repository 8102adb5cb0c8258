"""The web page, in real Chromium, against one real `pawl serve`."""

import os
import re
import shutil
import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import bank
import pytest
from command import results_sent
from playwright.sync_api import expect, sync_playwright
from scripted import Provider, Stream, call, calls, delta, error, say
from served import OFFLINE, Served
from warm import pawl_json, start

import pawl

PATIENCE_MS = 90_000
MAX_STEPS = 4


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, "--no-proxy-server"])


@pytest.fixture(scope="module")
def start_site(browser, tmp_path_factory):
    """Started by the first test, since only a test has a clean environment."""

    @cache
    def started():
        provider, folder = stack.enter_context(Provider()), tmp_path_factory.mktemp("site").resolve()
        env = {"PAWL_BASE_URL": provider.url, "PAWL_MODEL": "scripted", "PAWL_HOME": os.environ["PAWL_HOME"]}
        where = {"cwd": folder, "env": env}
        server = Served("--tools", bank.__file__, "--max-steps", MAX_STEPS, **where)
        stack.callback(server.stop)
        return SimpleNamespace(server=server, provider=provider, folder=folder, where=where)

    with ExitStack() as stack:
        yield started


@pytest.fixture
def site(start_site):
    yield start_site()
    # What a failed test left unsaid must not fail the next.
    start_site().provider._script.clear()


@pytest.fixture
def visit(browser, site):
    """Opens a tab. Any complaint of the browser's fails the test, except of an HTTP status that is `expected`."""
    complaints, contexts = [], []

    def open_tab(address=site.server.link, *, beside=None, expected=(), prepare=None, **options):
        def listen(message):
            if message.type in ("error", "warning") and not any(f"status of {n}" in message.text for n in expected):
                complaints.append(message.text)

        if not beside:
            contexts.append(browser.new_context(**{"locale": "en-US", "reduced_motion": "reduce", **options}))
            contexts[-1].set_default_timeout(PATIENCE_MS)
        page = (beside.context if beside else contexts[-1]).new_page()
        page.on("console", listen)
        page.on("pageerror", lambda fault: complaints.append(fault.stack))
        page.on("request", lambda sent: sent.url.startswith(site.server.url) or complaints.append(sent.url))
        if prepare:
            prepare(page)
        page.goto(address)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def held():
    """Makes a reply that stops between two pieces of text until `held.release()`."""
    gate = threading.Event()

    def reply(first, rest=""):
        return Stream([delta(role="assistant", content=first), gate.wait, delta(content=rest), delta("stop")])

    reply.release = gate.set
    yield reply
    gate.set()


def send(page, text):
    expect(page.locator("#send")).to_be_enabled()
    page.locator("#message").fill(text)
    page.keyboard.press("Enter")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def ends_with(page, answer):
    expect(page.locator(".reply").last).to_have_text(answer)
    expect(page.locator("#status")).to_have_attribute("data-phase", "idle")


def address_of(site, thread):
    return f"{site.server.link}&thread={thread}"


def write(name, content="one\n"):
    return ("write_file", {"path": name, "content": content})


def test_a_chat_is_drawn_as_markdown_and_lives_at_its_address(site, visit):
    answer = "It is **42**.\n\n| a | b |\n|---|--:|\n| 6 | 7 |\n\n```py\nprint(6 * 7)\n```\n\n**注意：**这是粗体"
    site.provider.add(call("calculate", expression="6 * 7"), say(answer, reasoning_content="Multiply them."))
    page = visit()
    assert "token" not in page.url
    send(page, "What is 6 * 7?")
    for _ in ("live", "stored"):
        expect(page.locator(".markdown strong")).to_have_text(["42", "注意："])
        expect(page.locator("td.right")).to_have_css("text-align", "right")
        expect(page.locator("pre code")).to_have_text("print(6 * 7)")
        expect(page.locator(".reply .aside p")).to_have_text("Multiply them.")
        expect(page.locator(".call[data-status=done] .output")).to_have_text("42")
        expect(page.locator(".user")).to_have_text(["What is 6 * 7?"])
        expect(page.locator("#threads [aria-current] .name")).to_have_text("What is 6 * 7?")
        assert re.search(r"#thread=[\w-]{36}$", page.url)
        page.reload()


def test_the_token_is_asked_for_when_it_is_missing_or_wrong(site, visit):
    page = visit(site.server.url, expected=[401])
    for hint, token in (("printed", "wrong"), ("did not accept", site.server.token)):
        expect(page.locator("#token-hint")).to_contain_text(hint)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("#threads li").first).to_be_visible()
    expect(page.locator("#sign-in")).to_be_hidden()


def test_an_approval_shows_its_diff_and_survives_a_refresh_with_its_edit(site, visit):
    (site.folder / "edited.txt").write_text("old\n")
    site.provider.add(call("edit_file", path="edited.txt", old="old", new="new"), say("Changed."))
    page = visit()
    send(page, "Change it")
    expect(page.locator(".diff .removed")).to_have_text("-old")
    expect(page.locator(".diff .added")).to_have_text("+new")
    press(page, "Edit")
    page.get_by_label("new").last.fill("mine")
    page.locator("#message").fill("half a thought")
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
    assert [file.name for file in site.folder.glob("?.txt")] == ["b.txt"]
    press(cards.first, "Reject")
    page.keyboard.type("not that one\n")
    expect(cards).to_have_count(2)
    press(page, "Approve all")
    ends_with(page, "Three of four.")
    assert sorted(file.stem for file in site.folder.glob("?.txt")) == ["b", "c", "d"]
    assert "not that one" in results_sent(site.provider)[0]
    expect(page.locator(".call .state")).to_contain_text(["Rejected", "Done", "Done", "Done"])


def test_an_edit_that_is_refused_says_why_and_can_be_put_right(site, visit):
    site.provider.add(call("pay", amount=5), say("Paid."))
    page = visit(expected=[422])
    send(page, "Pay")
    press(page, "Edit")
    amount = page.get_by_label("amount")
    amount.fill("{")
    assert amount.evaluate("field => field.validationMessage") == "This must be valid JSON."
    amount.fill('"plenty"')
    press(page, "Approve with changes")
    expect(page.get_by_role("alert")).to_contain_text("amount")
    amount.fill("3")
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


@pytest.mark.parametrize(
    ("amount", "choice", "told"), [(71, "Run again", "paid 71"), (72, "Do not run again", "unknown")]
)
def test_a_call_that_a_crash_left_uncertain_is_put_to_the_person(site, visit, amount, choice, told):
    site.provider.add(call("pay", amount=amount, trouble="die"), say("Settled."))
    start("run", "Pay", "-t", f"crash-{amount}", "--tools", bank.__file__, "--yes", **site.where).wait()
    page = visit(address_of(site, pawl_json("show", f"crash-{amount}", **site.where)["thread_id"]))
    press(page, "Resume")
    expect(page.locator(".card.uncertain")).to_contain_text("may or may not have taken effect")
    press(page, choice)
    ends_with(page, "Settled.")
    assert told in results_sent(site.provider)[0]


def test_a_run_is_stopped_and_resumed(site, visit, held):
    site.provider.add(held("Thinking aloud"), say("Finished."))
    page = visit()
    send(page, "Take your time")
    expect(page.locator(".reply")).to_have_text("Thinking aloud")
    press(page, "Stop")
    expect(page.get_by_role("status")).to_contain_text("Stopped.")
    page.reload()
    press(page, "Resume")
    ends_with(page, "Finished.")


def test_a_command_that_is_stopped_or_fails_says_so(site, visit):
    site.provider.add(call("run_command", command="exit 3"), call("run_command", command="echo begun; sleep 60"))
    page = visit()
    send(page, "Run them")
    press(page, "Approve")
    expect(page.locator(".call .state")).to_contain_text(["Failed", "Waiting"])
    expect(page.locator("#workspace")).to_have_text(site.folder.name)
    press(page, "Approve")
    expect(page.locator(".call .output").last).to_contain_text("begun")
    press(page, "Stop")
    expect(page.locator(".call .state").last).to_have_text("Outcome unknown")


def test_a_failure_and_the_step_limit_can_be_resumed(site, visit):
    sums = [call("calculate", expression=f"{number} + 1") for number in range(MAX_STEPS)]
    site.provider.add(error(400, "The model is sulking."), *sums, say("Halfway."), say("All done."))
    page = visit()
    send(page, "Add up")
    for _ in ("live", "stored"):
        expect(page.get_by_role("status")).to_contain_text("The model is sulking")
        page.reload()
    press(page, "Resume")
    expect(page.get_by_role("status")).to_contain_text("before the task was finished")
    press(page, "Resume")
    ends_with(page, "All done.")
    expect(page.locator(".user")).to_have_text(["Add up"])


def test_a_plan_shows_its_steps_and_the_trace_its_timings(site, visit):
    steps = [
        {"id": "sum", "tool": "calculate", "args": {"expression": "2 + 3"}},
        {"id": "bad", "tool": "calculate", "args": {"expression": "1 / 0"}},
        {"id": "never", "tool": "calculate", "args": {"expression": "{{bad}}"}},
        {"id": "save", "tool": "write_file", "args": {"path": "sum.txt", "content": "{{sum}}"}},
    ]
    site.provider.add(call("plan", steps=steps), say("Saved."))
    page = visit()
    send(page, "Plan it")
    states = page.locator(".steps .state")
    for _ in ("live", "stored"):
        expect(page.locator(".card")).to_be_visible()
        expect(states).to_contain_text(["Done", "Failed", "Skipped", "Waiting"])
        page.reload()
    press(page, "Approve")
    ends_with(page, "Saved.")
    page.reload()
    expect(states).to_have_text(["Done", "Failed", "Skipped", "Done"])
    expect(page.locator(".steps .output").first).to_have_text("5")

    press(page, "Trace")
    expect(page.locator(".span.tool code")).to_have_text(["calculate", "calculate", "write_file"])
    expect(page.locator(".span.decision .figure").filter(has_text="Approve")).to_have_count(1)
    first, last = (bar.bounding_box() for bar in page.locator(".span.model .bar").all())
    assert first["x"] + first["width"] <= last["x"]


def test_a_thread_from_the_terminal_gets_a_badge_and_is_found_by_its_text(site, visit):
    page = visit()
    site.provider.add(calls(write("found.txt"), text="An aardvark will do."), say("Approved elsewhere."))
    (request,) = pawl_json("run", "Name an animal", code=3, **site.where)["pending"]
    expect(page.get_by_role("link", name="Name an animal").locator(".badge")).to_have_text("Waiting")
    expect(page).to_have_title(re.compile(r"^\(\d+\) "))
    page.keyboard.press("Control+k")
    page.keyboard.type("aardvark")
    expect(page.locator("#threads .name")).to_have_text(["Name an animal"])
    page.locator("#threads a").click()
    expect(page.locator(".card")).to_be_visible()
    pawl_json("approve", request["id"], **site.where)
    ends_with(page, "Approved elsewhere.")
    expect(page.locator(".card, #threads .badge")).to_have_count(0)


def test_without_pawls_additions_titles_are_searched_and_the_trace_is_hidden(site, visit):
    def like_a_cluster(page):
        page.route("**/pawl/**", lambda route: route.fulfill(status=404))
        page.route(
            "**/threads/search",
            lambda route: route.fulfill(status=422) if "select" in route.request.post_data_json else route.fallback(),
        )

    site.server.sdk.threads.create(metadata={"title": "Quarterly Zebras"})
    page = visit(expected=[404, 422], prepare=like_a_cluster)
    page.get_by_role("link", name="Quarterly Zebras").click()
    page.get_by_role("searchbox").fill("no such title")
    expect(page.locator("#threads")).to_have_text("Nothing found")
    page.get_by_role("searchbox").fill("zebra")
    expect(page.locator("#threads .name")).to_have_text(["Quarterly Zebras"])
    expect(page.locator("#show-trace")).to_be_hidden()


def test_a_refresh_in_mid_stream_loses_nothing_and_repeats_nothing(site, visit, held):
    site.provider.add(calls(("calculate", {"expression": "1 + 1"}), text="First a sum."), held("It is", " two."))
    page = visit()
    send(page, "Add")
    expect(page.locator(".reply")).to_have_text(["First a sum.", "It is"])
    page.reload()
    expect(page.locator(".reply")).to_have_text(["First a sum.", "It is"])
    expect(page.locator(".user, .call")).to_have_count(2)
    held.release()
    ends_with(page, "It is two.")
    expect(page.locator(".reply")).to_have_count(2)


def test_a_stream_that_breaks_is_joined_again(site, visit, held):
    site.provider.add(held("Still", " here."))
    page = visit(expected=[502], prepare=lambda page: page.route("**/stream", lambda r: r.fulfill(status=502), times=1))
    send(page, "Hold on")
    expect(page.locator(".reply")).to_have_text("Still")
    expect(page.get_by_role("alert")).to_be_hidden()
    held.release()
    ends_with(page, "Still here.")


def test_two_tabs_agree(site, visit, held):
    site.provider.add(calls(write("tabs.txt")), held("Both", " see this."))
    thread = site.server.thread()
    first = visit(address_of(site, thread))
    second = visit(f"{site.server.url}/#thread={thread}", beside=first)
    send(first, "Write it")
    press(second, "Approve")
    for tab in (first, second):
        expect(tab.locator(".reply").last).to_have_text("Both")
        expect(tab.locator(".card")).to_have_count(0)
    held.release()
    for tab in (first, second):
        ends_with(tab, "Both see this.")
        expect(tab.locator(".user")).to_have_text(["Write it"])


def test_hostile_text_runs_nothing_and_fetches_nothing(site, visit, held):
    # The policy is off, to show that the text is harmless without it.
    page = visit(bypass_csp=True)
    with Provider() as outsider:
        hostile = "\n\n".join(
            [
                f"![secret]({outsider.url}/image) ![](data:image/png;base64,AAAA) [fine]({outsider.url}/link)",
                f'<img src="{outsider.url}/tag" onerror="document.title = 1"><script>document.title = 1</script>',
                f'<iframe src="{outsider.url}"></iframe><style>@import "{outsider.url}";</style>',
                "[a](javascript:alert(1)) [b](JaVa&#x53;cript:alert(1)) [c](/threads) [d](//127.0.0.1:9) <a@b.test>",
                f'[e](<{outsider.url}/"onfocus="alert(1)>)\n\n```"><img src=x>\ncode\n```',
            ]
        )
        (site.folder / "hostile.txt").write_text(hostile)
        site.provider.add(call("read_file", path="hostile.txt"), held(hostile, "\n\nThe end."))
        reached = []
        outsider._server.verify_request = lambda _, address: reached.append(address)
        send(page, hostile)
        for stage in ("code", "The end."):
            expect(page.locator(".reply").last).to_contain_text(stage)
            dangerous = page.locator("#transcript, #threads").locator("img, script, iframe, style, [onfocus]")
            links = page.locator(".markdown [href]").evaluate_all("links => links.map(link => link.href)")
            assert (dangerous.count(), {link.startswith(outsider.url) for link in links}) == (0, {True})
            held.release()
        expect(page.locator(".call .output")).to_contain_text("<script>")
    assert reached == []


def test_an_approval_spells_out_characters_that_could_disguise_it(site, visit):
    site.provider.add(calls(write("plain\u202etxt.sh", "safe\x1b[2K\u200b\rhidden\n")))
    page = visit()
    send(page, "Write")
    expect(page.locator(".diff .added").first).to_contain_text("+safeU+001B[2KU+200B")
    expect(page.locator(".card > p mark")).to_have_text("U+202E")
    assert not re.search("[\u202e\x1b\u200b\r]", page.locator(".card").text_content())


def test_chinese_on_a_dark_phone(site, visit):
    site.provider.add(calls(write("手机.txt", "很长的一行" * 40), text="`" + "wide" * 60 + "`"), say("好了。"))
    page = visit(locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 700})
    page.locator("#message").fill("写文件")
    page.locator("#message").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(page.locator("#message")).to_have_value("写文件")
    press(page, "发送")
    expect(page.locator(".card > p")).to_contain_text("它会修改")
    assert page.locator("html, #scroller").evaluate_all("all => all.every(n => n.scrollWidth <= n.clientWidth)")
    press(page, "批准")
    ends_with(page, "好了。")

    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    for name in ("对话列表", "浅色", "English"):
        press(page, name)
    expect(page.locator("#send")).to_have_text("Send")
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_a_long_thread_draws_only_its_end(site, visit):
    thread = site.server.thread()
    history = [(("user", "assistant")[number % 2], f"Number {number}") for number in range(5000)]
    model = pawl.ChatModel(model="scripted", base_url=site.provider.url, api_key="none")
    saver = pawl.SqliteCheckpointer(Path(site.where["env"]["PAWL_HOME"], "threads.db"))
    place = {"configurable": {"thread_id": thread}}
    pawl.create_agent(model, [], checkpointer=saver).update_state(place, {"messages": history}, "model")
    page = visit(address_of(site, thread))
    expect(page.get_by_text("Number 4999")).to_be_in_viewport()
    expect(page.locator(".user, .reply")).to_have_count(60)
    press(page, "Show earlier messages")
    expect(page.locator(".user, .reply")).to_have_count(120)
    expect(page.get_by_text("Number 4940")).to_be_in_viewport()


_STREAM = """async ([opening, piece]) => {
    const { GrowingMarkdown } = await import("./markdown.js");
    const growing = new GrowingMarkdown();
    let most = 0;
    new MutationObserver((changes) => {
        const added = changes.flatMap((change) => [...change.addedNodes]);
        most = Math.max(most, added.map((node) => node.textContent).join("").length);
    }).observe(growing.node, { childList: true });
    growing.add(opening);
    for (let frame = 0; frame < 40; frame++) {
        growing.add(piece.repeat(100));
        await new Promise(requestAnimationFrame);
    }
    return [most, growing.node.textContent.split("piece").length - 1];
}"""


def test_a_frame_of_streaming_draws_a_bounded_amount_whatever_the_answer(visit):
    page = visit()
    shapes = [("", "piece\n\n"), ("", "piece "), ("", "- piece\n"), ("```\n", "piece\n"), ("|a|\n|-|\n", "|piece|\n")]
    for shape in shapes:
        most, pieces = page.evaluate(_STREAM, shape)
        assert (most < 6000, pieces) == (True, 4000), shape
