"""Large jobs in the chat, over HTTP and on the page, in wall time: `python benchmarks/large/interfaces.py`."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))

import pexpect
import scenes
from command import PAWL
from playwright.sync_api import Page, expect, sync_playwright
from scripted import Provider, Reply, Stream, delta, say
from served import OFFLINE, Served, user

import pawl

PATIENCE_SECONDS = 300
# A row's name, and its job, which fails unless its outcome is seen.
Jobs = Iterator[tuple[str, Callable[[], object]]]


def model(body: dict[str, Any]) -> Reply:
    """`write N` gets N paragraphs of 50 words, a chunk to a word, and `ping X` a word that nothing else holds."""
    verb, _, rest = str(body["messages"][-1]["content"]).partition(" ")
    if verb == "write":
        words = (["**word** ", *["word "] * 48, "word.\n\n"] * int(rest)) + ["Finis"]
        return Stream([*(delta(content=word) for word in words), delta("stop")])
    return say(f"pong{rest}") if verb == "ping" else scenes.model(body)


def store_threads(tenths: int) -> str:
    """Returns the id of the long one."""
    with pawl.Agent() as agent:
        with agent.threads.database.transaction():
            for number in range(1000 * tenths):
                agent.threads.set_title(agent.threads.create(str(agent.workspace)).id, f"Chore {number}")
        for turn in range(5 * tenths):
            agent.run(json.dumps(scenes.sums(97, 97 * turn)), "long")
        return agent.threads.get("long").id


def in_chat(thread: str, tenths: int) -> Jobs:
    chat = pexpect.spawn(PAWL, ["-t", thread], env={**os.environ, "TERM": "xterm"}, timeout=PATIENCE_SECONDS)

    def send(line: str, awaited: str) -> None:
        chat.expect_exact("\x1b[?2004h")  # The prompt is ready for keys.
        chat.send(f"{line}\r")
        chat.expect_exact(awaited)

    chat.delaybeforesend = None
    with closing(chat):
        send("ping 0", "pong0")
        yield "Chat, 5,000 messages: a new one", lambda: send("ping 1", "pong1")
        send("/new", "new thread")
        yield "Chat: a reply of 50,000 words", lambda: send(f"write {100 * tenths}", "Finis")


def over_http(server: Served, thread: str, tenths: int) -> Jobs:
    def seen(word: str, reply: object) -> None:
        assert word in str(reply), str(reply)[-500:]

    def run(thread: str, task: str) -> object:
        return server.sdk.runs.wait(thread, "agent", input=user(task))

    latest = partial(server.sdk.threads.search, select=["thread_id", "metadata", "status"])
    run(server.thread(), "ping 0")
    yield "HTTP, 5,000 messages: the state", lambda: seen("pong1", server.sdk.threads.get_state(thread))
    yield "HTTP, 5,000 messages: a new one", lambda: seen("pong2", run(thread, "ping 2"))
    yield "HTTP, 10,000 threads: the latest 50", lambda: seen("Chore", latest(limit=50))
    calls = json.dumps(scenes.sums(10 * tenths))
    yield "HTTP: 100 calls", lambda: seen(f"{tenths}0000", run(server.thread(), calls))


def on_page(page: Page, server: Served, thread: str, tenths: int) -> Jobs:
    def visit(address: str, awaited: str) -> None:
        page.goto(address)
        expect(page.get_by_text(awaited).first).to_be_visible()

    def send(task: str, awaited: str) -> None:
        expect(page.locator("#send")).to_be_enabled()
        page.locator("#message").fill(task)
        page.keyboard.press("Enter")
        expect(page.get_by_text(awaited).last).to_be_visible()

    def press(button: str, awaited: str) -> None:
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator(awaited).last).to_be_visible()

    yield "Page, 10,000 threads: opening it", lambda: visit(server.link, "Chore")
    yield "Page, 5,000 messages: opening them", lambda: visit(f"{server.url}/#thread={thread}", "pong2")
    yield "Page, 5,000 messages: a new one", lambda: send("ping 3", "pong3")
    yield "Page, 5,000 messages: the trace", lambda: press("Trace", ".span")
    page.keyboard.press("Escape")
    page.locator("#new").click()
    yield "Page: a reply of 50,000 words", lambda: send(f"write {100 * tenths}", "Finis")
    page.locator("#new").click()
    yield "Page, 100 calls: their cards", lambda: send(json.dumps(scenes.writes(10 * tenths, "asked")), "Approve all")
    yield "Page, 100 calls: approving all", lambda: press("Approve all", ".reply:has-text('Saw')")


def timed(jobs: Jobs) -> Iterator[tuple[str, str]]:
    for name, job in jobs:
        started = time.perf_counter()
        job()
        yield name, f"{time.perf_counter() - started:.2f} s"


def play(browser: Any, tenths: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, Provider(respond=model) as provider:
        scenes.settle_in(folder, provider)
        thread = store_threads(tenths)
        rows = dict(timed(in_chat(thread, tenths)))
        server = Served()
        try:
            rows |= timed(over_http(server, thread, tenths))
            with browser.new_context(locale="en-US") as context:
                rows |= timed(on_page(context.new_page(), server, thread, tenths))
        finally:
            server.stop()
            os.chdir(Path(__file__).parent)
        return rows


def main() -> None:
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, "--no-proxy-server"])
        small, full = play(browser, 1), play(browser, 10)
    print("| Job | A tenth | In full |\n|---|---|---|")
    print(*(f"| {name} | {small[name]} | {full[name]} |" for name in small), sep="\n")


if __name__ == "__main__":
    main()
