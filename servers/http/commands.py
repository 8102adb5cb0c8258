"""The routes of LangGraph's streaming protocol. A command is another way to ask for a run, with the same checks."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from ..schemas import NewRun, checked, read
from ..serialize import GRAPH_ID, Json
from .runs import start_run
from .threads import supervisor_of

router = APIRouter(prefix="/threads/{thread_id}")


class _Answer(BaseModel):
    interrupt_id: Annotated[str, Field(min_length=1)]
    response: object


class _Configured(BaseModel):
    configurable: dict[str, Any] = {}


class _Params(BaseModel, extra="allow"):
    config: _Configured | None = None
    responses: list[_Answer] = []
    update: object = None
    goto: object = None


class _Command(BaseModel):
    id: int
    method: Literal["run.start", "input.respond"]
    params: _Params

    def as_run(self) -> NewRun:
        params, fields = self.params, {"assistant_id": GRAPH_ID, **(self.params.model_extra or {})}
        where = params.config.configurable if params.config else {}
        # Clients repeat the thread's id here. The path decides.
        where.pop("thread_id", None)
        fields |= {"checkpoint_id": where.pop("checkpoint_id", None), "config": {"configurable": where}}
        if self.method == "run.start":
            return checked({**fields, "command": None, "if_not_exists": "create"}, NewRun)
        resume = {each.interrupt_id: each.response for each in params.responses or [checked(fields, _Answer)]}
        return checked({**fields, "command": {"resume": resume, "update": params.update, "goto": params.goto}}, NewRun)


class _Subscription(BaseModel):
    channels: Annotated[list[str], Field(min_length=1, max_length=100)]
    since: int = 0


@router.post("/commands")
async def command(request: Request, thread_id: str) -> Json:
    body = await read(request, _Command)
    run, events = body.as_run(), supervisor_of(request).events_of(thread_id)
    before = events.seq
    # Its answers always name their pause, so nothing here counts as showing one.
    live = await start_run(request, run, may_show_pause=False)
    result, meta = {"run_id": live.run.run_id}, {"applied_through_seq": before}
    return Json({"type": "success", "id": body.id, "result": result, "meta": meta})


@router.post("/stream/events")
async def subscribe(request: Request, thread_id: str) -> Response:
    """A client may subscribe before its first command has made the thread."""
    body, supervisor = await read(request, _Subscription), supervisor_of(request)
    events = supervisor.events_of(thread_id)
    if not supervisor.threads.by_id(thread_id):
        events.forget()
    return StreamingResponse(events.read({*body.channels}, body.since), media_type="text/event-stream")
