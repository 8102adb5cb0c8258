"""Real Chromium and one real `pawl serve`. Tests act only by mouse and keys, never by script.

A plugin for its fixtures, and also imported for its helpers: PYTEST_DONT_REWRITE
"""

import os
import shutil
import threading
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import bank
import pytest
from playwright.sync_api import expect, sync_playwright
from scripted import Provider, Stream, delta
from served import OFFLINE, Served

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
    assert not complaints, complaints


@pytest.fixture
def held():
    """Makes a reply that stops between two pieces of text until `held.release()`."""
    gate = threading.Event()

    def reply(first, rest=""):
        return Stream([delta(role="assistant", content=first), gate.wait, delta(content=rest), delta("stop")])

    reply.release = gate.set
    yield reply
    gate.set()


def type_in(field, text):
    """Replaces what is there. Text with line breaks goes in at once, as a paste does, since Enter may send."""
    keyboard = field.page.keyboard
    field.click()
    keyboard.press("ControlOrMeta+a")
    (keyboard.insert_text if "\n" in text else keyboard.type)(text)


def scroll_up(page):
    """Far enough that the page stops following the thread's end."""
    page.locator("#scroller").hover()
    page.mouse.wheel(0, -100_000)
    expect(page.locator(".user").first).to_be_in_viewport()
    expect(page.locator("#status")).not_to_be_in_viewport()


def send(page, text):
    expect(page.locator("#send")).to_be_enabled()
    type_in(page.locator("#message"), text)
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
