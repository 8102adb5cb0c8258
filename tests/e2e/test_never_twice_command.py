"""The promise through the command: kills, busy threads and signals."""

import asyncio
import os
import pty
import signal
import subprocess
import sys

import bank
import pytest
from bank import logged
from command import results_sent, wait_until
from paths import ROOT
from scripted import Stream, call, delta, say
from warm import Process, command, pawl_json, start

from pawl import Agent
from pawl.agent.lifecycle import open_run
from pawl.agent.result import Result
from pawl.agent.stored_thread import StoredThread

pytestmark = pytest.mark.usefixtures("workspace")
RUN = ("run", "pay", "-t", "t", "--tools", bank.__file__, "--yes")
signals = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])


def uncertain_request(*arguments, **options):
    (request,) = pawl_json(*arguments, code=3, **options)["pending"]
    assert request["kind"] == "uncertain"
    return request["id"]


def test_yes_never_answers_an_uncertain_call(provider):
    provider.add(call("pay", amount=1, trouble="die"), call("pay", amount=2, trouble="die"), say("Done."))
    assert start(*RUN).wait().code == -signal.SIGKILL
    assert [thread["status"] for thread in pawl_json("threads")] == ["interrupted"]
    first = uncertain_request("resume", "t", "--yes", "--allow", "pay")
    assert (uncertain_request("resume", "t", "--yes"), logged()) == (first, ["1"])

    assert start("approve", first).wait().code == -signal.SIGKILL
    assert "no longer pending" in pawl_json("approve", first, code=2)["error"]
    second = uncertain_request("resume", "t")
    assert "no longer pending" in pawl_json("approve", first, code=2)["error"]
    assert pawl_json("reject", second, "-m", "I will check")["answer"] == "Done."
    paid, unknown = results_sent(provider)
    assert (logged(), paid, "unknown" in unknown, "I will check" in unknown) == (["1", "1", "2"], "paid 1", True, True)


def test_a_side_effect_that_times_out_is_uncertain_and_a_new_message_closes_it(provider):
    provider.add(call("pay", amount=1, trouble="wait"), say("Noted."))
    request = uncertain_request(*RUN, env={"PAWL_TOOL_TIMEOUT": "0.5"})
    assert pawl_json(*RUN)["answer"] == "Noted."
    assert "no longer pending" in pawl_json("approve", request, code=2)["error"]
    assert ("unknown" in results_sent(provider)[0], logged()) == (True, ["1"])


def test_a_busy_thread_refuses_everything_and_changes_nothing(provider, workspace):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    (request,) = pawl_json(*RUN[:-1], code=3)["pending"]
    first = start("approve", request["id"])
    wait_until(logged)
    before = pawl_json("show", "t")
    assert before["status"] == "running"
    for intruder in (RUN, ["resume", "t"], ["approve", request["id"]], ["delete", "t"]):
        assert "busy" in pawl_json(*intruder, code=1)["error"]
    assert pawl_json("show", "t") == before
    (workspace / "go").touch()
    assert (first.json()["answer"], logged()) == ("Done.", ["1"])


@signals
@pytest.mark.parametrize("during", ["a model stream", "a blocking tool", "an async tool"])
def test_a_signal_stops_a_run_without_waiting_for_its_work_and_keeps_what_finished(provider, number, during):
    streaming = []
    stuck = {
        "a model stream": Stream([delta(content="Half"), lambda: streaming.append(True)], end="stall"),
        "a blocking tool": call("pay", amount=2, trouble="wait"),
        "an async tool": call("wire", amount=2),
    }
    provider.add(call("pay", amount=1), stuck[during], say("Done."))
    process = Process(command, "run", "pay", "--tools", bank.__file__, "--yes")
    wait_until(lambda: streaming or "2" in logged())
    # Nothing releases the stuck work, so a process that waited for it would still be there.
    process.signal(number).wait(30).ended(130)

    resume = process.stderr.split("To go on: pawl ")[1].split()
    assert pawl_json(*(resume if streaming else ["reject", uncertain_request(*resume)]))["answer"] == "Done."
    assert (results_sent(provider)[0], len(set(logged()))) == ("paid 1", len(logged()))


@signals
def test_a_signal_during_start_up_leaves_nothing(pawl, provider, number):
    process = pawl.start("run", "hi", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert any("langchain_core" in line for line in process.stderr)
    process.send_signal(number)
    said = process.stderr.read()
    assert (process.wait(), "Interrupted" in said, "Traceback" in said) == (130, True, False)
    # The list of imports fills the pipe long before this one, so only a process that ignored the signal gets here.
    assert "pawl.graph.loop" not in said
    assert (pawl_json("threads"), provider.requests) == ([], [])


def test_no_resume_is_offered_for_a_message_that_was_not_stored(provider, workspace):
    provider.add(say("Hello."))
    pawl_json("run", "hi", "-t", "t")
    (workspace / "slow.py").write_text("import time\nopen('loading', 'w').close()\ntime.sleep(120)\n")
    process = start("run", "again", "-t", "t", "--tools", "slow.py")
    wait_until((workspace / "loading").exists)
    assert process.signal(signal.SIGINT).json(130)["status"] == "interrupted"
    assert "pawl resume" not in process.stderr


def test_sigterm_ends_a_chat_in_a_terminal(pawl, provider):
    provider.add(Stream([delta(content="Half")], end="stall"))
    keyboard, terminal = pty.openpty()
    chat = pawl.start(stdin=terminal)
    try:
        os.write(keyboard, b"hi\n")
        wait_until(lambda: provider.requests)
        chat.terminate()
        assert ("pawl resume" in chat.communicate(timeout=60)[1], chat.returncode) == (True, 130)
    finally:
        chat.kill()
        os.close(keyboard)
        os.close(terminal)


def test_the_fault_benchmark_in_short():
    script = ROOT / "benchmarks" / "faults" / "run.py"
    done = subprocess.run([sys.executable, script, "--kills", "30", "--races", "6"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for row in ("| kills | 15 | 15 | 15 |", "| races | 3 | 3 | 3 |", "| repeated effects | 0 | 0 |", ": 0 errors"):
        assert row in done.stdout


def test_options_stored_for_a_message_that_never_was_do_not_reach_the_earlier_task(provider, workspace):
    provider.add(call("write_file", path="a.txt", content="a"), call("write_file", path="b.txt", content="b"))
    paused = Agent().run("write two files")
    # All that a run with --yes stores before its message, and so all that a kill at that moment leaves.

    async def begin():
        async with open_run(
            StoredThread(Agent(yes=True).caller, paused.thread_id), lambda: {"messages": "Next"}, Result()
        ):
            pass

    asyncio.run(begin())
    assert Agent().approve(paused.pending[0].id).pending[0].args["path"] == "b.txt"
