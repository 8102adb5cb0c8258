"""Threads, their state and their history."""

from collections.abc import Iterator
from itertools import islice
from typing import TypedDict, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from langgraph.types import StateSnapshot

from ...agent.threads import views
from ...checkpoints.threads import Thread
from ...common.errors import UsageError
from ...common.sync_async import ASYNC
from ..schemas import History, Labels, Metadata, NewThread, StateAt, ThreadSearch, read, small
from ..serialize import ASSISTANT_ID, GRAPH_ID, ApiStatus, Json, api_status, place, selected, state_json, values_of
from ..shown import keys_its_answers
from .supervisor import Supervisor

router = APIRouter()
Labelled = TypeVar("Labelled", bound=Labels)

_SORT_KEYS = {"thread_id": "id", "status": "status", "created_at": "created"}
_TITLE_CHARS = 200


class ThreadRow(TypedDict):
    """A thread as the LangGraph API lists it, without its state."""

    thread_id: str
    created_at: str
    updated_at: str
    status: ApiStatus
    metadata: dict[str, object]


def supervisor_of(request: Request) -> Supervisor:
    return request.app.state.supervisor


def addressed(request: Request) -> tuple[Supervisor, Thread]:
    """The thread that the path names, by its whole id only: a prefix or a name could mean another one tomorrow."""
    supervisor, thread_id = supervisor_of(request), request.path_params["thread_id"]
    if not (thread := supervisor.threads.by_id(thread_id)):
        raise HTTPException(404, f"There is no thread {thread_id!r}.")
    return supervisor, thread


@router.post("/threads")
async def create(request: Request) -> Json:
    supervisor, body = supervisor_of(request), await _labelled(request, NewThread)
    thread_id = str(body.thread_id) if body.thread_id else None
    if not (thread := thread_id and supervisor.threads.by_id(thread_id)):
        thread = _label(supervisor, supervisor.create_thread(thread_id), body.metadata)
        return Json({**_row(supervisor, thread), "values": {"messages": []}, "interrupts": {}})
    if body.if_exists != "do_nothing":
        raise HTTPException(409, f"Thread {thread_id} exists already.")
    return Json(await _with_state(supervisor, _row(supervisor, thread)))


@router.post("/threads/search")
async def search(request: Request) -> Json:
    supervisor, body = supervisor_of(request), await read(request, ThreadSearch)
    rows = [*islice(_matching(supervisor, body), body.offset, body.offset + body.limit)]
    if not body.select or {"values", "interrupts"} & {*body.select}:
        return Json([selected(await _with_state(supervisor, row), body.select) for row in rows])
    return Json([selected(row, body.select) for row in rows])


@router.post("/threads/count")
async def count(request: Request) -> Json:
    return Json(sum(1 for _ in _matching(supervisor_of(request), await read(request, ThreadSearch))))


@router.get("/threads/{thread_id}")
async def get(request: Request) -> Json:
    supervisor, thread = addressed(request)
    row, state = _row(supervisor, thread), await supervisor.graph.aget_state(place(thread.id))
    await _show(request, state)
    return Json(_thread_json(row, state))


@router.patch("/threads/{thread_id}")
async def update(request: Request) -> Json:
    body = await _labelled(request, Labels)
    supervisor, thread = addressed(request)
    return Json(await _with_state(supervisor, _row(supervisor, _label(supervisor, thread, body.metadata))))


@router.delete("/threads/{thread_id}")
async def delete(request: Request) -> Response:
    supervisor, thread = addressed(request)
    await ASYNC.offload(supervisor.agent.delete, thread.id)
    return Response(status_code=204)


@router.post("/threads/{thread_id}/copy")
async def copy(request: Request) -> Json:
    """As `pawl fork`: approvals are not copied, so the copy asks again."""
    supervisor, source = addressed(request)
    if supervisor.threads.messages(source.id):
        thread = supervisor.threads.get(await ASYNC.offload(supervisor.agent.fork, source.id))
    else:
        thread = supervisor.create_thread(None)
    thread = _label(supervisor, thread, supervisor.run_store.labels(source.id) | {"title": source.title})
    return Json(await _with_state(supervisor, _row(supervisor, thread)))


@router.get("/threads/{thread_id}/state")
@router.get("/threads/{thread_id}/state/{checkpoint_id}")
async def state(request: Request) -> Json:
    return await _state_at(request, request.path_params.get("checkpoint_id"))


@router.post("/threads/{thread_id}/state/checkpoint")
async def state_at(request: Request) -> Json:
    return await _state_at(request, (await read(request, StateAt)).checkpoint.checkpoint_id)


