"""Requests that wait: the inbox, deadlines, and the record of decisions."""

import getpass
import time

import pytest
from payments import GO, THREAD, Script, answer, asked, payer, to
from warm import Process, command, pawl_json

import pawl


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


def waiting_agent(pay, saver, **options):
    return pawl.create_agent(Script(to("li")), [pay], checkpointer=saver, interrupt_on={"pay": True}, **options)


@pytest.mark.parametrize("touch", ["approve", "resume"])
def test_a_request_past_its_deadline_is_declined_whatever_the_setting_is_now(later, touch):
    (pay, paid), saver = payer(), pawl.SqliteCheckpointer(":memory:")
    state = waiting_agent(pay, saver, approval_timeout=60).invoke(GO, THREAD)
    later(59)
    assert asked(waiting_agent(pay, saver).invoke(None, THREAD)) and saver.requests()
    later(61)
    assert not saver.requests()
    state = waiting_agent(pay, saver).invoke(answer(state, "approve") if touch == "approve" else None, THREAD)
    assert ("deadline" in state["messages"][-2].text, state["messages"][-1].text, paid) == (True, "done", [])
    assert [each.decision for each in saver.threads.resolutions("t")] == ["expire"]


def test_an_uncertain_call_expires_as_unknown(later):
    pay, paid = payer(TimeoutError())
    agent = waiting_agent(pay, pawl.SqliteCheckpointer(":memory:"), approval_timeout=60)
    state = agent.invoke(answer(agent.invoke(GO, THREAD), "approve"), THREAD)
    later(61)
    assert ("unknown" in agent.invoke(answer(state, "approve"), THREAD)["messages"][-2].text, paid) == (True, ["li"])


def test_approving_too_late_says_so(later, workspace):
    pay, paid = payer()
    agent = pawl.Agent(Script(to("li")), [pay], approval_timeout=60)
    result = agent.run("go")
    later(61)
    with pytest.raises(pawl.RefusedAnswer, match="past its deadline"):
        agent.approve(result.pending[0].id)
    assert (agent.resume(result.thread_id).answer, paid) == ("done", [])


def test_the_inbox_is_oldest_first_and_a_request_that_is_put_off_keeps_its_age():
    saver = pawl.SqliteCheckpointer(":memory:")
    agent = waiting_agent(payer()[0], saver)
    first, _ = (agent.invoke(GO, {"configurable": {"thread_id": name}}) for name in ("t", "second"))
    agent.invoke(answer(first, "later"), THREAD)
    assert [(each.thread.id, each.request.args) for each in saver.requests()] == [
        ("t", {"to": "li"}),
        ("second", {"to": "li"}),
    ]


def test_show_trace_and_export_say_who_approved_what(workspace):
    agent = pawl.Agent(Script(to("li")), [payer()[0]])
    agent.approve(agent.run("go", "t").pending[0].id, edit={"to": "wu"})
    (made,) = pawl_json("show", "t")["decisions"]
    who = f"{getpass.getuser()} (python)"
    assert (made["decision"], made["args"], made["interface"]) == ("edit", {"to": "wu"}, "python")
    for name in ("show", "export"):
        assert (
            f'Edited and approved by {who} at {made["time"]}: pay {{"to": "wu"}}'
            in Process(command, name, "t").ended().stdout
        )
    assert who in Process(command, "trace", "t").ended().stdout


def test_an_edit_that_cannot_run_leaves_its_request_pending(workspace):
    agent = pawl.Agent(Script([("write_file", {"path": "a.txt", "content": "x"})]), forbid=["write_file(b.txt)"])
    (request,) = agent.run("go").pending
    with pytest.raises(pawl.RefusedAnswer, match="still pending: the edited call cannot run"):
        agent.approve(request.id, edit={"path": "b.txt"})
    assert (agent.approve(request.id).answer, [file.name for file in workspace.glob("*.txt")]) == ("done", ["a.txt"])


@pytest.mark.parametrize(("seconds", "kind", "told"), [(0, "overtake", "new message"), (61, "expire", "deadline")])
def test_a_new_message_settles_a_request_on_the_record(later, seconds, kind, told):
    saver = pawl.SqliteCheckpointer(":memory:")
    agent = waiting_agent(payer()[0], saver, approval_timeout=60)
    agent.invoke(GO, THREAD)
    later(seconds)
    assert told in agent.invoke(GO, THREAD)["messages"][2].text
    assert [each.decision for each in saver.threads.resolutions("t")] == [kind]


def test_a_request_stays_in_the_inbox_while_its_neighbour_runs_and_after_that_fails():
    saver, listed = pawl.SqliteCheckpointer(":memory:"), []

    def pay(to: str) -> str:
        """Send money."""
        listed.extend(each.request.args for each in saver.requests())
        raise ConnectionError

    agent = pawl.create_agent(Script(to("li", "wu")), [pay], checkpointer=saver, interrupt_on={"pay": True})
    with pytest.raises(ConnectionError):
        agent.invoke(answer(agent.invoke(GO, THREAD), "approve", "later"), THREAD)
    assert listed == [each.request.args for each in saver.requests()] == [{"to": "wu"}]
