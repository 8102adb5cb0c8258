"""Who may talk to the server. Any page that the user opens can send requests to loopback, so each is checked."""

from collections.abc import Collection
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import pages
from .serialize import Json

_API_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str, origins: Collection[str]) -> None:
        self._app, self._token, self._origins = app, token.encode(), origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_API_HEADERS]
            await send(message)

        is_page = scope["path"] in pages.FILES
        app = self._refusal(Headers(scope=scope), is_page) or self._app
        await app(scope, receive, send if is_page else send_private)

    def _refusal(self, headers: Headers, is_page: bool) -> Json | None:
        host = headers.get("host", "")
        if not is_loopback(_name_in(host)):
            return Json({"detail": "The Host header must name this machine: localhost or a loopback address."}, 403)
        if headers.get("origin") not in (None, f"http://{host}", *self._origins):
            return Json({"detail": "Pages of that origin may not use this server. See --allow-origin."}, 403)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        # The official clients send their `api_key` as X-Api-Key.
        offered = (bearer if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if is_page or any(compare_digest(each.encode("latin-1"), self._token) for each in offered):
            return None
        detail = "Send the server's token as `Authorization: Bearer TOKEN`, or open the link that `pawl serve` printed."
        return Json({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _name_in(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
