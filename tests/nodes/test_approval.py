"""A pause, from Python: what it shows, and what each answer does."""

from dataclasses import dataclass

import pytest
from langchain.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from scripted import call, calls, say
from side_by_side import THREAD, add, decide, results

import pawl

pytest_plugins = ["side_by_side"]


def payments(*payees):
    return [("pay", {"to": payee}) for payee in payees]


def edit(**args):
    return {"type": "edit", "edited_action": {"name": "pay", "args": args}}


def waiting(state):
    return [request["args"]["to"] for pause in state["__interrupt__"] for request in pause.value["action_requests"]]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(to: str) -> str:
        """Send money."""
        paid.append(to)
        return f"paid {to}"

    return pay


@pytest.fixture(params=["memory", "sqlite"])
def saver(request, tmp_path):
    with pawl.SqliteCheckpointer(tmp_path / "threads.db") as sqlite:
        yield sqlite if request.param == "sqlite" else InMemorySaver()


@pytest.fixture
def agent(ours, pay, saver):
    return ours.agent(add, pay, checkpointer=saver, interrupt_on={"pay": True})


def test_each_call_of_a_pause_is_decided_by_itself(ours, agent, paid):
    ours.provider.add(calls(*payments("Al", "Bo"), ("add", {"a": 1, "b": 2}), *payments("Cy", "Di")), say("Done."))
    paused = ours.invoke(agent)
    assert (waiting(paused), results(paused), paid) == (["Al", "Bo", "Cy", "Di"], [], [])

    answer = decide(
        "approve", {"type": "reject", "message": "Not Bo."}, edit(to="Ed"), {"type": "respond", "message": "Cash."}
    )
    state = ours.invoke(agent, answer)
    approved, rejected, free, edited, responded = results(state)
    assert sorted(paid) == ["Al", "Ed"]
    assert (approved, free, responded) == ("paid Al", "3", "Cash.")
    assert rejected.endswith("Not Bo.") and edited.endswith("paid Ed") and "replaced this tool call" in edited
    assert [sent["content"] for sent in ours.provider.requests[1]["messages"][2:]] == results(state)


def test_later_leaves_a_call_waiting_while_the_others_go_on(ours, agent, paid):
    ours.provider.add(calls(*payments("Al", "Bo", "Cy")), say("Done."))
    ours.invoke(agent)
    assert waiting(ours.invoke(agent, decide("later", "later", "later"))) == ["Al", "Bo", "Cy"]
    assert waiting(ours.invoke(agent, decide("later", "later", "approve"))) == ["Al", "Bo"]
    assert waiting(ours.invoke(agent, decide("later", {"type": "respond", "message": "Cash."}))) == ["Al"]
    assert (paid, len(ours.provider.requests)) == (["Cy"], 1)
    assert results(ours.invoke(agent, decide("approve"))) == ["paid Al", "Cash.", "paid Cy"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (decide(), "0 decisions"),
        (decide("maybe"), "'approve'"),
        (decide("respond"), "needs a message"),
        (decide("edit"), "edited_action"),
        (decide(edit(to=7)), "invalid arguments for pay"),
        (Command(resume="yes"), "dictionary"),
    ],
)
def test_a_bad_answer_is_refused_and_the_pause_stays_answerable(ours, agent, paid, answer, cause):
    ours.provider.add(call("pay", to="Al"), say("Done."))
    [pause] = ours.invoke(agent)["__interrupt__"]
    with pytest.raises(pawl.RefusedAnswer, match=cause):
        ours.invoke(agent, answer)
    ours.invoke(agent, Command(resume={pause.id: decide("approve").resume}))
    assert paid == ["Al"]


def test_only_the_allowed_decisions_are_taken(ours, pay, paid, saver):
    ours.provider.add(call("pay", to="Al"))
    agent = ours.agent(pay, checkpointer=saver, interrupt_on={"pay": {"allowed_decisions": ["approve", "reject"]}})
    ours.invoke(agent)
    with pytest.raises(pawl.RefusedAnswer, match="approve or reject, not edit"):
        ours.invoke(agent, decide(edit(to="Ed")))
    assert not paid


def test_a_pause_outlives_its_agent_and_connection(ours, pay, paid, tmp_path):
    ours.provider.add(call("pay", to="Al"), say("Done."))
    for input in {"messages": "Pay Al."}, decide("approve"):
        with pawl.SqliteCheckpointer(tmp_path / "threads.db") as saver:
            state = ours.invoke(ours.agent(pay, checkpointer=saver, interrupt_on={"pay": True}), input)
    assert (paid, state["messages"][-1].text) == (["Al"], "Done.")


def test_a_pause_can_be_answered_while_its_stream_is_still_open(ours, agent, paid):
    ours.provider.add(call("pay", to="Al"), say("Done."))
    for update in agent.stream({"messages": "Pay Al."}, THREAD):
        if "__interrupt__" in update:
            ours.invoke(agent, decide("approve"))
    assert paid == ["Al"]


def test_a_pause_in_a_subgraph(ours, pay, paid, saver):
    ours.provider.add(calls(*payments("Al", "Bo")), say("Done."))
    parent = StateGraph(MessagesState).add_node("inner", ours.agent(pay, interrupt_on={"pay": True}))
    graph = parent.add_edge(START, "inner").compile(saver)
    ours.invoke(graph)
    assert waiting(ours.invoke(graph, decide("approve", "later"))) == ["Bo"]
    assert (ours.invoke(graph, decide("reject"))["messages"][-1].text, paid) == ("Done.", ["Al"])


def test_a_call_changed_by_update_state_is_asked_about_afresh(ours, pay, paid, saver):
    @dataclass
    class Context:
        friend: str

    rule = {"allowed_decisions": ["approve"], "when": lambda r: r.tool_call["args"]["to"] != r.runtime.context.friend}
    agent = ours.agent(pay, checkpointer=saver, context_schema=Context, interrupt_on={"pay": rule})
    ours.provider.add(call("pay", to="Al"))
    reply = ours.invoke(agent, context=Context("Bo"))["messages"][-1]
    reply.tool_calls[0]["args"]["to"] = "Ed"
    ours.call(agent, "update_state", THREAD, {"messages": [reply]})
    assert (waiting(ours.invoke(agent, None, context=Context("Bo"))), paid) == (["Ed"], [])


def test_a_misspelt_tool_name_is_an_error(ours, pay):
    with pytest.raises(ValueError, match=r"interrupt_on names \['pya'\]"):
        ours.agent(pay, interrupt_on={"pya": True})
