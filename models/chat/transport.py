"""One HTTP request, and the JSON events of its reply, for blocking and async callers."""

import asyncio
import json
import time
import weakref
from collections.abc import AsyncGenerator
from typing import Any

import httpx
import httpx2
import orjson

from ...common.http import async_http_client, http_client
from ...common.sync_async import Mode
from .failures import ProviderError
from .request import Json, to_bytes

# The caller's own client may come from either library.
NETWORK_ERRORS = (httpx.RequestError, httpx2.RequestError)
STALLS = (httpx.ReadTimeout, httpx2.ReadTimeout)
DONE: Json = {}  # stands for the server's signal that the reply is complete

Client = httpx2.Client | httpx2.AsyncClient


class Clients:
    """Connection pools, opened on first use. An async pool serves only the event loop that opened it."""

    def __init__(self) -> None:
        self._open: dict[tuple[asyncio.AbstractEventLoop | None, str, str | None], Client] = {}

    async def get(self, mode: Mode, host: str, proxy: str | None) -> Client:
        key = (asyncio.get_running_loop() if mode.is_async else None, host, proxy)
        if client := self._open.get(key):
            return client
        if mode.is_async:
            client = await asyncio.to_thread(async_http_client, host, proxy=proxy, follow_redirects=True)
        else:
            client = http_client(host, proxy=proxy, follow_redirects=True)
            weakref.finalize(self, client.close)
        self._open = {k: pool for k, pool in list(self._open.items()) if not (k[0] and k[0].is_closed())}
        return self._open.setdefault(key, client)


async def awaited(mode: Mode, result: Any) -> Any:
    """The result of a method whose blocking and async forms have the same name."""
    return await result if mode.is_async else result


async def post(
    mode: Mode, client: Client, request: httpx2.Request, headers_seen: dict[str, str]
) -> AsyncGenerator[Json]:
    """Yield each event of a stream, or the one body of a whole reply, and then `DONE` if nothing is missing."""
    response = await awaited(mode, client.send(request, stream=True))
    try:
        headers_seen.update(response.headers.items())
        if response.is_success and "event-stream" in headers_seen.get("content-type", ""):
            blocks = response.aiter_bytes() if mode.is_async else response.iter_bytes()
            patience = request.extensions["timeout"]["read"] or float("inf")
            rest, last_event_at = b"", time.monotonic()
            while block := await anext(blocks, None) if mode.is_async else next(blocks, None):
                *lines, rest = (rest + block).split(b"\n")
                for line in lines:
                    if line and (event := _read_line(line, response)) is not None:
                        yield event
                        last_event_at = time.monotonic()
                if time.monotonic() - last_event_at > patience:
                    raise httpx2.ReadTimeout("only keep-alive comments arrived")
            body = rest
        else:
            body = await mode.call(response, "read")
            if not (response.is_success and body.lstrip().startswith(b"data:")):
                yield _checked(_decode(body), response)
                yield DONE
                return
        for line in body.split(b"\n"):
            if (event := _read_line(line, response)) is not None:
                yield event
    finally:
        await mode.call(response, "close")


def _read_line(line: bytes, response: httpx2.Response) -> Json | None:
    if line.startswith(b"data:"):
        data = line[5:].strip()
        return DONE if data == b"[DONE]" else _checked(_decode(data), response) if data else None
    if line.startswith((b"error:", b"{", b"[")):  # llama.cpp's own field, or a bare body under a stream's header
        return _checked(_decode(line.removeprefix(b"error:")), response, is_error=line.startswith(b"error:"))
    return None


def _decode(data: bytes) -> object:
    try:
        return orjson.loads(data)
    except ValueError:
        text = data.decode(errors="replace")
    try:
        return orjson.loads(to_bytes(json.loads(text)))  # a character that was split between two events
    except ValueError:
        return text


def _checked(event: object, response: httpx2.Response, is_error: bool = False) -> Json:
    """The event, unless it is an error in one of the shapes that servers give them."""
    if is_error or response.status_code >= 300 or not isinstance(event, dict) or event.get("error"):
        raise ProviderError(response.status_code, event, response.headers)
    if "choices" not in event:
        if event.get("type") == "response.failed":
            raise ProviderError(response.status_code, {"error": event["response"].get("error")}, response.headers)
        if event.keys() & {"message", "msg", "detail"}:
            raise ProviderError(response.status_code, event, response.headers)
    return event