@router.api_route("/threads/{thread_id}/state", methods=["POST", "PATCH"])
async def refuse_writing() -> Json:
    raise HTTPException(403, "A client cannot write a thread's state. Send a message, or answer a pause.")


@router.post("/threads/{thread_id}/history")
async def history(request: Request) -> Json:
    body, (supervisor, thread) = await read(request, History), addressed(request)
    before = place(thread.id, body.before.checkpoint_id) if body.before and body.before.checkpoint_id else None
    states = supervisor.graph.aget_state_history(
        place(thread.id), filter=body.metadata, before=before, limit=body.limit
    )
    try:
        found = [state async for state in states]
    except ValueError as error:
        raise UsageError(f"metadata: {error}") from None
    if found:
        await _show(request, found[0])
    return Json([selected(state_json(state), body.select) for state in found])


@router.get("/threads/{thread_id}/calls")
async def calls(request: Request) -> Json:
    supervisor, thread = addressed(request)
    return Json(views.open_calls_of(supervisor.threads, thread, supervisor.threads.messages(thread.id)))


@router.get("/pawl/threads")
async def summaries(request: Request, search: str = "") -> Json:
    threads = supervisor_of(request).threads
    found = threads.search(search) if search.strip() else threads.recent()
    return Json([views.summary(threads, thread) for thread in found])


@router.get("/pawl/threads/{thread_id}/trace")
async def trace(request: Request) -> Json:
    supervisor, thread = addressed(request)
    return Json(views.trace(supervisor.threads, thread))


async def _state_at(request: Request, checkpoint_id: str | None) -> Json:
    supervisor, thread = addressed(request)
    state = await supervisor.graph.aget_state(place(thread.id, checkpoint_id))
    if checkpoint_id and not state.created_at:
        raise HTTPException(404, f"This thread has no checkpoint {checkpoint_id!r}.")
    await _show(request, state)
    return Json(state_json(state))


async def _show(request: Request, state: StateSnapshot) -> None:
    """The client asked for this one thread's state, so it may answer the pause in it without naming it."""
    if not keys_its_answers(request.headers):
        shown = supervisor_of(request).shown(request.path_params["thread_id"])
        await shown.add(pause.id for pause in state.interrupts)


async def _labelled(request: Request, shape: type[Labelled]) -> Labelled:
    body = await read(request, shape)
    if title := body.metadata.get("title"):
        # Pages title a thread with its first message.
        body.metadata["title"] = " ".join(supervisor_of(request).privacy.for_input(title).split())[:_TITLE_CHARS]
    return body


def _label(supervisor: Supervisor, thread: Thread, metadata: Metadata) -> Thread:
    """Labels are for clients, and never reach the agent. The title is the one that the terminal shows."""
    if others := {name: value for name, value in metadata.items() if name != "title"}:
        supervisor.run_store.label(thread.id, small(supervisor.run_store.labels(thread.id) | others))
    if "title" in metadata:
        supervisor.threads.set_title(thread.id, metadata["title"])
    return supervisor.threads.get(thread.id)


def _matching(supervisor: Supervisor, wanted: ThreadSearch) -> Iterator[ThreadRow]:
    key = _SORT_KEYS.get(wanted.sort_by or "", "updated")
    threads = supervisor.threads.in_order(key, descending=wanted.sort_order != "asc")
    for row in (_row(supervisor, thread) for thread in threads if not wanted.ids or thread.id in wanted.ids):
        if wanted.status in (None, row["status"]) and wanted.metadata.items() <= row["metadata"].items():
            yield row


def _row(supervisor: Supervisor, thread: Thread) -> ThreadRow:
    summary = views.summary(supervisor.threads, thread)
    own = {"graph_id": GRAPH_ID, "assistant_id": ASSISTANT_ID, "title": thread.title, "workspace": thread.workspace}
    return {
        "thread_id": thread.id,
        "created_at": summary["created"],
        "updated_at": summary["updated"],
        "status": "busy" if thread.id in supervisor.live else api_status(summary["status"]),
        "metadata": supervisor.run_store.labels(thread.id) | own,
    }


async def _with_state(supervisor: Supervisor, row: ThreadRow) -> dict[str, object]:
    return _thread_json(row, await supervisor.graph.aget_state(place(row["thread_id"])))


def _thread_json(row: ThreadRow, state: StateSnapshot) -> dict[str, object]:
    pauses = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return {**row, "values": values_of(state), "interrupts": pauses}
