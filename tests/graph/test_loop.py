"""The loop itself: parallel calls, faults that become results, limits, and what a long thread costs to store."""

import asyncio
import itertools
import threading

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from scripted import call, calls, say
from side_by_side import HELLO, THREAD, add, results

import pawl

pytest_plugins = ["side_by_side"]

PATIENCE = 20


def test_the_graph_has_five_nodes(ours):
    drawn = set(ours.agent(add).get_graph().nodes) - {"__start__", "__end__"}
    assert drawn == {"model", "approval", "tools", "plan", "compact"}


def test_calls_run_together_and_their_results_keep_call_order(ours):
    count = 40
    together, finished = threading.Barrier(count), [threading.Event() for _ in range(count + 1)]
    finished[count].set()

    def work(n: int) -> int:
        """Finish last to first."""
        together.wait(PATIENCE)
        assert finished[n + 1].wait(PATIENCE)
        finished[n].set()
        return n

    ours.provider.add(calls(*(("work", {"n": n}) for n in range(count))), say("Done."))
    agent = ours.agent(work, checkpointer=InMemorySaver())
    state = ours.invoke(agent)
    expected = [(f"call_{n + 1}", str(n)) for n in range(count)]
    assert [(sent["tool_call_id"], sent["content"]) for sent in ours.provider.requests[1]["messages"][2:]] == expected
    assert results(state) == results(agent.get_state(THREAD).values) == [text for _, text in expected]


def test_async_tools_run_together(ours):
    together = asyncio.Barrier(3)

    async def meet() -> str:
        """Wait for the others."""
        await asyncio.wait_for(together.wait(), PATIENCE)
        return "met"

    ours.provider.add(calls(*[("meet", {})] * 3), say("Done."))
    assert results(ours.invoke(ours.agent(meet))) == ["met"] * 3


def crash() -> str:
    """Fail."""
    raise KeyError("lost")


def leave() -> str:
    """Exit."""
    raise SystemExit(2)


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
DOUBLE = StructuredTool(name="double", description="Double.", args_schema=SCHEMA, func=lambda n: n * 2)


@pytest.mark.parametrize(
    ("faulty", "told"),
    [
        (("subtract", {}), "subtract is not a valid tool"),
        (("add", {"a": "x", "b": 1}), "a: Input should be a valid integer"),
        (("add", '{"a": 1, "b": }'), "not valid JSON"),
        (("double", {"n": "x"}), "n: 'x' is not of type 'integer'"),
        (("double", {}), "'n' is a required property"),
        (("crash", {}), "KeyError: 'lost'"),
        (("leave", {}), "SystemExit"),
    ],
)
@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_fault_becomes_a_result_and_spares_its_sibling(ours, faulty, told, saver):
    ours.provider.add(calls(("add", {"a": 1, "b": 2}), faulty), say("Sorry."))
    *_, good, bad, answer = ours.invoke(
        ours.agent(add, DOUBLE, crash, leave, checkpointer=saver and saver(), on_tool_error="tell")
    )["messages"]
    assert (good.text, bad.status, answer.text) == ("3", "error", "Sorry.")
    assert told in bad.text


@pytest.mark.parametrize("limit_on", ["agent", "tool"])
@pytest.mark.parametrize("is_async_tool", [False, True])
def test_a_timeout_becomes_a_result(ours, limit_on, is_async_tool):
    released = threading.Event()

    def wait():
        released.wait(PATIENCE)

    async def await_():
        await asyncio.to_thread(wait)

    metadata = {"timeout": 0.05} if limit_on == "tool" else {}
    body = {"coroutine": await_} if is_async_tool else {"func": wait}
    slow = pawl.read_only(StructuredTool.from_function(name="slow", description="Hang.", metadata=metadata, **body))
    ours.provider.add(call("slow"), say("Too slow."))
    state = ours.invoke(ours.agent(slow, tool_timeout=PATIENCE if metadata else 0.05, checkpointer=InMemorySaver()))
    released.set()
    assert results(state) == ["Error: the call timed out after 0.05 seconds."]


@pytest.mark.parametrize(("mark", "tries"), [(pawl.read_only, 2), (pawl.safe_to_repeat, 2), (lambda same: same, 1)])
def test_tool_retries_reach_only_marked_tools(ours, mark, tries):
    tried = []

    @mark
    @tool
    def fetch() -> str:
        """Fail."""
        tried.append(pawl.call_key())
        raise ConnectionError

    ours.provider.add(call("fetch"), say("Offline."))
    ours.invoke(ours.agent(fetch, tool_retries=1, on_tool_error="tell"))
    assert tried == [tried[0]] * tries


