"""How new messages join a thread's history. Needs no LangChain, so commands that only read can use it too."""

from collections.abc import Iterable
from typing import Any
from uuid import NAMESPACE_OID, uuid5

REMOVE_ALL = "__remove_all__"


def text_of(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    blocks = (block if isinstance(block, str) else block.get("text", "") for block in message.content)
    return "".join(blocks)


def merge(history: list[Any], arrivals: Iterable[Any]) -> list[Any]:
    """LangGraph's `add_messages`, except that a result always lands behind its call, in call order.

    Stored writes are replayed through this whenever a thread is loaded, so it must be deterministic.
    """
    merged = list(history)
    known = {message.id for message in merged}
    for message in arrivals:
        if message.id is None:
            message.id = str(uuid5(NAMESPACE_OID, f"{len(merged)} {merged and merged[-1].id} {message.type}"))
            while message.id in known:
                message.id = str(uuid5(NAMESPACE_OID, message.id))
        if message.type == "remove":
            merged = [] if message.id == REMOVE_ALL else [kept for kept in merged if kept.id != message.id]
            known = {kept.id for kept in merged}
        elif message.id in known:
            merged[next(at for at in reversed(range(len(merged))) if merged[at].id == message.id)] = message
        else:
            known.add(message.id)
            merged.insert(_place_of_result(merged, message) if message.type == "tool" else len(merged), message)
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
