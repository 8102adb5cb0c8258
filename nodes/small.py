"""Help for a model of a few hundred million parameters. A strong model gets none of it."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from .setup import Handler, Setup, Step
from .small_calls import guesses, held_result
from .small_view import shown_history


def for_small_model(setup: Setup) -> Setup:
    if not getattr(setup.model, "small", False):
        return setup
    # Innermost, so that other wrappers see the true history.
    return replace(setup, around_model=[*setup.around_model, _hold_back_guesses, _show_plainly])


async def _show_plainly(step: Step, request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
    return await inner(request.override(messages=shown_history(request.messages)))


async def _hold_back_guesses(step: Step, request: ModelRequest[Any], inner: Handler) -> ModelResponse[Any]:
    response = await inner(request)
    reply, *results = response.result
    if results or not isinstance(reply, AIMessage):
        return response
    known = [*filter(None, [request.system_message]), *request.messages]
    return replace(response, result=[reply, *map(held_result, guesses(reply.tool_calls, known))])
