"""The graph under a third-party server: Studio's `langgraph dev`, and the cluster's Aegra."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from contextvars import copy_context
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer

from ..agent.lifecycle import GraphInput, RunThread, open_run
from ..agent.result import Result
from ..agent.spec import modelless_graph
from ..common.events import Event
from ..graph.guarded import GuardedGraph

_ENDED = object()


class HostedGraph(GuardedGraph):
    """The server draws this graph and reads state through it. Each run builds its own from its thread's options."""

    @classmethod
    def make(cls) -> Self:
        graph = modelless_graph()
        graph.__class__ = cls
        return cast(Self, graph)

    async def translate(
        self, input: GraphInput, config: RunnableConfig
    ) -> tuple[RunThread, GraphInput, RunnableConfig]:
        """The thread, input and config of the run that the server asks for."""
        raise NotImplementedError

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        # A server may ask for each chunk from another task, and the run's listener lives in a context variable.
        chunks, context = self._chunks(input, config or {}, options), copy_context()

        async def following() -> object:
            return await anext(chunks, _ENDED)

        try:
            while (chunk := await asyncio.create_task(following(), context=context)) is not _ENDED:
                yield chunk
        finally:
            await asyncio.create_task(chunks.aclose(), context=context)

    async def _chunks(
        self, input: GraphInput, config: RunnableConfig, options: dict[str, Any]
    ) -> AsyncGenerator[object]:
        thread, graph_input, config = await self.translate(input, config)
        async with open_run(thread, lambda: graph_input, Result(), _CustomStream(), config) as run:
            # The server wraps the saver in its own, which keeps its records of threads and runs.
            graph = run.graph.copy({"checkpointer": self.checkpointer})
            async with aclosing(cast(Any, graph.astream(run.input, run.config, **options))) as chunks:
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
