"""The web page: managing threads, finding them, and the inbox."""

import getpass
import json
import re
from pathlib import Path

import bank
import httpx
import pytest
from browsing import address_of, ends_with, press, send, type_in, write
from playwright.sync_api import expect
from scripted import call, calls, say
from warm import pawl_json

import pawl

pytest_plugins = ["browsing"]


def choose(page, action):
    press(page, "Thread actions")
    press(page, action)


def confirm(page, action):
    press(page.get_by_role("dialog"), action)
    expect(page.get_by_role("dialog")).to_have_count(0)


def thread_of(page):
    return re.search(r"thread=([\w-]+)", page.url)[1]


@pytest.fixture
def add_threads(site):
    saver, made = pawl.SqliteCheckpointer(Path(site.where["env"]["PAWL_HOME"], "threads.db")), []

    def add(count):
        with saver.database.transaction():
            made.extend(saver.threads.create(str(site.folder)).id for _ in range(count))

    yield add
    with saver.database.transaction() as connection:
        connection.executemany("DELETE FROM threads WHERE id = ?", [(each,) for each in made])
    saver.close()


def test_a_thread_is_renamed_exported_forked_and_deleted(site, visit):
    site.provider.add(say("First answer."), say("Second answer."))
    page = visit(expected=[404])
    for question, answer in (("One", "First answer."), ("Two", "Second answer.")):
        send(page, question)
        ends_with(page, answer)
    source = thread_of(page)
    choose(page, "Rename")
    page.keyboard.type("<b>Counting</b>\n")
    expect(page.locator("#title")).to_have_text("<b>Counting</b>")

    texts = []
    for form in ("Markdown", "JSON"):
        with page.expect_download() as download:
            choose(page, f"Export as {form}")
        texts.append(download.value.path().read_text())
    assert texts[0].startswith("# <b>Counting</b>")
    assert json.loads(texts[1])["steps"][-1]["content"] == "Second answer."

    choose(page, "Fork")
    expect(page.get_by_role("combobox")).to_be_focused()
    page.keyboard.press("ArrowDown")
    confirm(page, "Fork")
    expect(page.locator(".user, .reply")).to_have_text(["One", "First answer."])
    fork = thread_of(page)
    choose(page, "Delete")
    confirm(page, "Cancel")
    choose(page, "Delete")
    confirm(page, "Delete")
    expect(page.locator("#welcome")).to_be_visible()
    expect(page.get_by_role("link", name="Counting")).to_have_count(1)
    expect(page.locator("#problem")).to_be_empty()
    assert [site.server.http.get(f"/threads/{each}").status_code for each in (source, fork)] == [200, 404]


def test_a_decision_is_on_record_and_its_change_is_undone_unless_that_loses_work(site, visit):
    (file := site.folder / "undone.txt").write_text("old\n")
    site.provider.add(call("edit_file", path="undone.txt", old="old", new="new"), say("Changed."))
    page = visit(expected=[422])
    send(page, "Change it")
    press(page, "Approve")
    ends_with(page, "Changed.")
    expect(page.locator(".record")).to_have_text(re.compile(rf"Approved · {getpass.getuser()} · page · .*\d:\d\d"))
    page.locator(".call summary").click()
    expect(page.locator(".approved pre")).to_contain_text("+new")

    file.write_text("mine\n")
    choose(page, "Undo")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("Nothing was undone")
    file.write_text("new\n")
    confirm(page, "Undo")
    expect(page.locator("#notices")).to_have_text(f"Restored: {file}")
    assert file.read_text() == "old\n"


def test_the_pages_routes_need_the_token_and_its_own_origin(site):
    at = f"/pawl/threads/{site.server.thread()}"
    routes = [("GET", "/pawl/overview"), ("GET", f"{at}/record"), ("GET", f"{at}/export")]
    for method, path in [*routes, *(("POST", f"{at}/{name}") for name in ("fork", "undo", "always"))]:
        assert httpx.request(method, site.server.url + path, trust_env=False).status_code == 401
        assert site.server.http.request(method, path, headers={"Origin": "http://other.test"}).status_code == 403
    for name, body in (("fork", {"at": 7}), ("always", {"request_id": "gone"}), ("always", {})):
        assert site.server.http.post(f"{at}/{name}", json=body).status_code == 422


