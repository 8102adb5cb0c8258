"""Stands in front of `langgraph dev`, which has no password: only Studio and local programs may talk to it."""

from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ..shown import ShowingMiddleware
from .answers import KeyedAnswers
from .graph import product
from .launch import STUDIO_ORIGIN
from .threads import SharedThreads

# The server calls itself as "api".
_LOCAL_HOSTS = {"localhost", "127.0.0.1", "::1", "api"}


class _StudioOnly:
    """CORS alone is not enough: a page can send a plain POST unasked, or point its own name at 127.0.0.1."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            own_origins = (None, STUDIO_ORIGIN, f"http://{host}")
            if urlsplit(f"//{host}").hostname not in _LOCAL_HOSTS or headers.get("origin") not in own_origins:
                return await PlainTextResponse("Only LangGraph Studio may use this server.", 403)(scope, receive, send)
        return await self._app(scope, receive, send)


app = Starlette(
    middleware=[
        Middleware(_StudioOnly),
        Middleware(SharedThreads),
        Middleware(ShowingMiddleware, saver=lambda: product().saver),
        Middleware(KeyedAnswers),
    ]
)
