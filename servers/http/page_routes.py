"""What the page needs beyond the LangGraph API: the inbox, a thread's record, and fork, export, undo and "always"."""

from contextlib import suppress
from typing import Annotated, Literal, TypedDict

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from ...agent.stored_thread import StoredThread
from ...agent.threads import views
from ...checkpoints.threads import Thread, Threads, Waiting
from ...common.errors import RefusedAnswer, UsageError
from ...common.sync_async import ASYNC
from ...common.text import moment, visible, well_formed
from ..schemas import read
from ..serialize import Json
from .supervisor import Supervisor
from .threads import addressed, supervisor_of

router = APIRouter(prefix="/pawl")

_PREVIEW_CHARS = 400
# A shorter word would match the start of some id by chance.
_SHORTEST_ID = 4


class Row(TypedDict):
    thread_id: str
    title: str
    workspace: str | None
    status: views.LiveStatus
    updated: str


class InboxRow(TypedDict):
    id: str
    thread_id: str
    title: str
    tool: str
    preview: str
    created: str
    deadline: str | None


class Fork(BaseModel):
    # How many messages to take. All, if left out.
    at: int | None = None


class Always(BaseModel):
    request_id: str


@router.get("/overview")
def overview(
    request: Request, limit: Annotated[int, Query(ge=1, le=10**9)] = 50, search: str = "", thread: str = ""
) -> Json:
    """All that the page polls for: the list or a search of it, the row of the open `thread`, and the inbox."""
    supervisor = supervisor_of(request)
    threads, waiting = supervisor.threads, supervisor.agent.requests()
    if search := search.strip():
        found = _search(threads, search, limit + 1)
    else:
        limit += len({each.thread.id for each in waiting})
        found = threads.recent(limit + 1, waiting_first=True)
    opened = threads.by_id(thread)
    return Json(
        {
            "rows": [_row(supervisor, each) for each in found[:limit]],
            "has_more": len(found) > limit,
            "opened": opened and _row(supervisor, opened),
            "requests": [*map(_inbox_row, waiting)],
        }
    )


@router.get("/threads/{thread_id}/record")
def record(request: Request) -> Json:
    """What a thread's state leaves out."""
    supervisor, thread = addressed(request)
    threads = supervisor.threads
    return Json(
        {
            "decisions": views.decisions(threads, thread),
            "stopped_answers": threads.stopped_answers(thread.id),
            "rules": {each.id: each.rule for each in threads.pending(thread)},
            # Null if the terminal or a program has had the thread since the server's last run.
            "last_run_id": thread.options.get("served_run"),
        }
    )


@router.get("/threads/{thread_id}/export")
def export(request: Request, format: Literal["md", "json"] = "md") -> Response:
    supervisor, thread = addressed(request)
    whole = views.whole(supervisor.threads, thread, uncut=True)
    if format == "json":
        return Json(whole)
    return Response(visible(well_formed(views.as_markdown(whole)).replace("\r\n", "\n")), media_type="text/markdown")


@router.post("/threads/{thread_id}/fork")
async def fork(request: Request) -> Json:
    body, (supervisor, thread) = await read(request, Fork), addressed(request)
    return Json({"thread_id": await ASYNC.offload(supervisor.agent.fork, thread.id, body.at)})


@router.post("/threads/{thread_id}/undo")
def undo(request: Request) -> Json:
    supervisor, thread = addressed(request)
    return Json(supervisor.agent.undo(thread.id))


@router.post("/threads/{thread_id}/always")
async def always(request: Request) -> Json:
    """Adds a waiting request's own rule to its thread. The request is then approved as any other is."""
    body, (supervisor, thread) = await read(request, Always), addressed(request)
    stored = StoredThread(supervisor.agent.caller, thread.id)
    async with stored.locked():
        rules = {each.id: each.rule for each in stored.pending() if not each.is_expired}
        if not (rule := rules.get(body.request_id)):
            raise RefusedAnswer("That request no longer waits, or no rule can cover it. Nothing was changed.")
        stored.allow_always(rule)
    return Json({"rule": rule})


def _search(threads: Threads, text: str, limit: int) -> list[Thread]:
    found = threads.search(text, limit)
    if len(text) >= _SHORTEST_ID:
        with suppress(UsageError):
            named = threads.get(text)
            return [named, *(each for each in found if each.id != named.id)]
    return found


def _row(supervisor: Supervisor, thread: Thread) -> Row:
    return {
        "thread_id": thread.id,
        "title": thread.title,
        "workspace": thread.workspace,
        "status": "running" if thread.id in supervisor.live else views.status_of(supervisor.threads, thread),
        "updated": moment(thread.updated),
    }


def _inbox_row(waiting: Waiting) -> InboxRow:
    request = waiting.request
    arguments = "\n".join(f"{name}: {value}" for name, value in request.args.items())
    preview = request.description if request.kind == "question" else request.preview or arguments
    return {
        "id": request.id,
        "thread_id": waiting.thread.id,
        "title": waiting.thread.title,
        "tool": request.tool,
        "preview": preview[:_PREVIEW_CHARS] + ("…" if len(preview) > _PREVIEW_CHARS else ""),
        "created": moment(waiting.created),
        "deadline": moment(request.deadline) if request.deadline else None,
    }
