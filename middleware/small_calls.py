"""Pure checks on a small model's calls: made too early, or made for nothing."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage

from ..checkpoints.records import NOTE
from ..nodes.state import error_result, is_from_user
from ..tools.ask import ask_user

# The JSON Schema of each tool's arguments, by the tool's name.
Schemas = Mapping[str, Mapping[str, Any]]

# A longer message holds pasted material, most of which no call should use.
REQUEST_CHARS = 400
_HELD = "Not run: its arguments seem to need the result of an earlier call. Call it again with that result."
_BLANKS = ("", "none", "null", "n/a", "unknown")
_PLACEHOLDER = re.compile(r"\$[A-Za-z_]\w*|\$?\{+\w+\}+|<[\w ]+>")


def held_result(call: ToolCall) -> ToolMessage:
    return error_result(call, _HELD).model_copy(update={"response_metadata": {NOTE: "held"}})


def is_held(message: AnyMessage) -> bool:
    return message.response_metadata.get(NOTE) == "held"


def guesses(calls: Sequence[ToolCall], conversation: Sequence[AnyMessage], schemas: Schemas) -> list[ToolCall]:
    """The calls that seem to need an earlier one of the same reply: for its result or, among commands, its effect."""
    if len(calls) < 2:
        return []
    said = " ".join(message.text for message in conversation if not is_held(message))
    return [
        call
        for at, call in enumerate(calls)
        if (call["name"] == "run_command" and any(other["name"] == "run_command" for other in calls[:at]))
        or (
            (earlier := [other for other in calls[:at] if other["name"] != call["name"]])
            and (_invents(call, said, schemas) or any(_restates(call, other, schemas) for other in earlier))
        )
    ]


def _invents(call: ToolCall, said: str, schemas: Schemas) -> bool:
    known = set(words(said))
    # 北京 may become Beijing.
    may_translate = not said.isascii()
    return any(
        not value
        or _PLACEHOLDER.fullmatch(value)
        or not (known.issuperset(words(value)) or (may_translate and _is_name(value)))
        for value in _required(call, schemas).values()
    )


def _restates(call: ToolCall, earlier: ToolCall, schemas: Schemas) -> bool:
    """As `content="2 + 3"` does after `expression="2 + 3"`. A lone argument is only a subject that the two share."""
    own = _required(call, schemas)
    return len(own) > 1 and any(
        name != source and f" {' '.join(words(given))} " in f" {' '.join(words(value))} "
        for name, value in own.items()
        for source, given in _required(earlier, schemas).items()
    )


def is_idle(call: ToolCall, latest: AnyMessage, schemas: Schemas) -> bool:
    """A model that needs no tool may still call one: with fillers for arguments, or to ask users their own question."""
    values = _required(call, schemas).values()
    if call["name"] == ask_user.name and is_from_user(latest) and words(" ".join(values)) == words(latest.text):
        return True
    return bool(values) and all(value.strip().casefold() in _BLANKS for value in values)


def _required(call: ToolCall, schemas: Schemas) -> dict[str, str]:
    """Optional arguments say little: the model fills them in out of habit. So does a choice from a list."""
    schema = schemas.get(call["name"], {})
    return {
        name: str(value)
        for name, value in call["args"].items()
        if name in schema.get("required", ())
        and not isinstance(value, bool)
        and "enum" not in schema.get("properties", {}).get(name, {})
    }


def _is_name(value: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][a-z]+([ ,'-]+[A-Z][a-z]+)*", value))


def words(text: str) -> list[str]:
    """Chinese has no spaces, so each of its characters counts as a word."""
    return re.findall(r"\d+|[a-z]+|[^\W\d_]", text.casefold())
