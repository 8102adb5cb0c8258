"""Each argument of `create_agent` sends and returns what it does under LangChain."""

import inspect
import operator
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState
from langchain.agents import create_agent as stock_create_agent
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputError, ToolStrategy
from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolException, ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, MessagesState
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel
from scripted import call, calls, say
from side_by_side import HELLO, add, results
from typing_extensions import TypedDict

import pawl

pytest_plugins = ["side_by_side"]

ROUND = [call("add", a=1, b=2), say("It is 3.")]


def test_takes_every_argument_of_langchains():
    theirs, ours = (list(inspect.signature(f).parameters.values()) for f in (stock_create_agent, pawl.create_agent))
    assert [(p.name, p.kind, p.default) for p in ours[: len(theirs)]] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"system_prompt": "Be brief."},
        {"system_prompt": ""},
        {"system_prompt": SystemMessage([{"type": "text", "text": "Be brief."}])},
        {"name": "clerk"},
        {"cache": InMemoryCache()},
        {"debug": True},
        {"state_schema": MessagesState},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_a_tool_round(every_way, options):
    state = every_way.same(ROUND, lambda side: side.invoke(side.agent(add, **options)))
    assert results(state) == ["3"]


@pytest.mark.parametrize(
    "messages",
    ["Hi", HumanMessage("Hi"), {"role": "user", "content": "Hi"}, [("system", "Be brief."), "Hi", AIMessage("Yes?")]],
    ids=["text", "message", "dict", "list"],
)
def test_every_form_of_input_with_no_tools(both, messages):
    both.same([say("Hello.")], lambda side: side.invoke(side.create(side.model()), {"messages": messages}))


def test_messages_of_separate_runs_have_separate_ids(both):
    def scenario(side):
        agent = side.agent()
        return len({message.id for _ in range(2) for message in side.invoke(agent)["messages"]})

    assert both.same([say("a"), say("b")], scenario) >= 3


def test_a_model_string(both, monkeypatch):
    def scenario(side):
        for name in "OPENAI_BASE_URL", "OPENAI_API_BASE":
            monkeypatch.setenv(name, side.provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        return side.invoke(side.agent(add, model="openai:scripted"))

    both.same(ROUND, scenario)


def test_every_kind_of_tool(both):
    @tool(response_format="content_and_artifact")
    def chart() -> tuple:
        """Draw."""
        return "drawn", {"points": [1]}

    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str):
            return {"loud": text.upper()}

    def refuse():
        raise ToolException("closed today")

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = [
        chart,
        Shout(),
        StructuredTool.from_function(refuse, description="Refuse.", handle_tool_error=True),
        StructuredTool(name="double", description="Double.", args_schema=schema, func=lambda n: n * 2),
        {"type": "function", "function": {"name": "hosted", "description": "Theirs.", "parameters": schema}},
    ]
    script = [calls(("chart", {}), ("shout", {"text": "é"}), ("refuse", {}), ("double", {"n": 2})), say("Done.")]
    state = both.same(script, lambda side: side.invoke(side.agent(*tools)))
    assert results(state) == ["drawn", '{"loud": "É"}', "closed today", "4"]


@pytest.mark.parametrize("reply", [call("subtract"), call("add", a="x")], ids=["unknown", "invalid"])
def test_a_bad_call_gets_the_same_error(both, reply):
    state = both.same([reply, say("Sorry.")], lambda side: side.invoke(side.agent(add)))
    assert state["messages"][2].status == "error"


@tool(return_direct=True)
def finish(text: str) -> str:
    """End with this text."""
    return text


@pytest.mark.parametrize(
    "script",
    [
        [call("finish", text="a")],
        [calls(("finish", {"text": "a"}), ("finish", {"text": "b"}))],
        [calls(("finish", {"text": "a"}), ("add", {"a": 1, "b": 2})), say("Done.")],
    ],
    ids=["one", "two", "mixed"],
)
def test_return_direct_over_two_turns(both, script):
    def scenario(side):
        agent = side.agent(add, finish, checkpointer=InMemorySaver())
        return side.invoke(agent), side.invoke(agent)

    both.same([*script, say("Again.")], scenario)


class Basket(AgentState):
    owner: NotRequired[str]
    items: Annotated[list[str], operator.add]


@dataclass
class Shop:
    city: str


