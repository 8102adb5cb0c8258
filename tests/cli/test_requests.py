"""The inbox, and answering several requests at once."""

import json
import subprocess
import sys

from scripted import call, calls, say
from served import stalling
from terminal import CTRL_C, Terminal

STALLED = "Well"


def waiting_on(pawl, provider, name):
    provider.add(call("write_file", path=name, content="one\n"))
    return pawl.json("run", f"write {name}", code=3)["pending"][0]["id"]


def test_the_inbox_lists_oldest_first_without_langchain(pawl, provider):
    assert pawl.json("requests") == []
    ids = [waiting_on(pawl, provider, name) for name in "ab"]
    listed = pawl.json("requests")
    assert [each["id"] for each in listed] == ids
    assert listed[0].keys() >= {"thread_id", "created", "preview"}
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pawl", "requests"], capture_output=True, text=True
    )
    assert all(text in done.stdout for text in (*ids, listed[0]["thread_id"], "s ago", "+one"))
    assert "langchain" not in done.stderr and "langgraph" not in done.stderr


def test_a_stale_id_stops_no_other_and_shows_in_the_exit_code(pawl, provider, workspace):
    first, second = (waiting_on(pawl, provider, name) for name in "ab")
    provider.add(say("One."), say("Two."))
    alone = pawl("approve", "0123456789", code=None)
    done = pawl("approve", first, "0123456789", second, first, "--json", code=alone.returncode)
    results = json.loads(done.stdout)
    assert [(each["request_id"], each["status"]) for each in results] == [
        (first, "done"),
        ("0123456789", "failed"),
        (second, "done"),
    ]
    assert done.returncode and (workspace / "a").exists() and (workspace / "b").exists()
    assert pawl.json("show", results[0]["thread_id"])["decisions"][0]["interface"] == "command"


def test_all_the_requests_of_one_pause_end_with_exit_0(pawl, provider):
    provider.add(calls(*(("write_file", {"path": name, "content": "x"}) for name in "ab")), say("Left alone."))
    ids = [each["id"] for each in pawl.json("run", "write", code=3)["pending"]]
    assert "-m WHY" in pawl("reject", ids[0], "too risky", code=2).stderr
    pawl("approve", *ids, "--edit", "{}", code=2)
    assert pawl("reject", *ids, "-m", "too risky").stdout == "Left alone.\n"
    assert json.dumps(provider.requests[-1]).count("too risky") == 2


def test_rename(pawl, provider):
    provider.add(say("Hello."))
    pawl("run", "-t", "mine", "hello")
    assert pawl.json("rename", "mine", "新的", "title")["title"] == "新的 title"
    pawl("rename", "mine", " ", code=2)


def test_the_chat_mentions_requests_and_keeps_a_stopped_answer(pawl, provider, workspace):
    (workspace / "other").mkdir()
    provider.add(call("write_file", path="b", content=""))
    pawl("run", "elsewhere", code=3, cwd=workspace / "other")
    request = waiting_on(pawl, provider, "a")
    provider.add(stalling())
    with Terminal("-t", "mine") as terminal:
        terminal.sees("1 request waits in this folder", request).asks().enter("talk").sees(STALLED)
        terminal.press(CTRL_C).sees("stopped here")
        assert terminal.text.count(STALLED) == 1
    shown = pawl("show", "mine").stdout
    assert STALLED in shown and "stopped" in shown.lower()
