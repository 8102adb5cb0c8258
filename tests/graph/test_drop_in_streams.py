"""Every way to stream yields the events that LangChain's agent yields."""

import pytest
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.stream import CustomTransformer
from scripted import call, say
from side_by_side import HELLO, THREAD

pytestmark = pytest.mark.slow
pytest_plugins = ["side_by_side"]

SCRIPT = [call("count", to=2), say("Counted to two.")]


def count(to: int, runtime: ToolRuntime) -> str:
    """Count aloud."""
    for number in range(to):
        runtime.stream_writer({"at": number})
    return "counted"


def agent_of(side):
    return side.agent(count, checkpointer=InMemorySaver(), name="counter")


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("mode", ["values", "updates", "custom", "tasks", "debug", "checkpoints", "tools"])
def test_stream_modes(every_way, mode, version):
    assert every_way.same(SCRIPT, lambda side: side.stream(agent_of(side), stream_mode=mode, version=version))


def test_the_default_mode_and_a_list_of_modes(every_way):
    def scenario(side):
        return side.stream(agent_of(side)), side.stream(agent_of(side), stream_mode=["updates", "custom"])

    every_way.same(SCRIPT * 2, scenario)


def test_tokens(every_way):
    def scenario(side):
        chunks = side.stream(agent_of(side), stream_mode="messages")
        keys = "langgraph_node", "langgraph_step", "lc_agent_name"
        # ChatModel sends a call whole, where ChatOpenAI sends it in pieces.
        arguments = "".join(one["args"] or "" for chunk, _ in chunks for one in getattr(chunk, "tool_call_chunks", ()))
        return arguments, [(chunk.text, chunk.type, *map(where.get, keys)) for chunk, where in chunks if chunk.text]

    arguments, texts = every_way.same(SCRIPT, scenario)
    assert (arguments, [text for text, *_ in texts]) == ('{"to": 2}', ["counted", "Counted", " to", " two."])


def test_invoke_version_2(every_way):
    assert every_way.same(SCRIPT, lambda side: side.invoke(agent_of(side), version="v2")).value["messages"]


def test_astream_events(every_way):
    def scenario(side):
        events = side.drain(agent_of(side).astream_events(HELLO, THREAD))
        return [
            (event["event"], event["metadata"].get("langgraph_node"), event["data"])
            for event in events
            if event["event"] != "on_chat_model_stream"
        ]

    assert "on_tool_end" in [kind for kind, *_ in every_way.same(SCRIPT, scenario)]


def test_subgraphs(every_way):
    def scenario(side):
        parent = StateGraph(MessagesState).add_node("inner", side.agent(count)).add_edge(START, "inner")
        return side.stream(parent.compile(InMemorySaver()), stream_mode=["updates", "custom"], subgraphs=True)

    assert len(every_way.same(SCRIPT, scenario)) == 6


def test_batch(every_way):
    def scenario(side):
        return side.call(side.agent(count), "batch", [HELLO, HELLO])

    assert len(every_way.same([say("Hi.")] * 2, scenario)) == 2


@pytest.mark.filterwarnings("ignore")
def test_transformers_and_event_stream_version_3(both):
    def scenario(side):
        agent = side.agent(count, transformers=[CustomTransformer])
        return list(agent.stream_events(HELLO, THREAD, version="v3").custom)

    assert both.same(SCRIPT, scenario) == [{"at": 0}, {"at": 1}]
