"""Checks a set-up: which settings are in force and why, and whether the model makes a real tool call."""

import time
from typing import Any

from ..common.errors import PawlError
from .endpoint import LOCAL, Endpoint, choose_endpoint
from .settings import FIELDS, SECRETS, Settings

_QUESTION = "Use the calculate tool to work out 47 * 89."


def settings_in_force(settings: Settings) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": "(set)" if name in SECRETS and value else value, "source": settings.source_of(name)}
        for name in FIELDS
        for value in [getattr(settings, name)]
    }


def examine(settings: Settings) -> dict[str, Any]:
    """Never raises for a fault of the set-up: the report says what it is."""
    found: dict[str, Any] = {"endpoint": None, "tool_call": None, "error": None}
    try:
        endpoint = choose_endpoint(settings) or Endpoint(LOCAL)
        found["endpoint"] = {"model": endpoint.model, "base_url": endpoint.base_url, "key": endpoint.key_source}
        found["tool_call"] = _try_a_tool_call(settings, endpoint)
    except PawlError as error:
        found["error"] = str(error)
    return {"ok": not found["error"], **found}


def _try_a_tool_call(settings: Settings, endpoint: Endpoint) -> dict[str, Any]:
    from ..graph.create import create_agent
    from ..tools.calculate import calculate
    from .assembly import client_for, own_tools

    own_tools(settings)
    # Without the fallback, which would hide the fault; and as a whole round, since some providers fail only its end.
    agent = create_agent(client_for(endpoint, context_tokens=settings.context_tokens), [calculate], max_steps=4)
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
