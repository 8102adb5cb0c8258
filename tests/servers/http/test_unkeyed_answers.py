"""An answer that names no pause is taken only for one that a client has read."""

import bank
import pytest
from bank import logged
from scripted import call, say
from served import decide, serve, user  # noqa: F401
from warm import pawl_json

# ruff: noqa: F811
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


@pytest.fixture
def server(serve, provider):
    provider.add(*(call("pay", amount=amount) for amount in range(1, 9)), say("Paid."))
    return serve("--tools", bank.__file__)


def approve(server, thread, way="/wait"):
    return server.http.post(f"/threads/{thread}/runs{way}", json={"assistant_id": "agent", "command": APPROVE})


def is_refused(reply):
    return reply.status_code == 422 and "{interrupt_id: " in reply.json()["detail"]


@pytest.mark.parametrize("way", ["/wait", "/stream"])
def test_a_repeat_does_not_approve_the_next_pause_even_after_a_restart(serve, server, way):
    thread = server.thread()
    server.sdk.runs.wait(thread, "agent", input=user("pay"))
    assert "__interrupt__" in approve(server, thread, way).text
    assert is_refused(approve(server, thread, way))
    # Neither a list of threads nor Pawl's page, open beside the client, reads it for that client.
    server.sdk.threads.search()
    state = server.http.get(f"/threads/{thread}/state", headers={"X-Pawl-Keyed": "1"}).json()
    assert is_refused(approve(server, thread, ""))
    server.stop()

    server = serve()
    assert is_refused(approve(server, thread, way))
    assert (logged(), len(server.sdk.runs.list(thread))) == (["1"], 2)
    server.sdk.runs.wait(thread, "agent", command=decide(state["interrupts"][0], "approve"))
    assert logged() == ["1", "2"]


def test_a_client_that_reads_each_pause_needs_no_key(serve, server):
    sdk, thread = server.sdk, server.thread()

    def latest_run():
        return sdk.runs.list(thread)[0]["run_id"]

    [*sdk.runs.stream(thread, "agent", input=user("pay"))]
    first_run = latest_run()
    approve(server, thread).raise_for_status()
    # An earlier run's events hold an earlier pause.
    [*sdk.runs.join_stream(thread, first_run)]
    for read in (
        lambda: sdk.threads.get_state(thread),
        # As Agent Chat UI does after each run.
        lambda: sdk.threads.get_history(thread),
        lambda: sdk.threads.get(thread),
        lambda: sdk.runs.join(thread, latest_run()),
        lambda: [*sdk.runs.join_stream(thread, latest_run())],
    ):
        assert is_refused(approve(server, thread))
        read()
        approve(server, thread).raise_for_status()
    sdk.threads.get_state(thread)
    server.stop()

    server = serve()
    server.sdk.runs.join(thread, approve(server, thread, "").json()["run_id"])
    assert approve(server, thread).json()["messages"][-1]["content"] == "Paid."
    assert logged() == [*"12345678"]


def test_a_stale_tab_does_not_approve_what_follows_an_answer_at_the_terminal(server):
    thread = server.thread()
    server.sdk.runs.wait(thread, "agent", input=user("pay"))
    pawl_json("approve", pawl_json("show", thread)["pending"][0]["id"], code=3)
    assert (is_refused(approve(server, thread)), logged()) == (True, ["1"])
