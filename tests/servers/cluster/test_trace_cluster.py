import os

import psycopg
from command import wait_until
from workers import answer, task

APPROVED = [
    ("model", "success"),
    ("decision", "ask"),
    ("decision", "approve"),
    ("tool", "success"),
    ("model", "success"),
]


def steps(user, thread):
    entries = user.get(f"/pawl/threads/{thread}/trace").raise_for_status().json()["entries"]
    return [(each["kind"], each.get("decision") or each["status"]) for each in entries]


def open_calls(user, thread):
    return [*user.get(f"/threads/{thread}/calls").raise_for_status().json().values()]


def stored_spans(thread):
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        return database.execute("SELECT span FROM pawl_spans WHERE thread_id = %s", [thread]).fetchall()


def test_a_trace_spans_runs_and_is_the_same_on_every_worker(cluster, alice):
    thread, to = alice.new_thread(), "pia" * 50
    assert (steps(alice, thread), open_calls(alice, thread)) == ([], [])
    [pause] = alice.run(thread, task(["pay", {"to": to}]))["interrupts"]
    assert open_calls(alice, thread) == [{"outcome": "pending"}]
    alice.run(thread, answer(pause))

    # Spans are written in the background, so the last may come after the run's end.
    wait_until(lambda: steps(alice, thread) == APPROVED, 20)
    trace, other = (cluster.user("alice", worker).get(f"/pawl/threads/{thread}/trace").json() for worker in (0, 1))
    assert trace == other
    # Arguments this long come from the history.
    tool = trace["entries"][3]
    assert (tool["args"], tool["result"]) == ({"to": to}, f"paid by {cluster.payers(to)[0]}")
    assert trace["totals"]["waited_seconds"] > 0
    assert open_calls(alice, thread) == []


def test_a_call_shows_as_running_and_after_a_kill_as_unfinished(cluster, alice):
    thread = alice.new_thread()
    (hold := cluster.folder / "hold-quin").touch()
    [pause] = alice.run(thread, task(["pay", {"to": "nobody"}]))["interrupts"]
    alice.start(thread, answer(pause, "edit", edited_action={"name": "pay", "args": {"to": "quin"}}))
    [payer] = wait_until(lambda: cluster.payers("quin"))
    alice = cluster.user("alice", cluster.other_than(payer))
    wait_until(lambda: ("tool", "running") in steps(alice, thread))
    cluster.kill(payer)
    hold.unlink()

    alice.settled(thread)
    assert open_calls(alice, thread) == [{"outcome": "unknown", "args": {"to": "quin"}}]
    wait_until(lambda: [status for kind, status in steps(alice, thread) if kind == "tool"] == ["unfinished"])


def test_spans_that_are_written_late_overwrite_none_of_the_next_run(alice):
    thread = alice.new_thread()
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        # Reads go on, and writes wait.
        database.execute("LOCK TABLE pawl_spans IN SHARE MODE")
        [pause] = alice.run(thread, task(["pay", {"to": "sal"}]))["interrupts"]
        alice.run(thread, answer(pause))
    wait_until(lambda: steps(alice, thread) == APPROVED, 20)


def test_a_trace_is_its_owners_alone_and_goes_with_its_thread(cluster, alice):
    thread = alice.new_thread()
    alice.run(thread, task(["pay", {"to": "rex@example.com"}]))
    wait_until(lambda: len(steps(alice, thread)) == 3)
    for path in (f"/pawl/threads/{thread}/trace", f"/threads/{thread}/calls"):
        assert cluster.user("al").get(path).status_code == 404
        assert alice.get(path.replace(thread, "absent")).status_code == 404
    stored = str(stored_spans(thread))
    assert "masked" in stored and "@example.com" not in stored
    alice.delete(f"/threads/{thread}").raise_for_status()
    assert stored_spans(thread) == []
