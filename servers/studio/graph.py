"""What `langgraph.json` names: the product's graph, on the same threads and memory as the terminal."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from ...agent.agent import Agent
from ...agent.lifecycle import GraphInput, RunThread
from ...agent.stored_thread import StoredThread
from ...checkpoints.ledger import REAL_SAVER
from ...checkpoints.saver import SqliteCheckpointer
from ...common.compat import KEY_PREFIX
from ...common.decider import Decider, decider
from ...common.sync_async import ASYNC
from ..hosted import HostedGraph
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
    yield await ASYNC.offload(lambda: product().caller.builder.store)


class _StudioGraph(HostedGraph):
    async def translate(
        self, input: GraphInput, config: RunnableConfig
    ) -> tuple[RunThread, GraphInput, RunnableConfig]:
        agent = await ASYNC.offload(product)
        decider.set(Decider("studio"))
        # A client must not set our own keys.
        where = {
            name: value
            for name, value in config.get("configurable", {}).items()
            if not name.startswith(f"{KEY_PREFIX}pawl_")
        }
        thread = StoredThread(agent.caller, str(where["thread_id"]))
        return thread, input, {**config, "configurable": {**where, REAL_SAVER: agent.saver}}


agent = _StudioGraph.make()
