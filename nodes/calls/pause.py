"""A pause and its answer, in the shapes of LangChain's `HumanInTheLoopMiddleware`, which chat interfaces can draw."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, cast

from langchain.agents.middleware.human_in_the_loop import Action
from langchain_core.messages import ToolCall
from pydantic import ValidationError
from typing_extensions import TypedDict

from ...checkpoints.records import Request
from ...common.errors import RefusedAnswer
from ...common.text import moment
from .toolbox import Toolbox

_DETAILS = ("id", "call_id", "preview", "is_diff", "cause", "subject", "created")


class Decision(TypedDict):
    # `later` leaves its request pending while the others go on.
    type: Literal["approve", "edit", "reject", "respond", "later"]
    message: NotRequired[str | None]
    edited_action: NotRequired[Action]


class Answer(TypedDict):
    decisions: list[Decision]


class Pause(TypedDict):
    action_requests: list[dict[str, Any]]
    review_configs: list[dict[str, Any]]


def pause_for(requests: Sequence[Request], is_detailed: bool) -> Pause:
    pause = Pause(action_requests=[], review_configs=[])
    for request in requests:
        description = "\n\n".join(filter(None, [request.description, request.preview]))
        action = {"name": request.tool, "args": request.args, "description": description}
        if request.kind != "approval":
            action["kind"] = request.kind
        if request.deadline:
            action["deadline"] = moment(request.deadline)
        if is_detailed:
            action |= {"reason": request.description, **{name: getattr(request, name) for name in _DETAILS}}
        pause["action_requests"].append(action)
        pause["review_configs"].append({"action_name": request.tool, "allowed_decisions": list(request.allowed)})
    return pause


def requests_in(pause: Pause) -> list[Request]:
    """As much of each as `check_answer` needs."""
    return [
        Request(
            id="", call_id="", description="", tool=each["name"], args=each["args"], allowed=how["allowed_decisions"]
        )
        for each, how in zip(pause["action_requests"], pause["review_configs"], strict=True)
    ]


def check_answer(toolbox: Toolbox, requests: Sequence[Request], answer: Answer) -> Answer:
    """Raises `ValueError` with what is wrong."""
    if len(answer["decisions"]) != len(requests):
        raise ValueError(f"{len(requests)} calls are waiting, but the answer has {len(answer['decisions'])} decisions")
    for request, decision in zip(requests, answer["decisions"], strict=True):
        if decision["type"] not in (*request.allowed, "later"):
            raise ValueError(f"{request.tool} takes {' or '.join(request.allowed)}, not {decision['type']}")
        if decision["type"] == "respond" and decision.get("message") is None:
            raise ValueError("a respond decision needs a message")
        if decision["type"] == "edit":
            if "edited_action" not in decision:
                raise ValueError("an edit decision needs an edited_action, with a name and args")
            edited = cast(ToolCall, decision["edited_action"])
            # A tool passes over an argument that it does not know, so a mistyped edit would run the call unchanged.
            if unknown := toolbox.unknown_arguments(edited) - request.args.keys():
                known = ", ".join(toolbox.by_name[edited["name"]].args)
                raise ValueError(f"{edited['name']} has no argument {min(unknown)!r}; it has {known or 'none'}")
            if problem := toolbox.problem_with(edited):
                raise ValueError(problem)
    return answer


def refusal_for(error: ValidationError) -> RefusedAnswer:
    faults = "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ").removeprefix("Value error, ")
        for fault in error.errors()
    )
    if any(not fault["loc"] and fault["type"] != "value_error" for fault in error.errors()):
        faults += ', such as {"decisions": [{"type": "approve"}]}'
    return RefusedAnswer(f"The answer was refused, and the request is still pending: {faults}.")
