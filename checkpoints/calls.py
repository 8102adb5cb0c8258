"""What is known of a call: what really ran, and how it ended. Every front end shows calls from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Protocol, TypedDict, TypeVar

from ..common.events import Arguments, Outcome
from . import records
from .records import CALL, Claim, Edit, Key, Outputs, PlanStep
from .transcript import text_of

T = TypeVar("T")


class ReadsRecords(Protocol):
    async def get(self, key: Key[T]) -> T | None: ...


class CallState(TypedDict):
    outcome: Outcome
    # What it ran with, if that is not what the model wrote.
    args: NotRequired[Arguments]
    # The tool's own words, if the message holds more.
    result: NotRequired[str]
    is_partial: NotRequired[bool]
    steps: NotRequired[list["StepState"]]


class StepState(CallState):
    id: str
    tool: str


@dataclass(frozen=True)
class Attempts:
    """How often a call has started, and what the ledger holds of the last time."""

    count: int = 0
    claim: Claim | None = None
    outputs: Outputs | None = None
    # How many of the attempts gave a result.
    finished: int = 0
    # The last one left no doubt, and may start again.
    is_paused: bool = False

    @property
    def edited(self) -> Edit | None:
        return self.claim and self.claim.edited


async def attempts_at(ledger: ReadsRecords, key: str) -> Attempts:
    attempts = Attempts()
    while claim := await ledger.get(records.claim(key, attempts.count)):
        ending = await ledger.get(records.outcome(key, attempts.count))
        outputs = ending and ending.outputs
        finished = attempts.finished + bool(outputs)
        attempts = Attempts(attempts.count + 1, claim, outputs, finished, bool(ending and ending.paused))
    return attempts


def state_of(result: Any) -> CallState:
    """Of a call that has its result message."""
    return result.response_metadata.get(CALL) or {"outcome": "failed" if result.status == "error" else "done"}


def with_text(result: Any) -> CallState:
    return {"result": text_of(result), **state_of(result)}


def with_skipped(steps: Sequence[PlanStep], outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """A step is skipped if it needs one that failed, was declined or was skipped itself."""
    while skipped := [
        step.id
        for step in steps
        if outcomes[step.id] == "pending" and any(outcomes[need] not in ("pending", "done") for need in step.needs)
    ]:
        outcomes = {name: "skipped" if name in skipped else outcome for name, outcome in outcomes.items()}
    return outcomes


async def open_calls(ledger: ReadsRecords, messages: Sequence[Any]) -> dict[str, CallState]:
    """By id, the calls of the last reply that have no result in the history."""
    answered = set()
    for message in reversed(messages):
        if message.type == "ai":
            return {
                call["id"]: await _from_ledger(ledger, records.call_key(message, position))
                for position, call in enumerate(message.tool_calls)
                if call["id"] not in answered
            }
        answered.add(getattr(message, "tool_call_id", None))
    return {}


async def _from_ledger(ledger: ReadsRecords, key: str) -> CallState:
    attempts, ending = await attempts_at(ledger, key), await ledger.get(records.step_ending(key))
    for output in (ending or attempts).outputs or ():
        if hasattr(output, "tool_call_id"):
            return with_text(output)
    state: CallState = {"outcome": "unknown" if attempts.count else "pending"}
    if attempts.edited:
        state["args"] = attempts.edited["args"]
    if steps := await ledger.get(records.plan(key)):
        state["steps"] = [
            {"id": each.id, "tool": each.tool, **await _from_ledger(ledger, records.step_key(key, each.id))}
            for each in steps
        ]
        # An unknown step has not ended yet: a person may still run it again.
        ended: dict[str, Outcome] = {each.id: "pending" for each in steps}
        ended |= {each["id"]: each["outcome"] for each in state["steps"] if "result" in each}
        outcomes = with_skipped(steps, ended)
        for each in state["steps"]:
            each["outcome"] = "skipped" if outcomes[each["id"]] == "skipped" else each["outcome"]
    return state
