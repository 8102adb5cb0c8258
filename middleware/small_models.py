"""Help for a model of a few hundred million parameters. A strong model gets none of it."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from ..nodes.spec import AgentSpec, Handler, NodeContext
from ..nodes.state import history_stats, note
from .small_calls import Schemas, guesses, held_result, is_idle
from .small_progress import Progress
from .small_view import called_for, shown_history, shown_tools, with_plain_results

SHORT_PROMPT = "You are a helpful assistant. Use tools for facts. Invent nothing that a tool did not return."
_SYSTEM = SystemMessage(SHORT_PROMPT)
_NO_TOOL = "No tool is needed. Answer from what you know."


def for_small_model(spec: AgentSpec) -> AgentSpec:
    if not (getattr(spec.model, "small", False) and spec.toolbox.by_name):
        return spec
    toolbox = copy(spec.toolbox)
    toolbox.offered = shown_tools(toolbox.offered)
    tools = {tool.name: tool for tool in toolbox.offered if isinstance(tool, BaseTool)}
    schemas = {name: convert_to_openai_function(tool).get("parameters", {}) for name, tool in tools.items()}
    # Innermost, so that other wrappers see the true history.
    return replace(spec, toolbox=toolbox, around_model=[*spec.around_model, SmallModelMiddleware(tools, schemas)])


@dataclass(frozen=True)
class SmallModelMiddleware:
    tools: dict[str, BaseTool]
    schemas: Schemas

    async def __call__(self, context: NodeContext, request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
        history = request.messages
        shown = request.override(system_message=request.system_message or _SYSTEM, messages=shown_history(history))
        task = str(asked.text) if (asked := history_stats(request.state["messages"]).task) else ""
        shown = shown.override(tools=called_for(request.tools, task, request.state["messages"]))
        if request.tool_choice or not history:
            return await inner(shown)

        progress = Progress.of(history, self.tools)
        response = await inner(_with_note(shown, progress.reminder) if progress.reminder else shown)
        if progress.reminder and not all(map(progress.is_advanced_by, _reply(response).tool_calls)):
            response = await inner(shown)
        reply = with_plain_results(_reply(response), history, shown.messages)
        calls = reply.tool_calls
        if calls and all(is_idle(call, history[-1], self.schemas) or progress.adds_again(call) for call in calls):
            return await _plain_answer(_with_note(shown, _NO_TOOL), inner)

        held = guesses(calls, [*filter(None, [request.system_message]), *history], self.schemas)
        return replace(response, result=[reply, *response.result[1:], *map(held_result, held)])


async def _plain_answer(request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
    """The tools stay at first, as the server has cached them. Under `tool_choice="none"` a call would come as text."""
    response = await inner(request)
    return await inner(request.override(tools=[])) if _reply(response).tool_calls else response


def _with_note(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    return request.override(messages=[*request.messages, note("small", text)])


def _reply(response: ModelResponse[Any]) -> AIMessage:
    return cast(AIMessage, response.result[0])
