"""Checks a set-up: whether the tools load, commands can be sandboxed, and the model makes a real tool call."""

import time
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel

from ..checkpoints.database import MEMORY, Database
from ..common.errors import PawlError
from ..common.extras import require
from ..graph.create import create_agent
from ..models.endpoint import Endpoint
from ..tools.calculate import calculate
from ..tools.mcp.tools import mcp_tools
from ..tools.shell.sandbox import NoSandbox, plan_sandbox
from .settings.endpoint import LOCAL, choose_endpoint
from .settings.home import protected_folders
from .settings.load import Settings
from .spec import build_spec, client_for, own_tools

_QUESTION = "Use the calculate tool to work out 47 * 89."


@dataclass(frozen=True)
class EndpointReport:
    model: str
    # None for the embedded server.
    base_url: str | None
    # Where the key came from, never its value.
    key: str | None


@dataclass(frozen=True)
class ToolCallReport:
    tool: str
    result: str
    seconds: float


@dataclass
class Report:
    """The checks run in this order. After one fails, the rest stay None and `error` says why."""

    endpoint: EndpointReport | None = None
    tools: list[str] | None = None
    sandbox: str | None = None
    tool_call: ToolCallReport | None = None
    error: str | None = None


def examine(settings: Settings) -> Report:
    report = Report()
    try:
        endpoint = choose_endpoint(settings) or Endpoint(LOCAL)
        report.endpoint = EndpointReport(
            endpoint.model, endpoint.base_url or None, endpoint.key and endpoint.key.origin
        )
        # Without the fallback, which would hide the fault.
        model = client_for(endpoint, context_tokens=settings.context_tokens)
        report.tools, report.sandbox = _tools(settings, model), _sandbox(settings)
        report.tool_call = _try_a_tool_call(model, endpoint)
    except PawlError as error:
        report.error = str(error)
    return report


def _tools(settings: Settings, model: BaseChatModel) -> list[str]:
    if settings.mcp_servers:
        require("mcp", "Using the servers in .mcp.json")
    by_server = {name: mcp_tools({name: server}, settings.workspace) for name, server in settings.mcp_servers}
    if silent := [name for name, tools in by_server.items() if not tools]:
        raise PawlError(f"The MCP server {silent[0]!r} gives no tools. Fix or remove its entry in .mcp.json.")
    own = [*(tool for tools in by_server.values() for tool in tools), *own_tools(settings)]
    return list(build_spec(settings, model, own, Database(MEMORY), None).toolbox.by_name)


def _sandbox(settings: Settings) -> str:
    try:
        plan_sandbox(settings.workspace, protected_folders(settings.home), ())
    except NoSandbox as why:
        return f"each asks and runs unconfined, because {why}"
    return "sandboxed"


def _try_a_tool_call(model: BaseChatModel, endpoint: Endpoint) -> ToolCallReport:
    # A whole round, since some providers fail only when the result is sent back.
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
    return ToolCallReport(results[0].name, results[0].text, time.perf_counter() - started)
