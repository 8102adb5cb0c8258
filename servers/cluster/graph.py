"""The graph that Aegra runs: the product's, put together from this worker's settings and from nothing else."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from ...agent.builder import AgentBuilder, BuiltAgent
from ...agent.settings.home import data_folder
from ...checkpoints.database import MEMORY
from ...checkpoints.saver import SqliteCheckpointer
from ...common.sync_async import ASYNC
from ...graph.compile import compile_graph
from ...graph.guarded import GuardedGraph
from ...nodes.spec import AgentSpec
from ...tools.files.journal import Journal
from ...tools.files.tools import file_tools
from ...tools.shell.tools import shell_tools
from ...tracing.relay import Relay
from ..hosted import HostedGraph, HostedRun
from .confinement import confined
from .launch import SETUP_VARIABLE
from .user_store import Library, Memory


class Worker:
    def __init__(self, folder: str, workspace: str | None, options: dict[str, Any]) -> None:
        # Threads are in Postgres. This saver holds only the file tools' journal, for as long as a run lasts.
        self.builder, self._options = AgentBuilder(data_folder(), SqliteCheckpointer(MEMORY)), options
        self.library = Library(Path(folder, "knowledge"))
        self._workspace = Path(workspace or Path(folder, "empty"))
        self._workspace.mkdir(parents=True, exist_ok=True)
        on_disk = [*file_tools(self._workspace, page_chars=1), *shell_tools(self._workspace, self.builder.home)]
        # The operator's own knowledge base is no user's.
        self._left_out = {"search_knowledge", *(() if workspace else (tool.name for tool in on_disk))}
        self._graphs: dict[bool, tuple[AgentSpec, AgentSpec, GuardedGraph]] = {}

    def prepare(self, has_documents: bool = False) -> BuiltAgent:
        usual = self.builder.prepare(self._workspace, self._options, None)
        made = self._graphs.get(has_documents)
        if not made or made[0] is not usual.setup:
            setup = confined(usual.setup, self._left_out, [self.library.tool()] if has_documents else [])
            made = self._graphs[has_documents] = (usual.setup, setup, compile_graph(setup))
        return BuiltAgent(made[1], made[2], usual.settings, usual.endpoint)


@cache
def worker() -> Worker:
    return Worker(**json.loads(os.environ[SETUP_VARIABLE]))


class _ClusterGraph(HostedGraph):
    @asynccontextmanager
    async def open_run(self, input: Any, config: RunnableConfig, relay: Relay) -> AsyncIterator[HostedRun]:
        where = config.get("configurable", {})
        user, prepared = where["langgraph_auth_user"].identity, await ASYNC.offload(worker().prepare)
        if await worker().library.open_for(user, prepared.settings):
            prepared = await ASYNC.offload(worker().prepare, True)
        relay.mask = prepared.privacy.without_secrets
        graph = prepared.graph.copy({"checkpointer": self.checkpointer, "store": Memory(user)})
        try:
            yield HostedRun(graph, await self._still_to_give(input, config), config)
        finally:
            Journal(worker().builder.saver.database, where["thread_id"]).clear()

    async def _still_to_give(self, input: Any, config: RunnableConfig) -> Any:
        """Aegra starts a dead worker's run again from its input. If that was stored, the run only goes on."""
        state = await self.aget_state(config)
        if (state.metadata or {}).get("run_id") == config.get("configurable", {})["run_id"]:
            return None
        if isinstance(input, Command):
            return input if any(pause.id in (input.resume or ()) for pause in state.interrupts) else None
        return input or await self.going_on(config)

    def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        # With no namespace named, the Postgres saver would list the ledger's records too.
        thread_id = config.get("configurable", {})["thread_id"]
        return super().aget_state_history({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}, **options)


agent = _ClusterGraph.make()
