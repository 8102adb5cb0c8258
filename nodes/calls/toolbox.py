"""The tools of one agent: finds one, checks its arguments and runs it."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Send
from pydantic import BaseModel, ValidationError

from ...checkpoints.records import Grant
from ...common import compat
from ...common.errors import UsageError
from ...common.sync_async import Mode, background_loop
from ...tools.traits import check_parameters, trait
from ..state import error_result

TRY_AGAIN = "Fix them and call it again."


class Toolbox:
    def __init__(
        self, tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] = (), messages_key: str = "messages"
    ) -> None:
        # LangGraph's node does not run our calls: it only injects arguments and checks what a tool returns.
        self.tool_node = ToolNode([tool for tool in tools if not isinstance(tool, dict)], messages_key=messages_key)
        self.by_name = self.tool_node.tools_by_name
        for tool in self.by_name.values():
            check_parameters(tool)
        # A dict describes a tool that the provider runs.
        self.offered = [*self.by_name.values(), *(tool for tool in tools if isinstance(tool, dict))]
        self.planners = {name for name, tool in self.by_name.items() if trait(tool, "plan")}
        self.direct = {name for name, tool in self.by_name.items() if tool.return_direct}

    def check_names(self, interrupt_on: Collection[str]) -> None:
        """A misspelt name would let the real tool run unasked."""
        if unknown := {*interrupt_on} - self.by_name.keys():
            raise UsageError(f"interrupt_on names {sorted(unknown)}, but the tools are {sorted(self.by_name)}.")

    def send(self, call: ToolCall, grant: Grant | None = None) -> Send:
        """A task of its own for one call."""
        node, granted = "plan" if call["name"] in self.planners else "tools", grant and grant.dump()
        return Send(node, [{**call, "grant": granted} if granted else call])

    def problem_with(self, call: ToolCall) -> str | None:
        """Why the call could not run, if that can be seen without running it."""
        if (tool := self.by_name.get(call["name"])) is None:
            return f"{call['name']} is not a valid tool, try one of [{', '.join(self.by_name)}]"
        return _problem_with_arguments(tool, call["args"])

    def unknown_arguments(self, call: ToolCall) -> set[str]:
        if (tool := self.by_name.get(call["name"])) is None:
            return set()
        schema = tool.args_schema
        if isinstance(schema, dict):
            takes_any = schema.get("additionalProperties") or "properties" not in schema
        else:
            takes_any = getattr(schema, "model_config", {}).get("extra") == "allow" or "kwargs" in tool.args
        return set() if takes_any else call["args"].keys() - tool.args.keys()

    async def execute(self, mode: Mode, request: ToolCallRequest) -> Any:
        tool, call = request.tool, request.tool_call
        # A tool checks a Pydantic schema by itself, but not plain JSON Schema.
        if tool and isinstance(tool.args_schema, dict) and (problem := _problem_with_arguments(tool, call["args"])):
            return error_result(call, f"Error: {problem}. {TRY_AGAIN}")
        arguments = (self.tool_node, request, "tool_calls", request.runtime.config)
        if is_blocking(tool):
            return await mode.offload(compat.execute_tool, *arguments)
        if mode.is_async:
            return await compat.aexecute_tool(*arguments)
        if isinstance(tool, StructuredTool | Tool) and tool.func is None:
            return asyncio.run_coroutine_threadsafe(compat.aexecute_tool(*arguments), background_loop()).result()
        return compat.execute_tool(*arguments)


def is_blocking(tool: BaseTool | None) -> bool:
    """Whether the tool has no async form, so that it runs in a thread and cannot be cancelled."""
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is None
    return tool is not None and not compat.has_own_arun(tool) and type(tool).ainvoke is BaseTool.ainvoke


def _problem_with_arguments(tool: BaseTool, arguments: dict[str, Any]) -> str | None:
    schema, faults = tool.tool_call_schema, []
    if isinstance(schema, dict):
        from jsonschema.validators import validator_for
        from referencing import Registry

        # An empty registry keeps a `$ref` in someone's schema from being fetched.
        validator = validator_for(schema)(schema, registry=Registry())
        faults = [(fault.absolute_path, fault.message) for fault in validator.iter_errors(arguments)]
    elif issubclass(schema, BaseModel):
        try:
            schema.model_validate(arguments)
        except ValidationError as error:
            faults = [(fault["loc"], fault["msg"]) for fault in error.errors()]
    if not faults:
        return None
    listed = "; ".join(f"{'.'.join(map(str, path))}: {text}" if path else text for path, text in faults)
    return f"invalid arguments for {tool.name}: {listed}"
