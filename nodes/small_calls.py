"""Finds the calls of a reply that were made too early: a small model guesses a sibling's result instead of waiting."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from .state import NOTE, error_result

_HELD = "Not run: its arguments seem to need the result of an earlier call. Call it again with that result."


def held_result(call: ToolCall) -> ToolMessage:
    return error_result(call, _HELD).model_copy(update={"response_metadata": {NOTE: "held"}})


def is_held(message: BaseMessage) -> bool:
    return message.response_metadata.get(NOTE) == "held"


def guesses(calls: Sequence[ToolCall], conversation: Sequence[BaseMessage]) -> list[ToolCall]:
    known = set(_words(" ".join(message.text for message in conversation)))
    return [call for at, call in enumerate(calls) if any(_needs(call, earlier, known) for earlier in calls[:at])]


def _needs(call: ToolCall, earlier: ToolCall, known: set[str]) -> bool:
    if call["name"] == earlier["name"]:
        return False
    for name, value in call["args"].items():
        words = _words(str(value))
        restates = any(key != name and words == _words(str(other)) for key, other in earlier["args"].items())
        if restates or not known.issuperset(words):
            return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"\d+|[a-z]+|[^\W\d_]", text.casefold())
