"""The graph that Aegra runs: the product's, put together from this worker's settings and from nothing else."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Checkpointer, Command, StateSnapshot

from ...agent.builder import AgentBuilder, BuiltAgent
from ...agent.lifecycle import GraphInput, RunThread
from ...agent.result import Result
from ...agent.settings.home import data_folder
from ...checkpoints.database import MEMORY
from ...checkpoints.saver import SqliteCheckpointer
from ...checkpoints.spans import SpanStore
from ...common.decider import Decider, decider
from ...common.sync_async import ASYNC
from ...graph.compile import compile_graph
from ...graph.guarded import GuardedGraph
from ...nodes.spec import AgentSpec
from ...tools.files.journal import Journal
from ...tools.files.tools import file_tools
from ...tools.shell.tools import shell_tools
from ..hosted import HostedGraph
from . import SETUP_VARIABLE
from .confinement import confined
from .spans import PostgresSpans
from .user_store import UserKnowledge, UserMemory

# In a run's config, since the worker that runs an answer may not be the one that took it.
INTERFACE_KEY = "pawl_interface"


class Worker:
    def __init__(self, folder: str, workspace: str | None, options: dict[str, object]) -> None:
        # Threads are in Postgres. This saver holds only the file tools' journal, for as long as a run lasts.
        self.builder, self._options = AgentBuilder(data_folder(), SqliteCheckpointer(MEMORY)), options
        self.knowledge = UserKnowledge(Path(folder, "knowledge"))
        self._workspace = Path(workspace or Path(folder, "empty"))
        self._workspace.mkdir(parents=True, exist_ok=True)
        on_disk = [*file_tools(self._workspace, page_chars=1), *shell_tools(self._workspace, self.builder.home)]
        # Users must not search the operator's own knowledge base.
        self._left_out = {"search_knowledge", *(() if workspace else (tool.name for tool in on_disk))}
        # By whether the user has documents: the builder's spec, its confined copy, and the graph of that copy.
        self._graphs: dict[bool, tuple[AgentSpec, AgentSpec, GuardedGraph]] = {}

    def build(self, has_documents: bool = False) -> BuiltAgent:
        usual = self.builder.build(self._workspace, self._options, None)
        made = self._graphs.get(has_documents)
        if not made or made[0] is not usual.spec:
            spec = confined(usual.spec, self._left_out, [self.knowledge.tool()] if has_documents else [])
            made = self._graphs[has_documents] = (usual.spec, spec, compile_graph(spec))
        return replace(usual, spec=made[1], graph=made[2])


@cache
def worker() -> Worker:
    return Worker(**json.loads(os.environ[SETUP_VARIABLE]))


class _ClusterThread:
    """Aegra keeps the thread's row, its status and its one live run, so little is left to do."""

    def __init__(self, thread_id: str, user: str, saver: Checkpointer) -> None:
        self.id, self._user, self._saver = thread_id, user, saver
        self.spans: SpanStore = PostgresSpans(thread_id)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            Journal(worker().builder.saver.database, self.id).clear()

    async def build(self, *, is_new_task: bool) -> BuiltAgent:
        built = await ASYNC.offload(worker().build)
        if await worker().knowledge.open_for(self._user, built.settings):
            built = await ASYNC.offload(worker().build, True)
        return replace(built, graph=built.graph.copy({"checkpointer": self._saver, "store": UserMemory(self._user)}))

    async def begin_task(self, built: BuiltAgent, text: str) -> None:
        pass

    async def settle(self, result: Result) -> None:
        pass


class _ClusterGraph(HostedGraph):
    async def translate(
        self, input: GraphInput, config: RunnableConfig
    ) -> tuple[RunThread, GraphInput, RunnableConfig]:
        where = config.get("configurable", {})
        user = where["langgraph_auth_user"].identity
        decider.set(Decider(config.get("metadata", {}).get(INTERFACE_KEY, "http"), user))
        thread = _ClusterThread(where["thread_id"], user, self.checkpointer)
        return thread, await self._unless_stored(input, config), config

    async def _unless_stored(self, input: GraphInput, config: RunnableConfig) -> GraphInput:
        """Aegra starts a dead worker's run again from its input. If that was stored, the run only goes on."""
        state = await self.aget_state(config)
        if (state.metadata or {}).get("run_id") == config.get("configurable", {})["run_id"]:
            return None
        if isinstance(input, Command):
            return input if any(pause.id in (input.resume or ()) for pause in state.interrupts) else None
        return input or None

    def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        # With no namespace named, the Postgres saver would list the ledger's records too.
        thread_id = config.get("configurable", {})["thread_id"]
        return super().aget_state_history({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}, **options)


agent = _ClusterGraph.make()
