"""The events of a run, and the way from wherever they happen to whoever listens. With no listener they cost nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

# What a model gave a tool. Each tool has its own schema.
Arguments = dict[str, Any]
# What is known of a call. It is `unknown` if it started and left no result.
Outcome = Literal["pending", "done", "failed", "declined", "unknown", "skipped"]


class Tokens(TypedDict):
    input: int
    output: int
    cached: int


@dataclass
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    total_tokens: int = 0

    def add(self, other: "Usage") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class ThreadKnown(TypedDict):
    type: Literal["thread"]
    thread_id: str


class ModelStart(TypedDict):
    type: Literal["model_start"]
    # Of a call that is not the agent speaking, such as "summary".
    purpose: NotRequired[str]


class Text(TypedDict):
    """`printed` is what a user's tool wrote to stdout."""

    type: Literal["text", "reasoning", "notice", "printed"]
    text: str


class Retry(TypedDict):
    type: Literal["retry"]
    attempt: int
    seconds: float
    reason: str
    is_fallback: bool


class ModelEnd(TypedDict):
    type: Literal["model_end"]
    model: str | None
    purpose: str | None
    # With calls, the reply's text was progress and not the answer.
    calls: int
    seconds: float
    first_token_seconds: float | None
    tokens: Tokens


class _OfCall(TypedDict):
    id: str
    tool: str
    args: Arguments


class Decided(_OfCall):
    """`id` is the request's if there is one, and otherwise the call's."""

    type: Literal["decision"]
    call_id: str
    decision: Literal["allow", "forbid", "ask", "decline", "approve", "edit", "reject", "respond"]
    by: str
    # For a person's decision: who made it, and through which interface.
    user: NotRequired[str]
    interface: NotRequired[str]
    reason: NotRequired[str]


class ToolStart(_OfCall):
    type: Literal["tool_start"]


class ToolOutput(TypedDict):
    type: Literal["tool_output"]
    id: str
    text: str


class ToolEnd(_OfCall):
    type: Literal["tool_end"]
    status: Literal["success", "error", "uncertain"]
    outcome: Outcome
    seconds: float
    result: str
    is_partial: bool


class PlanRow(TypedDict):
    id: str
    tool: str
    status: Outcome | Literal["running", "waiting"]


class PlanUpdate(TypedDict):
    type: Literal["plan"]
    id: str
    steps: list[PlanRow]


class Compacted(TypedDict):
    type: Literal["compacted"]
    tokens_before: int
    tokens_after: int


class LimitReached(TypedDict):
    type: Literal["limit"]


Event = (
    ThreadKnown
    | ModelStart
    | Text
    | Retry
    | ModelEnd
    | Decided
    | ToolStart
    | ToolOutput
    | ToolEnd
    | PlanUpdate
    | Compacted
    | LimitReached
)
Listener = Callable[[Event], None]

_listener: ContextVar[Listener | None] = ContextVar("pawl_listener", default=None)


def report(event: Event) -> None:
    if listener := _listener.get():
        listener(event)


def notice(text: str) -> None:
    """Tell the person something that does not stop the run."""
    report({"type": "notice", "text": text})


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send every event of this block, and of the threads and tasks that inherit its context, to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
