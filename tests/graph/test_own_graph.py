"""`ToolNode` and `NeverTwiceMiddleware`, in graphs that are not ours. `test_every_stop.py` kills them."""

import asyncio
from operator import add
from typing import Annotated

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent as stock_create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolRuntime, tools_condition
from langgraph.types import Command
from payments import GO, THREAD, Script, answer, asked, payer, to
from pydantic import BaseModel, ValidationError

import pawl

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def drawn(model, node, saver=InMemorySaver, schema=MessagesState):
    def ask(state):
        return {"messages": [model.invoke(dict(state)["messages"])]}

    graph = StateGraph(schema).add_node("model", ask).add_node(node)
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(saver and saver())


def stock(model, tools, *middleware, saver=InMemorySaver):
    return stock_create_agent(model, tools, middleware=middleware, checkpointer=saver and saver())


def test_parallel_calls_share_one_pause_and_each_runs_once():
    pay, paid = payer()
    graph = drawn(Script(to("a", "b", "c")), pawl.ToolNode([pay], interrupt_on={"pay": True}))
    state = graph.invoke(GO, THREAD)
    with pytest.raises(ValidationError, match="3 calls are waiting"):
        graph.invoke(answer(state, "approve"), THREAD)
    first = answer(state, "approve", "later", "reject")
    state = graph.invoke(first, THREAD)
    assert asked(state) == asked(graph.invoke(first, THREAD)) == [("approval", "pay", "b")]
    results = [each for each in graph.invoke(APPROVE, THREAD)["messages"] if each.type == "tool"]
    assert (paid, [each.status for each in results]) == (["a", "b"], ["success", "success", "error"])


def test_an_approval_is_not_taken_for_the_uncertain_pause_that_follows():
    pay, paid = payer(TimeoutError())
    graph = drawn(Script(to("a")), pawl.ToolNode([pay], interrupt_on={"pay": True}))
    graph.invoke(GO, THREAD)
    for input in (APPROVE, None, None):
        assert (asked(graph.invoke(input, THREAD)), paid) == ([("uncertain", "pay", "a")], ["a"])


def test_tools_get_the_graphs_state_and_can_update_it():
    class Account(BaseModel):
        messages: Annotated[list, add_messages]
        owner: str = "li"
        receipts: Annotated[list, add] = []

    def pay(runtime: ToolRuntime) -> Command:
        """Pay the owner."""
        result = ToolMessage("paid", tool_call_id=runtime.tool_call_id)
        return Command(update={"receipts": [runtime.state.owner], "messages": [result]})

    graph = drawn(Script([("pay", {})]), pawl.ToolNode([pay]), schema=Account)
    assert asyncio.run(graph.ainvoke(GO, THREAD))["receipts"] == ["li"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_cached_reply_to_a_second_request_is_a_second_call(has_ids):
    class Plain(BaseModel):
        messages: Annotated[list, add]

    (pay, paid), cached = payer(), Script(to("li"), cache=InMemoryCache())
    graph = drawn(cached, pawl.ToolNode([pay]), schema=Plain)
    reply = cached.invoke("go")
    for number in range(2):
        task = HumanMessage("go", id=str(number) if has_ids else None)
        graph.update_state(THREAD, {"messages": [task, reply]}, as_node="model")
        graph.invoke(None, THREAD)
    assert paid == ["li", "li"]


@pytest.mark.parametrize("is_ours", [True, False], ids=["node", "middleware"])
@pytest.mark.parametrize(("saver", "options"), [(None, {}), (InMemorySaver, {"durability": "exit"})])
def test_what_cannot_be_guaranteed_is_refused_but_reading_is_not(is_ours, saver, options):
    @pawl.read_only
    def balance() -> str:
        """The balance."""
        reads.append(1)
        return "100"

    (pay, paid), reads, model = payer(), [], Script([("balance", {})], to("li"))
    if is_ours:
        graph = drawn(model, pawl.ToolNode([pay, balance]), saver)
    else:
        graph = stock(model, [pay, balance], pawl.NeverTwiceMiddleware(), saver=saver)
    with pytest.raises(pawl.UsageError, match=r"pay did not run.*checkpointer"):
        graph.invoke(GO, THREAD, **options)
    assert (reads, paid) == ([1], [])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError()])
def test_retry_middleware_on_either_side_repeats_nothing(order, error, is_async):
    pay, paid = payer(error)
    middleware = [pawl.NeverTwiceMiddleware(), ToolRetryMiddleware(initial_delay=0)][::order]
    agent = stock(Script(to("li"), to("li")), [pay], *middleware)
    state = asyncio.run(agent.ainvoke(GO, THREAD)) if is_async else agent.invoke(GO, THREAD)
    assert (asked(state), paid) == ([("uncertain", "pay", "li")], ["li"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_persons_edit_is_what_runs_and_what_is_asked_about(order):
    pay, paid = payer(TimeoutError())
    agent = stock(
        Script(to("li")), [pay], *[pawl.NeverTwiceMiddleware(), HumanInTheLoopMiddleware({"pay": True})][::order]
    )
    agent.invoke(GO, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"to": "wu"}}}
    assert (asked(agent.invoke(Command(resume={"decisions": [edit]}), THREAD)), paid) == (
        [("uncertain", "pay", "wu")],
        ["wu"],
    )


def test_a_deep_agent_keeps_its_files_and_pays_once():
    pay, paid = payer(ConnectionResetError())
    model = Script([("write_file", {"file_path": "/a.txt", "content": "hello"})], to("li"))
    agent = create_deep_agent(model, [pay], middleware=[pawl.NeverTwiceMiddleware()], checkpointer=InMemorySaver())
    with pytest.raises(ConnectionResetError):
        agent.invoke(GO, THREAD)
    state = agent.invoke(None, THREAD)
    assert (asked(state), paid, [*state["files"]]) == ([("uncertain", "pay", "li")], ["li"], ["/a.txt"])


def test_a_new_message_does_not_end_the_doubt():
    pay, paid = payer(TimeoutError())
    agent = stock(Script(to("li")), [pay], pawl.NeverTwiceMiddleware())
    assert [asked(agent.invoke(GO, THREAD)) for _ in range(2)] == [[("uncertain", "pay", "li")]] * 2
    assert paid == ["li"]


def test_calls_that_a_node_makes_by_hand_may_share_an_id_and_can_stream():
    paid = []

    def pay(to: str, runtime: ToolRuntime) -> str:
        """Send money."""
        paid.append(to)
        runtime.stream_writer(to)
        return "paid"

    def by_hand(state):
        for who in "ab":
            pawl.ToolNode([pay]).invoke([{"name": "pay", "args": {"to": who}, "id": "1", "type": "tool_call"}])

    graph = StateGraph(MessagesState).add_node(by_hand).add_edge(START, "by_hand").compile(InMemorySaver())
    assert [*graph.stream(GO, THREAD, stream_mode="custom")] == paid == ["a", "b"]
