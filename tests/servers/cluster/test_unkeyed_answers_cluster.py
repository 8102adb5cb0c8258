"""An answer that names no pause is taken only for one that a client has read, on whichever worker."""

import pytest
from command import wait_until
from workers import answer, task

APPROVE = {"command": {"resume": {"decisions": [{"type": "approve"}]}}}


def run(user, thread, fields, way="/wait"):
    reply = user.post(f"/threads/{thread}/runs{way}", json={"assistant_id": "agent", **fields})
    wait_until(lambda: user.status(thread) != "busy", 240)
    return reply


def is_refused(reply):
    return reply.status_code == 422 and "{interrupt_id: " in reply.json()["detail"]


@pytest.mark.parametrize("way", ["/wait", "/stream"])
def test_a_repeat_sent_to_either_worker_pays_once(cluster, alice, way):
    thread, names = alice.new_thread(), [f"una-{way[1:]}{n}" for n in range(3)]
    run(alice, thread, task(*(["pay", {"to": name}] for name in names)), way)
    assert "__interrupt__" in run(alice, thread, APPROVE, way).text
    # Neither lists, nor Pawl's page, nor another user reads the pause for this client.
    alice.post("/threads/search", json={}).raise_for_status()
    alice.get(f"/threads/{thread}/runs").raise_for_status()
    [pause] = alice.get(f"/threads/{thread}/state", headers={"X-Pawl-Keyed": "1"}).json()["interrupts"]
    assert cluster.user("al").get(f"/threads/{thread}/state").status_code == 404
    for worker in (0, 1):
        assert is_refused(run(cluster.user("alice", worker), thread, APPROVE, way))
    assert [len(cluster.payers(name)) for name in names] == [1, 0, 0]

    run(alice, thread, answer(pause), way)
    assert "Done." in run(alice, thread, APPROVE, way).text
    assert [len(cluster.payers(name)) for name in names] == [1, 1, 1]


def test_a_client_that_reads_each_pause_needs_no_key(cluster, alice):
    thread, names, other = alice.new_thread(), [f"val{n}" for n in range(5)], cluster.user("alice", 1)
    at = f"/threads/{thread}"
    first = latest = run(alice, thread, task(*(["pay", {"to": name}] for name in names)), "").json()["run_id"]
    for read in (
        lambda run_id: other.get(f"{at}/state"),
        # As Agent Chat UI does after each run.
        lambda run_id: other.post(f"{at}/history", json={"limit": 10}),
        lambda run_id: other.get(f"{at}/history"),
        lambda run_id: other.get(f"{at}/runs/{run_id}/join"),
        lambda run_id: other.get(f"{at}/runs/{run_id}/stream", headers={"Last-Event-ID": "-1"}),
    ):
        assert is_refused(run(alice, thread, APPROVE))
        read(latest).raise_for_status()
        latest = run(alice, thread, APPROVE, "").raise_for_status().json()["run_id"]
        # An earlier run's output holds an earlier pause.
        other.get(f"{at}/runs/{first}/join").raise_for_status()
    assert [len(cluster.payers(name)) for name in names] == [1] * 5
