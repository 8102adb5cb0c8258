"""The plan node. Steps are scheduled inside one task, since supersteps would make each wait for a whole wave.

A step that needs a person is left, with the plan unanswered, for the approval node, which sends it back here.
"""

from dataclasses import replace
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from ..checkpoints.records import Grant, PlanStep
from ..common.events import PlanRow, report
from ..tools.traits import NothingDone
from .calls.children import ChildPause
from .calls.plan_progress import PlanProgress
from .calls.review import review
from .spec import AgentSpec, NodeContext
from .state import error_result
from .tools import Sent, as_update, perform, unpack

_CANNOT_WAIT = "Error: this step needs a person's approval, and without a checkpointer it cannot wait for one."
_OWN_PAUSE = "Error: this call stopped to ask a person, which a step cannot do. Make the call outside a plan."


async def run_plan(spec: AgentSpec, context: NodeContext, sent: Sent) -> Any:
    plan, grant = unpack(context, sent)
    try:
        progress = await PlanProgress.begin(spec, context, replace(plan, call=plan.edited(grant.edited)))
    except NothingDone as fault:
        return {"messages": [error_result(plan.call, f"Error: {fault} No step was run.")]}

    started: set[str] = set()
    running: dict[Any, str] = {}
    pauses: list[Interrupt] = []
    try:
        while True:
            for step in progress.ready():
                if step.id not in started:
                    started.add(step.id)
                    running[context.mode.start(_run_step(progress, step, grant.steps))] = step.id
            _report_checklist(progress, started, set(running.values()))
            if not running:
                break
            for future in await context.mode.first_done(running):
                del running[future]
                try:
                    future.result()
                except ChildPause as pause:
                    pauses += pause.args[0]
    finally:
        for future in running:
            future.cancel()
    if pauses:
        raise GraphInterrupt(pauses)
    return None if progress.ready() else as_update(await progress.outputs())


async def _run_step(progress: PlanProgress, step: PlanStep, grants: dict[str, Grant]) -> None:
    spec, context, call = progress.spec, progress.context, await progress.call_of(step)
    if call.id not in grants and spec.needs_review(call.call):
        grants = (await review(spec, context, [call])).settled
        if not grants:
            if not context.ledger.durable:
                await progress.record(step, [error_result(call.call, _CANNOT_WAIT)])
            return
    grant = grants.get(call.id, Grant())
    try:
        outputs = [grant.result] if grant.result else await perform(spec, context, call, grant)
    except ChildPause:
        raise
    except GraphInterrupt:
        # The steps share one task, whose answers LangGraph hands out by position: one step would get another's.
        outputs = [error_result(call.call, _OWN_PAUSE)]
    if outputs:
        await progress.record(step, outputs, grant.edited)


def _report_checklist(progress: PlanProgress, started: set[str], running: set[str]) -> None:
    outcomes, rows = progress.outcomes(), list[PlanRow]()
    for step in progress.steps:
        rows.append(row := PlanRow(id=step.id, tool=step.tool, status=outcomes[step.id]))
        if row["status"] == "pending" and step.id in started:
            row["status"] = "running" if step.id in running else "waiting"
    report({"type": "plan", "id": progress.plan.id, "steps": rows})
