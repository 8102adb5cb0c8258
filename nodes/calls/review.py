"""The review of open calls. The policy judges each one, and it gets either a grant or a request to a person."""

import time
from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import ToolCall

from ...checkpoints import records
from ...checkpoints.calls import Attempts, attempts_at
from ...checkpoints.records import Ask, Edit, Ending, Grant, Request, Review
from ...common.events import Decided, report
from ...tools.traits import NothingDone, RunningCall, may_repeat, running_call
from ..spec import AgentSpec, Allow, Forbid, NodeContext, Verdict
from ..state import OpenCall, State, error_result
from .children import Parent
from .effects import claim_of, digest, still_running
from .lost_replies import earlier_loss, reconciled
from .results import for_storing

_DESCRIPTIONS = {
    "no result": "This call started before and left no result, so it may or may not have taken effect. "
    "Approve to run it again; reject to tell the model that its outcome is unknown.",
    "ran before": "This call already ran: on another branch of the thread, or past its time limit. "
    "Approve to run it again; reject to keep its result.",
    "failed before": "The same call failed earlier in this task, but may have taken effect all the same. "
    "Approve to run it again; reject to leave it.",
    "tried before": "An earlier try of this step made the same call, which may have taken effect. "
    "Approve to run it again; reject to leave it.",
    "unknown before": "An earlier call like this one has an unknown outcome, so this one may repeat its effect. "
    "Approve to run it; reject to leave it.",
}
# A call that its check finds undone is run again unasked, up to this many attempts.
_ATTEMPTS_UNASKED = 3


async def review(spec: AgentSpec, context: NodeContext, calls: Sequence[OpenCall]) -> Review:
    tried = [await attempts_at(context.ledger, each.key) for each in calls]
    versions = [await latest_version(context, each, attempts) for each, attempts in zip(calls, tried, strict=True)]
    cases = [(each.edited(edit), each.state) for each, (_, edit) in zip(calls, versions, strict=True)]
    verdicts = await judge(spec, context, cases)

    result = Review({}, [])
    for each, attempts, (request_id, edit), verdict in zip(calls, tried, versions, verdicts, strict=True):
        call, call_id, attempt = each.edited(edit), each.id, attempts.count
        if each.plan and isinstance(verdict, Allow) and attempts.outputs and attempts.claim == claim_of(call, edit):
            # The step ended just before a stop, and its plan has yet to note that.
            result.settled[call_id] = take_up_result(attempts)
            continue
        if not isinstance(verdict, Forbid) and (cause := await _doubt(spec, context, each, attempts)):
            if cause == "no result" and (grant := await _settled_by_check(spec, context, each, attempts)):
                result.settled[call_id] = grant
                continue
            verdict = await _uncertain(context, each, attempts, verdict, cause)
        if isinstance(verdict, Allow):
            verdict = await _after_intent_check(context, verdict, request_id)
        if isinstance(verdict, Ask):
            about = {"id": request_id, "call_id": call_id, "tool": call["name"], "args": call["args"]}
            so_far = {"attempt": attempt, "edited": edit, "had_result": attempts.outputs is not None}
            now = time.time()
            times = {"created": now, "deadline": now + spec.approval_timeout if spec.approval_timeout else None}
            result.requests.append(Request(**vars(verdict), **about, **so_far, **times))
        else:
            result.settled[call_id] = grant_for(call, verdict, attempt, edit)
    return result


async def judge(spec: AgentSpec, context: NodeContext, cases: Sequence[tuple[ToolCall, State]]) -> list[Verdict]:
    """Judging reads files, so an async run does it in a thread: one for all the calls."""
    if not (policy := spec.policy):
        return [Allow()] * len(cases)
    return await context.mode.offload(lambda: [policy.judge(call, state, context.runtime) for call, state in cases])


