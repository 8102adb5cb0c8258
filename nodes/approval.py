"""The approval node: the one place where the graph waits for a person, before any effect of the waiting calls."""

from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NotRequired, cast

from langchain.agents.middleware.human_in_the_loop import Action
from langchain_core.messages import ToolCall
from langgraph.types import Command, interrupt
from pydantic import AfterValidator
from typing_extensions import TypedDict

from ..common import compat
from ..common.events import report
from .calls.effects import Attempts, attempts_at, digest, unknown_result
from .calls.plan_progress import PlanProgress
from .spec import AgentSpec, Allow, Ask, Forbid, NodeContext, judge, judge_all
from .state import State, error_result, last_turn, marked, with_ids
from .tools import Grant

Request = dict[str, Any]

_UNCERTAIN = (
    "This call started before and left no result, so it may or may not have taken effect. "
    "Approve to run it again; reject to tell the model that its outcome is unknown."
)
_RAN_BEFORE = (
    "This call already ran: on another branch of the thread, or past its time limit. "
    "Approve to run it again; reject to keep its result."
)


class Decision(TypedDict):
    # `later` leaves its request pending while the others go on.
    type: Literal["approve", "edit", "reject", "respond", "later"]
    message: NotRequired[str | None]
    edited_action: NotRequired[Action]


class Answer(TypedDict):
    decisions: list[Decision]


@dataclass(frozen=True)
class _Waiting:
    """An open call, or a step that a plan cannot get past."""

    call: ToolCall
    key: str
    state: State
    plan: ToolCall | None = None

    def edited(self, edit: Mapping[str, Any] | None) -> ToolCall:
        return cast(ToolCall, {**self.call, **(edit or {})})


async def seek_approval(
    setup: AgentSpec, step: NodeContext, state: State
) -> Command[Literal["tools", "plan", "model"]]:
    waiting = {each.call["id"]: each async for each in _waiting(setup, step, state)}
    # This node runs again from its top when the answer comes. The answer must meet exactly what was asked, even if a
    # file or a rule has changed since, so the first visit's review is the one that counts.
    place = f"pause/{step.runtime.execution_info and step.runtime.execution_info.task_id}"
    review = await step.ledger.get(place) or await step.ledger.keep(place, await _review(setup, step, waiting.values()))
    requests: list[Request] = review["requests"]

    decisions: list[Decision] = []
    if requests:
        # Checked before it is stored: a bad answer that was stored would block the pause for good.
        checked = Annotated[Answer, AfterValidator(lambda answer: check_answer(setup, requests, answer))]
        decisions = interrupt(_pause(setup, requests), response_schema=cast(type[Answer], checked))["decisions"]

    grants: dict[str | None, Grant] = dict(review["settled"])
    for request, decision in zip(requests, decisions, strict=True):
        if decision["type"] != "later":
            named = {name: request[name] for name in ("id", "call_id", "tool", "args")}
            report("decision", **named, decision=decision["type"], by="person")
            if grant := await _grant(setup, step, waiting[request["call_id"]], request, decision):
                grants[request["call_id"]] = grant
    return _onward(setup, [(each, grants[call_id]) for call_id, each in waiting.items() if call_id in grants])


async def _waiting(setup: AgentSpec, step: NodeContext, state: State) -> AsyncIterator[_Waiting]:
    turn = last_turn(state["messages"])
    for call in turn.open_calls:
        plan = await PlanProgress.load(setup, step, turn.key(call), call)
        if plan and (ready := plan.ready()):
            for each in ready:
                yield _Waiting(await plan.call_of(each), plan.key_of(each), plan.seen_in(state), call)
        else:
            yield _Waiting(call, turn.key(call), state)


async def _review(setup: AgentSpec, step: NodeContext, waiting: Collection[_Waiting]) -> dict[str, Any]:
    """Sort the calls into those that the gate settles, one way or the other, and those that need a person."""
    review: dict[str, Any] = {"settled": {}, "requests": []}
    tried = [await attempts_at(step.ledger, each.key) for each in waiting]
    versions = [await _latest_version(step, each, attempts) for each, attempts in zip(waiting, tried, strict=True)]
    cases = [(each.edited(edited), each.state) for each, (_, edited) in zip(waiting, versions, strict=True)]
    verdicts = await judge_all(setup, step, cases)
    for attempts, (request_id, edited), (call, _), verdict in zip(tried, versions, cases, verdicts, strict=True):
        if attempts.count and not isinstance(verdict, Forbid):
            asked = verdict if isinstance(verdict, Ask) else Ask("", seal=verdict.seal if verdict else "")
            verdict = replace(
                asked, description=_RAN_BEFORE if attempts.outputs else _UNCERTAIN, kind="uncertain", rule=None
            )
        if isinstance(verdict, Allow):
            verdict = await _doubt(step, verdict, f"doubt/{request_id}") or verdict
        if not isinstance(verdict, Ask):
            review["settled"][call["id"]] = {"edited": edited, **_settled(call, verdict)}
            continue
        request = {
            "id": request_id,
            "call_id": call["id"],
            "tool": call["name"],
            "args": call["args"],
            **vars(verdict),
        }
        request |= {"attempt": attempts.count, "edited": edited, "had_result": attempts.outputs is not None}
        # A request that is put off and asked again keeps the preview that the person saw.
        place = f"request/{request_id}"
        review["requests"].append(await step.ledger.get(place) or await step.ledger.keep(place, request))
    return review


async def _latest_version(
    step: NodeContext, waiting: _Waiting, attempts: Attempts
) -> tuple[str, dict[str, Any] | None]:
    """The id of the call's request, and the person's edit that it is about."""
    edited = attempts.edited
    call = waiting.edited(edited)
    request_id = digest(step.ledger.thread_id, waiting.key, attempts.count, call["name"], call["args"])[:10]
    while later := await step.ledger.get(f"edit/{request_id}"):
        request_id, edited = digest(request_id, later)[:10], later
    return request_id, edited


