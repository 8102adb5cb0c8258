import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from command import wait_until
from workers import answer, task


def pause_at(user, *wanted):
    thread = user.new_thread()
    [pause] = user.run(thread, task(*wanted))["interrupts"]
    return thread, pause


def test_one_worker_pauses_and_the_other_runs_the_approved_call(cluster, alice):
    thread, pause = pause_at(alice, ["where", {}], ["pay", {"to": "ann"}])
    paused_by = int(next(m for m in alice.settled(thread)["values"]["messages"] if m["type"] == "tool")["content"])
    assert cluster.payers("ann") == []

    left = cluster.kill(paused_by)
    state = cluster.user("alice", left).run(thread, answer(pause))
    assert cluster.payers("ann") == [cluster.processes[left].pid]
    assert state["values"]["messages"][-1]["content"].startswith("Done.")


@pytest.mark.parametrize("trial", range(5))
def test_two_approvals_at_once_run_the_call_once_and_not_the_next(cluster, alice, trial):
    first, second = f"bob{trial}", f"cy{trial}"
    thread, pause = pause_at(alice, ["pay", {"to": first}], ["pay", {"to": second}])
    (hold := cluster.folder / f"hold-{first}").touch()
    with ThreadPoolExecutor() as pool:
        tabs = [cluster.user("alice", worker) for worker in (0, 1)]
        won, lost = sorted(pool.map(lambda tab: tab.start(thread, answer(pause)).status_code, tabs))
    hold.unlink()
    assert (won, lost) in ((200, 409), (200, 422))
    [following] = alice.settled(thread)["interrupts"]
    assert following["value"]["action_requests"][0]["args"] == {"to": second}
    assert alice.start(thread, answer(pause)).status_code == 422
    assert (len(cluster.payers(first)), cluster.payers(second)) == (1, [])


@pytest.mark.parametrize("tool", ["pay", "tip"])
def test_after_a_kill_in_mid_tool_the_other_worker_asks(cluster, alice, tool):
    """The run that is taken over began with an approval for `pay`, and with a message for `tip`."""
    thread, to = alice.new_thread(), f"dee-{tool}"
    (hold := cluster.folder / f"hold-{to}").touch()
    order = task([tool, {"to": to}])
    alice.start(thread, answer(alice.run(thread, order)["interrupts"][0]) if tool == "pay" else order)
    [payer] = wait_until(lambda: cluster.payers(to))
    alice = cluster.user("alice", cluster.kill(payer))
    hold.unlink()

    state = alice.settled(thread)
    [pause] = state["interrupts"]
    assert pause["value"]["action_requests"][0]["kind"] == "uncertain"
    assert [message["type"] for message in state["values"]["messages"]] == ["human", "ai"]
    assert (
        "outcome of this call is unknown"
        in alice.run(thread, answer(pause, "reject"))["values"]["messages"][-1]["content"]
    )
    assert cluster.payers(to) == [payer]


def test_a_busy_thread_takes_no_second_run_and_a_cancelled_call_is_not_repeated(cluster, alice):
    thread = alice.new_thread()
    (hold := cluster.folder / "hold-eve").touch()
    run = alice.start(thread, task(["tip", {"to": "eve"}])).json()
    wait_until(lambda: cluster.payers("eve"))
    for fields in (task(["tip", {"to": "eve"}]), {}):
        assert cluster.user("alice", 1).start(thread, fields).status_code == 409
    alice.post(f"/threads/{thread}/runs/{run['run_id']}/cancel").raise_for_status()
    alice.settled(thread)
    [pause] = alice.run(thread, {})["interrupts"]
    hold.unlink()
    assert pause["value"]["action_requests"][0]["kind"] == "uncertain"
    assert len(cluster.payers("eve")) == 1


def test_a_bad_answer_is_refused_with_its_cause_and_the_pause_stays(cluster, alice):
    thread, pause = pause_at(alice, ["pay", {"to": "fay"}])
    for fields, cause in [
        (answer(pause, "maybe"), "not maybe"),
        (answer(pause, "edit", edited_action={"name": "pay", "args": {"to": "fay", "amount": "x"}}), "amount"),
        (answer(pause, "edit", edited_action={"name": "tip", "args": {"to": "fay"}}), "not the tool"),
        (answer({"id": "0" * 32}), "not waiting"),
        ({"command": {"resume": {"decisions": []}}}, "0 decisions"),
    ]:
        refusal = alice.start(thread, fields)
        assert (refusal.status_code, cause in refusal.text) == (422, True), refusal.text
    assert (alice.status(thread), cluster.payers("fay")) == ("interrupted", [])
    alice.run(thread, answer(pause, "edit", edited_action={"name": "pay", "args": {"to": "gil"}}))
    assert (cluster.payers("fay"), len(cluster.payers("gil"))) == ([], 1)


def test_a_task_goes_on_from_its_step_limit(cluster, alice):
    thread = alice.new_thread()
    state = alice.run(thread, task(*(["tip", {"to": f"hal{n}"}] for n in range(7))))
    assert "pawl_stopped" in state["values"]["messages"][-1]["response_metadata"]
    assert alice.run(thread, {})["values"]["messages"][-1]["content"].startswith("Done.")
    assert [len(cluster.payers(f"hal{n}")) for n in range(7)] == [1] * 7


def test_a_stalled_worker_that_wakes_after_its_takeover_repeats_nothing(cluster, alice):
    thread = alice.new_thread()
    (hold := cluster.folder / "hold-ned").touch()
    alice.start(thread, task(["tip", {"to": "ned"}], ["tip", {"to": "oz"}]))
    [payer] = wait_until(lambda: cluster.payers("ned"))
    alice = cluster.user("alice", cluster.other_than(payer))
    os.kill(payer, signal.SIGSTOP)
    try:
        [pause] = alice.settled(thread)["interrupts"]
        hold.unlink()
        alice.start(thread, answer(pause, "reject")).raise_for_status()
    finally:
        os.kill(payer, signal.SIGCONT)
    # Whichever of the two stored last, the task can be brought to its end.
    for _ in range(10):
        state = alice.settled(thread)
        if not state["next"]:
            break
        alice.start(thread, answer(state["interrupts"][0], "reject") if state["interrupts"] else {})
    assert state["values"]["messages"][-1]["content"].startswith("Done.")
    assert (len(cluster.payers("ned")), len(cluster.payers("oz"))) == (1, 1)
