"""Stops each scenario at every durable write, by a kill and by a power cut, resumes it, and checks the three promises.

A scenario runs once, and the database is copied after each commit. A kill leaves the latest copy. A power cut leaves
any copy since the last flushed one. Each is resumed in each state that the outside world had while it could be left.
"""

import asyncio
import sqlite3
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent as stock_create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model, before_model
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime, tools_condition
from langgraph.types import Command
from payments import GO, THREAD, Script, as_tool, to

import pawl
from pawl.checkpoints import records

pytestmark = pytest.mark.slow
ASK = {"pay": True}


class World:
    """What no stop can undo: payments, approvals, and what the model was shown."""

    def __init__(self, events=()):
        self.events, self.saver = [*events], pawl.SqliteCheckpointer(":memory:")

        @tool
        def pay(to: str) -> str:
            """Send money."""
            self.note("paid", to)
            return f"paid {to}"

        self.pay = pay

    def note(self, *event):
        self.events.append(event)

    def model(self, *steps):
        def note_shown(messages):
            for message in messages:
                if ("shown", message.text) not in self.events and message.type != "ai":
                    self.note("shown", message.text)

        return Script(*steps, on_request=note_shown)

    def agent(self, *steps, tools=(), create=pawl.create_agent, **options):
        return create(self.model(*steps), [self.pay, *tools], checkpointer=self.saver, **options)

    def child(self, *steps, tools=(), **options):
        return pawl.create_agent(self.model(*steps), [self.pay, *tools], **options)


class RecordedWorld(World):
    def __init__(self):
        super().__init__()
        self.copies, self.flushed, self.stops = [], 0, set()
        self.database = self.saver.database
        self._copy(is_flushed=True)
        outermost = self.database._outermost

        @contextmanager
        def recording(flush):
            with self.database._lock:
                before = self.database.connection.total_changes
                with outermost(flush) as connection:
                    yield connection
                if connection.total_changes > before:
                    self._copy(is_flushed=connection.execute("PRAGMA synchronous").fetchone()[0] >= 2)

        self.database._outermost = recording
        put = self.saver.put

        def slow_put(*arguments):
            # So that a graph which does not wait for its steps to be stored runs ahead of them.
            time.sleep(0 if arguments[0]["configurable"]["checkpoint_ns"] else 0.04)
            return put(*arguments)

        self.saver.put = slow_put

    def note(self, *event):
        with self.database._lock:
            super().note(*event)
            self._mark()

    def _copy(self, is_flushed):
        self.copies.append(copy := sqlite3.connect(":memory:", check_same_thread=False))
        self.database.connection.backup(copy)
        self.flushed = len(self.copies) - 1 if is_flushed else self.flushed
        self._mark()

    def _mark(self):
        self.stops |= {(copy, len(self.events)) for copy in range(self.flushed, len(self.copies))}


def parallel_calls(world):
    return world.agent(to("a", "b"), to("c"))


def approval(world):
    return world.agent(to("a", "b"), to("c"), interrupt_on=ASK)


def plan(world):
    steps = [{"id": name, "tool": "pay", "args": {"to": name}, "after": ["a"] * (name == "c")} for name in "abc"]
    return world.agent([("plan", {"steps": steps})], tools=[pawl.plan], interrupt_on=ASK)


def sub_agents(world):
    inner = as_tool(world.child(to("c"), interrupt_on=ASK))
    outer = as_tool(world.child(to("b"), [("delegate", {"task": "inner"})], tools=[inner]))
    return world.agent([*to("a"), ("delegate", {"task": "outer"})], tools=[outer])


def handoff(world):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        result = ToolMessage("handed over", tool_call_id=runtime.tool_call_id)
        return Command(goto="second", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], result]})

    graph = StateGraph(MessagesState)
    graph.add_node("first", world.child(to("a"), [*to("b"), ("transfer", {})], tools=[pawl.safe_to_repeat(transfer)]))
    graph.add_node("second", world.child("", "", to("c")))
    return graph.add_edge(START, "first").compile(world.saver)


def hooks(world):
    @before_model
    def first(state, runtime):
        return None

    @after_model
    def rebuild(state, runtime):
        return {"messages": [state["messages"][-1].model_copy(update={"response_metadata": {}})]}

    return world.agent(to("a", "b"), to("c"), middleware=[first, HumanInTheLoopMiddleware(ASK), rebuild])


