"""The chat and its prompts, in a pseudo-terminal."""

import json
import re
import signal
import termios
import threading

import pytest
from command import PAWL, results_sent
from scripted import Stream, call, calls, delta, error, say
from terminal import ALT_ENTER, CTRL_C, CTRL_D, CTRL_U, TAB, UP, Terminal, pasted
from warm import pawl_json

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
CHOICES = "[l]ater:"


def last_said(provider):
    return provider.requests[-1]["messages"][-1]["content"]


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


def test_a_chat(provider, workspace):
    (workspace / "docs").mkdir()
    (workspace / "docs" / "报销.txt").touch()
    go_on = threading.Event()
    with Terminal() as chat:
        provider.add(
            calls(("calculate", {"expression": "6*7"}), text="Let me see.", reasoning_content="Six sevens."),
            Stream([delta(content="# Sum\n\nIt is **42**"), go_on.wait, delta(content=", 四十二。"), delta("stop")]),
        )
        chat.asks().enter("6*7?").sees("It is 42", "Writing")
        go_on.set()
        chat.asks()
        assert re.search(r'Six sevens.\n\nLet me see.\n✓ calculate\(expression="6\*7"\) \d+\.\ds → 42\n', chat.text)
        assert chat.text.endswith("42\n\nSum\n\nIt is 42, 四十二。\n\n>")
        assert "\x1b[2mSix sevens." in chat.raw

        provider.add(say("Lines."), say("Read."), say("Again."))
        chat.enter(f"one{ALT_ENTER}two\\\r{pasted('three' + chr(13) + '/new')}").sees("Lines.").asks()
        assert last_said(provider) == "one\ntwo\nthree\n/new"
        chat.press("看@报").sees("docs/报销.txt").press(TAB).sees("看docs/报销.txt").press("\r").enter().sees("Read.")
        assert last_said(provider) == "看docs/报销.txt"
        chat.asks().press(UP).asks("> 看docs/报销.txt").enter().sees("Again.").asks()

        provider.add(Stream([delta(content="Half")], end="stall"), say("Whole."))
        chat.enter("more").sees("Half").press(CTRL_C).sees("Interrupted.", "/resume").asks()
        chat.press("never mind").sees("never mind").press(CTRL_C).sees("Ctrl-D or /exit").asks()
        chat.enter("/resume").sees("Whole.").asks()

        go_on.clear()
        provider.add(Stream([delta(content="Wrong.\n\nAlso wrong"), go_on.wait], end="drop"), say("Right."))
        chat.enter("retry").sees("Wrong.", "Also wrong")
        go_on.set()
        assert "rong" not in chat.sees("Trying again", "Right.").asks().recent
        assert chat.recent.startswith("> retry\n")

        provider.add(error(401, "Incorrect API key", code="invalid_api_key"))
        chat.enter("fail").sees("Error:", "/resume").asks()
        assert chat.press(CTRL_D).exit_code() == 0
        (thread,) = pawl_json("threads")
        assert re.search(r"Tokens: [\d,]+ in .* 7 model calls", chat.recent)
        assert chat.text.endswith(f"pawl resume {thread['thread_id']}")


def test_slash_commands(provider, workspace):
    with Terminal("--yes") as chat:
        chat.asks().enter("/help").sees("/threads", "/compact", "Alt-Enter").asks()
        chat.enter("/undo").sees("no message yet").asks()
        provider.add(write("a.txt"), call("run_command", command="sleep 60", background=True), say("Done. " * 900))
        chat.enter("/etc/hosts is a path").sees("Done.").asks()
        chat.enter("/jobs").sees("running", "sleep 60").asks()
        pawl_json("jobs", "stop", "--all")
        chat.enter("/udno").sees("Did you mean /undo?").asks()
        chat.enter("/undo everything").sees("takes nothing").asks()
        assert ((workspace / "a.txt").exists(), len(provider.requests)) == (True, 3)
        chat.enter("/undo").sees("Removed").asks()
        assert not (workspace / "a.txt").exists()

        provider.add(say("Hello."), say("A summary."), say("Fresh."))
        chat.enter("/model other").sees("Model: other").asks().enter("hi").sees("Hello.").asks()
        assert provider.requests[-1]["model"] == "other"
        assert "A summary." not in chat.enter("/compact").sees("Compacted").asks().recent
        chat.enter("/tokens").sees("5 model calls").asks()
        chat.enter("/new").asks().enter("第二个").sees("Fresh.").asks()
        assert (len(provider.requests[-1]["messages"]), provider.requests[-1]["model"]) == (2, "other")
        chat.enter("/threads").sees("第二个", "/etc/hosts").asks()
        chat.enter(f"/resume {pawl_json('threads')[1]['thread_id'][:8]}").sees("Continuing “/etc/hosts").asks()
        assert chat.enter("/exit").exit_code() == 0


