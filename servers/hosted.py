"""The graph as another's server runs it: Studio's `langgraph dev`, and the cluster's Aegra."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.config import get_stream_writer
from langgraph.types import Command

from ..agent.assembly import modelless_graph
from ..agent.privacy import Privacy
from ..agent.result import Usage
from ..agent.runs import GO_ON, NO_RECURSION_LIMIT
from ..checkpoints.records import STOPPED
from ..common.events import Event, listening
from ..graph.guarded import HELD, GuardedGraph
from ..nodes.state import as_messages, note
from ..tracing.relay import Relay

_ENDED = object()


@dataclass(frozen=True)
class HostedRun:
    graph: GuardedGraph
    input: Any
    config: RunnableConfig


class HostedGraph(GuardedGraph):
    """The server draws and reads this one graph. Each run uses the one that `open_run` puts together for it."""

    @classmethod
    def make(cls) -> Self:
        graph = modelless_graph()
        graph.__class__ = cls
        return cast(Self, graph)

    def open_run(self, input: Any, config: RunnableConfig, relay: Relay) -> AbstractAsyncContextManager[HostedRun]:
        """Has the thread to itself for as long as it is open."""
        raise NotImplementedError

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        # A server may ask for each chunk from another task, and the run's listener lives in a context variable.
        chunks, context = self._chunks(input, config or {}, options), copy_context()

        async def following() -> Any:
            return await anext(chunks, _ENDED)

        try:
            while (chunk := await asyncio.create_task(following(), context=context)) is not _ENDED:
                yield chunk
        finally:
            await asyncio.create_task(chunks.aclose(), context=context)

    async def going_on(self, config: RunnableConfig) -> Any:
        """What no input stands for: a task that reached its step limit is told to go on."""
        state = await self.aget_state(config)
        is_stopped = not state.next and is_at_limit(state.values.get("messages", []))
        return {"messages": [note("resume", GO_ON)]} if is_stopped else None

    async def _chunks(self, input: Any, config: RunnableConfig, options: dict[str, Any]) -> AsyncGenerator[Any]:
        relay = Relay(_CustomStream(), Usage())
        with listening(relay):
            async with self.open_run(input, config, relay) as run:
                config = merge_configs(run.config, {"configurable": {HELD: True}, "callbacks": [relay]})
                config["recursion_limit"] = NO_RECURSION_LIMIT
                async with aclosing(cast(Any, run.graph.astream(run.input, config, **options))) as chunks:
                    async for chunk in chunks:
                        yield chunk


class _CustomStream:
    """Sends events in stream mode `custom`. Only a node can write there, so earlier ones wait for the first node."""

    def __init__(self) -> None:
        self._unsent: deque[Event] = deque()

    def __call__(self, event: Event) -> None:
        self._unsent.append(event)
        try:
            write = get_stream_writer()
        except (RuntimeError, KeyError):
            return
        with suppress(IndexError):
            while True:
                write(self._unsent.popleft())


def is_at_limit(messages: list[Any]) -> bool:
    return bool(messages) and STOPPED in messages[-1].response_metadata


def masked(graph_input: Any, privacy: Privacy) -> Any:
    """A run's input, with the `pii` setting applied to what a person wrote in it."""
    if privacy.pii == "off":
        return graph_input
    if isinstance(graph_input, Command):
        update, resume = masked(graph_input.update, privacy), _masked_under("message", graph_input.resume, privacy)
        return replace(graph_input, update=update, resume=resume)
    if not isinstance(graph_input, dict) or "messages" not in graph_input:
        return graph_input
    return {
        **graph_input,
        "messages": [_masked_message(each, privacy) for each in as_messages(graph_input["messages"])],
    }


def _masked_message(message: AnyMessage, privacy: Privacy) -> AnyMessage:
    blocks = message.content
    content = privacy.for_input(blocks) if isinstance(blocks, str) else _masked_under("text", blocks, privacy)
    return message.model_copy(update={"content": content})


def _masked_under(field: str, value: Any, privacy: Privacy) -> Any:
    if isinstance(value, list):
        return [_masked_under(field, each, privacy) for each in value]
    if not isinstance(value, dict) or "args" in value:
        return value
    return {
        name: privacy.for_input(each)
        if name == field and isinstance(each, str)
        else _masked_under(field, each, privacy)
        for name, each in value.items()
    }
