"""One connection to an MCP server, from start to end. It lives on the background loop."""

import asyncio
import atexit
import logging
import math
import os
import time
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import METHOD_NOT_FOUND, CallToolResult, Tool

from ...common.http import async_http_client
from ...common.sync_async import ASYNC, wait_for
from ..traits import OutcomeUnknown
from ..web.addresses import is_private
from .config import ServerConfig

MAX_TOOLS = 1000
# A server that misses the caller's time limit goes on starting, since its first start may be a download.
MAX_START_SECONDS = 300
MAX_STRAY_LINES = 1000
_STDERR_BYTES = 600
_EXIT_SECONDS = 7
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)
# Beyond the SDK's own few (PATH, HOME, …), what `npx` and `uvx` need to download and run a server.
_INHERITED = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"}
_INHERITED |= {"LANG", "LC_ALL", "TZ", "TMPDIR", "NPM_CONFIG_REGISTRY"}

_open: set["Connection"] = set()


class Unavailable(Exception):
    """The server did not start, so nothing was sent. The message follows its name, and may quote its stderr."""


class Connection:
    def __init__(self, config: ServerConfig, workspace: Path) -> None:
        _prepare_process()
        self.tools: list[Tool] = []
        self._config, self._workspace = config, workspace
        self._client: Client | None = None
        self._began, self._settled = time.monotonic(), asyncio.Event()
        self._calls = self._stray_lines = 0
        self._failure, self._stderr = "", b""
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + MAX_START_SECONDS)
        # The SDK's contexts must be entered and left by the same task, so the connection has a task of its own.
        self.keeper = asyncio.create_task(self._keep(), context=Context())
        _open.add(self)

    async def ready(self, seconds: float) -> None:
        """Wait for the server, or raise `Unavailable`. `seconds` count from its start, so a hung one delays once."""
        with anyio.move_on_after(self._began + seconds - time.monotonic()):
            await self._settled.wait()
        if self._client is None:
            failure = self._failure or f"did not answer within {seconds:g} seconds"
            raise Unavailable(self._without_secrets(f"{failure}. {self._end_of_stderr()}".strip()))

    async def is_alive(self, seconds: float) -> bool:
        # A server that is busy with a call may not answer a ping, and must not be ended for that.
        if self._client is None or self._calls:
            return not self.keeper.done()
        try:
            with anyio.fail_after(seconds):
                await self._client.session.send_ping()
        except Exception as error:
            if not (isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND):
                self.scope.cancel()
                return False
        return True

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        """Sends the call once. Raises `MCPError` if the server refuses it."""
        assert self._client is not None
        self._calls += 1
        try:
            return await self._client.call_tool(name, arguments)
        except ConnectionClosedError:
            raise OutcomeUnknown("The connection to the MCP server was lost during the call.") from None
        finally:
            self._calls -= 1

    async def _keep(self) -> None:
        try:
            with self.scope:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack)
                    # Results are not validated: the call has run, even if its result does not fit the tool's schema.
                    client = Client(transport, message_handler=self._count_noise, validate_tool_results=False)
                    self.tools = await _list_tools(await stack.enter_async_context(client))
                    self._client, self.scope.deadline = client, math.inf
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = f"failed to start: {_cause(error)}"
        finally:
            self._client = None
            self._settled.set()
            _open.discard(self)

    async def _transport(self, stack: AsyncExitStack) -> Transport:
        config = self._config
        if config.transport == "stdio":
            inherited = {name: value for name, value in os.environ.items() if name.upper() in _INHERITED}
            env, cwd = inherited | dict(config.env), config.cwd or self._workspace
            parameters = StdioServerParameters(command=config.command, args=list(config.args), env=env, cwd=cwd)
            return stdio_client(parameters, errlog=await self._stderr_pipe(stack))
        http = await ASYNC.offload(_http_client, config)
        if config.transport == "sse":
            return sse_client(config.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None)
        await stack.enter_async_context(http)
        return streamable_http_client(
            config.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        )

    async def _stderr_pipe(self, stack: AsyncExitStack) -> TextIO:
        reading, writing = os.pipe()

        def keep_the_end() -> None:
            with open(reading, "rb", buffering=0) as pipe:
                while block := pipe.read(2**16):
                    self._stderr = (self._stderr + block)[-4 * _STDERR_BYTES :]

        drained = asyncio.create_task(ASYNC.offload(keep_the_end))
        stack.push_async_callback(asyncio.wait, [drained], timeout=1)
        return stack.enter_context(open(writing, "w"))

    async def _count_noise(self, message: object) -> None:
        """Endless output that is not MCP would keep the shared loop busy for as long as the server may start."""
        self._stray_lines += isinstance(message, Exception)
        if self._client is None and self._stray_lines > MAX_STRAY_LINES:
            self._failure = "writes output that is not MCP"
            self.scope.cancel()

    def _end_of_stderr(self) -> str:
        text = self._without_secrets(self._stderr.decode(errors="replace")).strip()[-_STDERR_BYTES:]
        return f"Its last output:\n{text}" if text else ""

    def _without_secrets(self, text: str) -> str:
        for _, value in (*self._config.env, *self._config.headers):
            text = text.replace(value, "***") if len(value) >= 8 else text
        return "".join(char for char in text if char.isprintable() or char == "\n")


async def _list_tools(client: Client) -> list[Tool]:
    tools, cursor = [], None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it has more than {MAX_TOOLS} tools")
        if not (cursor := page.next_cursor):
            break
    return tools


def _http_client(config: ServerConfig) -> httpx2.AsyncClient:
    return async_http_client(
        httpx2.URL(config.url).host,
        headers=dict(config.headers),
        timeout=_HTTP_TIMEOUT,
        trust_env=not is_private(config.url),  # A proxy cannot reach a private address.
        event_hooks={"response": [_fail_on_status]},
    )


async def _fail_on_status(response: httpx2.Response) -> None:
    """Treat these as a lost connection. The SDK would report a refusal, though the call may have run."""
    if response.status_code in (401, 502, 503, 504):
        raise httpx2.RequestError(f"HTTP {response.status_code} {response.reason_phrase}")


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, MCPError) and error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, httpx2.HTTPStatusError):  # Its text quotes the address, which may hold a key.
        return f"HTTP {error.response.status_code}"
    return str(error)[:300].rstrip(".") or type(error).__name__


@cache
def _prepare_process() -> None:
    # With no handler at all, Python prints the SDK's log, which has a traceback for every stray line.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    atexit.register(disconnect_all)


def disconnect_all() -> None:
    """End every connection, and the servers that were started for them. A later call connects again."""

    async def disconnect() -> None:
        for connection in _open:
            connection.scope.cancel()
        if _open:
            await asyncio.wait([connection.keeper for connection in _open], timeout=_EXIT_SECONDS)

    with suppress(KeyboardInterrupt):
        wait_for(disconnect())
