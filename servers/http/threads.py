"""Threads, their state and their history."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response

from ...agent.threads import views
from ...checkpoints.threads import Thread
from ...common.errors import UsageError
from ...common.sync_async import ASYNC
from ..schemas import History, Labels, NewThread, StateAt, ThreadSearch, read, small
from ..serialize import ASSISTANT_ID, GRAPH_ID, Json, place, selected, state_json, values_of
from .supervisor import RunSupervisor

router = APIRouter()
Labelled = TypeVar("Labelled", bound=Labels)

_STATUSES = {"running": "busy", "waiting": "interrupted", "failed": "error"}
_SORT_KEYS = {"thread_id": "id", "status": "status", "created_at": "created"}
_TITLE_CHARS = 200


def runner_of(request: Request) -> RunSupervisor:
    return request.app.state.runner


def find_thread(runner: RunSupervisor, thread_id: str) -> Thread | None:
    """By its whole id only: a prefix or a name could mean another thread tomorrow."""
    try:
        thread = runner.threads.get(thread_id)
    except UsageError:
        return None
    return thread if thread.id == thread_id else None


def addressed(request: Request) -> tuple[RunSupervisor, Thread]:
    runner, thread_id = runner_of(request), request.path_params["thread_id"]
    if not (thread := find_thread(runner, thread_id)):
        raise HTTPException(404, f"There is no thread {thread_id!r}.")
    return runner, thread


@router.post("/threads")
async def create(request: Request) -> Json:
    runner, body = runner_of(request), await _labelled(request, NewThread)
    thread_id = str(body.thread_id) if body.thread_id else None
    if not (thread := thread_id and find_thread(runner, thread_id)):
        thread = _label(runner, runner.threads.create(str(runner.agent.workspace), thread_id=thread_id), body.metadata)
        return Json({**_row(runner, thread), "values": {"messages": []}, "interrupts": {}})
    if body.if_exists != "do_nothing":
        raise HTTPException(409, f"Thread {thread_id} exists already.")
    return Json(await _with_state(runner, _row(runner, thread)))


@router.post("/threads/search")
async def search(request: Request) -> Json:
    runner, body = runner_of(request), await read(request, ThreadSearch)
    rows = [*islice(_matching(runner, body), body.offset, body.offset + body.limit)]
    if not body.select or {"values", "interrupts"} & {*body.select}:
        rows = [await _with_state(runner, row) for row in rows]
    return Json([selected(row, body.select) for row in rows])


@router.post("/threads/count")
async def count(request: Request) -> Json:
    return Json(sum(1 for _ in _matching(runner_of(request), await read(request, ThreadSearch))))


@router.get("/threads/{thread_id}")
async def get(request: Request) -> Json:
    runner, thread = addressed(request)
    return Json(await _with_state(runner, _row(runner, thread)))


@router.patch("/threads/{thread_id}")
async def update(request: Request) -> Json:
    body = await _labelled(request, Labels)
    _label(*addressed(request), body.metadata)
    return await get(request)


@router.delete("/threads/{thread_id}")
async def delete(request: Request) -> Response:
    runner, thread = addressed(request)
    await ASYNC.offload(runner.agent.delete, thread.id)
    return Response(status_code=204)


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
    body, (runner, thread) = await read(request, History), addressed(request)
    before = place(thread.id, body.before.checkpoint_id) if body.before and body.before.checkpoint_id else None
    states = runner.graph.aget_state_history(place(thread.id), filter=body.metadata, before=before, limit=body.limit)
    try:
        return Json([selected(state_json(state), body.select) async for state in states])
    except ValueError as error:
        raise UsageError(f"metadata: {error}") from None


@router.get("/threads/{thread_id}/calls")
async def calls(request: Request) -> Json:
    runner, thread = addressed(request)
    return Json(views.open_calls_of(runner.threads, thread, runner.threads.messages(thread.id)))


@router.get("/pawl/threads")
async def summaries(request: Request, search: str = "") -> Json:
    threads = runner_of(request).threads
    found = threads.search(search) if search.strip() else threads.recent()
    return Json([views.summary(threads, thread) for thread in found])


@router.get("/pawl/threads/{thread_id}/trace")
async def trace(request: Request) -> Json:
    runner, thread = addressed(request)
    return Json(views.trace(runner.threads, thread))


async def _state_at(request: Request, checkpoint_id: str | None) -> Json:
    runner, thread = addressed(request)
    state = await runner.graph.aget_state(place(thread.id, checkpoint_id))
    if checkpoint_id and not state.created_at:
        raise HTTPException(404, f"This thread has no checkpoint {checkpoint_id!r}.")
    return Json(state_json(state))


async def _labelled(request: Request, shape: type[Labelled]) -> Labelled:
    body = await read(request, shape)
    if title := body.metadata.get("title"):
        # Pages title a thread with its first message.
        body.metadata["title"] = " ".join(runner_of(request).privacy.for_input(title).split())[:_TITLE_CHARS]
    return body


def _label(runner: RunSupervisor, thread: Thread, metadata: dict[str, Any]) -> Thread:
    """Labels are for clients, and never reach the agent. The title is the one that the terminal shows."""
    if others := {name: value for name, value in metadata.items() if name != "title"}:
        runner.book.label(thread.id, small(runner.book.labels(thread.id) | others))
    if "title" in metadata:
        runner.threads.set_title(thread.id, metadata["title"])
    return runner.threads.get(thread.id)


def _matching(runner: RunSupervisor, wanted: ThreadSearch) -> Iterator[dict[str, Any]]:
    key = _SORT_KEYS.get(wanted.sort_by or "", "updated")
    threads = runner.threads.in_order(key, descending=wanted.sort_order != "asc")
    for row in (_row(runner, thread) for thread in threads if not wanted.ids or thread.id in wanted.ids):
        if wanted.status in (None, row["status"]) and wanted.metadata.items() <= row["metadata"].items():
            yield row


def _row(runner: RunSupervisor, thread: Thread) -> dict[str, Any]:
    summary = views.summary(runner.threads, thread)
    own = {"graph_id": GRAPH_ID, "assistant_id": ASSISTANT_ID, "title": thread.title, "workspace": thread.workspace}
    return {
        "thread_id": thread.id,
        "created_at": summary["created"],
        "updated_at": summary["updated"],
        "status": "busy" if thread.id in runner.live else _STATUSES.get(summary["status"], "idle"),
        "metadata": runner.book.labels(thread.id) | own,
    }


async def _with_state(runner: RunSupervisor, row: dict[str, Any]) -> dict[str, Any]:
    state = await runner.graph.aget_state(place(row["thread_id"]))
    pauses = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return {**row, "values": values_of(state), "interrupts": pauses}
