"""Never twice: a side effect is claimed in the ledger before it starts, and its outcome is entered when it ends.

A claim with no outcome is *uncertain*. Only a person, or the tool's own check, can allow the next attempt.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp

from ...checkpoints import records
from ...checkpoints.ledger import Ledger
from ...checkpoints.records import Claim, Edit, Ending, Outputs
from ..state import error_result, marked

OUTCOME_UNKNOWN = (
    "The outcome of this call is unknown: it started, but no result was recorded. "
    "It may or may not have taken effect. Do not call it again unless the user asks."
)

# The keys of calls that have passed their time limit, by future. This also keeps those tasks from being collected.
still_running: dict[object, str] = {}


class MayStartAgain(Exception):
    """Its cause ends the run, but leaves no doubt: the effect never began, or it is a sub-agent's to finish."""


async def at_most_once(
    ledger: Ledger,
    key: str,
    attempt: int,
    claim: Claim,
    effect: Callable[[], Awaitable[Outputs]],
    was_in_child: Callable[[], Awaitable[bool]],
) -> Outputs | None:
    """Run the effect, or return what it gave when it ran before. None if it must not run and there is no result."""
    while not await ledger.add(records.claim(key, attempt), claim):
        earlier, ending = await ledger.get(records.claim(key, attempt)), await ledger.get(records.outcome(key, attempt))
        if not earlier or earlier.of != claim.of:
            return None
        if ending and not ending.paused:
            return ending.outputs
        # A sub-agent keeps claims of its own, and goes on from where it stopped.
        if not (ending or await ledger.get(records.claim(key, attempt + 1)) or await was_in_child()):
            return None
        attempt += 1
    try:
        outputs = await effect()
    except GraphBubbleUp:
        # The tool called `interrupt()` itself. LangGraph's contract is that it then starts again from its top.
        await ledger.add(records.outcome(key, attempt), Ending(paused=True))
        raise
    except MayStartAgain as refusal:
        # No real pause, but the same record: it allows the next attempt.
        await ledger.add(records.outcome(key, attempt), Ending(paused=True))
        error = refusal.__cause__
    else:
        await ledger.add(records.outcome(key, attempt), Ending(outputs))
        return outputs
    raise error or AssertionError


def claim_of(call: ToolCall, edited: Edit | None) -> Claim:
    return Claim(digest(call["name"], call["args"])[:16], edited)


def digest(*parts: object) -> str:
    """The same before and after storing, which turns tuples into lists and lone surrogates into question marks."""
    return hashlib.sha256(json.dumps(parts, ensure_ascii=False, default=str).encode(errors="replace")).hexdigest()


def unknown_result(call: ToolCall, edited: Edit | None, more: str = "") -> ToolMessage:
    result = error_result(call, OUTCOME_UNKNOWN + more, "unknown")
    return marked(result, args=edited["args"]) if edited else result
