"""The server declines a request at its deadline, and records who decided the others."""

import getpass
import time

import pytest
from command import wait_until
from scripted import call, say
from served import decide, serve, texts, user  # noqa: F401
from warm import pawl_json

import pawl

# ruff: noqa: F811
WRITE, SOON = call("write_file", path="a.txt", content="a"), {"PAWL_APPROVAL_TIMEOUT": "1"}


def resolutions(thread):
    with pawl.Agent() as agent:
        return [(each.decision, each.interface, each.user) for each in agent.threads.resolutions(thread)]


def assert_is_late(server, thread, command):
    reply = server.http.post(f"/threads/{thread}/runs/wait", json={"assistant_id": "agent", "command": command})
    assert (reply.status_code, "past its deadline" in reply.text) == (422, True), reply.text


def test_a_request_is_declined_unasked_and_a_late_answer_is_refused(serve, provider, workspace):
    server = serve(env=SOON)
    sdk, thread = server.sdk, server.thread()
    provider.add(WRITE, say("Too late."))
    (pause,) = sdk.runs.wait(thread, "agent", input=user("go"))["__interrupt__"]
    wait_until(lambda: texts(sdk, thread)[-1] == "Too late.")
    for command in (decide(pause, "approve"), {"resume": {"decisions": [{"type": "approve"}]}}):
        assert_is_late(server, thread, command)
    assert (resolutions(thread), [*workspace.iterdir()]) == ([("expire", "", "")], [])


def test_an_answer_that_comes_just_after_the_deadline_is_refused(serve, provider, workspace):
    server = serve(env={"PAWL_APPROVAL_TIMEOUT": "0.2"})
    for _ in range(4):
        thread = server.thread()
        provider.add(WRITE, say("Too late."))
        (pause,) = server.sdk.runs.wait(thread, "agent", input=user("go"))["__interrupt__"]
        time.sleep(0.2)
        assert_is_late(server, thread, decide(pause, "approve"))
        wait_until(lambda: texts(server.sdk, thread)[-1] == "Too late.")  # noqa: B023
    assert [*workspace.iterdir()] == []


def test_the_commands_requests_are_declined_whether_made_before_or_after_the_start(serve, provider):
    provider.add(WRITE, say("Too late."), WRITE, say("Too late."))
    before = pawl_json("run", "go", env=SOON, code=3)["thread_id"]
    sdk = serve().sdk
    wait_until(lambda: texts(sdk, before)[-1] == "Too late.")
    after = pawl_json("run", "go", env=SOON, code=3)["thread_id"]
    wait_until(lambda: texts(sdk, after)[-1] == "Too late.")


def test_a_thread_that_cannot_run_is_tried_ever_less_often(serve, provider, workspace):
    provider.add(WRITE)
    (tools := workspace / "mine.py").write_text('def hello() -> str:\n    """Greets."""\n    return "hi"\n')
    pawl_json("run", "go", "--tools", tools, env=SOON, code=3)
    tools.unlink()
    server = serve()
    wait_until(lambda: "Cannot decline" in server.process.stderr)
    began = time.monotonic()
    wait_until(lambda: server.process.stderr.count("Cannot decline") >= 4)
    # Waits of 1, 2 and 4 seconds.
    assert time.monotonic() - began > 3


@pytest.mark.parametrize(("headers", "interface"), [({}, "http"), ({"X-Pawl-Keyed": "1"}, "page")])
def test_the_record_names_the_interface(serve, provider, headers, interface):
    server = serve()
    thread = server.thread()
    provider.add(WRITE, say("Done."))
    (pause,) = server.sdk.runs.wait(thread, "agent", input=user("go"))["__interrupt__"]
    server.sdk.runs.wait(thread, "agent", command=decide(pause, "approve"), headers=headers)
    assert resolutions(thread) == [("approve", interface, getpass.getuser())]
