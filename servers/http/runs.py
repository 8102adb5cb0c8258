"""Runs: starting, following and cancelling them."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse

from ...checkpoints.runs import RunRecord, RunStatus
from ...common import compat
from ...common.decider import Decider, decider
from ...common.errors import RefusedAnswer, ThreadBusy
from ..schemas import LateAnswer, Limit, NewRun, Offset, PauseAnswer, RunInput, read
from ..serialize import Json, encode, error_json, place, run_json
from ..shown import interface_of, keys_its_answers
from .assistants import check_assistant
from .event_log import HEARTBEAT_SECONDS
from .supervisor import ActiveRun, Supervisor
from .threads import addressed, supervisor_of

router = APIRouter(prefix="/threads/{thread_id}/runs")


@router.post("/stream")
async def stream(request: Request) -> Response:
    _, live, on_disconnect = await _start(request)
    return _events(live.run, live.log.read(), on_disconnect)


@router.post("")
async def create(request: Request) -> Json:
    _, live, _ = await _start(request, in_background=True)
    return Json(run_json(live.run), headers=_locations(live.run))


@router.post("/wait")
async def wait(request: Request) -> Response:
    supervisor, live, on_disconnect = await _start(request)
    return _outcome(supervisor, live.run, on_disconnect)


@router.get("")
async def runs(
    request: Request,
    limit: Annotated[Limit, Query()] = 10,
    offset: Annotated[Offset, Query()] = 0,
    status: RunStatus | None = None,
) -> Json:
    supervisor, thread = addressed(request)
    return Json(
        [*map(run_json, supervisor.run_store.runs(thread_id=thread.id, status=status, limit=limit, offset=offset))]
    )


@router.get("/{run_id}")
async def get(request: Request) -> Json:
    return Json(run_json(_addressed_run(request)[1]))


@router.get("/{run_id}/join")
async def join(request: Request) -> Response:
    return _outcome(*await _joined_run(request), None)


@router.get("/{run_id}/stream")
async def join_stream(request: Request, cancel_on_disconnect: bool = False) -> Response:
    supervisor, run = await _joined_run(request)
    # Clients repeat the parameter, or send one JSON list.
    modes = re.findall(r"[\w-]+", " ".join(request.query_params.getlist("stream_mode")))
    events = (await supervisor.log_of(run)).read(request.headers.get("last-event-id", ""), modes)
    return _events(run, events, _cancelling(supervisor, run) if cancel_on_disconnect else None)


@router.post("/{run_id}/cancel")
async def cancel(request: Request, wait: bool = False, action: Literal["interrupt"] = "interrupt") -> Response:
    supervisor, run = _addressed_run(request)
    if not (live := supervisor.find_live(run)):
        raise HTTPException(409, f"Run {run.run_id} is not live in this server. Its status is {run.status}.")
    supervisor.cancel(live)
    if wait:
        await asyncio.wait([live.task])
    return Json({}, 200 if wait else 202)


async def _start(
    request: Request, *, in_background: bool = False
) -> tuple[Supervisor, ActiveRun, BackgroundTask | None]:
    supervisor, body = supervisor_of(request), await read(request, NewRun)
    live = await start_run(request, body, may_show_pause=not in_background)
    return supervisor, live, _cancelling(supervisor, live.run) if body.on_disconnect == "cancel" else None


async def start_run(request: Request, body: NewRun, *, may_show_pause: bool) -> ActiveRun:
    supervisor, thread_id = supervisor_of(request), request.path_params["thread_id"]
    check_assistant(body.assistant_id)
    if body.if_not_exists == "create" and not supervisor.threads.by_id(thread_id) and _is_uuid(thread_id):
        supervisor.create_thread(thread_id)
    addressed(request)
    run_input = body.run_input()
    is_unkeyed = isinstance(run_input, PauseAnswer) and not run_input.interrupt_id
    shows_pause = may_show_pause and not (is_unkeyed or keys_its_answers(request.headers))
    # The run's task inherits this.
    decider.set(Decider(interface_of(request.headers)))
    with _naming_deadline(supervisor, thread_id) if isinstance(run_input, PauseAnswer) else nullcontext():
        _check_is_current(supervisor, thread_id, run_input, (body.checkpoint or body).checkpoint_id)
        run = RunRecord(thread_id, [*body.stream_mode], body.metadata)
        return await supervisor.start(run, run_input, shows_pause=shows_pause)


@contextmanager
def _naming_deadline(supervisor: Supervisor, thread_id: str) -> Iterator[None]:
    """A late answer finds its pause gone, or the thread busy declining it. Neither may read as "answered already"."""
    try:
        yield
    except (RefusedAnswer, ThreadBusy, HTTPException) as error:
        threads = supervisor.threads
        waiting = threads.pending(threads.get(thread_id))
        late = [each.id for each in waiting if each.is_expired]
        late += [each.request_id for each in threads.resolutions(thread_id)[-1:] if each.decision == "expire"]
        if not late or isinstance(error, LateAnswer):
            raise
        if isinstance(error, HTTPException) and error.status_code != 409:
            raise
        # While a pause waits, the answer may be for that one, and wrong in another way.
        cause = f" {error}" if isinstance(error, RefusedAnswer) and waiting else ""
        raise RefusedAnswer(f"{LateAnswer(late[0])} This answer changed nothing.{cause}") from None


def _is_uuid(text: str) -> bool:
    try:
        return str(UUID(text)) == text
    except ValueError:
        return False


def _check_is_current(supervisor: Supervisor, thread_id: str, run_input: RunInput, checkpoint_id: str | None) -> None:
    """History only grows: a message with a known id would replace the old one, and an old checkpoint would branch."""
    if ids := [message.id for message in run_input if message.id] if isinstance(run_input, list) else []:
        known = {message.id for message in supervisor.threads.messages(thread_id)}
        if len({*ids} - known) < len(ids):
            raise HTTPException(409, "The thread has a message with that id already.")
    if checkpoint_id:
        latest = supervisor.agent.saver.get_tuple(place(thread_id))
        if not latest or latest.checkpoint["id"] != checkpoint_id:
            raise HTTPException(409, "That is not the thread's latest checkpoint. To branch, use `pawl fork`.")


def _addressed_run(request: Request) -> tuple[Supervisor, RunRecord]:
    (supervisor, thread), run_id = addressed(request), request.path_params["run_id"]
    if not (found := supervisor.run_store.runs(thread_id=thread.id, run_id=run_id)):
        raise HTTPException(404, f"This thread has no run {run_id!r}.")
    live = supervisor.find_live(found[0])
    return supervisor, live.run if live else found[0]


async def _joined_run(request: Request) -> tuple[Supervisor, RunRecord]:
    supervisor, run = _addressed_run(request)
    if not keys_its_answers(request.headers):
        await supervisor.show_pause_of(run)
    return supervisor, run


def _cancelling(supervisor: Supervisor, run: RunRecord) -> BackgroundTask:
    async def cancel_if_live() -> None:
        if live := supervisor.find_live(run):
            supervisor.cancel(live)

    return BackgroundTask(cancel_if_live)


def _locations(run: RunRecord, rejoin: str | None = None) -> dict[str, str]:
    """Where the official clients learn the run's id, and where they connect again."""
    path = f"/threads/{run.thread_id}/runs/{run.run_id}"
    return {"Content-Location": path, **({"Location": f"{path}/{rejoin}"} if rejoin else {})}


def _events(run: RunRecord, events: AsyncIterator[bytes], on_disconnect: BackgroundTask | None) -> Response:
    return StreamingResponse(events, 200, _locations(run, "stream"), "text/event-stream", on_disconnect)


def _outcome(supervisor: Supervisor, run: RunRecord, on_disconnect: BackgroundTask | None) -> Response:
    async def body() -> AsyncIterator[bytes]:
        while live := supervisor.find_live(run):
            ended, _ = await asyncio.wait([live.task], timeout=HEARTBEAT_SECONDS)
            if ended:
                break
            # JSON may begin with white space, which keeps the connection open.
            yield b"\n"
        if run.status == "running":
            yield encode(
                {compat.ERROR_KEY: {"error": "RunMoved", "message": "The run goes on in another server process."}}
            )
        else:
            yield encode({compat.ERROR_KEY: error_json(run)} if run.error else await supervisor.values(run.thread_id))

    return StreamingResponse(body(), 200, _locations(run, "join"), "application/json", on_disconnect)
