"""What `langgraph.json` names: the product's graph, on the same threads and memory as the terminal."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from ...agent.agent import Agent
from ...agent.builder import BuiltAgent
from ...agent.threads.workspaces import located
from ...checkpoints.ledger import REAL_SAVER
from ...checkpoints.locks import hold_thread
from ...checkpoints.saver import SqliteCheckpointer
from ...common.sync_async import ASYNC
from ...nodes.state import as_messages
from ...tracing.relay import Relay
from ..hosted import HostedGraph, HostedRun, is_at_limit, masked
from .launch import OPTIONS_VARIABLE


@cache
def product() -> Agent:
    agent = Agent(**json.loads(os.environ.get(OPTIONS_VARIABLE, "{}")))
    # `langgraph dev` refuses blocking calls on its event loop.
    agent.saver.offload = True
    return agent


@asynccontextmanager
async def checkpointer() -> AsyncIterator[SqliteCheckpointer]:
    yield (await ASYNC.offload(product)).saver


@asynccontextmanager
async def store() -> AsyncIterator[BaseStore]:
    yield await ASYNC.offload(lambda: product().tasks.builder.store)


class _StudioGraph(HostedGraph):
    @asynccontextmanager
    async def open_run(self, input: Any, config: RunnableConfig, relay: Relay) -> AsyncIterator[HostedRun]:
        where = {name: value for name, value in config.get("configurable", {}).items() if "__pawl_" not in name}
        thread_id, held, saver = str(where["thread_id"]), ExitStack(), (await ASYNC.offload(product)).saver
        try:
            prepared, graph_input = await ASYNC.offload(_prepare, held, thread_id, input)
            if input is None and self.checkpointer:
                graph_input = await self.going_on({"configurable": where})
            graph = prepared.graph.copy({"checkpointer": self.checkpointer})
            held.callback(_note_limit, thread_id)
            try:
                with relay.recording(saver, thread_id, prepared):
                    yield HostedRun(graph, graph_input, {**config, "configurable": {**where, REAL_SAVER: saver}})
            except Exception:
                held.callback(_note_failure, thread_id)
                raise
        finally:
            await ASYNC.offload(held.close)


def _prepare(held: ExitStack, thread_id: str, graph_input: Any) -> tuple[BuiltAgent, Any]:
    tasks = product().tasks
    held.enter_context(hold_thread(tasks.threads.database.place, thread_id))
    thread = located(tasks.threads, tasks.threads.create(str(tasks.workspace), thread_id=thread_id), tasks.workspace)
    is_new_task = isinstance(graph_input, dict)
    prepared = tasks.prepare_new(thread) if is_new_task else tasks.take_up(thread)
    graph_input = masked(graph_input, prepared.privacy)
    if is_new_task:
        tasks.begin(thread, prepared, " ".join(each.text for each in as_messages(graph_input.get("messages", []))))
    return prepared, graph_input


# The two endings that no checkpoint shows to the thread index.
def _note_failure(thread_id: str) -> None:
    if product().threads.get(thread_id).status == "interrupted":
        product().threads.set_status(thread_id, "failed")


def _note_limit(thread_id: str) -> None:
    threads = product().threads
    if threads.get(thread_id).status == "done" and is_at_limit(threads.messages(thread_id)):
        threads.set_status(thread_id, "limit")


agent = _StudioGraph.make()
