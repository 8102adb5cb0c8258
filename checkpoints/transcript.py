"""How new messages join a thread's history. Needs no LangChain, so commands that only read can use it too."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from ..common.compat import REMOVE_ALL


def text_of(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    blocks = (block if isinstance(block, str) else block.get("text", "") for block in message.content)
    return "".join(blocks)


class Transcript(list[Any]):
    """A history that remembers what is known about it, so that a round does not cost more as the thread grows."""

    # For each id: no message before this position has it. Shared with later histories, so it may name their ids too.
    earliest: dict[str, int]
    indexed = -1
    # What a reader has worked out from the first so many messages.
    digest: tuple[int, Any] = (0, None)
    # While the last reply's results come in call order: its calls' ids, and where the first result belongs.
    in_order: tuple[Sequence[str], int] = ((), 0)

    @classmethod
    def of(cls, messages: Sequence[Any]) -> "Transcript":
        """The messages themselves, unless they have no index or were changed behind its back."""
        if isinstance(messages, cls) and messages.indexed == len(messages):
            return messages
        made = cls(messages)
        made.earliest = {message.id: at for at, message in reversed([*enumerate(messages)])}
        made.indexed = len(made)
        return made

    def __copy__(self) -> "Transcript":
        copy = Transcript(self)
        vars(copy).update(vars(self))
        return copy

    def position(self, message_id: Any) -> int | None:
        if (earliest := self.earliest.get(message_id)) is None:
            return None
        return next((at for at in range(earliest, len(self)) if self[at].id == message_id), None)

    def put(self, message: Any) -> None:
        (ids, start), self.in_order = self.in_order, ((), 0)
        if (at := self.position(message.id)) is not None:
            self[at] = message
        else:
            at = len(self)
            if message.type == "ai":
                self.in_order = [call["id"] for call in message.tool_calls], at + 1
            elif message.type == "tool" and message.tool_call_id in ids[at - start : at - start + 1]:
                self.in_order = ids, start
            elif message.type == "tool":
                at = _place_of_result(self, message)
            self.insert(at, message)
            self.indexed += 1
            self.earliest[message.id] = min(at, self.earliest.get(message.id, at))
        if at < self.digest[0]:
            self.digest = (0, None)


def merge(history: list[Any], arrivals: Iterable[Any]) -> Transcript:
    """LangGraph's `add_messages`, except that a result always lands behind its call, in call order.

    Stored writes are replayed through this whenever a thread is loaded, so it must be deterministic.
    """
    merged = Transcript.of(history).__copy__()
    for message in arrivals:
        if message.id is None:
            message.id = str(uuid5(NAMESPACE_OID, f"{len(merged)} {merged and merged[-1].id} {message.type}"))
            while merged.position(message.id) is not None:
                message.id = str(uuid5(NAMESPACE_OID, message.id))
        if message.type == "remove":
            merged = Transcript.of(
                [] if message.id == REMOVE_ALL else [kept for kept in merged if kept.id != message.id]
            )
        else:
            merged.put(message)
    return merged


def _place_of_result(history: list[Any], result: Any) -> int:
    at = len(history) - 1
    while at >= 0 and history[at].type != "ai":
        at -= 1
    calls = [*history[at].tool_calls, *history[at].invalid_tool_calls] if at >= 0 else []
    order = {call["id"]: position for position, call in enumerate(calls)}
    if result.tool_call_id not in order:
        return len(history)
    at += 1
    while (
        at < len(history)
        and history[at].type == "tool"
        and order.get(history[at].tool_call_id, -1) <= order[result.tool_call_id]
    ):
        at += 1
    return at
