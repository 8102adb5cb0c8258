"""Pawl, its peers and the floor behind one interface. Each imports its own library, so none carries another's."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from server import fetch_page

STEPS = 100_000
Hear = Callable[[str], None]
# Runs a task in a thread, and passes on each piece of the answer as it comes.
Turn = Callable[[str, str, Hear], None]


@dataclass
class Rig:
    url: str
    folder: Path
    cleanup: ExitStack
    is_async: bool
    # Compaction is on only in a window this small; by default the window is too large to fill.
    window: int | None = None

    @property
    def model(self) -> dict[str, Any]:
        return {"model": "scripted", "base_url": self.url, "api_key": "none", "streaming": True, "stream_usage": True}

    @property
    def database(self) -> str:
        return str(self.folder / "threads.db")

    @property
    def tokens(self) -> int:
        return self.window or 10_000_000


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


def _waited(turn: Callable[..., Any]) -> Turn:
    return lambda *arguments: _loop().run_until_complete(turn(*arguments))


def _graph_turn(rig: Rig, graph: Any) -> Turn:
    def stream(method: Callable[..., Any], thread: str, task: str) -> Any:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": STEPS}
        return method({"messages": [{"role": "user", "content": task}]}, config, stream_mode="messages")

    def pass_on(message: Any, hear: Hear) -> None:
        if message.type == "AIMessageChunk" and message.content:
            hear(message.content)

    def turn(thread: str, task: str, hear: Hear) -> None:
        for message, _ in stream(graph.stream, thread, task):
            pass_on(message, hear)

    async def aturn(thread: str, task: str, hear: Hear) -> None:
        async for message, _ in stream(graph.astream, thread, task):
            pass_on(message, hear)

    return _waited(aturn) if rig.is_async else turn


def pawl_graph(rig: Rig) -> Turn:
    from pawl import ChatModel, SqliteCheckpointer, create_agent

    saver = rig.cleanup.enter_context(SqliteCheckpointer(rig.database))
    compaction: dict[str, Any] = {"compaction": "summary", "context_tokens": rig.window} if rig.window else {}
    return _graph_turn(rig, create_agent(ChatModel(**rig.model), [fetch_page], checkpointer=saver, **compaction))


def pawl_agent(rig: Rig) -> Turn:
    from pawl import Agent

    (workspace := rig.folder.parent / "workspace").mkdir(exist_ok=True)
    settings = {"base_url": rig.url, "api_key": "none", "context_tokens": rig.tokens, "max_steps": STEPS}
    guards = {"pii": "redact", "allow": [fetch_page.__name__]}
    agent = Agent("scripted", [fetch_page], workspace=workspace, home=rig.folder, **settings, **guards)
    rig.cleanup.enter_context(agent)
    run: Any = agent.arun if rig.is_async else agent.run

    def turn(thread: str, task: str, hear: Hear) -> Any:
        return run(task, thread, on_event=lambda event: event["type"] == "text" and hear(event["text"]))

    return _waited(turn) if rig.is_async else turn


def stock_graph(rig: Rig, create: Callable[..., Any] | None = None, **options: Any) -> Any:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    if rig.is_async:
        stack = AsyncExitStack()
        saver = _loop().run_until_complete(stack.enter_async_context(AsyncSqliteSaver.from_conn_string(rig.database)))
        rig.cleanup.callback(lambda: _loop().run_until_complete(stack.aclose()))
    else:
        saver = rig.cleanup.enter_context(SqliteSaver.from_conn_string(rig.database))
    return (create or create_agent)(ChatOpenAI(**rig.model), [fetch_page], checkpointer=saver, **options)


def langchain_bare(rig: Rig) -> Turn:
    return _graph_turn(rig, stock_graph(rig))


def langchain_matched(rig: Rig) -> Turn:
    from langchain.agents import middleware as stock
    from langchain_openai import ChatOpenAI

    middleware = [
        stock.HumanInTheLoopMiddleware({fetch_page.__name__: False, "send_email": True}),
        stock.SummarizationMiddleware(ChatOpenAI(**rig.model), trigger=("tokens", rig.tokens)),
        stock.ModelCallLimitMiddleware(run_limit=STEPS),
        stock.ModelRetryMiddleware(),
        stock.ToolRetryMiddleware(),
        stock.PIIMiddleware("email", apply_to_tool_results=True),
    ]
    return _graph_turn(rig, stock_graph(rig, middleware=middleware))


def deep_agents(rig: Rig) -> Turn:
    from deepagents import create_deep_agent

    return _graph_turn(rig, stock_graph(rig, create_deep_agent))


def openai_agents(rig: Rig) -> Turn:
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=rig.url, api_key="none"))
    agent = agents.Agent("reader", model=model, tools=[agents.function_tool(fetch_page)])

    async def turn(thread: str, task: str, hear: Hear) -> None:
        with closing(agents.SQLiteSession(thread, rig.database)) as history:
            async for event in agents.Runner.run_streamed(
                agent, task, session=history, max_turns=STEPS
            ).stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    hear(event.data.delta)

    return _waited(turn)


def pydantic_agent(rig: Rig) -> Turn:
    import pydantic_ai as ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=rig.url, api_key="none"))
    agent = ai.Agent(model, tools=[fetch_page])

    async def turn(thread: str, task: str, hear: Hear) -> None:
        async with agent.run_stream_events(task, usage_limits=ai.UsageLimits(request_limit=STEPS)) as events:
            async for event in events:
                if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
                    hear(event.part.content)
                elif isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
                    hear(event.delta.content_delta)

    return _waited(turn)


def floor(rig: Rig) -> Turn:
    import httpx

    client = rig.cleanup.enter_context(httpx.Client(base_url=rig.url))
    tools = [{"type": "function", "function": {"name": fetch_page.__name__}}]

    def deltas(messages: list[Any]) -> Iterator[dict[str, Any]]:
        request = {"model": "scripted", "messages": messages, "tools": tools, "stream": True}
        with client.stream("POST", "/chat/completions", json=request) as response:
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    yield from (choice["delta"] for choice in json.loads(line[6:])["choices"])

    def turn(thread: str, task: str, hear: Hear) -> None:
        messages: list[Any] = [{"role": "user", "content": task}]
        while True:
            call: dict[str, Any] = {}
            for delta in deltas(messages):
                if text := delta.get("content"):
                    hear(text)
                for piece in delta.get("tool_calls", ()):
                    call = call or piece
                    call["function"]["arguments"] += piece["function"]["arguments"]
            if not call:
                return
            result = fetch_page(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return turn


@dataclass(frozen=True)
class Subject:
    title: str
    build: Callable[[Rig], Turn]
    modes: tuple[str, ...] = ("sync", "async")


SUBJECTS = {
    "pawl": Subject("pawl.create_agent", pawl_graph),
    "agent": Subject("pawl.Agent", pawl_agent),
    "langchain": Subject("create_agent", langchain_bare),
    "middleware": Subject("create_agent + middleware", langchain_matched),
    "deepagents": Subject("deepagents", deep_agents),
    "openai": Subject("OpenAI Agents SDK", openai_agents, ("async",)),
    "pydantic": Subject("Pydantic AI", pydantic_agent, ("async",)),
    "floor": Subject("Bare HTTP loop", floor, ("sync",)),
}
OURS = ("pawl", "agent")
PEERS = tuple(name for name in SUBJECTS if name not in (*OURS, "floor"))


@contextmanager
def opened(subject: str, url: str, folder: Path, mode: str, window: int | None = None) -> Iterator[Turn]:
    folder.mkdir(exist_ok=True)
    with ExitStack() as cleanup:
        yield SUBJECTS[subject].build(Rig(url, folder, cleanup, mode == "async", window))
