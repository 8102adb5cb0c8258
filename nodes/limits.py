"""When a task has gone on long enough: the step limit and the loop guard. Pure functions of the history."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from langchain_core.messages import AnyMessage

from ..common.errors import UsageError
from .state import STOPPED, is_from_user

# The same round, or the same two in turn, this many times over is a loop.
REPEATS_BEFORE_WARNING = 3
ROUNDS_AFTER_WARNING = 2

LOOP_WARNING = (
    "You are repeating the same tool calls and getting the same results. "
    "Do not repeat them: use the results that you have, try something else, or answer."
)


def checked_steps(max_steps: object) -> int | None:
    if max_steps is None or (isinstance(max_steps, int) and max_steps >= 1):
        return max_steps
    raise UsageError(f"max_steps must be a whole number from 1 up, not {max_steps!r}.")


def _task_backwards(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """Back to the user's last message, or to the last answer given at a limit."""
    for message in reversed(messages):
        if is_from_user(message) or STOPPED in message.response_metadata:
            return
        yield message


def steps_taken(messages: Sequence[AnyMessage]) -> int:
    return sum(message.type == "ai" for message in _task_backwards(messages))


def _rounds_backwards(messages: Sequence[AnyMessage]) -> Iterator[Any]:
    results = []
    for message in _task_backwards(messages):
        if message.type == "tool":
            results.append(message.content if message.status != "error" else _without_id(message))
        elif message.type == "ai":
            yield [(call["name"], call["args"]) for call in message.tool_calls], results
            results = []


def _without_id(result: Any) -> str:
    # Some errors quote their call's id, which differs every time.
    return result.text.replace(result.tool_call_id, "")


def rounds_past_warning(messages: Sequence[AnyMessage]) -> int | None:
    """None unless the model is in a loop; 0 when it should be told so; after that, how often it has not listened."""
    rounds = list(islice(_rounds_backwards(messages), 2 * REPEATS_BEFORE_WARNING + ROUNDS_AFTER_WARNING))
    for period in (1, 2):
        length = period
        while length < len(rounds) and rounds[length] == rounds[length - period]:
            length += 1
        if length >= period * REPEATS_BEFORE_WARNING:
            return length - period * REPEATS_BEFORE_WARNING
    return None
