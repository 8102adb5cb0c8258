"""The web page: threads, streaming and Markdown."""

import re
from pathlib import Path

import pytest
from browsing import MAX_STEPS, address_of, ends_with, press, scroll_up, send, type_in, write
from playwright.sync_api import expect
from scripted import Provider, call, calls, error, say
from stars import EMPHASISED, LITERAL, without_markers
from warm import pawl_json

import pawl

pytest_plugins = ["browsing"]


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


def test_rows_links_and_buttons_answer_the_mouse_and_keys_before_and_after_scrolling(site, visit):
    answer = f"[A link]({site.server.url}/icon.svg)\n\n```\ncopy me\n```\n\n" + "Filler.\n\n" * 60
    site.provider.add(call("calculate", expression="6 * 7"), say("Short.", reasoning_content="Hmm."), say(answer))
    page = visit(permissions=["clipboard-read", "clipboard-write"])

    def open_and_close_rows():
        for row, inside in ((".call", ".output"), (".reply .aside", "p")):
            page.locator(f"{row} summary").click()
            expect(page.locator(f"{row} {inside}")).to_be_visible()
            page.keyboard.press("Enter")
            expect(page.locator(f"{row} {inside}")).to_be_hidden()

    send(page, "Multiply")
    expect(page.locator(".markdown")).to_have_text("Short.")
    expect(page.locator("#status")).to_have_attribute("data-phase", "idle")
    open_and_close_rows()
    send(page, "Say more")
    expect(page.locator(".markdown:not(.growing) p")).to_have_count(62)
    expect(page.locator("#status")).to_have_attribute("data-phase", "idle")
    expect(page.get_by_text("Filler.").last).to_be_in_viewport()
    scroll_up(page)
    open_and_close_rows()
    press(page, "Copy")
    expect(page.locator(".copy")).to_have_text("Copied")
    page.locator("#message").click()
    page.keyboard.press("ControlOrMeta+v")
    expect(page.locator("#message")).to_have_value("copy me\n")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="A link").click()
    expect(opened.value).to_have_url(f"{site.server.url}/icon.svg")
    page.get_by_role("link", name="New thread").click()
    expect(page.locator("#welcome")).to_be_visible()


def test_stars_are_emphasis_only_at_the_edges_of_words(site, visit):
    site.provider.add(say("\n\n".join([*LITERAL, *EMPHASISED])))
    page = visit()
    send(page, "Stars")
    expect(page.locator(".markdown p")).to_have_text([*LITERAL, *map(without_markers, EMPHASISED)])
    expect(page.locator(".markdown p > :is(strong, em)")).to_have_text([*EMPHASISED.values()])


def test_the_token_is_asked_for_when_it_is_missing_or_wrong(site, visit):
    page = visit(site.server.url, expected=[401])
    for hint, token in (("printed", "wrong"), ("did not accept", site.server.token)):
        expect(page.locator("#token-hint")).to_contain_text(hint)
        type_in(page.get_by_label("Token", exact=True), token)
        page.keyboard.press("Enter")
    expect(page.locator("#threads li").first).to_be_visible()
    expect(page.locator("#sign-in")).to_be_hidden()


@pytest.mark.parametrize("by_key", [False, True])
def test_a_run_is_stopped_and_resumed(site, visit, held, by_key):
    site.provider.add(held("Thinking aloud"), say("Finished."))
    page = visit()
    send(page, "Take your time")
    expect(page.locator(".reply")).to_have_text("Thinking aloud")
    page.keyboard.press("Escape") if by_key else press(page, "Stop")
    expect(page.get_by_role("status")).to_contain_text("Stopped.")
    page.reload()
    press(page, "Resume")
    ends_with(page, "Finished.")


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
    def like_plain_aegra(page):
        for addition in ("**/pawl/**", "**/calls"):
            page.route(addition, lambda route: route.fulfill(status=404))
        page.route(
            "**/threads/search",
            lambda route: route.fulfill(status=422) if "select" in route.request.post_data_json else route.fallback(),
        )

    site.server.sdk.threads.create(metadata={"title": "Quarterly Zebras"})
    page = visit(expected=[404, 422], prepare=like_plain_aegra)
    page.get_by_role("link", name="Quarterly Zebras").click()
    type_in(page.get_by_role("searchbox"), "no such title")
    expect(page.locator("#threads")).to_have_text("Nothing found")
    type_in(page.get_by_role("searchbox"), "zebra")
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


def test_chinese_on_a_dark_phone(site, visit):
    site.provider.add(calls(write("手机.txt", "很长的一行" * 40), text="`" + "wide" * 60 + "`"), say("好了。"))
    page = visit(locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 700})
    page.locator("#message").click()
    # An input method's Enter, which confirms its choice.
    keys = page.context.new_cdp_session(page)
    keys.send("Input.imeSetComposition", {"text": "xie", "selectionStart": 3, "selectionEnd": 3})
    keys.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    page.keyboard.insert_text("写文件")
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
