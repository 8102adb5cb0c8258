"""The approval node: reviews the open calls before any of them runs, and is the one place that waits for a person."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast

from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, ValidationError

from ..checkpoints import records
from ..checkpoints.calls import attempts_at
from ..checkpoints.ledger import HELD
from ..checkpoints.records import HANDED_OVER, Ask, Grant, Request, Resolution, Review
from ..common import compat
from ..common.decider import decider
from ..common.events import Decided, notice, report
from .calls.children import Parent
from .calls.effects import unknown_result
from .calls.lost_replies import note_loss
from .calls.pause import Answer, Decision, check_answer, pause_for, refusal_for
from .calls.plan_progress import PlanProgress
from .calls.results import messages_and_updates
from .calls.review import checked, grant_for, judge, latest_version, review, take_up_result
from .spec import AgentSpec, Forbid, NodeContext
from .state import OpenCall, State, error_result, last_turn, marked, with_ids

_OVERTAKEN = "This call was not run: the user sent a new message instead."
_EXPIRED = "Nobody answered the request before its deadline."
_SKIPPED = "This call was not run."


async def seek_approval(spec: AgentSpec, context: NodeContext, state: State) -> Command[Any] | list[Command[Any]]:
    calls = [each async for each in _open_calls(spec, context, state)]
    if state.get("next_node") == "overtaken":
        return await _close_overtaken(spec, context, state, calls)
    return _onward(spec, await decide(spec, context, calls))


async def decide(spec: AgentSpec, context: NodeContext, open_calls: Sequence[OpenCall]) -> list[tuple[OpenCall, Grant]]:
    """How each call may go on. Pauses if any needs a person; one that they put off is left out."""
    calls = {each.id: each for each in open_calls}
    reviewed = await _review_once(spec, context, [*calls.values()])
    grants, requests = dict(reviewed.settled), reviewed.requests
    decisions = await _ask(spec, context, calls, requests) if requests else []
    for request, decision in zip(requests, decisions, strict=True):
        if request.is_expired:
            await _note_expiry(context, request)
            grants[request.call_id] = await _expire(spec, context, calls[request.call_id], request)
        elif decision["type"] != "later":
            who, edit = decider.get(), decision.get("edited_action") if decision["type"] == "edit" else None
            event = _event(request, decision["type"], "person")
            report(
                {**event, "args": edit["args"] if edit else request.args, "user": who.name, "interface": who.interface}
            )
            if grant := await _grant(spec, context, calls[request.call_id], request, decision):
                await _record(context, request, decision["type"], decision)
                grants[request.call_id] = grant
    return [(each, grants[call_id]) for call_id, each in calls.items() if call_id in grants]


async def _ask(
    spec: AgentSpec, context: NodeContext, calls: Mapping[str, OpenCall], requests: Sequence[Request]
) -> list[Decision]:
    def check(answer: Answer) -> Answer:
        """Runs before the answer is stored, so that one which is refused leaves its requests pending."""
        for request, decision in zip(requests, check_answer(spec.toolbox, requests, answer)["decisions"], strict=True):
            if spec.policy and decision["type"] == "edit" and not request.is_expired:
                call = calls[request.call_id]
                verdict = spec.policy.judge(call.edited(decision.get("edited_action")), call.state, context.runtime)
                if isinstance(verdict, Forbid):
                    raise ValueError(f"the edited call cannot run: {verdict.reason.rstrip('.')}")
                if verdict.fingerprint == records.WILL_FAIL:
                    raise ValueError(
                        verdict.preview.rstrip(".") if isinstance(verdict, Ask) else "the edited call would fail"
                    )
        return answer

    schema = cast(type[Answer], Annotated[Answer, AfterValidator(check)])
    try:
        # In a thread, since judging reads files.
        ask = partial(interrupt, pause_for(requests, spec.detailed_pauses), response_schema=schema)
        return (await context.mode.offload(ask))["decisions"]
    except GraphInterrupt as pause:
        if any(request.is_expired for request in requests):
            # The others are asked again, in a new pause.
            return [{"type": "later"} for _ in requests]
        if (parent := Parent.around(context.config)) and (task := context.runtime.execution_info):
            await context.ledger.add(records.interrupt_id(task.task_id), pause.args[0][0].id)
            parent.note_pause()
        raise
    except ValidationError as error:
        # LangGraph leaves the pause open only for this very error. `GuardedGraph` raises the refusal in its place.
        raise error from refusal_for(error)


async def _record(context: NodeContext, request: Request, kind: Any, decision: Decision | None = None) -> None:
    """Keep who decided what."""
    who, edit = decider.get(), decision and kind == "edit" and decision.get("edited_action")
    made = Resolution(
        request_id=request.id,
        call_id=request.call_id,
        decision=kind,
        tool=edit["name"] if edit else request.tool,
        args=edit["args"] if edit else request.args,
        preview=request.preview,
        message=decision.get("message") if decision else None,
        user="" if kind == "expire" else who.name,
        interface="" if kind == "expire" else who.interface,
        time=time.time(),
    )
    number = 0
    while not await context.ledger.add(records.resolution(request.id, number), made):
        number += 1


async def _note_expiry(context: NodeContext, request: Request) -> None:
    await _record(context, request, "expire")
    report({**_event(request, "decline", "deadline"), "reason": _EXPIRED})
    notice(f"Request {request.id} ({request.tool}) was declined: nobody answered before its deadline.")


async def _expire(spec: AgentSpec, context: NodeContext, call: OpenCall, request: Request) -> Grant:
    """As a rejection, which never runs anything, but the model is not told that the user said no."""
    has_started = request.kind == "uncertain" and request.attempt > 0
    if has_started and (grant := await _grant(spec, context, call, request, {"type": "reject"})):
        return grant
    return Grant(result=error_result(call.call, f"{_SKIPPED} {_EXPIRED}", "declined"))


async def _open_calls(spec: AgentSpec, context: NodeContext, state: State) -> AsyncIterator[OpenCall]:
    """For a plan that has begun, the steps that it cannot get past."""
    turn = last_turn(state["messages"])
    for call in turn.open_calls:
        whole = OpenCall(call, turn.key(call), state)
        plan = await PlanProgress.load(spec, context, whole)
        if plan and (ready := plan.ready()):
            for step in ready:
                yield await plan.call_of(step)
        else:
            yield whole


async def _review_once(spec: AgentSpec, context: NodeContext, calls: Sequence[OpenCall]) -> Review:
    """LangGraph reruns this node on resume. The stored review is used again, so an answer meets what was shown."""
    ledger, task = context.ledger, context.runtime.execution_info
    key = records.pause(task.task_id if task else "")
    if stored := await ledger.get(key):
        return stored
    reviewed = await review(spec, context, calls)
    for at, request in enumerate(reviewed.requests):
        if await ledger.add(records.request(request.id), request):
            report({**_event(request, "ask", "policy"), "reason": request.description})
        else:
            # A request that was put off keeps the preview that the person saw.
            reviewed.requests[at] = await ledger.keep(records.request(request.id), request)
    if not reviewed.requests:
        return reviewed
    await _drop_earlier_answers(context)
    return await ledger.keep(key, reviewed)


async def _drop_earlier_answers(context: NodeContext) -> None:
    """Someone's graph around us keeps an unkeyed answer for its whole step. It cannot be meant for a new request."""
    where = context.config.get("configurable", {})
    if HELD in where or not (saver := where.get(compat.CHECKPOINTER)):
        return
    compat.take_unkeyed_answer(where)
    if root := where.get("checkpoint_map", {}).get(""):
        place = {"configurable": {"thread_id": context.ledger.thread_id, "checkpoint_ns": "", "checkpoint_id": root}}
        await context.mode.call(saver, "put_writes", place, [(RESUME, None)], compat.NULL_TASK_ID)


