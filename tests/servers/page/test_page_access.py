"""The web page: on a phone, by keyboard, and with text that is not English."""

from browsing import ends_with, press, send, type_in, write
from playwright.sync_api import expect
from scripted import call, calls, say

pytest_plugins = ["browsing"]

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


def test_the_token_box_takes_the_printed_link(site, visit):
    page = visit(site.server.url)
    type_in(page.get_by_label("Token", exact=True), site.server.link)
    page.keyboard.press("Enter")
    expect(page.locator("#threads li").first).to_be_visible()
    expect(page.locator("#sign-in")).to_be_hidden()


def test_on_a_phone_the_card_follows_a_long_message_and_copy_is_in_sight(site, visit):
    site.provider.add(calls(write("long.txt")), say("```\ncode\n```"))
    page = visit(**PHONE)
    send(page, "A long line of the message.\n" * 60)
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport()
    press(page, "Approve")
    expect(page.locator(".copy")).to_have_css("opacity", "1")


def test_the_drawer_holds_the_focus_and_gives_it_back(visit):
    page = visit(**PHONE)
    press(page, "Threads")
    for key in ["Tab"] * 9 + ["Shift+Tab"] * 9:
        page.keyboard.press(key)
        expect(page.locator("#sidebar :focus")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#menu")).to_be_focused()


def test_the_thread_list_is_one_tab_stop_and_can_be_skipped(site, visit):
    for title in ("Third", "Second", "First"):
        site.server.sdk.threads.create(metadata={"title": title})
    page = visit()
    expect(page.get_by_role("link", name="Third")).to_be_visible()
    page.get_by_role("searchbox").click()
    for key in ("Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#threads a").nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#language")).to_be_focused()
    page.get_by_role("searchbox").click()
    for key in ("Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#message")).to_be_focused()


def test_emoji_are_left_whole_but_hide_nothing(site, visit):
    emoji = "⚠\ufe0f 👩\u200d💻 1\ufe0f\u20e3 ✅\ufe0f"
    site.provider.add(call("ask_user", question=f"{emoji} a\ufe0f 😀\U000e0041?"))
    page = visit()
    send(page, "Ask")
    expect(page.locator(".card > p")).to_contain_text(emoji)
    expect(page.locator(".card > p mark")).to_have_text(["U+FE0F", "U+E0041"])


def test_a_link_ends_where_chinese_text_goes_on(site, visit):
    links = ["https://a.test/docs", "https://a.test/b?c=1", "https://a.test", "https://a.test/wiki/北京"]
    answer = "见{}，然后看{}了解更多（{}）和{}。好".format(*links)
    site.provider.add(say(answer))
    page = visit()
    send(page, "Links")
    ends_with(page, answer)
    expect(page.locator(".markdown a")).to_have_text(links)
