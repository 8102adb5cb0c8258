"""Never twice: a side effect is claimed in the ledger before it starts, and its outcome is entered when it ends.

A claim with no outcome is *uncertain*. Only a person can allow the next attempt.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from ...checkpoints.ledger import Ledger
from ...checkpoints.records import OUTCOME
from ..state import error_result, marked

# What a tool gave back: its result message, and any commands.
Outputs = list[Any]

OUTCOME_UNKNOWN = (
    "The outcome of this call is unknown: it started, but no result was recorded. "
    "It may or may not have taken effect. Do not call it again unless the user asks."
)


@dataclass(frozen=True)
class Attempts:
    count: int = 0
    # A person's edit that the last attempt ran with.
    edited: dict[str, Any] | None = None
    outputs: Outputs | None = None


def unknown_result(call: ToolCall, edited: dict[str, Any] | None, more: str = "") -> ToolMessage:
    result = error_result(call, OUTCOME_UNKNOWN + more, "unknown")
    return marked(result, args=edited["args"]) if edited else result


def claim_key(key: str, attempt: int) -> str:
    return f"claim/{key}/{attempt}"


def _outcome_key(key: str, attempt: int) -> str:
    return f"{OUTCOME}{key}/{attempt}"


def digest(*parts: object) -> str:
    """The same before and after storing, which turns tuples into lists and lone surrogates into question marks."""
    return hashlib.sha256(json.dumps(parts, ensure_ascii=False, default=str).encode(errors="replace")).hexdigest()


async def at_most_once(
    ledger: Ledger,
    key: str,
    attempt: int,
    edited: dict[str, Any] | None,
    call: ToolCall,
    effect: Callable[[], Awaitable[Outputs]],
) -> Outputs | None:
    """Run the effect, or return what it gave when it ran before. None if it must not run and there is no result."""
    claim = {"of": digest(call["name"], call["args"])[:16], "edited": edited}
    while not await ledger.add(claim_key(key, attempt), claim):
        outcome = await ledger.get(_outcome_key(key, attempt))
        if outcome is None or (await ledger.get(claim_key(key, attempt)))["of"] != claim["of"]:
            return None
        if "outputs" in outcome:
            return outcome["outputs"]
        attempt += 1
    try:
        outputs = await effect()
    except GraphBubbleUp:
        # The tool called `interrupt()` itself. LangGraph's contract is that it then starts again from its top.
        await ledger.add(_outcome_key(key, attempt), {"paused": True})
        raise
    await ledger.add(_outcome_key(key, attempt), {"outputs": outputs})
    return outputs


async def attempts_at(ledger: Ledger, key: str) -> Attempts:
    attempts = Attempts()
    while claim := await ledger.get(claim_key(key, attempts.count)):
        outcome = await ledger.get(_outcome_key(key, attempts.count)) or {}
        attempts = Attempts(attempts.count + 1, claim["edited"], outcome.get("outputs"))
    return attempts


def messages_and_updates(outputs: Outputs) -> tuple[list[AnyMessage], list[Command[Any]]]:
    """For outputs that enter the state by another way than the tools node, where a `goto` has no meaning."""
    messages, updates = [], []
    for output in outputs:
        if not isinstance(output, Command):
            messages.append(output)
        elif isinstance(output.update, dict) and output.graph is None:
            messages += output.update.get("messages", [])
            updates.append(Command(update={**output.update, "messages": []}))
    return messages, updates