async def _grant(
    spec: AgentSpec, context: NodeContext, call: OpenCall, request: Request, decision: Decision
) -> Grant | None:
    """What a person's decision allows. None if they must be asked again."""
    # A call that only resembles an uncertain one has not started itself.
    is_uncertain = request.kind == "uncertain" and request.attempt > 0
    if is_uncertain and (decision["type"] == "reject" or not request.had_result):
        # A result that the person chose to keep, or that has come in since they were asked, is taken up.
        attempts = await attempts_at(context.ledger, call.key)
        if attempts.outputs:
            return take_up_result(attempts)
    approved = Grant(attempt=request.attempt, edited=request.edited, fingerprint=request.fingerprint, approved=True)
    if decision["type"] == "approve":
        return approved
    if decision["type"] == "edit" and (edit := decision.get("edited_action")):
        # An edit is a new call. The person has approved it, but a rule can still forbid it.
        (verdict,) = await judge(spec, context, [(call.edited(edit), call.state)])
        if not isinstance(verdict, Ask):
            return grant_for(call.call, verdict, request.attempt, edit)
        if not verdict.overwrites:
            return Grant(request.attempt, edit, verdict.fingerprint)
        if verdict.overwrites == request.overwrites:
            # The file that they saw, which must still be as they saw it.
            return replace(approved, edited=edit)
        await context.ledger.add(records.later_edit(request.id), edit)
        return None
    if decision["type"] == "reject" and is_uncertain:
        await note_loss(spec, context, call.state, call.edited(request.edited), "unknown before")
        reason = f" The user chose not to run it again: {why}" if (why := decision.get("message")) else ""
        return Grant(result=unknown_result(call.call, request.edited, reason))
    result = compat.answer_message(call.call, cast(Any, decision))
    return Grant(result=with_ids(marked(result, outcome="declined") if decision["type"] == "reject" else result)[0])


