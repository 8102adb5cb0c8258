"""Help for a model of a few hundred million parameters. Nothing here reads the task or changes a call's arguments."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from ..checkpoints.calls import state_of
from ..checkpoints.records import NOTE
from ..nodes.calls.toolbox import Toolbox
from ..nodes.spec import AgentSpec, Handler, NodeContext
from ..nodes.state import error_result, last_turn, note
from ..tools.traits import trait

SHORT_PROMPT = (
    "You are a helpful assistant, working in the user's project folder. "
    "Use tools for facts. Invent nothing that a tool did not return."
)
_HELD = "Not run: it may need the result of an earlier call. Call it again with that result."


def for_small_model(spec: AgentSpec) -> AgentSpec:
    if not getattr(spec.model, "small", False):
        return spec
    toolbox = copy(spec.toolbox)
    toolbox.offered = [tool for tool in toolbox.offered if isinstance(tool, dict) or _is_simple(tool)]
    # Innermost, so that other wrappers see the true history.
    return replace(spec, toolbox=toolbox, around_model=[*spec.around_model, partial(_read_before_acting, toolbox)])


def _is_simple(tool: BaseTool) -> bool:
    return not trait(tool, "advanced")


async def _read_before_acting(
    toolbox: Toolbox, context: NodeContext, request: ModelRequest[Any], inner: Handler
) -> ModelResponse[Any]:
    """A small model makes all its calls at once, guessing what the first will return. Hold those, and ask again."""
    due = None if request.tool_choice else _tool_due(request.messages)
    reminder = [note("small", f"Now call {due}.")] if due else []
    response = await inner(request.override(messages=[*_shown(request.messages), *reminder]))
    calls = cast(AIMessage, response.result[0]).tool_calls
    # This one has waited already, even if the model repeats the read before it.
    asked_for = next((call for call in calls if call["name"] == due), None)
    held = [call for call in _premature(calls, toolbox) if call is not asked_for]
    return replace(response, result=[*response.result, *map(_held_result, held)])


def _premature(calls: Sequence[ToolCall], toolbox: Toolbox) -> list[ToolCall]:
    """The side effects that come after a read or a command in the same reply."""
    premature: list[ToolCall] = []
    awaits_result = False
    for call in calls:
        tool = toolbox.by_name.get(call["name"])
        if tool and awaits_result and not trait(tool, "read_only"):
            premature.append(call)
        awaits_result = awaits_result or trait(tool, "read_only") or call["name"] == "run_command"
    return premature


def _tool_due(history: Sequence[AnyMessage]) -> str | None:
    """The first that the last round held. None after an error or a rejection, when the model must be free to stop."""
    turn = last_turn(history)
    errors = [result for result in turn.results if result.status == "error"]
    if turn.superseded or not errors or not all(map(_is_held, errors)):
        return None
    return errors[0].name


def _shown(history: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The history without held calls, or the model would copy its own guess."""
    held = {message.tool_call_id for message in history if isinstance(message, ToolMessage) and _is_held(message)}
    shown: list[AnyMessage] = []
    for message in history:
        if isinstance(message, AIMessage) and any(call["id"] in held for call in message.tool_calls):
            kept = [call for call in message.tool_calls if call["id"] not in held]
            shown.append(message.model_copy(update={"tool_calls": kept}))
        elif isinstance(message, ToolMessage) and (plain := state_of(message).get("result")) is not None:
            # The notice that a person edited the call reads as a refusal to a small model.
            shown.append(message.model_copy(update={"content": plain}))
        elif not _is_held(message):
            shown.append(message)
    return shown


def _held_result(call: ToolCall) -> ToolMessage:
    return error_result(call, _HELD).model_copy(update={"response_metadata": {NOTE: "held"}})


def _is_held(message: AnyMessage) -> bool:
    return message.response_metadata.get(NOTE) == "held"
