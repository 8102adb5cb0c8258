"""The plan node. Steps are scheduled inside one task, since supersteps would make each wait for a whole wave.

A step that needs a person is left, with the plan unanswered, for the approval node, which sends it back here.
"""

from typing import Any, cast

from langchain_core.messages import ToolCall
from langgraph.errors import GraphInterrupt

from ..common.events import report
from ..tools.plan import PlanStep
from ..tools.traits import NothingDone
from .calls.plan_progress import PlanProgress
from .spec import AgentSpec, Forbid, NodeContext, judge
from .state import State, error_result, last_turn
from .tools import Grant, as_update, perform, unpack

_CANNOT_WAIT = "Error: this step needs a person's approval, and without a checkpointer it cannot wait for one."
_OWN_PAUSE = "Error: this call stopped to ask a person, which a step cannot do. Make the call outside a plan."


async def run_plan(setup: AgentSpec, step: NodeContext, sent: list[dict[str, Any]]) -> Any:
    call, grant, state = unpack(step, sent)
    key = last_turn(state["messages"]).key(call)
    try:
        progress = await PlanProgress.begin(setup, step, key, cast(ToolCall, {**call, **(grant.get("edited") or {})}))
    except NothingDone as fault:
        return {"messages": [error_result(call, f"Error: {fault} No step was run.")]}

    started: set[str] = set()
    running: dict[Any, str] = {}
    try:
        while True:
            for each in progress.ready():
                if each.id not in started:
                    started.add(each.id)
                    running[step.mode.start(_run_step(progress, each, state, grant.get("steps", {})))] = each.id
            _report_checklist(progress, started, set(running.values()))
            if not running:
                break
            for future in await step.mode.first_done(running):
                del running[future]
                future.result()
    finally:
        for future in running:
            future.cancel()
    return None if progress.ready() else as_update(await progress.outputs())


async def _run_step(progress: PlanProgress, each: PlanStep, state: State, grants: dict[str, Grant]) -> None:
    setup, step, call = progress.setup, progress.step, await progress.call_of(each)
    grant = grants.get(call["id"] or "")
    if grant is None and (verdict := await judge(setup, step, call, progress.seen_in(state))):
        if isinstance(verdict, Forbid) or not step.ledger.durable:
            refusal = verdict if isinstance(verdict, Forbid) else Forbid(_CANNOT_WAIT)
            await progress.record(each, [error_result(call, refusal.reason, refusal.outcome)])
        return
    grant = grant or {}
    if "result" in grant:
        await progress.record(each, [grant["result"]])
        return
    try:
        is_used = any(each.id in other.uses for other in progress.steps)
        outputs = await perform(setup, step, state, progress.key_of(each), call, grant, in_plan=True, is_used=is_used)
    except GraphInterrupt:
        # The steps share one task, whose answers LangGraph hands out by position: one step would get another's.
        outputs = [error_result(call, _OWN_PAUSE)]
    if outputs:
        await progress.record(each, outputs, grant.get("edited"))


def _report_checklist(progress: PlanProgress, started: set[str], running: set[str]) -> None:
    statuses: dict[str, str] = {**progress.statuses()}
    for step_id in started:
        if statuses[step_id] == "pending":
            statuses[step_id] = "running" if step_id in running else "waiting"
    steps = [{"id": each.id, "tool": each.tool, "status": statuses[each.id]} for each in progress.steps]
    report("plan", id=progress.call["id"], steps=steps)
