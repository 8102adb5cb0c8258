"""What a small model is shown in place of the stored history and the full tool schemas."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from .small_calls import is_held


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
    arguments = ", ".join(map(str, call["args"].values()))
    return result.model_copy(update={"content": f"{call['name']}({arguments}) = {result.content}"})
