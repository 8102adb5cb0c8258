"""What is known of a call: what really ran, and how it ended. Every front end shows calls from this."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from .records import CALL, OUTCOME, OWN_ID
from .transcript import text_of

Outcome = Literal["pending", "done", "failed", "declined", "unknown", "skipped"]
# Reads one record of a thread's ledger.
ReadRecord = Callable[[str], Awaitable[Any]]


class CallState(TypedDict):
    outcome: Outcome
    # What it ran with, if that is not what the model wrote.
    args: NotRequired[dict[str, Any]]
    # The tool's own words, if the message holds more.
    result: NotRequired[str]
    is_partial: NotRequired[bool]
    steps: NotRequired[list["StepState"]]


class StepState(CallState):
    id: str
    tool: str


def state_of(result: Any) -> CallState:
    """Of a call that has its result message."""
    return result.response_metadata.get(CALL) or {"outcome": "failed" if result.status == "error" else "done"}


def with_text(result: Any) -> CallState:
    return {"result": text_of(result), **state_of(result)}


def key_of(reply: Any, position: int) -> str:
    """Names a call for good. Providers reuse or omit their ids, so it is our message id and the position."""
    return f"{reply.response_metadata.get(OWN_ID, reply.id)}/{position}"


async def open_calls(read: ReadRecord, messages: Sequence[Any]) -> dict[str, CallState]:
    """By id, the calls of the last reply that have no result in the history."""
    answered = set()
    for message in reversed(messages):
        if message.type == "ai":
            return {
                call["id"]: await _from_ledger(read, key_of(message, position))
                for position, call in enumerate(message.tool_calls)
                if call["id"] not in answered
            }
        answered.add(getattr(message, "tool_call_id", None))
    return {}


async def _from_ledger(read: ReadRecord, key: str) -> CallState:
    state: CallState = {"outcome": "pending"}
    if steps := await read(f"plan/{key}"):
        state["steps"] = [
            {"id": each["id"], "tool": each["tool"], **await _from_ledger(read, f"{key}/step-{each['id']}")}
            for each in steps
        ]
    record, attempt = await read(f"step/{key}"), 0
    while not record and (claim := await read(f"claim/{key}/{attempt}")):
        state = {"outcome": "unknown", "args": claim["edited"]["args"]} if claim["edited"] else {"outcome": "unknown"}
        if not await read(f"claim/{key}/{attempt + 1}"):
            record = await read(f"{OUTCOME}{key}/{attempt}")
        attempt += 1
    results = [each for each in (record or {}).get("outputs", ()) if hasattr(each, "tool_call_id")]
    return with_text(results[0]) if results else state
