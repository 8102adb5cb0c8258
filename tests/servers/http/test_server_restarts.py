"""The server beside the terminal, and across its own stops and kills."""

import signal
from pathlib import Path

import bank
import pytest
from bank import logged
from command import wait_until
from langgraph_sdk.errors import ConflictError
from scripted import call, say
from served import decide, serve, stalling, texts, user  # noqa: F401
from warm import pawl_json, start

# ruff: noqa: F811


def test_a_thread_paused_in_one_is_approved_in_the_other_under_its_own_options(serve, provider, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    server = serve("--yes", cwd=elsewhere)
    sdk = server.sdk
    provider.add(call("pay", amount=1), call("pay", amount=2), call("pay", amount=3, trouble="wait"), say("Paid."))
    thread = pawl_json("run", "pay", "--tools", bank.__file__, code=3)["thread_id"]
    (pause,) = sdk.threads.get_state(thread)["interrupts"]
    # The server lacks the tool, and its --yes does not reach this task.
    assert "__interrupt__" in sdk.runs.wait(thread, "agent", command=decide(pause, "approve"))
    assert (elsewhere / "bank.log").read_text().split()[::2] == ["1"]

    ((request,),) = [row["pending"] for row in server.http.get("/pawl/threads").json()]
    terminal = start("approve", request["id"], "--allow", "pay")
    wait_until(lambda: logged() == ["2", "3"])
    assert sdk.threads.get(thread)["status"] == "busy"
    with pytest.raises(ConflictError, match="busy"):
        sdk.runs.create(thread, "agent", input=user("hurry"))
    Path("go").touch()
    assert terminal.json()["answer"] == texts(sdk, thread)[-1] == "Paid."


def test_a_kill_in_a_tool_ends_in_a_question_and_not_a_second_payment(serve, provider):
    server = serve("--tools", bank.__file__)
    thread = server.thread()
    provider.add(call("pay", amount=1, trouble="wait"), say("Noted."))
    (pause,) = server.sdk.runs.wait(thread, "agent", input=user("pay"))["__interrupt__"]
    run = server.sdk.runs.create(thread, "agent", command=decide(pause, "approve"))["run_id"]
    wait_until(logged)
    server.stop()

    sdk = serve("--yes").sdk
    (pause,) = sdk.runs.join(thread, run)["__interrupt__"]
    assert pause["value"]["action_requests"][0]["kind"] == "uncertain"
    assert sdk.runs.wait(thread, "agent", command=decide(pause, "reject"))["messages"][-1]["content"] == "Noted."
    assert logged() == ["1"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "stop"])
def test_only_the_servers_own_unfinished_runs_are_taken_up(serve, provider, number):
    is_back = False
    provider.add(*[lambda body: say(f"Did {body['messages'][-1]['content']}") if is_back else stalling()] * 20)
    server = serve()
    threads = {name: server.thread() for name in ("cancelled", "taken over", "under way", "just accepted")}
    runs = {}
    for name, thread in threads.items():
        wait_until(lambda: len(provider.requests) == len(runs))
        if name == "just accepted":
            server.sdk.runs.cancel(threads["cancelled"], runs["cancelled"])
        runs[name] = server.sdk.runs.create(thread, "agent", input=user(name))["run_id"]
    server.stop(number)

    provider.requests.clear()
    terminal = start("resume", threads["taken over"])
    wait_until(lambda: any(body["messages"][-1]["content"] == "taken over" for body in provider.requests))
    terminal.signal(signal.SIGINT).ended(130)

    is_back = True
    sdk = serve().sdk
    for name in ("under way", "just accepted"):
        assert [*sdk.runs.join_stream(threads[name], runs[name])][-1].data == {"status": "success"}
        assert texts(sdk, threads[name]) == [name, f"Did {name}"]
    for name in ("cancelled", "taken over"):
        assert [*sdk.runs.join_stream(threads[name], runs[name])][-1].data == {"status": "interrupted"}
        assert (texts(sdk, threads[name]), sdk.threads.get(threads[name])["status"]) == ([name], "idle")
