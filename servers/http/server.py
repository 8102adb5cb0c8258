"""`pawl serve`: the page and the API, in one process over one `Agent`."""

import asyncio
import gc
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from ...agent.agent import Agent
from ...common.errors import PawlError, RefusedAnswer, ThreadBusy, UsageError
from .. import pages
from ..auth import AuthMiddleware, is_loopback
from ..schemas import explain
from ..serialize import Json
from ..sockets import listen
from . import assistants, commands, page_routes, runs, threads
from .deadlines import Deadlines
from .supervisor import Supervisor

MAX_BODY_BYTES = 4 * 1024 * 1024
_STATUS_OF = {ThreadBusy: 409, RefusedAnswer: 422, UsageError: 422, RequestValidationError: 422, ClientDisconnect: 400}
_OPEN_FILES = 8192


def make_app(supervisor: Supervisor, token: str, origins: Sequence[str] = ()) -> ASGIApp:
    api = FastAPI(
        openapi_url=None, redirect_slashes=False, telemetry={"tracing": False, "metrics": False, "logs": False}
    )
    api.state.supervisor, api.state.started = supervisor, datetime.now(UTC)
    for module in (runs, commands, threads, assistants, page_routes, pages):
        api.include_router(module.router)
    api.add_api_route("/ok", _ok)
    api.add_api_route("/info", _ok)
    for kind in (PawlError, *_STATUS_OF):
        api.add_exception_handler(kind, answer_error)
    app = AuthMiddleware(RequestBodyLimitMiddleware(api, max_body_size=MAX_BODY_BYTES), token, origins)
    if not origins:
        return app
    shown = ["Content-Location", "Location"]
    return CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=shown)


async def _ok() -> Json:
    return Json({"ok": True})


async def answer_error(request: Request, error: Exception) -> Json:
    detail = explain(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    return Json({"detail": detail}, next((code for kind, code in _STATUS_OF.items() if isinstance(error, kind)), 500))


def listen_locally(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise UsageError(f"{host} is not a loopback address. To reach the server from afar, use an SSH tunnel.")
    return listen(host, port)


class HttpServer(uvicorn.Server):
    def __init__(
        self, agent: Agent, token: str, origins: Sequence[str], max_runs: int, on_ready: Callable[[], None]
    ) -> None:
        self._supervisor, self._on_ready = Supervisor(agent, max_runs), on_ready
        config = uvicorn.Config(
            make_app(self._supervisor, token, origins),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            limit_concurrency=4 * max_runs + 256,
            # Longer than clients keep an idle connection, so that none is closed under a request.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        _allow_many_files()
        # What is loaded by now stays for good, and the collector need not walk it again.
        gc.freeze()
        self._supervisor.recover()
        self._deadlines = asyncio.create_task(Deadlines(self._supervisor).keep())
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._deadlines.cancel()
        # First, since uvicorn waits for the streams, and they for their runs.
        await self._supervisor.close()
        await super().shutdown(sockets)


def _allow_many_files() -> None:
    """A run holds a lock and two sockets, and macOS starts with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            if 0 <= soft < _OPEN_FILES:
                resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard))
