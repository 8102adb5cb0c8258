"""`langgraph dev` keeps a list of threads of its own. Before it reads that list, the terminal's are copied in."""

import asyncio
from datetime import UTC, datetime
from typing import Any, cast
from uuid import UUID

from starlette.types import ASGIApp, Receive, Scope, Send

from ...agent.spec import modelless_graph
from ...checkpoints.threads import Thread
from ...common.sync_async import ASYNC
from ..serialize import api_status
from .graph import product

# Older threads are listed without their messages, until they are opened.
_LISTED_WHOLE = 50


class SharedThreads:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._copying = app, asyncio.Lock()
        # By thread id: the version that was copied, and whether its messages came too.
        self._copied: dict[UUID, tuple[float, bool]] = {}
        self._graph = modelless_graph()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith("/threads"):
            async with self._copying:
                await self._copy(scope["path"])
        await self._app(scope, receive, send)

    async def _copy(self, path: str) -> None:
        # The server's API cannot set a thread's status or dates.
        from langgraph_runtime_inmem.database import connect

        stored = _by_uuid(await ASYNC.offload(lambda: product().threads.recent()))
        async with connect() as connection:
            rows: list[Any] = cast(Any, connection).store["threads"]
        # Only a copy has a workspace; any other was made in Studio and has not run yet.
        rows[:] = [row for row in rows if row["thread_id"] in stored or "workspace" not in row["metadata"]]
        listed = {row["thread_id"]: row for row in rows}
        for rank, (thread_id, thread) in enumerate(stored.items()):
            version = (thread.updated, rank < _LISTED_WHOLE or thread.id in path)
            row = listed.get(thread_id)
            if row and self._copied.get(thread_id) in (version, (thread.updated, True)):
                continue
            fields = _summary(thread) | (await self._state(thread) if version[1] else {})
            if row is None:
                rows.append({"thread_id": thread_id, "config": {}, "values": None, **fields})
            elif row["status"] != "busy":
                row |= fields | {"metadata": row["metadata"] | fields["metadata"]}
            else:
                continue
            self._copied[thread_id] = version

    async def _state(self, thread: Thread) -> dict[str, Any]:
        self._graph.checkpointer = product().saver
        state = await self._graph.aget_state({"configurable": {"thread_id": thread.id}})
        pauses = {task.id: [{"id": each.id, "value": each.value} for each in task.interrupts] for task in state.tasks}
        messages = [message.model_dump() for message in state.values.get("messages", [])]
        return {"values": {"messages": messages}, "interrupts": {task: each for task, each in pauses.items() if each}}


def _by_uuid(threads: list[Thread]) -> dict[UUID, Thread]:
    """A program may have stored threads under other ids, which the server cannot address."""
    found = {}
    for thread in threads:
        try:
            found[UUID(thread.id)] = thread
        except ValueError:
            continue
    return found


def _summary(thread: Thread) -> dict[str, Any]:
    created, updated = (datetime.fromtimestamp(moment, UTC) for moment in (thread.created, thread.updated))
    return {
        "created_at": created,
        "updated_at": updated,
        "state_updated_at": updated,
        "status": api_status(thread.status),
        "metadata": {"graph_id": "agent", "title": thread.title, "name": thread.name, "workspace": thread.workspace},
    }
