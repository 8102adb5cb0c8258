"""The review of open calls. The policy judges each one, and it gets either a grant or a request to a person."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import ToolCall

from ...checkpoints import records
from ...checkpoints.calls import Attempts, attempts_at
from ...checkpoints.records import Ask, Edit, Grant, Request, Review
from ...common.events import Decided, report
from ..spec import AgentSpec, Allow, Forbid, NodeContext, Verdict
from ..state import OpenCall, State, error_result
from .effects import claim_of, digest

_DESCRIPTIONS = {
    "no result": "This call started before and left no result, so it may or may not have taken effect. "
    "Approve to run it again; reject to tell the model that its outcome is unknown.",
    "ran before": "This call already ran: on another branch of the thread, or past its time limit. "
    "Approve to run it again; reject to keep its result.",
}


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
        if attempts.count and not isinstance(verdict, Forbid):
            verdict = _uncertain(verdict, "ran before" if attempts.outputs else "no result")
        if isinstance(verdict, Allow):
            verdict = await _after_intent_check(context, verdict, request_id)
        if isinstance(verdict, Ask):
            about = {"id": request_id, "call_id": call_id, "tool": call["name"], "args": call["args"]}
            so_far = {"attempt": attempt, "edited": edit, "had_result": attempts.outputs is not None}
            result.requests.append(Request(**vars(verdict), **about, **so_far))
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


def _uncertain(verdict: Allow | Ask, cause: str) -> Ask:
    ask = verdict if isinstance(verdict, Ask) else Ask(description="", fingerprint=verdict.fingerprint)
    return replace(ask, kind="uncertain", description=_DESCRIPTIONS[cause], cause=cause, rule=None)


async def _after_intent_check(context: NodeContext, allow: Allow, request_id: str) -> Allow | Ask:
    """Once the intent check has flagged a call, it is not checked again: a person decides."""
    if not allow.intent_check:
        return allow
    key = records.failed_intent_check(request_id)
    if ask := await context.ledger.get(key) or await allow.intent_check(context):
        return await context.ledger.keep(key, ask)
    return replace(allow, rule=f"{allow.rule}, after the intent check")