def middleware(world):
    return world.agent(to("a", "b"), to("c"), create=stock_create_agent, middleware=[pawl.NeverTwiceMiddleware()])


def node(world):
    model = world.model(to("a", "b"), to("c"))
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node(pawl.ToolNode([world.pay], interrupt_on=ASK))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(world.saver)


def deep_agent(world):
    write = ("write_file", {"file_path": "/a.txt", "content": "hello"})
    return world.agent([write, *to("a", "b", "c")], create=create_deep_agent, middleware=[pawl.NeverTwiceMiddleware()])


NEED_APPROVAL = {approval: "abc", plan: "abc", hooks: "abc", node: "abc", sub_agents: "c"}
# Another's graph does not wait for its message to be stored before it asks the model.
OTHERS_GRAPHS = (handoff, middleware, node, deep_agent)


def finish(world, graph, input, is_async):
    """As a careful person would: approve what is new, and look at the bank before answering about the rest."""

    def decision(request):
        who = request["args"].get("to")
        if request.get("kind") == "uncertain" and ("paid", who) in world.events:
            assert ("shown", f"paid {who}") not in world.events, f"the result for {who} was lost"
            return {"type": "reject"}
        world.note("approved", who)
        return {"type": "approve"}

    for _ in range(12):
        state = asyncio.run(graph.ainvoke(input, THREAD)) if is_async else graph.invoke(input, THREAD)
        if not (pauses := state.get("__interrupt__")):
            return state
        input = Command(
            resume={each.id: {"decisions": [*map(decision, each.value["action_requests"])]} for each in pauses}
        )
    raise AssertionError("it never stops asking")


def check_every_stop(scenario, is_async=False):
    whole = RecordedWorld()
    finish(whole, scenario(whole), GO, is_async)
    assert len(whole.stops) > 20
    for copy, events in sorted(whole.stops):
        world = World(whole.events[:events])
        whole.copies[copy].backup(world.saver.database.connection)
        is_stored = world.saver.get_tuple(THREAD) is not None
        assert is_stored or not world.events or scenario in OTHERS_GRAPHS, "an accepted message was lost"
        state = finish(world, scenario(world), None if is_stored else GO, is_async)

        paid, where = [who for what, who in world.events if what == "paid"], f"after commit {copy}: {world.events}"
        assert len(paid) == len({*paid}), f"paid twice {where}"
        # A handoff does not wait for the calls beside it, and a plan skips what follows an unknown step.
        assert {"a", "b", "c"} - {*paid} <= {handoff: {"b"}, plan: {"c"}}.get(scenario, set()), f"not paid {where}"
        assert [message.text for message in state["messages"] if message.type == "human"] == ["go"], where
        assert state["messages"][-1].text == "done", where
        assert scenario is not deep_agent or state["files"], f"a file was lost {where}"
        for who in {*NEED_APPROVAL.get(scenario, "")} & {*paid}:
            assert ("approved", who) in world.events[: world.events.index(("paid", who))], where


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("scenario", [parallel_calls, approval, plan, sub_agents, handoff, hooks, middleware, node])
def test_the_promises_hold_at_every_stop(scenario, is_async):
    check_every_stop(scenario, is_async)


def test_what_a_tool_wrote_to_the_state_survives_every_stop():
    check_every_stop(deep_agent)


def test_the_check_fails_without_the_claim(monkeypatch):
    async def unclaimed(ledger, key, attempt, claim, effect, was_in_child):
        return await effect()

    monkeypatch.setattr("pawl.nodes.tools.at_most_once", unclaimed)
    with pytest.raises(AssertionError, match="paid twice"):
        check_every_stop(parallel_calls)


@pytest.mark.parametrize(("record", "fault"), [("claim", "paid twice"), ("outcome", "was lost")])
def test_the_check_fails_without_a_flush(monkeypatch, record, fault):
    flushed = getattr(records, record)
    monkeypatch.setattr(records, record, lambda *name: replace(flushed(*name), is_flushed=False))
    with pytest.raises(AssertionError, match=fault):
        check_every_stop(parallel_calls)


def test_the_check_fails_if_a_node_does_not_wait_for_its_reply_to_be_stored(monkeypatch):
    async def at_once(*_):
        pass

    monkeypatch.setattr("pawl.graph.own_graph.wait_until_stored", at_once)
    with pytest.raises(AssertionError, match="paid twice"):
        check_every_stop(middleware)
