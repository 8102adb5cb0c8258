"""What the model sees of a long history. Pure functions: the stored history is never changed."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage

from ...checkpoints.records import NOTE, WHOLE_ID
from ..state import Window, is_from_user

_TOKENS_A_MESSAGE = 5
_TOKENS_AN_IMAGE = 1000
# Some providers put a call in the content too. It is counted once, with `tool_calls`.
_CALL_BLOCKS = ("tool_call", "tool_use", "function_call")
_SHORTEST_DROPPED_CHARS = 120
_LATEST_CONSIDERED = 4
_LEFT_OUT = "Earlier parts of this conversation are left out, to save room."


def text_tokens(text: str) -> int:
    """A token is about 3.5 ASCII characters, but only one Chinese one."""
    if text.isascii():
        return int(len(text) / 3.5)
    narrow = len(text.encode("ascii", "ignore"))
    return int(narrow / 3.5) + len(text) - narrow


def estimate(messages: Sequence[AnyMessage]) -> int:
    tokens = 0
    for message in messages:
        blocks = [message.content] if isinstance(message.content, str) else message.content
        tokens += sum(map(_block_tokens, blocks))
        if message.type == "ai":
            calls = json.dumps(message.tool_calls, ensure_ascii=False, default=str) if message.tool_calls else ""
            tokens += text_tokens(calls) + text_tokens(str(message.additional_kwargs.get("reasoning_content", "")))
    return tokens + _TOKENS_A_MESSAGE * len(messages)


def _block_tokens(block: str | dict[str, Any]) -> int:
    if isinstance(block, str):
        return text_tokens(block)
    if block.get("type") in _CALL_BLOCKS:
        return 0
    if block.get("type") in ("thinking", "reasoning"):
        return text_tokens(str(block.get(block["type"]) or block.get("summary", "")))
    return _TOKENS_AN_IMAGE if block.get("text") is None else text_tokens(block["text"])


def in_force(messages: Sequence[AnyMessage], window: Window | None) -> Window:
    """A window counts positions, so it is void once the history under it has been rewritten."""
    if window and (end := window.get("end", 0)) <= len(messages) and messages[end - 1].id == window.get("last_id"):
        return window
    return {}


def visible(messages: list[AnyMessage], window: Window, *, has_reader: bool = True) -> list[AnyMessage]:
    """The pinned messages, the summary, a stretch without its results, and the rest word for word."""
    if not window:
        return messages
    start, cleared = window.get("start", 0), window.get("cleared", 0)
    head = [messages[at] for at in window.get("pinned", ())]
    if start:
        head.append(_summary_message(window.get("summary", "")))
    return [
        *head,
        *(_without_result(each, has_reader) for each in messages[start:cleared]),
        *messages[max(start, cleared) :],
    ]


def reported_tokens(messages: Sequence[AnyMessage], window: Window) -> int | None:
    """The provider's own count for the last request, plus an estimate of what has come since."""
    for at in range(len(messages) - 1, window.get("end", 0) - 1, -1):
        if (message := messages[at]).type == "ai":
            usage = message.usage_metadata
            return usage["input_tokens"] + estimate(messages[at:]) if usage and usage["input_tokens"] else None
    return None


def start_of_recent(messages: Sequence[AnyMessage], earliest: int, tokens: float) -> int:
    """Where the turns begin that fit in `tokens`. It is never inside a round, and the last round always counts."""
    start = None
    for at in range(len(messages) - 1, earliest - 1, -1):
        tokens -= estimate(messages[at : at + 1])
        if tokens < 0 and start is not None:
            break
        if messages[at].type != "tool":
            start = at
    return earliest if start is None else start


def to_pin(messages: Sequence[AnyMessage], start: int, tokens: float) -> list[int]:
    """What stays from before `start`: system messages at the head, the task, and if they fit the first and latest."""
    own = [at for at, message in enumerate(messages) if is_from_user(message)]
    head = takewhile(lambda at: messages[at].type == "system", range(start))
    pinned = {at for at in (*head, *own[-1:]) if at < start}
    for at in (*own[:1], *reversed(own[-_LATEST_CONSIDERED:])):
        if at < start and at not in pinned and (size := estimate(messages[at : at + 1])) <= tokens:
            pinned.add(at)
            tokens -= size
    return sorted(pinned)


def _without_result(message: AnyMessage, has_reader: bool) -> AnyMessage:
    if message.type != "tool" or (isinstance(message.content, str) and len(message.content) < _SHORTEST_DROPPED_CHARS):
        return message
    result_id = message.response_metadata.get(WHOLE_ID, message.tool_call_id) if has_reader else None
    return _stand_in(message.tool_call_id, message.name, result_id)


# The same objects each round, which the model client has encoded already.
@lru_cache(8192)
def _stand_in(call_id: str, name: str | None, result_id: str | None) -> ToolMessage:
    way_back = f': read_result(id="{result_id}")' if result_id else ""
    return ToolMessage(f"[Dropped to save room{way_back}]", tool_call_id=call_id, name=name)


@lru_cache(256)
def _summary_message(summary: str) -> AnyMessage:
    text = f"{_LEFT_OUT} This summary of them is a record, and not from the user:\n{summary}" if summary else _LEFT_OUT
    return HumanMessage(text, response_metadata={NOTE: "summary"})
