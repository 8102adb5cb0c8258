"""Calls that a new message overtook."""

from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.types import Command

from .calls.effects import attempts_at, messages_and_updates, unknown_result
from .calls.plan_progress import PlanProgress
from .spec import AgentSpec, NodeContext
from .state import Turn, error_result

_DECLINED = "This call was not run: the user sent a new message instead."


async def close_abandoned_calls(
    setup: AgentSpec, step: NodeContext, turn: Turn
) -> tuple[list[AnyMessage], list[Command[Any]]]:
    """Give each its true result: recorded, unknown, or never run."""
    outputs = []
    for call in turn.open_calls:
        if plan := await PlanProgress.load(setup, step, turn.key(call), call):
            outputs += await plan.outputs()
        else:
            attempts = await attempts_at(step.ledger, turn.key(call))
            never_ran = error_result(call, _DECLINED, "declined")
            outputs += attempts.outputs or [unknown_result(call, attempts.edited) if attempts.count else never_ran]
    return messages_and_updates(outputs)
