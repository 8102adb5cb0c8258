"""Keys a program's unkeyed answer by the pause that it has read, or refuses it, before `langgraph dev` makes a run."""

import re
from typing import Any

import orjson
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...agent.spec import modelless_graph
from ...common.errors import RefusedAnswer
from ..serialize import Json
from ..shown import ShownPauses
from .graph import product
from .launch import STUDIO_ORIGIN

_NEW_RUN = re.compile(r"POST /threads/(?P<thread_id>[^/]+)/runs(/wait|/stream)?")
# LangGraph takes an answer as keyed if all its keys look like this.
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


class KeyedAnswers:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._graph = app, modelless_graph()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _NEW_RUN.fullmatch(f"{scope.get('method')} {scope.get('path')}")
        # In Studio's own page a person answers the pause before them, and we cannot test how that page reads it.
        if not route or (request := Request(scope, receive)).headers.get("origin") == STUDIO_ORIGIN:
            return await self._app(scope, receive, send)
        body = await request.body()
        if run := _with_unkeyed_answer(body):
            request.state.is_unkeyed = True
            try:
                run["command"]["resume"] = {await self._key(route["thread_id"]): run["command"]["resume"]}
            except RefusedAnswer as error:
                return await Json({"detail": str(error)}, 422)(scope, receive, send)
            body = orjson.dumps(run)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)

    async def _key(self, thread_id: str) -> str:
        saver = self._graph.checkpointer = product().saver
        state = await self._graph.aget_state({"configurable": {"thread_id": thread_id}})
        return await ShownPauses(saver, thread_id).key_for(state.interrupts)


def _with_unkeyed_answer(body: bytes) -> dict[str, Any] | None:
    try:
        run = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    match run:
        # A checkpoint names the pause too.
        case {"checkpoint_id": str()} | {"checkpoint": {"checkpoint_id": str()}}:
            return None
        case {"command": {"resume": {**answer}}} if all(map(_INTERRUPT_ID.fullmatch, answer)):
            return None
        case {"command": {"resume": answer}} if answer is not None:
            return run
    return None
