"""An MCP server for the life of the process: its tools, and a connection that is replaced when it dies."""

import asyncio
from functools import cache, partial
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool
from mcp.types import CallToolResult, Tool

from ...common.events import notice
from ..traits import NothingDone
from .adapter import as_tool
from .config import ServerConfig
from .connection import Connection, Unavailable


class Server:
    """Used only on the background loop."""

    def __init__(self, name: str, config: ServerConfig, workspace: Path) -> None:
        self._name, self._connect = name, partial(Connection, config, workspace)
        self._connection: Connection | None = None
        self._checking = asyncio.Lock()
        self._listed: list[Tool] = []
        self._tools: dict[str, BaseTool] = {}

    async def tools(self, seconds: float) -> list[BaseTool]:
        """The same objects each time, unless a new connection lists different tools."""
        connection = await self._live_connection(seconds)
        if connection is None:
            return []
        if connection.tools != self._listed:
            self._listed, self._tools = connection.tools, {}
            for listed in connection.tools:
                try:
                    tool = as_tool(self._name, listed, partial(self._call, listed.name, seconds))
                    self._tools[tool.name] = tool
                except Exception:  # The schema libraries each raise their own kinds.
                    self._notice(f"gives the tool {listed.name!r} an invalid schema, so that tool is left out.")
        return list(self._tools.values())

    async def _call(self, tool: str, seconds: float, arguments: dict[str, Any]) -> CallToolResult:
        if connection := await self._live_connection(seconds):
            return await connection.call(tool, arguments)
        raise NothingDone(f"The MCP server {self._name!r} is not available, so the call was not sent.")

    async def _live_connection(self, seconds: float) -> Connection | None:
        """A connection that has just answered a ping, so that an earlier crash does not look like a lost call."""
        async with self._checking:
            if not (self._connection and await self._connection.is_alive(seconds)):
                self._connection = self._connect()
            connection = self._connection
        try:
            await connection.ready(seconds)
        except Unavailable as problem:
            return self._notice(str(problem))
        return connection

    def _notice(self, text: str) -> None:
        notice(f"The MCP server {self._name!r} {text}")


server_for = cache(Server)