def test_text_beside_a_call_does_not_end_the_run(ours):
    ours.provider.add(calls(("add", {"a": 1, "b": 2}), text="Let me see."), say("3"))
    assert [message.text for message in ours.invoke(ours.agent(add))["messages"]] == ["Hello", "Let me see.", "3", "3"]


def test_a_provider_that_reuses_call_ids(ours):
    ours.provider.add(*(calls(*[("add", {"a": a, "b": 0}, {"id": "same"})] * 2) for a in (1, 2)), say("Done."))
    assert results(ours.invoke(ours.agent(add, checkpointer=InMemorySaver()))) == ["1", "1", "2", "2"]


def counting(rounds):
    return [call("add", a=n, b=0) for n in range(rounds)]


@pytest.mark.parametrize(("argument", "key"), [(2, None), (None, 2), (50, 2)])
def test_max_steps_stops_and_each_resume_gets_as_many_again(ours, argument, key):
    ours.provider.add(*counting(5), say("Done."))
    agent = ours.agent(add, max_steps=argument, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t", "max_steps": key}}
    for input, asked in (HELLO, 2), (None, 4):
        with pytest.raises(GraphRecursionError, match="limit of 2 steps"):
            ours.invoke(agent, input, config)
        assert len(ours.provider.requests) == asked
    assert results(ours.invoke(agent, None, config)) == list("01234")


def test_each_task_has_its_own_steps(ours):
    agent = ours.agent(add, max_steps=2, checkpointer=InMemorySaver())
    for _ in range(3):
        ours.provider.add(*counting(1), say("Done."))
        assert ours.invoke(agent)["messages"][-1].text == "Done."


@pytest.mark.parametrize("steps", [0, -1, "3"])
def test_max_steps_must_be_a_positive_number(ours, steps):
    with pytest.raises(ValueError, match="max_steps"):
        ours.agent(add, max_steps=steps)
    with pytest.raises(ValueError, match="max_steps"):
        ours.invoke(ours.agent(add), HELLO, {"configurable": {"max_steps": steps}})


def test_there_is_no_step_limit_by_default(ours):
    ours.provider.add(*counting(30), say("Done."))
    assert len(results(ours.invoke(ours.agent(add)))) == 30


def warnings(provider):
    return [n for n, body in enumerate(provider.requests) if "You are repeating" in body["messages"][-1]["content"]]


@pytest.mark.parametrize(
    ("cycle", "warned_after"),
    [(counting(1), 3), (counting(2), 6), ([call("nothing")], 3)],
    ids=["same", "two", "error"],
)
def test_a_loop_is_warned_about_then_stopped_and_can_be_resumed(ours, cycle, warned_after):
    ours.provider.add(*itertools.islice(itertools.cycle(cycle), warned_after + 2), say("Done."))
    agent = ours.agent(add, checkpointer=InMemorySaver(), loop_guard=True)
    with pytest.raises(GraphRecursionError, match="same tool calls"):
        ours.invoke(agent)
    assert (warnings(ours.provider), len(ours.provider.requests)) == ([warned_after], warned_after + 2)
    assert ours.invoke(agent, None)["messages"][-1].text == "Done."


def test_changing_results_are_no_loop(ours):
    progress = itertools.count()

    def poll() -> int:
        """Check on a job."""
        return next(progress)

    ours.provider.add(*[call("poll")] * 10, say("Done."))
    assert len(results(ours.invoke(ours.agent(poll, loop_guard=True)))) == 10
    assert not warnings(ours.provider)


class Canned(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def test_storage_grows_linearly(tmp_path):
    def page(n: int) -> str:
        """Read a page."""
        return f"{n} " + "text " * 400

    def size_after(rounds):
        replies = [AIMessage("", tool_calls=[{"name": "page", "args": {"n": n}, "id": f"c{n}"}]) for n in range(rounds)]
        path = tmp_path / f"{rounds}.db"
        with pawl.SqliteCheckpointer(path) as saver:
            agent = pawl.create_agent(Canned(messages=iter([*replies, "Done."])), [page], checkpointer=saver)
            agent.invoke(HELLO, THREAD)
            assert len(results(agent.get_state(THREAD).values)) == rounds
        return path.stat().st_size

    assert size_after(200) < 4.4 * size_after(50)


@pytest.mark.parametrize(
    ("last", "answer"), [(say("Two are left."), "Two are left."), (call("calculate"), "I stopped")]
)
def test_the_product_ends_a_task_at_its_limit_with_one_last_answer(provider, workspace, last, answer):
    provider.add(call("calculate", expression="1 + 1"), last, say("Done."))
    agent = pawl.Agent(max_steps=1)
    stopped = agent.run("Add up.")
    assert stopped.status == "limit" and stopped.answer.startswith(answer)
    assert provider.requests[1]["tool_choice"] == "none"
    assert agent.resume(stopped.thread_id).answer == "Done."
