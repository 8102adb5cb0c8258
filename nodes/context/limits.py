"""When a task has gone on long enough: the step limit and the loop guard. Pure functions of the history."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

from langchain_core.messages import AnyMessage

from ...checkpoints.records import STOPPED
from ...common.errors import UsageError
from ..state import history_stats, is_from_user, last_turn

# The same round, or the same two in turn, this many times over is a loop.
REPEATS_BEFORE_WARNING = 3
ROUNDS_AFTER_WARNING = 2

LOOP_WARNING = (
    "You are repeating the same tool calls and getting the same results. "
    "Do not repeat them: use the results that you have, try something else, or answer."
)


# The step budget of `auto`: for a look-up, a task of several steps and an analysis, and as far as progress can take it.
LOOK_UP, SEVERAL_STEPS, ANALYSIS, CEILING = 3, 5, 8, 100
_ANALYSIS = re.compile(
    r"\b(?:analy[sz]|compar|investigat|evaluat|assess|research|review|debug|diagnos|summari[sz]|audit)"
    r"|分析|比较|对比|调查|评估|研究|审查|排查|诊断|总结",
    re.IGNORECASE,
)
_SEVERAL_STEPS = re.compile(
    r"\b(?:and|then|after|next|each|finally)\b|\n\s*(?:\d+[.、)]|[-*]) ?|然后|接着|之后|最后|分别|再|并|和",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"[?？]\s*$|^\s*(?:wh(?:at|en|ere|ich|o|y)|how)\b|什么|多少|怎么|哪|吗", re.IGNORECASE)
_TASK_CHARS = 2000


def checked_steps(max_steps: Any) -> int | Literal["auto"] | None:
    if max_steps in (None, "auto") or (isinstance(max_steps, int) and max_steps >= 1):
        return max_steps
    raise UsageError(f'max_steps must be "auto" or a whole number from 1 up, not {max_steps!r}.')


def budget_for(task: str) -> int:
    task = task[:_TASK_CHARS]
    if _ANALYSIS.search(task):
        return ANALYSIS
    # An order may be any amount of work, however short it is. Only a lone question is taken for a look-up.
    return LOOK_UP if _QUESTION.search(task) and not _SEVERAL_STEPS.search(task) else SEVERAL_STEPS


def out_of_steps(messages: Sequence[AnyMessage], max_steps: int | Literal["auto"]) -> str | None:
    """Why the task must stop now, if it must."""
    limit = CEILING if max_steps == "auto" else max_steps
    task, taken = history_stats(messages).task, history_stats(messages).steps
    if taken and taken % limit == 0:
        return f"the limit of {limit} steps is reached"
    if max_steps != "auto" or not task:
        return None
    if taken >= (budget := budget_for(str(task.text))) and not _made_progress(messages):
        return f"its budget of {budget} steps is spent and the last found nothing new"
    return None


def _made_progress(messages: Sequence[AnyMessage]) -> bool:
    """Whether the last round gave a result that is no error and that the task had not seen."""
    latest = [result for result in last_turn(messages).results if result.status != "error"]
    seen = Counter(str(message.content) for message in _task_backwards(messages) if message.type == "tool")
    return any(seen[content] == times for content, times in Counter(str(result.content) for result in latest).items())


def _task_backwards(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """Back to the user's last message, or to the last answer given at a limit."""
    for message in reversed(messages):
        if is_from_user(message) or STOPPED in message.response_metadata:
            return
        yield message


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


def keeps_garbling(messages: Sequence[AnyMessage]) -> bool:
    """Whether the last few replies held only malformed calls, so that asking once more is no use."""
    replies = islice((each for each in _task_backwards(messages) if each.type == "ai"), REPEATS_BEFORE_WARNING)
    return sum(bool(each.invalid_tool_calls and not each.tool_calls) for each in replies) == REPEATS_BEFORE_WARNING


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
