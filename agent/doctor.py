"""Checks a set-up: which settings are in force and why, and whether the model makes a real tool call."""

import time
from typing import Any

from ..checkpoints.database import MEMORY, Database
from ..common.errors import PawlError
from ..common.extras import require
from ..models.endpoint import Endpoint
from .settings.endpoint import LOCAL, choose_endpoint
from .settings.home import protected_folders
from .settings.load import FIELDS, SECRETS, Settings

_QUESTION = "Use the calculate tool to work out 47 * 89."


def settings_in_force(settings: Settings) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": "(set)" if name in SECRETS and value else value, "source": settings.source_of(name)}
        for name in FIELDS
        for value in [getattr(settings, name)]
    }


def examine(settings: Settings) -> dict[str, Any]:
    """Never raises for a fault of the set-up: the report says what it is."""
    found: dict[str, Any] = {"endpoint": None, "tools": None, "sandbox": None, "tool_call": None, "error": None}
    try:
        endpoint = choose_endpoint(settings) or Endpoint(LOCAL)
        key = endpoint.key and endpoint.key.origin
        found["endpoint"] = {"model": endpoint.model, "base_url": endpoint.base_url or None, "key": key}
        from .spec import client_for

        # Without the fallback, which would hide the fault.
        model = client_for(endpoint, context_tokens=settings.context_tokens)
        found["tools"], found["sandbox"] = _tools(settings, model), _sandbox(settings)
        found["tool_call"] = _try_a_tool_call(model, endpoint)
    except PawlError as error:
        found["error"] = str(error)
    return {"ok": not found["error"], **found}


def _tools(settings: Settings, model: Any) -> list[str]:
    from ..tools.mcp.tools import mcp_tools
    from .spec import build_spec, own_tools

    if settings.mcp_servers:
        require("mcp", "Using the servers in .mcp.json")
    served = {name: mcp_tools({name: server}, settings.workspace) for name, server in settings.mcp_servers}
    if silent := [name for name, tools in served.items() if not tools]:
        raise PawlError(f"The MCP server {silent[0]!r} gives no tools. Fix or remove its entry in .mcp.json.")
    own = [*(tool for tools in served.values() for tool in tools), *own_tools(settings)]
    return list(build_spec(settings, model, own, Database(MEMORY), None).toolbox.by_name)


def _sandbox(settings: Settings) -> str:
    from ..tools.shell.sandbox import NoSandbox, plan_sandbox

    try:
        plan_sandbox(settings.workspace, protected_folders(settings.home), ())
    except NoSandbox as why:
        return f"each asks and runs unconfined, because {why}"
    return "sandboxed"


def _try_a_tool_call(model: Any, endpoint: Endpoint) -> dict[str, Any]:
    from ..graph.create import create_agent
    from ..tools.calculate import calculate

    # As a whole round, since some providers fail only its end.
    agent = create_agent(model, [calculate], max_steps=4)
    started = time.perf_counter()
    try:
        messages = agent.invoke({"messages": [("user", _QUESTION)]})["messages"]
    except RecursionError:
        raise PawlError(
            f"{endpoint.model} kept calling the tool and never answered. Choose a stronger model."
        ) from None
    if not (results := [message for message in messages if message.type == "tool" and message.status == "success"]):
        raise PawlError(
            f"{endpoint.model} answered without a working tool call. "
            "Choose a model with tool support; a llama.cpp server needs --jinja, and vLLM --enable-auto-tool-choice."
        )
    return {"tool": results[0].name, "result": results[0].text, "seconds": time.perf_counter() - started}