def test_the_inbox_lists_old_requests_first_and_their_threads_keep_their_badges(site, visit, add_threads):
    site.provider.add(calls(write("oldest.txt", "from cron\n")), call("pay", amount=17))
    pawl_json(
        "run", "The oldest job", code=3, env={**site.where["env"], "PAWL_APPROVAL_TIMEOUT": "3600"}, cwd=site.folder
    )
    pawl_json("run", "A later job", "--tools", bank.__file__, code=3, **site.where)
    add_threads(60)
    page = visit()
    expect(page.get_by_role("link", name="The oldest job").locator(".badge")).to_have_text("Waiting")
    page.get_by_role("button", name="Inbox").click()
    rows = page.locator("#requests li").filter(has_text=" job")
    expect(rows.locator(".name")).to_have_text(["The oldest job", "A later job"])
    expect(rows.locator(".preview")).to_contain_text(["+from cron", "17"])
    expect(rows.first).to_contain_text(re.compile(r"\d+ \w+ ago.*Declined unless answered by", re.DOTALL))
    rows.first.get_by_role("link").click()
    expect(page.locator(".card .deadline")).to_contain_text("Declined unless answered by")


_WATCH_NOTIFICATIONS = """window.raised = [];
window.Notification = class extends Notification {
    constructor(title, options) { super(title, options); raised.push(options.body); }
};"""


def test_a_new_request_raises_one_notification_once_that_is_turned_on(site, visit):
    page = visit(permissions=["notifications"], prepare=lambda page: page.add_init_script(_WATCH_NOTIFICATIONS))
    page.get_by_role("button", name="Inbox").click()

    def wait_in(title):
        site.provider.add(calls(write("noticed.txt")))
        pawl_json("run", title, code=3, **site.where)
        expect(page.locator("#requests")).to_contain_text(title)

    wait_in("Unannounced")
    page.get_by_label("Notify me").click()
    for title in ("Announced", "Also this"):
        wait_in(title)
    assert page.evaluate("raised") == ["write_file · Announced", "write_file · Also this"]


@pytest.mark.parametrize("has_additions", [True, False])
def test_an_old_thread_has_its_title_and_the_list_goes_past_a_thousand(site, visit, add_threads, has_additions):
    def prepare(page):
        if not has_additions:
            page.route("**/pawl/**", lambda route: route.fulfill(status=404))

    thread = site.server.sdk.threads.create(metadata={"title": "Long ago"})["thread_id"]
    add_threads(1000)
    page = visit(address_of(site, thread), expected=[404], prepare=prepare)
    expect(page.locator("#title")).to_have_text("Long ago")
    expect(page.locator("#workspace")).to_have_text(site.folder.name)
    expect(page.locator("#show-actions")).to_be_visible(visible=has_additions)
    for shown in range(50, 1001, 50):
        expect(page.locator("#threads a").nth(shown - 1)).to_be_attached()
        page.locator("#threads button").click()
    expect(page.locator("#threads [aria-current]")).to_contain_text("Long ago")
    expect(page.locator("#problem")).to_be_empty()


def test_a_search_stays_fresh_finds_ids_and_leads_to_the_match(site, visit):
    page = visit()
    type_in(page.get_by_role("searchbox"), "Okapi")
    expect(page.locator("#threads")).to_have_text("Nothing found")
    site.provider.add(say("Filler.\n\n" * 60 + "An okapi.\n\n" + "Filler.\n\n" * 60))
    thread = pawl_json("run", "Name a rare animal", **site.where)["thread_id"]
    page.get_by_role("link", name="Name a rare animal").click()
    expect(page.locator(".found").get_by_text("An okapi.")).to_be_in_viewport()
    type_in(page.get_by_role("searchbox"), "no such words")
    expect(page.locator("#threads")).to_have_text("Nothing found")
    type_in(page.get_by_role("searchbox"), thread[:8])
    expect(page.locator("#threads .name")).to_have_text(["Name a rare animal"])
