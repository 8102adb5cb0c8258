"""What `langgraph.json` names: the product's graph, on the same database as the terminal."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager
from functools import cache
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from ..checkpoints.ledger import REAL_SAVER
from ..checkpoints.locks import hold_thread
from ..checkpoints.saver import SqliteCheckpointer
from ..common.modes import ASYNC
from ..graph.guarded import HELD, GuardedGraph
from ..nodes.state import as_messages
from .agent import Agent
from .assembly import modelless_graph
from .studio_launch import OPTIONS_VARIABLE
from .workshop import Prepared


@cache
def product() -> Agent:
    agent = Agent(**json.loads(os.environ.get(OPTIONS_VARIABLE, "{}")))
    # `langgraph dev` refuses blocking calls on its event loop.
    agent.saver.offload = True
    return agent


@asynccontextmanager
async def checkpointer() -> AsyncIterator[SqliteCheckpointer]:
    yield (await ASYNC.offload(product)).saver


class _GraphOfTheThread(GuardedGraph):
    """Studio draws and reads one graph. Each run uses the one that its thread's workspace and task call for."""

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        where = (config or {}).get("configurable", {})
        held = ExitStack()
        try:
            prepared = await ASYNC.offload(_prepare, held, str(where["thread_id"]), input)
            graph = prepared.graph.copy({"checkpointer": self.checkpointer})
            config = {**(config or {}), "configurable": {**where, HELD: True, REAL_SAVER: product().saver}}
            async with aclosing(cast(Any, graph.astream(input, config, **options))) as chunks:
                async for chunk in chunks:
                    yield chunk
        finally:
            await ASYNC.offload(held.close)


def _prepare(held: ExitStack, thread_id: str, graph_input: Any) -> Prepared:
    tasks = product().tasks
    held.enter_context(hold_thread(tasks.threads.database.place, thread_id))
    thread = tasks.threads.create(str(tasks.workspace), thread_id=thread_id)
    if not isinstance(graph_input, dict):
        return tasks.take_up(thread)
    prepared = tasks.prepare_new(thread)
    tasks.begin(thread, prepared, " ".join(message.text for message in as_messages(graph_input.get("messages", []))))
    return prepared


agent = modelless_graph()
agent.__class__ = _GraphOfTheThread
