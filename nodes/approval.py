"""The approval node: the one place where the graph waits for a person, before any effect of the waiting calls."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal, NotRequired, cast

from langchain.agents.middleware.human_in_the_loop import Action
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import Command, Send, interrupt
from pydantic import AfterValidator
from typing_extensions import TypedDict

from ..common.progress import report
from . import stock
from .effects import OUTCOME_UNKNOWN, attempts_at, digest
from .setup import Ask, Permit, Refuse, Setup, Step, judge
from .state import State, Turn, error_result, last_turn, with_ids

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


async def seek_approval(setup: Setup, step: Step, state: State) -> Command[Literal["tools", "model"]]:
    turn = last_turn(state["messages"])
    # This node runs again from its top when the answer comes. The answer must meet exactly what was asked, even if a
    # file or a rule has changed since, so the first visit's review is the one that counts.
    place = f"pause/{step.runtime.execution_info and step.runtime.execution_info.task_id}"
    review = await step.ledger.get(place) or await step.ledger.keep(place, await _review(setup, step, turn, state))
    requests: list[Request] = review["requests"]

    decisions: list[Decision] = []
    if requests:
        # Checked before it is stored: a bad answer that was stored would block the pause for good.
        checked = Annotated[Answer, AfterValidator(lambda answer: _check(setup, requests, answer))]
        decisions = interrupt(_pause(requests), response_schema=cast(type[Answer], checked))["decisions"]

    calls = {call["id"]: call for call in turn.open_calls}
    results = [error_result(calls[call_id], reason) for call_id, reason in review["refused"].items()]
    granted: dict[str | None, dict[str, Any]] = dict(review["free"])
    for request, decision in zip(requests, decisions, strict=True):
        if decision["type"] == "later":
            continue
        call = calls[request["call_id"]]
        report(
            "decision",
            id=request["id"],
            tool=request["tool"],
            args=request["args"],
            decision=decision["type"],
            by="person",
        )
        if recorded := await _recorded_result(step, turn.key(call), request, decision):
            granted[call["id"]] = recorded
        elif decision["type"] == "approve":
            granted[call["id"]] = {name: request[name] for name in ("attempt", "edited", "seal")}
        elif decision["type"] == "edit" and (edited := decision.get("edited_action")):
            # The person has approved their own edit, but a rule can still forbid it, and it needs a seal of its own.
            verdict = await judge(setup, step, cast(ToolCall, {**call, **edited}), state)
            if isinstance(verdict, Refuse):
                results.append(error_result(call, verdict.reason))
            else:
                granted[call["id"]] = {
                    "attempt": request["attempt"],
                    "edited": edited,
                    "seal": verdict.seal if verdict else "",
                }
        else:
            results.append(_result_instead(call, request, decision))
    sends = [
        Send("tools", [{**call, "grant": granted[call_id]}]) for call_id, call in calls.items() if call_id in granted
    ]
    return Command(update={"messages": with_ids(results)} if results else None, goto=sends or "model")


async def _review(setup: Setup, step: Step, turn: Turn, state: State) -> dict[str, Any]:
    """Sort the open calls into those that are free to run, refused, and waiting for a person."""
    review: dict[str, Any] = {"free": {}, "refused": {}, "requests": []}
    for call in turn.open_calls:
        key = turn.key(call)
        attempts = await attempts_at(step.ledger, key)
        shown = cast(ToolCall, {**call, **(attempts.edited or {})})
        verdict = await judge(setup, step, shown, state)
        if attempts.count and not isinstance(verdict, Refuse):
            description = _RAN_BEFORE if attempts.outputs else _UNCERTAIN
            asked = verdict if isinstance(verdict, Ask) else Ask("", seal=verdict.seal if verdict else "")
            verdict = replace(asked, description=description, kind="uncertain", rule=None)
        if isinstance(verdict, Permit) and verdict.check:
            verdict = await verdict.check(step) or verdict
        if isinstance(verdict, Ask):
            request_id = digest(step.ledger.thread_id, key, attempts.count, shown["name"], shown["args"])[:10]
            request = {"id": request_id, "call_id": call["id"], "tool": shown["name"], "args": shown["args"]}
            request |= {**asdict(verdict), "attempt": attempts.count, "edited": attempts.edited}
            request["had_result"] = attempts.outputs is not None
            # A request that is put off and asked again keeps the preview that the person saw.
            review["requests"].append(await step.ledger.keep(f"request/{request_id}", request))
        elif isinstance(verdict, Refuse):
            review["refused"][call["id"]] = verdict.reason
            report(
                "decision",
                id=call["id"],
                tool=call["name"],
                args=call["args"],
                decision="forbid",
                by="policy",
                reason=verdict.reason,
            )
        else:
            review["free"][call["id"]] = {"seal": verdict.seal} if verdict else {}
    return review


def _pause(requests: list[Request]) -> dict[str, Any]:
    """In the shape of LangChain's `HumanInTheLoopMiddleware`, which chat interfaces know how to draw."""
    actions = [
        {
            "name": request["tool"],
            "args": request["args"],
            "description": "\n\n".join(filter(None, [request["description"], request["preview"]])),
            **({"kind": request["kind"]} if request["kind"] != "approval" else {}),
        }
        for request in requests
    ]
    configs = [{"action_name": request["tool"], "allowed_decisions": list(request["allowed"])} for request in requests]
    return {"action_requests": actions, "review_configs": configs}


def _check(setup: Setup, requests: list[Request], answer: Answer) -> Answer:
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
            if problem := setup.toolbox.problem_with(cast(ToolCall, decision["edited_action"])):
                raise ValueError(
                    problem.removeprefix("Error: ").removesuffix(" Fix them and call it again.").rstrip(".")
                )
    return answer


async def _recorded_result(step: Step, key: str, request: Request, decision: Decision) -> dict[str, Any] | None:
    """A grant to take up a result that the person chose to keep, or that has come in since they were asked."""
    if request["kind"] == "uncertain" and (decision["type"] == "reject" or not request["had_result"]):
        attempts = await attempts_at(step.ledger, key)
        if attempts.outputs:
            return {"attempt": attempts.count - 1, "edited": attempts.edited}
    return None


def _result_instead(call: ToolCall, request: Request, decision: Decision) -> ToolMessage:
    if decision["type"] == "reject" and request["kind"] == "uncertain":
        reason = f" The user chose not to run it again: {decision['message']}" if decision.get("message") else ""  # pyright: ignore[reportTypedDictNotRequiredAccess]
        return error_result(call, OUTCOME_UNKNOWN + reason)
    return stock.answer_message(call, decision)  # pyright: ignore[reportArgumentType]