def test_each_key_of_an_approval(provider, workspace):
    (workspace / "a.txt").write_text("old\n")
    typed = threading.Event()
    with Terminal() as chat:
        provider.add(lambda _: typed.wait() and write("a.txt", "new\x1b[2J\u202e[red]\n"), say("One."))
        chat.asks().enter("write").until(lambda: provider.requests).press("y\ry\ry")
        typed.set()
        chat.asks(CHOICES).sees("It changes a.txt.", "│ -old", r"│ +new\x1b[2J\u202e[red]")
        assert (chat.colour_of("-old"), chat.colour_of("+new")) == ("red", "green")
        chat.enter().asks(CHOICES).enter(pasted("y\r")).asks(CHOICES).enter("yesterday").sees("Type one").asks(CHOICES)
        assert (workspace / "a.txt").read_text() == "old\n"
        chat.enter("y").sees("One.").asks()
        assert (workspace / "a.txt").read_text().startswith("new")

        provider.add(call("run_command", command="echo hi", timeout=7, unconfined=True), say("Two."))
        chat.enter("run").asks(CHOICES).sees("$ echo hi", "timeout: 7", "outside the sandbox")
        assert f"in {workspace}" in chat.recent.replace("\n│ ", "")
        assert "[a]lways" not in chat.recent
        chat.enter("a").asks(CHOICES).enter("n").asks("(optional)").enter("太危险").sees("Two.").asks()
        assert "太危险" in results_sent(provider)[-1]

        provider.add(write("b.txt"), say("Three."))
        chat.enter("edit").asks(CHOICES).enter("e").asks("path: b.txt").enter(f"{CTRL_U}c.txt").asks("content: x")
        chat.enter().sees('path: "c.txt"').asks(CHOICES)
        assert not (workspace / "c.txt").exists()
        chat.enter("y").sees("Three.").asks()
        assert ((workspace / "b.txt").exists(), (workspace / "c.txt").read_text()) == (False, "x\n")

        provider.add(call("ask_user", question="哪个城市？"), say("Four."))
        chat.enter("ask").sees("哪个城市？").asks("Answer:").enter("北京").sees("Four.").asks()
        assert results_sent(provider)[-1] == "北京"

        provider.add(write("d.txt"), say("Five."))
        chat.enter("later").asks(CHOICES).press(CTRL_C).sees("Left for later").asks()
        chat.enter("/resume").asks(CHOICES).enter("l").sees("Left for later").asks()
        assert (chat.press(CTRL_D).exit_code(), (workspace / "d.txt").exists()) == (0, False)
        resuming = chat.text.split("To continue: pawl ")[1].split()

    with Terminal(*resuming) as chat:
        chat.asks(CHOICES).sees("d.txt").enter("y").sees("Five.").asks()
        assert (workspace / "d.txt").exists()
        chat.press(UP).asks("> later")


