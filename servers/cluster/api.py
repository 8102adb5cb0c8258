"""The app that Aegra adds its routes to: the page, authentication, and a list of the routes that users may call."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, HTTPException
from langgraph_sdk import Auth
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ...common.errors import PawlError
from ...common.sync_async import ASYNC
from .. import pages
from ..http.server import MAX_BODY_BYTES, answer_error
from ..schemas import small
from ..serialize import GRAPH_ID, Json
from ..shown import ShowingMiddleware
from . import aegra, runs, spans
from .graph import worker
from .user_store import check_item
from .users import auth, user_of

_PUBLIC = {*pages.FILES, "/live", "/ready"}
# Not among them: writing state, assistants with their own config, crons, runs with no thread, and the v2 commands.
_OFFERED = re.compile(
    r"""GET \s (/info | /threads | /(threads|assistants)/[\w-]+(/[\w/-]+)? | /pawl/threads/[\w-]+/trace)
    | POST \s /(assistants/search | threads | threads/search | store/items/search | store/namespaces)
    | POST \s /threads/[\w-]+/(history | state/checkpoint | runs | runs/stream | runs/wait | runs/[\w-]+/cancel)
    | (PATCH|DELETE) \s /threads/[\w-]+
    | (GET|PUT|DELETE) \s /store/items""",
    re.VERBOSE | re.ASCII,
)


class _AuthMiddleware:
    """Checks the token before Aegra does, because Aegra lets everyone in if it fails to load our check."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in _PUBLIC:
            user = scope.setdefault("state", {})["user"] = user_of(Headers(scope=scope))
            if not user:
                detail = "Send your token as `Authorization: Bearer TOKEN`."
                app = Json({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
            elif not _OFFERED.fullmatch(f"{scope.get('method')} {scope['path']}"):
                app = Json({"detail": "Pawl's cluster does not offer this route."}, 404)
        await app(scope, receive, send)


@auth.on(resources="threads", actions=["create", "update"])
async def _label_thread(ctx: Auth.types.AuthContext, value: Any) -> None:
    """The page makes a title of the first message."""
    metadata = value["metadata"] = {**small(value.get("metadata")), "graph_id": GRAPH_ID}
    if "title" in metadata:
        metadata["title"] = (await ASYNC.offload(worker().build)).privacy.for_input(metadata["title"])


@auth.on.store.put
async def _check_item(ctx: Auth.types.AuthContext, value: Any) -> None:
    if not isinstance(value.get("namespace"), list):
        raise HTTPException(422, "The namespace must be a list.")
    check_item(value["namespace"], ctx.user.identity, value["key"], value["value"])


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    await aegra.allow_one_live_run()
    await aegra.rows(spans.TABLE)
    yield


app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=_lifespan)
# Before Aegra's routes, so that these take the place of its own for starting a run.
app.include_router(runs.router)
app.include_router(pages.router)
app.add_exception_handler(PawlError, answer_error)
app.add_middleware(ShowingMiddleware, saver=aegra.saver)
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
app.add_middleware(_AuthMiddleware)