def test_injected_arguments(both):
    def look(
        runtime: ToolRuntime[Shop],
        config: RunnableConfig,
        state: Annotated[dict, InjectedState],
        owner: Annotated[str, InjectedState("owner")],
        store: Annotated[object, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
    ) -> list:
        """Look around."""
        runtime.store.put(("shop",), "seen", {"by": owner})
        return str(
            [
                runtime.context.city,
                runtime.tool_call_id,
                [one.name for one in runtime.tools],
                runtime.execution_info.thread_id,
                runtime.config["metadata"]["langgraph_node"],
                config["configurable"]["thread_id"],
                sorted(state),
                len(runtime.state["messages"]),
                store.get(("shop",), "seen").value,
                call_id,
            ]
        )

    def scenario(side):
        agent = side.agent(look, state_schema=Basket, context_schema=Shop, store=InMemoryStore())
        return side.invoke(agent, {**HELLO, "owner": "Li"}, context=Shop("Xi'an"))

    state = both.same([call("look", owner="forged"), say("Seen.")], scenario)
    assert "Xi'an" in results(state)[0] and "{'by': 'Li'}" in results(state)[0]


@pytest.mark.parametrize("goto", [(), "model", END])
@pytest.mark.parametrize("listed", [False, True])
def test_commands_from_parallel_tools(both, goto, listed):
    def buy(item: str, runtime: ToolRuntime):
        """Buy."""
        result = ToolMessage("bought", tool_call_id=runtime.tool_call_id)
        command = Command(update={"items": [item], "messages": [result]}, goto=goto)
        return [command, Command(update={"items": ["bag"]})] if listed else command

    script = [calls(("buy", {"item": "tea"}), ("buy", {"item": "rice"})), say("Done.")]
    state = both.same(
        script, lambda side: side.invoke(side.agent(buy, state_schema=Basket, checkpointer=InMemorySaver()))
    )
    assert {"tea", "rice"} <= set(state["items"])


def test_a_command_that_adds_a_user_message(both):
    def show(runtime: ToolRuntime):
        """Show a picture."""
        return Command(update={"messages": [ToolMessage("below", tool_call_id=runtime.tool_call_id), ("user", "🖼")]})

    both.same([call("show"), say("A cat.")], lambda side: side.invoke(side.agent(show)))


def test_published_schemas_have_the_same_fields(both):
    def scenario(side):
        agent = side.agent(add, state_schema=Basket, context_schema=Shop, name="clerk")
        schemas = agent.get_input_jsonschema(), agent.get_output_jsonschema(), agent.get_context_jsonschema()
        return agent.name, agent.config, [(sorted(one["properties"]), sorted(one["required"])) for one in schemas]

    both.same([], scenario)


class City(BaseModel):
    """A city."""

    name: str


@dataclass
class River:
    """A river."""

    length: int


class Town(TypedDict):
    """A town."""

    name: str


VILLAGE = {"title": "Village", "type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
LIMA, BAD = call("City", name="Lima"), call("City", name=1)


@pytest.mark.parametrize(
    ("response_format", "script"),
    [
        (City, [ROUND[0], LIMA]),
        (Town, [call("Town", name="Ely")]),
        (VILLAGE, [call("Village", name="Eze")]),
        (ToolStrategy(City | River), [call("River", length=7)]),
        (ToolStrategy(City | River), [calls(("City", {"name": "Lima"}), ("River", {"length": 7})), LIMA]),
        (ToolStrategy(City, tool_message_content="Noted."), [LIMA]),
        (ToolStrategy(City), [calls(("City", {"name": "Lima"}), ("add", {"a": 1, "b": 2}))]),
        (ToolStrategy(City), [BAD, LIMA]),
        (ToolStrategy(City, handle_errors="Again."), [BAD, LIMA]),
        (ToolStrategy(City, handle_errors=lambda error: type(error).__name__), [BAD, LIMA]),
        (ToolStrategy(City, handle_errors=(StructuredOutputError,)), [BAD, LIMA]),
        (ProviderStrategy(City), [ROUND[0], say('{"name": "Lima"}')]),
        (ProviderStrategy(VILLAGE, strict=True), [say('{"name": "Eze"}')]),
    ],
)
def test_response_format(every_way, response_format, script):
    state = every_way.same(script, lambda side: side.invoke(side.agent(add, response_format=response_format)))
    assert state["structured_response"]


def test_auto_strategy_uses_a_providers_own_support(both):
    state = both.same(
        [say('{"name": "Lima"}')],
        lambda side: side.invoke(side.agent(add, model=side.model("gpt-4o"), response_format=City)),
    )
    assert state["structured_response"] == City(name="Lima")


def test_without_tools_only_a_structured_answer_ends_the_run(both):
    both.same([say("Lima."), LIMA], lambda side: side.invoke(side.agent(response_format=City)))


def test_a_structured_answer_does_not_outlive_its_turn(both):
    def scenario(side):
        agent = side.agent(add, response_format=City, checkpointer=InMemorySaver())
        return [side.invoke(agent)["structured_response"] for _ in range(2)]

    assert both.same([LIMA, *ROUND], scenario) == [City(name="Lima"), None]


@pytest.mark.parametrize(
    ("response_format", "reply"),
    [
        (ToolStrategy(City, handle_errors=False), BAD),
        (ToolStrategy(City, handle_errors=KeyError), BAD),
        (ProviderStrategy(City), say("Lima.")),
    ],
)
def test_an_unhandled_structured_error_is_raised(both, response_format, reply):
    def scenario(side):
        with pytest.raises(StructuredOutputError) as raised:
            side.invoke(side.agent(add, response_format=response_format))
        return str(raised.value)

    both.same([reply], scenario)