def _onward(spec: AgentSpec, granted: list[tuple[OpenCall, Grant]]) -> Command[Any]:
    results, sends, plans = [], [], {}
    for each, grant in granted:
        if each.plan:
            plans.setdefault(each.plan["id"], (each.plan, {}))[1][each.id] = grant
        elif grant.result:
            results.append(grant.result)
        else:
            sends.append(spec.toolbox.send(each.call, grant))
    sends += [spec.toolbox.send(plan, Grant(steps=grants)) for plan, grants in plans.values()]
    return Command(update={"messages": results} if results else None, goto=sends or spec.hooks.round)


async def _close_overtaken(
    spec: AgentSpec, context: NodeContext, state: State, calls: Sequence[OpenCall]
) -> list[Command[Any]]:
    """These calls are not to run any more. Each gets its true result: recorded, unknown, or never run."""
    expired = set()
    for each in calls:
        attempts = await attempts_at(context.ledger, each.key)
        if attempts.count and not attempts.outputs and await checked(spec, context, each, attempts) is None:
            await note_loss(spec, context, state, each.edited(attempts.edited), "unknown before")
        request_id, _ = await latest_version(context, each, attempts)
        request = await context.ledger.get(records.request(request_id))
        if not request or await context.ledger.get(records.resolution(request_id, 0)):
            continue
        if request.is_expired:
            expired.add(each.id)
            await _note_expiry(context, request)
        else:
            await _record(context, request, "overtake")
            report({**_event(request, "decline", "person"), "reason": "A new message came."})
    turn, outputs = last_turn(state["messages"]), []
    for call in turn.open_calls:
        attempts = await attempts_at(context.ledger, turn.key(call))
        if plan := await PlanProgress.load(spec, context, OpenCall(call, turn.key(call), state)):
            outputs += await plan.outputs()
        elif attempts.count or HANDED_OVER in turn.reply.response_metadata:
            outputs += attempts.outputs or [unknown_result(call, attempts.edited)]
        elif call["id"] in expired:
            outputs.append(error_result(call, f"{_SKIPPED} {_EXPIRED}", "declined"))
        else:
            outputs.append(error_result(call, _OVERTAKEN if turn.superseded else _SKIPPED, "declined"))
    results, updates = messages_and_updates(outputs)
    return [
        Command(update={"messages": results}, goto=spec.hooks.start if turn.superseded else spec.hooks.round),
        *updates,
    ]


def _event(request: Request, decision: Any, by: str) -> Decided:
    about = {"id": request.id, "call_id": request.call_id, "tool": request.tool}
    return Decided(type="decision", **about, args=request.args, decision=decision, by=by)
