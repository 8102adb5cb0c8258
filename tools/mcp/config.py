"""Reads `.mcp.json`."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...common.errors import UsageError
from ...common.events import notice

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}


@dataclass(frozen=True)
class ServerConfig:
    """Hashable, so that equal settings share a connection. What may hold a key stays out of its repr."""

    transport: str
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    cwd: Path | None = None
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


def read_servers(text: str, source: Path) -> dict[str, ServerConfig]:
    """The enabled servers. A bad entry is left out with a notice; a file that cannot be read raises `UsageError`."""
    try:
        document = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not valid JSON: {error}.") from None
    entries = document.get("mcpServers", document.get("servers", document)) if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise UsageError(f'{source} should look like {{"mcpServers": {{"name": {{"command": "…"}}}}}}.')
    servers = {}
    for name, entry in entries.items():
        try:
            if not isinstance(entry, dict):
                raise ValueError('it must be an object with a "command" or a "url"')
            if not entry.get("disabled") and entry.get("enabled", True):
                servers[name] = _server(entry, source.parent)
        except ValueError as problem:
            notice(f"Not using the MCP server {name!r} in {source}: {problem}.")
    return servers


def _server(entry: dict[str, Any], folder: Path) -> ServerConfig:
    command, url, cwd = (_text(entry.get(name) or "", name) for name in ("command", "url", "cwd"))
    implied = "stdio" if command or not url else "sse" if re.search(r"/sse/?(\?|$)", url) else "http"
    transport = _TRANSPORTS.get(re.sub("[-_]", "", str(entry.get("type") or implied).lower()))
    if transport is None:
        raise ValueError('"type" must be stdio, http or sse')
    if transport != "stdio":
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError('"url" must begin with http:// or https://')
        return ServerConfig(transport, url=url, headers=_pairs(entry, "headers"))
    if not command:
        raise ValueError('it needs a "command", or a "url" with the type http or sse')
    if not isinstance(args := entry.get("args") or [], list):
        raise ValueError('"args" must be a list')
    return ServerConfig(
        transport,
        command=os.path.expanduser(command),
        args=tuple(_text(each, "args") for each in args),
        env=_pairs(entry, "env"),
        cwd=folder / os.path.expanduser(cwd) if cwd else None,
    )


def _pairs(entry: dict[str, Any], name: str) -> tuple[tuple[str, str], ...]:
    if not isinstance(values := entry.get(name) or {}, dict):
        raise ValueError(f'"{name}" must be an object')
    return tuple((key, _text(value, name)) for key, value in values.items())


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f'"{name}" holds something that is not text')
    return _VARIABLE.sub(_value_of, value) if isinstance(value, str) else json.dumps(value)


def _value_of(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise ValueError(f"the environment variable {name} is not set")
    return os.environ[name]
