"""Providers refuse a history whose calls and results do not pair up. These pure functions make them pair up."""

from collections.abc import Iterable, Sequence, Set
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, InvalidToolCall, ToolCall, ToolMessage

SIGNATURES = "call_signatures"  # in `additional_kwargs`: each call's `extra_content`, by call id
NO_RESULT = "Error: this call has no recorded result. It may or may not have run."
_REPLY_TYPES = ("ai", "AIMessageChunk")


def all_calls(message: BaseMessage) -> Sequence[ToolCall | InvalidToolCall]:
    """The calls that need a result, in the order in which they are sent."""
    fields = message.__dict__  # a failed isinstance or getattr on a pydantic model costs several times more
    valid, invalid = fields.get("tool_calls", ()), fields.get("invalid_tool_calls")
    return [*valid, *invalid] if invalid else valid


def repair(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Give each call a unique id and exactly one result, directly after it and in call order."""
    if _is_sound(messages):
        return messages
    turns: list[tuple[BaseMessage, list[ToolMessage | None]]] = []
    unanswered: dict[str, list[tuple[list[ToolMessage | None], int]]] = {}
    for message in messages:
        if not isinstance(message, ToolMessage):
            calls = all_calls(message)
            results: list[ToolMessage | None] = [None] * len(calls)
            turns.append((message, results))
            # When an id is reused, a result belongs to the nearest message, and there to the first call.
            for position, call in reversed(list(enumerate(calls))):
                unanswered.setdefault(call["id"] or "", []).append((results, position))
        elif slots := unanswered.get(message.tool_call_id):
            results, position = slots.pop()
            results[position] = message
    repaired: list[BaseMessage] = []
    taken: set[str] = set()
    for message, results in turns:
        if isinstance(message, AIMessage):
            message = _claim_ids(message, taken)
        repaired += [message, *map(_result_of, all_calls(message), results)]
    return repaired


def with_unique_call_ids(reply: AIMessage, history: Iterable[BaseMessage]) -> AIMessage:
    """The reply itself, or a copy in which missing and repeated ids are replaced."""
    return with_ids_apart_from(reply, call_ids(history)) if all_calls(reply) else reply


def with_ids_apart_from(reply: AIMessage, taken: Set[str]) -> AIMessage:
    ids = [call["id"] for call in all_calls(reply)]
    is_sound = all(ids) and len(set(ids)) == len(ids) and taken.isdisjoint(ids)
    return reply if is_sound else _claim_ids(reply, set(taken))


def call_ids(messages: Iterable[BaseMessage]) -> set[str]:
    replies = [message for message in messages if message.type in _REPLY_TYPES]
    return {call["id"] for reply in replies for call in reply.tool_calls + reply.invalid_tool_calls}  # pyright: ignore[reportAttributeAccessIssue]


def claim_id(wanted: str | None, taken: set[str]) -> str:
    """Add to `taken` the wanted id or, if that is missing or in use, a new one that depends only on `taken`."""
    number = len(taken)
    while not wanted or wanted in taken:
        number += 1
        wanted = f"pawl{number:05}"  # nine letters and digits, the only form that Mistral's templates accept
    taken.add(wanted)
    return wanted


def _is_sound(messages: list[BaseMessage]) -> bool:
    """Whether there is nothing to repair. This runs over the whole history in every round, so it is kept quick."""
    ids: list[str] = []
    answered = 0
    for message in messages:
        fields = message.__dict__
        result_id = fields.get("tool_call_id")
        if answered < len(ids):
            if not result_id or result_id != ids[answered]:
                return False
            answered += 1
        elif result_id is not None:
            return False
        elif "tool_calls" in fields:
            for call in fields["tool_calls"] + fields["invalid_tool_calls"]:
                ids.append(call["id"])
    return answered == len(ids) == len(set(ids))


def _claim_ids(message: AIMessage, taken: set[str]) -> AIMessage:
    calls = all_calls(message)
    renamed = [{**call, "id": claim_id(call["id"], taken)} for call in calls]
    if renamed == list(calls):
        return message
    valid = len(message.tool_calls)
    update: dict[str, Any] = {"tool_calls": renamed[:valid], "invalid_tool_calls": renamed[valid:]}
    if signed := message.additional_kwargs.get(SIGNATURES):
        moved = {new["id"]: signed[old["id"]] for old, new in zip(calls, renamed, strict=True) if old["id"] in signed}
        update["additional_kwargs"] = {**message.additional_kwargs, SIGNATURES: moved}
    return message.model_copy(update=update)


def _result_of(call: ToolCall | InvalidToolCall, result: ToolMessage | None) -> ToolMessage:
    if result is None:
        return ToolMessage(NO_RESULT, tool_call_id=call["id"], name=call["name"], status="error")
    return result if result.tool_call_id == call["id"] else result.model_copy(update={"tool_call_id": call["id"]})