async def latest_version(context: NodeContext, call: OpenCall, attempts: Attempts) -> tuple[str, Edit | None]:
    """The id that a request about the call has now, and the person's edit that it is about."""
    edit = attempts.edited
    current = call.edited(edit)
    request_id = digest(context.ledger.thread_id, call.key, attempts.count, current["name"], current["args"])[:10]
    while later := await context.ledger.get(records.later_edit(request_id)):
        request_id, edit = digest(request_id, later)[:10], later
    return request_id, edit


def grant_for(call: ToolCall, verdict: Allow | Forbid, attempt: int, edit: Edit | None) -> Grant:
    call_id = call["id"] or ""
    event = Decided(
        type="decision",
        id=call_id,
        call_id=call_id,
        tool=call["name"],
        args=call["args"],
        decision="allow",
        by="policy",
    )
    if isinstance(verdict, Forbid):
        report({**event, "decision": "forbid", "reason": verdict.reason})
        return Grant(result=error_result(call, f"Error: {verdict.reason}", verdict.outcome))
    if verdict.rule:
        report({**event, "by": f"rule {verdict.rule}"})
    return Grant(attempt, edit, verdict.fingerprint)


def take_up_result(attempts: Attempts) -> Grant:
    """The last attempt's claim stands, so running it again only finds its result."""
    return Grant(attempts.count - 1, attempts.edited)


async def _doubt(spec: AgentSpec, context: NodeContext, call: OpenCall, attempts: Attempts) -> str | None:
    """Why running this call might repeat an effect."""
    if attempts.is_paused:
        return None
    if attempts.count:
        return "ran before" if attempts.outputs else "no result"
    if may_repeat(spec.toolbox.by_name.get(call.call["name"])):
        return None
    return await earlier_loss(spec, context, call.state, call.call)


async def checked(spec: AgentSpec, context: NodeContext, call: OpenCall, attempts: Attempts) -> bool | None:
    """Ask the tool's check whether the last attempt took effect. If it did, its result is entered in the ledger."""
    ran = call.edited(attempts.edited)
    try:
        result = await reconciled(spec, context, call.key, ran)
    except NothingDone:
        return None if call.key in [*still_running.values()] else False
    if result is None:
        return None
    running_call.set(RunningCall(key="", is_used=call.is_used))
    outputs = [await for_storing(spec, context, spec.toolbox.by_name[ran["name"]], result)]
    await context.ledger.add(records.outcome(call.key, attempts.count - 1), Ending(outputs))
    return True


async def _settled_by_check(spec: AgentSpec, context: NodeContext, call: OpenCall, attempts: Attempts) -> Grant | None:
    """The claim shows that this very call was allowed, so one that had no effect needs no new approval."""
    took_effect = await checked(spec, context, call, attempts)
    if took_effect:
        return take_up_result(attempts)
    may_run = took_effect is False and attempts.count < _ATTEMPTS_UNASKED
    return Grant(attempts.count, attempts.edited) if may_run else None


async def _uncertain(context: NodeContext, call: OpenCall, attempts: Attempts, verdict: Allow | Ask, cause: str) -> Ask:
    ask = verdict if isinstance(verdict, Ask) else Ask(description="", fingerprint=verdict.fingerprint)
    inside = Parent(f"{call.key}/{attempts.finished}", context.config)
    ran = await (Parent.around(context.config) or inside).what_ran(context.mode, apart_from=call.key)
    return replace(
        ask,
        kind="uncertain",
        description=_DESCRIPTIONS[cause],
        preview=ask.preview or ran,
        allowed=[*dict.fromkeys([*ask.allowed, "reject"])],
        cause=cause,
        rule=None,
    )


async def _after_intent_check(context: NodeContext, allow: Allow, request_id: str) -> Allow | Ask:
    """Once the intent check has flagged a call, it is not checked again: a person decides."""
    if not allow.intent_check:
        return allow
    key = records.failed_intent_check(request_id)
    if ask := await context.ledger.get(key) or await allow.intent_check(context):
        return await context.ledger.keep(key, ask)
    return replace(allow, rule=f"{allow.rule}, after the intent check")
