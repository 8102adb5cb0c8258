"""The lifecycle of a run: lock, build, mask, trace, run, and set the status.

`Agent`, the HTTP server, Studio and the cluster all go through `open_run`. Each only makes the graph's input from its
own kind of request, and passes on the graph's output in its own way.
"""

from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from ..checkpoints.ledger import HELD
from ..checkpoints.records import STOPPED
from ..checkpoints.spans import SpanStore
from ..common.errors import PawlError, RefusedAnswer, StorageError
from ..common.events import Event, Listener, listening, report
from ..graph.guarded import GuardedGraph
from ..nodes.state import as_messages, note
from ..notices.inbox import before_asking
from ..tracing.relay import Relay
from .builder import BuiltAgent
from .result import Result

# New messages, the answer to a pause, or None to go on from where the thread stands.
GraphInput = dict[str, Any] | Command[Any] | None

# The step limit and the loop guard bound a task; LangGraph's own limit must not come first.
_NO_RECURSION_LIMIT = 10**9
_GO_ON = "Go on with the task."


class RunThread(Protocol):
    """What a run needs from the place where its thread is kept: SQLite (`StoredThread`), or the cluster's Postgres."""

    id: str
    spans: SpanStore

    def locked(self) -> AbstractAsyncContextManager[None]: ...

    async def build(self, *, is_new_task: bool) -> BuiltAgent: ...

    async def begin_task(self, built: BuiltAgent, text: str) -> None: ...

    async def settle(self, result: Result) -> None:
        """Store how the run ended. If the graph has paused, say so in `result`."""


@dataclass(frozen=True)
class Run:
    built: BuiltAgent
    input: GraphInput
    config: RunnableConfig

    @property
    def graph(self) -> GuardedGraph:
        return self.built.graph


@asynccontextmanager
async def open_run(
    thread: RunThread,
    make_input: Callable[[], GraphInput],
    result: Result,
    listener: Listener | None = None,
    config: RunnableConfig | None = None,
) -> AsyncIterator[Run]:
    """The block runs the graph, and `result` is filled in. `make_input` is called once the thread is locked."""
    relay = Relay(listener, result.usage)

    def hear(event: Event) -> None:
        if event["type"] == "decision" and event["decision"] == "ask":
            before_asking.get()(event["id"])
        relay(event)

    with listening(hear):
        async with thread.locked():
            graph_input = make_input()
            built = await thread.build(is_new_task=isinstance(graph_input, dict))
            graph_input = built.privacy.for_graph_input(graph_input)
            own: RunnableConfig = {"configurable": {"thread_id": thread.id, HELD: True}, "callbacks": [relay]}
            config = {**merge_configs(config, own), "recursion_limit": _NO_RECURSION_LIMIT}
            if isinstance(graph_input, dict):
                messages = as_messages(graph_input.get("messages", []))
                await thread.begin_task(built, "\n\n".join(message.text for message in messages))
            elif graph_input is None:
                graph_input = await _past_limit(built.graph, config)
            # The id is announced only once the thread is stored, so that it can be resumed.
            result.thread_id = thread.id
            report({"type": "thread", "thread_id": thread.id})
            try:
                with relay.recording(thread.id, thread.spans, built.privacy.without_secrets, built.server):
                    yield Run(built, graph_input, config)
            except CancelledError:
                result.stopped_answer = relay.unfinished_text
                raise
            except RefusedAnswer:
                raise
            except Exception as error:
                is_explained = isinstance(error, PawlError | GraphRecursionError)
                result.status, result.error = (
                    "failed",
                    str(error) if is_explained else f"{type(error).__name__}: {error}",
                )
                with suppress(StorageError):
                    await thread.settle(result)
                raise
            # `settle` changes this to "waiting" if the graph paused.
            result.status = "limit" if relay.is_at_limit else "done"
            await thread.settle(result)


async def _past_limit(graph: GuardedGraph, config: RunnableConfig) -> GraphInput:
    """A task that reached its step limit has ended with an answer, so it needs a message to go on."""
    if not graph.checkpointer:
        return None
    state = await graph.aget_state(config)
    messages = state.values.get("messages")
    is_stopped = not state.next and messages and STOPPED in messages[-1].response_metadata
    return {"messages": [note("resume", _GO_ON)]} if is_stopped else None
