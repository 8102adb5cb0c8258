"""Checkpoints, interrupts and nesting behave as under LangChain."""

import sqlite3
from contextlib import ExitStack, closing
from uuid import uuid4

import aiosqlite
import pytest
from langchain.agents import create_agent as stock_create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite, interrupt
from scripted import call, calls, say
from side_by_side import HELLO, THREAD, add, results

import pawl

pytestmark = pytest.mark.slow
pytest_plugins = ["side_by_side"]

ROUND = [call("add", a=1, b=2), say("It is 3.")]


@pytest.fixture(params=["memory", "stock", "pawl"])
def saver_for(request, tmp_path):
    async def async_saver(path):
        return AsyncSqliteSaver(await aiosqlite.connect(path))

    def make(side):
        path = tmp_path / uuid4().hex
        if request.param == "memory":
            return InMemorySaver()
        if request.param == "pawl":
            return stack.enter_context(pawl.SqliteCheckpointer(path))
        if not side.is_async:
            return SqliteSaver(stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False))))
        saver = side.wait(async_saver(path))
        stack.callback(lambda: side.wait(saver.conn.close()))
        return saver

    with ExitStack() as stack:
        yield make


def test_state_and_history_over_two_turns(both, saver_for):
    def scenario(side):
        agent = side.agent(add, checkpointer=saver_for(side))
        turns = side.invoke(agent), side.invoke(agent)
        return turns, side.call(agent, "get_state", THREAD), side.collect(agent, "get_state_history", THREAD)

    both.same(ROUND * 2, scenario)


def test_a_thread_begun_by_langchain(both, saver_for):
    def scenario(side):
        saver = saver_for(side)
        side.invoke(stock_create_agent(side.model(), [add], checkpointer=saver, interrupt_before=["tools"]))
        agent = side.agent(add, checkpointer=saver)
        return side.invoke(agent, None), side.invoke(agent), side.call(agent, "get_state", THREAD).values

    assert len(both.same(ROUND * 2, scenario)[-1]["messages"]) == 8


def test_langchain_can_take_a_thread_back(both, saver_for):
    def scenario(side):
        saver = saver_for(side)
        side.invoke(side.agent(add, checkpointer=saver))
        return side.invoke(stock_create_agent(side.model(), [add], checkpointer=saver))

    assert results(both.same(ROUND * 2, scenario)) == ["3", "3"]


@pytest.mark.parametrize("when", ["interrupt_before", "interrupt_after"])
@pytest.mark.parametrize("node", ["model", "tools"])
def test_breakpoints(both, when, node):
    def scenario(side):
        agent = side.agent(add, checkpointer=InMemorySaver(), **{when: [node]})
        return [
            (side.stream(agent, input), side.call(agent, "get_state", THREAD).next) for input in (HELLO, None, None)
        ]

    both.same(ROUND, scenario)


def test_update_state_edits_a_call_at_a_breakpoint(both, saver_for):
    def scenario(side):
        agent = side.agent(add, checkpointer=saver_for(side), interrupt_before=["tools"])
        reply = side.invoke(agent)["messages"][-1]
        reply.tool_calls[0]["args"]["a"] = 40
        side.call(agent, "update_state", THREAD, {"messages": [reply]})
        return side.invoke(agent, None)

    assert results(both.same(ROUND, scenario)) == ["42"]


def test_update_state_supplies_a_result(both, saver_for):
    def scenario(side):
        agent = side.agent(add, checkpointer=saver_for(side), interrupt_before=["tools"])
        side.invoke(agent)
        side.call(agent, "update_state", THREAD, {"messages": [ToolMessage("7", tool_call_id="call_1")]}, "tools")
        return side.invoke(agent, None)

    assert results(both.same(ROUND, scenario)) == ["7"]


def test_update_state_seeds_a_new_thread(both, saver_for):
    def scenario(side):
        agent = side.agent(checkpointer=saver_for(side))
        side.call(agent, "update_state", THREAD, {"messages": [("user", "I am Li."), ("ai", "Noted.")]})
        return side.invoke(agent), side.call(agent, "get_state", THREAD).values

    both.same([say("Hello, Li.")], scenario)


