"""The tools of the user's MCP servers. The SDK takes a second to import, so it is loaded only if there is a server."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.events import notice
from ...common.extras import how_to_get, is_installed
from ...common.sync_async import wait_for
from .config import ServerConfig, read_servers

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

__all__ = ["ServerConfig", "mcp_tools", "read_servers"]


def mcp_tools(servers: Mapping[str, ServerConfig], workspace: Path, *, timeout: float = 20) -> list["BaseTool"]:
    """Blocks while the servers connect, all at once. One that fails or takes over `timeout` is left out."""
    if not servers:
        return []
    if not is_installed("mcp"):
        notice(how_to_get("mcp", "Using the servers in .mcp.json"))
        return []
    from .server import server_for

    async def load() -> list[list["BaseTool"]]:
        return await asyncio.gather(*(server_for(*each, workspace).tools(timeout) for each in servers.items()))

    return [tool for tools in wait_for(load()) for tool in tools]
