"""One HTTP request, and the JSON events of its reply, for blocking and async callers."""

import asyncio
import json
import time
import weakref
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

import httpx
import httpx2
import orjson

from ...common.sync_async import Mode
from ..endpoint import is_this_machine
from .failures import Refusal
from .request import Json, to_bytes

# The caller's own client may come from either library.
NETWORK_ERRORS = (httpx.RequestError, httpx2.RequestError)
STALLS = (httpx.ReadTimeout, httpx2.ReadTimeout)
DONE: Json = {}  # the server's word that the reply is whole

_certificates = cache(httpx2.create_ssl_context)  # 20 ms to load


class Clients:
    """Connection pools, opened on first use. An async pool serves only the event loop that opened it."""

    def __init__(self) -> None:
        self._open: dict[tuple[asyncio.AbstractEventLoop | None, str | None, bool], Any] = {}

    async def get(self, mode: Mode, host: str, proxy: str | None) -> Any:
        is_remote = not is_this_machine(host)
        key = (asyncio.get_running_loop() if mode.is_async else None, proxy, is_remote)
        if client := self._open.get(key):
            return client
        if mode.is_async:  # in a thread, since it reads from disk
            client = await asyncio.to_thread(_connect, httpx2.AsyncClient, proxy, is_remote)
        else:
            client = _connect(httpx2.Client, proxy, is_remote)
            weakref.finalize(self, client.close)
        self._open = {k: pool for k, pool in list(self._open.items()) if not (k[0] and k[0].is_closed())}
        return self._open.setdefault(key, client)


def _connect(kind: type, proxy: str | None, is_remote: bool) -> Any:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
    return kind(proxy=proxy, trust_env=is_remote, verify=_certificates(), limits=limits, follow_redirects=True)


async def settled(mode: Mode, result: Any) -> Any:
    """For the methods that have one name in both modes."""
    return await result if mode.is_async else result


async def post(mode: Mode, client: Any, request: Any, headers_seen: Json) -> AsyncGenerator[Json]:
    """Yield each event of a stream, or the one body of a whole reply, and then `DONE` if nothing is missing."""
    response = await settled(mode, client.send(request, stream=True))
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


def _read_line(line: bytes, response: Any) -> Json | None:
    if line.startswith(b"data:"):
        data = line[5:].strip()
        return DONE if data == b"[DONE]" else _checked(_decode(data), response) if data else None
    if line.startswith((b"error:", b"{", b"[")):  # llama.cpp's own field, or a bare body under a stream's header
        return _checked(_decode(line.removeprefix(b"error:")), response, is_error=line.startswith(b"error:"))
    return None


def _decode(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:
        text = data.decode(errors="replace")
    try:
        return orjson.loads(to_bytes(json.loads(text)))  # a character that was split between two events
    except ValueError:
        return text


def _checked(event: Any, response: Any, is_error: bool = False) -> Json:
    if is_error or response.status_code >= 300 or not isinstance(event, dict) or event.get("error"):
        raise Refusal(response.status_code, event, response.headers)
    if "choices" not in event:
        if event.get("type") == "response.failed":
            raise Refusal(response.status_code, {"error": event["response"].get("error")}, response.headers)
        if event.keys() & {"message", "msg", "detail"}:
            raise Refusal(response.status_code, event, response.headers)
    return event