REWRITES = {
    "remove_answer": lambda history: [RemoveMessage(history[-1].id)],
    "remove_turn": lambda history: [RemoveMessage(message.id) for message in history[1:]],
    "remove_all": lambda history: [RemoveMessage(REMOVE_ALL_MESSAGES), ("user", "Afresh")],
    "edit_question": lambda history: [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("Other", id=history[0].id)],
    "overwrite": lambda history: Overwrite(history[:1]),
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("by", ["input", "update_state"])
def test_a_rewritten_history_gets_a_new_reply(both, rewrite, by):
    def scenario(side):
        agent = side.agent(add, checkpointer=InMemorySaver())
        update = {"messages": REWRITES[rewrite](side.invoke(agent)["messages"])}
        if by == "update_state":
            side.call(agent, "update_state", THREAD, update, "tools")
        return side.invoke(agent, update if by == "input" else HELLO), side.call(agent, "get_state", THREAD).values

    state, _ = both.same([*ROUND, call("add", a=2, b=2), say("It is 4.")], scenario)
    assert results(state)[-1] == "4"


def test_time_travel(both, saver_for):
    def scenario(side):
        agent = side.agent(add, checkpointer=saver_for(side))
        side.invoke(agent)
        before_model = side.collect(agent, "get_state_history", THREAD)[-2]
        return side.invoke(agent, None, before_model.config), side.call(agent, "get_state", THREAD).values

    state, _ = both.same([*ROUND, call("add", a=2, b=2), say("It is 4.")], scenario)
    assert results(state) == ["4"]


def ask(topic: str) -> str:
    """Ask twice."""
    return f"{interrupt(topic)} {interrupt('Sure?')}"


def test_a_tool_that_interrupts(both, saver_for):
    def scenario(side):
        agent = side.agent(ask, checkpointer=saver_for(side))
        return [side.invoke(agent, input) for input in (HELLO, Command(resume="red"), Command(resume="yes"))]

    assert results(both.same([call("ask", topic="Colour?"), say("Red.")], scenario)[-1]) == ["red yes"]


def test_parallel_interrupts_are_answered_by_id(both):
    def scenario(side):
        agent = side.agent(ask, checkpointer=InMemorySaver())
        state = side.invoke(agent)
        for _ in range(2):
            state = side.invoke(agent, Command(resume={one.id: one.value.lower() for one in state["__interrupt__"]}))
        return state

    script = [calls(("ask", {"topic": "A"}), ("ask", {"topic": "B"})), say("Done.")]
    assert results(both.same(script, scenario)) == ["a sure?", "b sure?"]


@pytest.mark.parametrize("own_saver", [None, True, False])
def test_as_a_subgraph(both, saver_for, own_saver):
    def scenario(side):
        parent = StateGraph(MessagesState).add_node("inner", side.agent(add, checkpointer=own_saver))
        graph = parent.add_edge(START, "inner").compile(saver_for(side))
        return side.invoke(graph), side.invoke(graph)

    both.same(ROUND * 2, scenario)


def test_a_subgraph_that_interrupts(both, saver_for):
    def scenario(side):
        parent = StateGraph(MessagesState).add_node("inner", side.agent(ask)).add_edge(START, "inner")
        graph = parent.compile(saver_for(side))
        side.invoke(graph)
        inner = side.call(graph, "get_state", THREAD, subgraphs=True).tasks[0].state.values
        return inner, side.invoke(graph, Command(resume="red")), side.invoke(graph, Command(resume="yes"))

    both.same([call("ask", topic="Colour?"), say("Red.")], scenario)


def test_two_agents_given_the_same_messages_each_get_their_own_reply(both):
    def scenario(side):
        def consult(state):
            return {"messages": [side.agent(add).invoke(state)["messages"][-2].text for _ in range(2)]}

        parent = StateGraph(MessagesState).add_node(consult).add_edge(START, "consult")
        return side.invoke(parent.compile(InMemorySaver()))

    state = both.same([*ROUND, call("add", a=2, b=2), say("It is 4.")], scenario)
    assert [message.text for message in state["messages"]] == ["Hello", "3", "4"]


def test_a_tool_hands_over_to_the_parent_graph(both, saver_for):
    def transfer(runtime: ToolRuntime):
        """Hand over."""
        messages = [*runtime.state["messages"], ToolMessage("over", tool_call_id=runtime.tool_call_id)]
        return Command(graph=Command.PARENT, goto="second", update={"messages": messages})

    def scenario(side):
        parent = StateGraph(MessagesState).add_node("first", side.agent(transfer)).add_node("second", side.agent(add))
        return side.invoke(parent.add_edge(START, "first").compile(saver_for(side)))

    assert results(both.same([call("transfer"), *ROUND], scenario)) == ["over", "3"]


def test_as_a_tool_of_another_agent(both, saver_for):
    def scenario(side):
        inner = side.agent(ask, name="inner")

        def delegate(task: str) -> str:
            """Delegate."""
            return inner.invoke({"messages": task})["messages"][-1].text

        async def adelegate(task: str) -> str:
            """Delegate."""
            return (await inner.ainvoke({"messages": task}))["messages"][-1].text

        adelegate.__name__ = "delegate"
        outer = side.agent(adelegate if side.is_async else delegate, checkpointer=saver_for(side))
        return [side.invoke(outer, input) for input in (HELLO, Command(resume="red"), Command(resume="yes"))]

    inner_runs = [call("ask", topic="Colour?"), say("Red."), call("delegate", task="b"), say("Blue.")]
    states = both.same([call("delegate", task="a"), *inner_runs, say("Done.")], scenario)
    assert results(states[-1]) == ["Red.", "Blue."]
