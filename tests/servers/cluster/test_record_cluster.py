"""Who decided, whichever worker ran the answer."""

import os

from command import wait_until
from workers import answer, task

from pawl.checkpoints import records
from pawl.checkpoints.ledger import REAL_SAVER, ledger_for
from pawl.common.sync_async import BLOCKING, run_sync


def paused(user, to):
    thread = user.new_thread()
    reply = user.post(f"/threads/{thread}/runs/wait", json={"assistant_id": "agent", **task(["pay", {"to": to}])})
    wait_until(lambda: user.status(thread) != "busy", 240)
    return thread, reply.json()["__interrupt__"][0]


def resolution(thread, pause):
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
        ledger = ledger_for({"configurable": {"thread_id": thread, REAL_SAVER: saver}}, BLOCKING)
        return run_sync(ledger.get(records.resolution(pause["value"]["action_requests"][0]["id"], 0)))


def test_the_record_names_the_user_and_the_interface(alice):
    for headers, interface in (({}, "http"), ({"X-Pawl-Keyed": "1"}, "page")):
        thread, pause = paused(alice, f"rec-{interface}")
        body = {"assistant_id": "agent", "input": {}, **answer(pause)}
        alice.post(f"/threads/{thread}/runs/wait", json=body, headers=headers).raise_for_status()
        made = resolution(thread, pause)
        assert (made.decision, made.user, made.interface) == ("approve", "alice", interface)


def test_modes_that_would_show_the_config_are_refused(alice):
    assert alice.start(alice.new_thread(), {**task(), "stream_mode": "debug"}).status_code == 422
