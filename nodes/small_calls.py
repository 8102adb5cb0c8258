"""Pure checks on a small model's calls: made too early, made for nothing, or without an option that was asked for."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from ..checkpoints.marks import NOTE
from ..tools.ask import ask_user
from .state import error_result, is_from_user

# The JSON Schema of each tool's arguments, by the tool's name.
Schemas = Mapping[str, Mapping[str, Any]]

# A longer message holds pasted material, most of which no call should use.
REQUEST_CHARS = 400
_HELD = "Not run: its arguments seem to need the result of an earlier call. Call it again with that result."
_BLANKS = ("", "none", "null", "n/a", "unknown")
_PLACEHOLDER = re.compile(r"\$[A-Za-z_]\w*|\$?\{+\w+\}+|<[\w ]+>")
# Where an order begins, so that "do not append" and "list.append" are none.
_ORDER = r"(?:^|[,.;] | and | then |please |also )"
_BACKGROUND = re.compile(rf"{_ORDER}(?:run|start) .* in the background|(?<![不要别])在?后台(?:运行|执行|启动)", re.I)
_ADDING = re.compile(
    rf"{_ORDER}(?:append |(?:add|put) .* (?:to|at) the (?:end|bottom) of |add \w+ (?:new )?(?:line|row|entry|item)\b)"
    r"|^(?!.*(?:不要|别|删|去掉)).*(?:追加|(?:末尾|结尾).{0,3}(?:加|写|补)|(?:加上?|新增|补)一[行条])",
    re.I,
)


def held_result(call: ToolCall) -> ToolMessage:
    return error_result(call, _HELD).model_copy(update={"response_metadata": {NOTE: "held"}})


def is_held(message: AnyMessage) -> bool:
    return message.response_metadata.get(NOTE) == "held"


def with_options_asked_for(reply: AIMessage, task: str, history: Sequence[AnyMessage], builtins: Set[str]) -> AIMessage:
    """Options that the model is not shown. Told to add a line, it writes that line alone over the whole file."""
    request = task.partition("\n")[0][:REQUEST_CHARS]

    def options(call: ToolCall) -> dict[str, bool]:
        if call["name"] == "write_file" and _ADDING.search(request):
            read = _last_read(history, call["args"].get("path"))
            return {} if read and read in str(call["args"].get("content")) else {"append": True}
        return {"background": True} if call["name"] == "run_command" and _BACKGROUND.search(request) else {}

    calls = [
        {**call, "args": call["args"] | options(call)} if call["name"] in builtins else call
        for call in reply.tool_calls
    ]
    return reply.model_copy(update={"tool_calls": calls})


def _last_read(history: Sequence[AnyMessage], path: Any) -> str:
    reads = {
        call["id"]
        for message in history
        for call in getattr(message, "tool_calls", ())
        if call["name"] == "read_file" and call["args"].get("path") == path
    }
    results = (message for message in reversed(history) if message.type == "tool" and message.tool_call_id in reads)
    return next((str(result.text).strip() for result in results), "")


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
