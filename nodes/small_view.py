"""What a small model is shown in place of the stored history and the full tool schemas."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_function

from ..tools.traits import Builtin, trait
from .small_calls import is_held

_SHOWN_ARGUMENT_CHARS = 80


def shown_tools(tools: Sequence[Any]) -> list[Any]:
    """Advanced tools are left out, and Pawl's own are shortened. The user's stay as they were written."""
    kept = [tool for tool in tools if isinstance(tool, dict) or not trait(tool, "advanced")]
    return [_shortened(tool) if isinstance(tool, Builtin) else tool for tool in kept]


def _shortened(tool: Builtin) -> Builtin:
    """Without the options that are off by default, or the clauses that describe them."""
    schema = convert_to_openai_function(tool)["parameters"]
    shown = {name: field for name, field in schema["properties"].items() if field.get("default", True)}
    hidden = schema["properties"].keys() - shown.keys()
    if not hidden:
        return tool
    first, *clauses = re.split(r"(?=[,.;] )", tool.description)
    kept = [clause for clause in clauses if hidden.isdisjoint(re.findall(r"\w+", clause))]
    description = "".join([first, *kept]).rstrip(".") + "."
    return tool.model_copy(update={"description": description, "args_schema": {**schema, "properties": shown}})


def shown_history(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Each result names its call. A call that was held back is left out, or the model would copy its own guess."""
    held = {message.tool_call_id for message in messages if isinstance(message, ToolMessage) and is_held(message)}
    calls: dict[str | None, ToolCall] = {}
    shown: list[AnyMessage] = []
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            calls = {call["id"]: call for call in message.tool_calls if call["id"] not in held}
            message = message.model_copy(update={"tool_calls": list(calls.values())})
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            message = _with_call(message, calls[message.tool_call_id])
        if not is_held(message):
            shown.append(message)
    return shown


def _with_call(result: ToolMessage, call: ToolCall) -> ToolMessage:
    if result.status == "error" or not isinstance(result.content, str):
        return result
    arguments = ", ".join(str(value)[:_SHOWN_ARGUMENT_CHARS] for value in call["args"].values())
    return result.model_copy(update={"content": f"{call['name']}({arguments}) = {result.content}"})