def test_always_lasts_as_long_as_its_thread(provider, workspace):
    both = calls(*[("write_file", {"path": f"src/{name}", "content": ""}) for name in "ab"])
    provider.add(both, write("top.txt"), write("src/c"), say("Done."))
    with Terminal("run", "write", "-t", "t") as run:
        run.asks(CHOICES).sees("write_file(src/**) for the rest of this thread")
        assert run.enter("a").sees("top.txt").asks(CHOICES).enter("l").exit_code() == 3
    assert pawl_json("approve", re.findall(r"pawl approve (\w+)", run.text)[0])["answer"] == "Done."
    provider.add(write("src/d"), say("Done."), write("src/e"), write("src/e"))
    pawl_json("run", "more", "-t", "t")
    pawl_json("run", "more", "-t", pawl_json("fork", "t")["thread_id"], code=3)
    pawl_json("run", "more", code=3)
    assert sorted(path.name for path in (workspace / "src").iterdir()) == ["a", "b", "c", "d"]


def test_a_deleted_thread_leaves_the_history_and_sigterm_restores_the_terminal(provider):
    provider.add(say("One."), say("Two."))
    pawl_json("run", "kept")
    pawl_json("delete", pawl_json("run", "secret")["thread_id"])
    with Terminal() as chat:
        chat.asks().press(UP).asks("> kept").process.kill(signal.SIGTERM)
        assert (chat.exit_code(), "secret" in chat.raw) == (130, False)
        assert termios.tcgetattr(chat.process.child_fd)[3] & termios.ECHO


def test_the_prompt_takes_keys_while_the_agent_loads(provider, workspace):
    slow = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)\nprint('loaded')\n"
    (workspace / "slow.py").write_text(slow)
    with Terminal("--tools", "slow.py") as chat:
        chat.asks().press("half typed").sees("half typed")
        (workspace / "go").touch()
        assert chat.sees("loaded").asks("> half typed").text.endswith("\n\nloaded\n> half typed")


def test_a_plan_and_a_command_live_on_a_narrow_colourless_screen_with_stdout_piped(provider, workspace):
    (workspace / "own.py").write_text('def note() -> str:\n    """Note."""\n    print("noting")\n    return "ok"\n')
    waits = {"command": "echo $((6*7)) so far; until [ -e go ]; do sleep 0.1; done"}
    steps = [{"id": "a", "tool": "run_command", "args": waits}, {"id": "b", "tool": "note", "args": {}, "after": ["a"]}]
    provider.add(call("plan", steps=steps), say("**Finished.**"))
    line = f"'{PAWL}' run go --yes --tools own.py > answer.txt"
    with Terminal("-c", line, program="sh", columns=30, env={"NO_COLOR": "1"}) as run:
        run.sees("[…] a", "[ ] b", "│ 42 so far", "Running")
        (workspace / "go").touch()
        assert run.exit_code() == 0
    assert (workspace / "answer.txt").read_text() == "**Finished.**\n"
    assert [run.text.count(each) for each in ("Plan", "[✓] b", "noting", "Running", "Finished")] == [1, 1, 1, 0, 0]
    assert not re.search(r"\x1b\[(\d+;)*[349]\d[;m]", run.raw)


def test_json_lines_closed_pipes_and_completion(pawl, provider):
    provider.add(write("a.txt"), say("Done."))
    paused = pawl("run", "write", "-t", "mine", "--json-lines", code=3, env={"PYTHONPROFILEIMPORTTIME": "1"})
    *events, result = map(json.loads, paused.stdout.splitlines())
    assert [event["type"] for event in events][:3] == ["thread", "model_start", "model_end"]
    assert (result["type"], result["status"]) == ("result", "waiting")
    assert not re.search(r"prompt_toolkit|rich\.markdown", paused.stderr)

    def completed(words):
        asking = {"_PAWL_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return [line.partition(",")[2] for line in pawl(env=asking).stdout.split()]

    request = result["pending"][0]["id"]
    assert completed("pawl approve ") == [request]
    assert completed("pawl show ") == ["mine", result["thread_id"]]
    assert completed("pawl -t mi") == ["mine"]

    unread = pawl.start("approve", request, "--json-lines")
    unread.stdout.close()
    assert (unread.stderr.read(), unread.wait()) == ("", 1)
    assert pawl_json("show", "mine")["status"] == "done"