async def _doubt(step: NodeContext, permit: Allow, place: str) -> Ask | None:
    """A doubt stands until a person settles it. Another check at each pause costs a model call, and might pass."""
    if not permit.check:
        return None
    if raised := await step.ledger.get(place):
        return Ask(**raised)
    if doubt := await permit.check(step):
        await step.ledger.add(place, vars(doubt))
    return doubt


def _settled(call: ToolCall, verdict: Ask | Forbid | Allow | None) -> Grant:
    if not isinstance(verdict, Forbid):
        return {"seal": verdict.seal} if verdict else {}
    named = {"id": call["id"], "call_id": call["id"], "tool": call["name"], "args": call["args"]}
    report("decision", **named, decision="forbid", by="policy", reason=verdict.reason)
    return {"result": error_result(call, verdict.reason, verdict.outcome)}


async def _grant(
    setup: AgentSpec, step: NodeContext, waiting: _Waiting, request: Request, decision: Decision
) -> Grant | None:
    """None if the person must be asked again."""
    call, is_uncertain = waiting.call, request["kind"] == "uncertain"
    if is_uncertain and (decision["type"] == "reject" or not request["had_result"]):
        # A result that the person chose to keep, or that has come in since they were asked, is taken up.
        attempts = await attempts_at(step.ledger, waiting.key)
        if attempts.outputs:
            return {"attempt": attempts.count - 1, "edited": attempts.edited}
    if decision["type"] == "approve":
        return {"approved": True, **{name: request[name] for name in ("attempt", "edited", "seal")}}
    if decision["type"] == "edit" and (edited := decision.get("edited_action")):
        # The person has approved their own edit, but a rule can still forbid it, and it needs a seal of its own.
        verdict = await judge(setup, step, waiting.edited(edited), waiting.state)
        grant = {"attempt": request["attempt"], "edited": edited, **_settled(call, verdict)}
        if not isinstance(verdict, Ask) or not verdict.overwrites:
            return grant
        if verdict.overwrites == request.get("overwrites"):
            # The file that they saw, which must still be as they saw it.
            return {**grant, "approved": True, "seal": request["seal"]}
        await step.ledger.add(f"edit/{request['id']}", edited)
        return None
    if decision["type"] == "reject" and is_uncertain:
        reason = f" The user chose not to run it again: {why}" if (why := decision.get("message")) else ""
        return {"result": unknown_result(call, request["edited"], reason)}
    result = compat.answer_message(call, cast(Any, decision))
    return {"result": with_ids(marked(result, outcome="declined") if decision["type"] == "reject" else result)[0]}


def _onward(setup: AgentSpec, granted: list[tuple[_Waiting, Grant]]) -> Command[Any]:
    results, sends, plans = [], [], {}
    for each, grant in granted:
        if each.plan:
            plans.setdefault(each.plan["id"], (each.plan, {}))[1][each.call["id"]] = grant
        elif "result" in grant:
            results.append(grant["result"])
        else:
            sends.append(setup.toolbox.send(each.call, grant))
    sends += [setup.toolbox.send(plan, {"steps": grants}) for plan, grants in plans.values()]
    return Command(update={"messages": results} if results else None, goto=sends or "model")


def _pause(setup: AgentSpec, requests: list[Request]) -> dict[str, Any]:
    """In the shape of LangChain's `HumanInTheLoopMiddleware`, which chat interfaces know how to draw."""
    actions = [
        {
            "name": request["tool"],
            "args": request["args"],
            "description": "\n\n".join(filter(None, [request["description"], request["preview"]])),
            **({"kind": request["kind"]} if request["kind"] != "approval" else {}),
            **(_details(request) if setup.detailed_pauses else {}),
        }
        for request in requests
    ]
    configs = [{"action_name": request["tool"], "allowed_decisions": list(request["allowed"])} for request in requests]
    return {"action_requests": actions, "review_configs": configs}


def _details(request: Request) -> dict[str, Any]:
    named = {name: request[name] for name in ("id", "call_id", "preview")}
    return {**named, "reason": request["description"], "is_diff": request.get("is_diff", False)}


def check_answer(setup: AgentSpec, requests: list[Request], answer: Answer) -> Answer:
    if len(answer["decisions"]) != len(requests):
        raise ValueError(f"{len(requests)} calls are waiting, but the answer has {len(answer['decisions'])} decisions")
    for request, decision in zip(requests, answer["decisions"], strict=True):
        if decision["type"] not in (*request["allowed"], "later"):
            raise ValueError(f"{request['tool']} takes {' or '.join(request['allowed'])}, not {decision['type']}")
        if decision["type"] == "respond" and decision.get("message") is None:
            raise ValueError("a respond decision needs a message")
        if decision["type"] == "edit":
            if "edited_action" not in decision:
                raise ValueError("an edit decision needs an edited_action, with a name and args")
            edited = cast(ToolCall, decision["edited_action"])
            # A tool passes over an argument that it does not know, so a mistyped edit would run the call unchanged.
            if unknown := setup.toolbox.unknown_arguments(edited) - request["args"].keys():
                known = ", ".join(setup.toolbox.by_name[edited["name"]].args)
                raise ValueError(f"{edited['name']} has no argument {min(unknown)!r}; it has {known or 'none'}")
            if problem := setup.toolbox.problem_with(edited):
                raise ValueError(
                    problem.removeprefix("Error: ").removesuffix(" Fix them and call it again.").rstrip(".")
                )
    return answer
