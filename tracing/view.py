"""A stored trace as plain data: its spans, completed from the history, with prices and totals."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict, cast

from ..checkpoints.spans import RetryDetails, Span
from ..checkpoints.transcript import text_of
from ..common.events import Arguments, Tokens
from ..models.prices import cost

if TYPE_CHECKING:
    from langchain_core.messages import AnyMessage

ReadMessages = Callable[[], Sequence["AnyMessage"]]


class _Timed(TypedDict):
    """docs/traces.md explains the fields of entries and totals."""

    name: str
    start: float
    seconds: float
    tokens: Tokens


class ModelEntry(_Timed):
    kind: Literal["model"]
    status: str
    error: str | None
    purpose: str | None
    server: str | None
    requested: NotRequired[str]
    first_token_seconds: float | None
    retries: list[RetryDetails]
    cost: float | None


class ToolEntry(_Timed):
    kind: Literal["tool"]
    status: str
    call_id: str
    # Text, if they were cut or masking broke their JSON.
    args: Arguments | str
    result: str | None


class DecisionEntry(_Timed):
    kind: Literal["decision"]
    call_id: str
    args: NotRequired[Arguments | str]
    decision: str
    by: str
    user: str | None
    interface: str | None
    request: str | None
    reason: str | None
    waited_seconds: float | None


TraceEntry = ModelEntry | ToolEntry | DecisionEntry


class Totals(TypedDict):
    seconds: float
    model_seconds: float
    tool_seconds: float
    waited_seconds: float
    model_calls: int
    tool_calls: int
    decisions: int
    retries: int
    tokens: Tokens
    cost: float | None
    unpriced_calls: int


class Trace(TypedDict):
    thread_id: str
    entries: list[TraceEntry]
    totals: Totals


# A span stores only the fields that have a value.
_DEFAULTS: dict[str, dict[str, None]] = {
    "model": dict.fromkeys(["purpose", "server", "first_token_seconds", "error"]),
    "tool": dict.fromkeys(["result"]),
    "decision": dict.fromkeys(["user", "interface", "request", "reason", "waited_seconds"]),
}


class _History:
    """The thread's arguments and results by call id. The messages are read only if a span needs them."""

    def __init__(self, read: ReadMessages) -> None:
        self._read = read

    @cached_property
    def _messages(self) -> Sequence["AnyMessage"]:
        return self._read()

    @cached_property
    def arguments(self) -> dict[str, Arguments]:
        return {call["id"]: call["args"] for each in self._messages for call in getattr(each, "tool_calls", ())}

    @cached_property
    def results(self) -> dict[str, str]:
        return {call_id: text_of(each) for each in self._messages if (call_id := getattr(each, "tool_call_id", None))}


def trace_of(thread_id: str, spans: list[Span], messages: ReadMessages, *, is_running: bool) -> Trace:
    history = _History(messages)
    entries = [_entry(span, history) for span in spans]
    decisions = [each for each in entries if each["kind"] == "decision"]
    asked = {each["request"]: each["start"] for each in decisions if each["decision"] == "ask"}
    for each in decisions:
        if each["by"] == "person" and each["request"] in asked:
            each["waited_seconds"] = max(each["start"] - asked[each["request"]], 0.0)
    # In a live run, the spans of the current turn that have no end are running, and were not killed.
    for entry in reversed(entries if is_running else ()):
        if entry["kind"] != "decision" and entry["status"] == "unfinished":
            entry["status"] = "running"
        if entry["kind"] == "model" and not entry["purpose"]:
            break
    return {"thread_id": thread_id, "entries": entries, "totals": totals_of(entries)}


def totals_of(entries: list[TraceEntry]) -> Totals:
    models = [each for each in entries if each["kind"] == "model"]
    tools = [each for each in entries if each["kind"] == "tool"]
    decisions = [each for each in entries if each["kind"] == "decision"]
    costs = [each["cost"] for each in models if each["cost"] is not None]
    waits = [(each["start"] - wait, wait) for each in decisions if (wait := each["waited_seconds"])]
    return {
        "seconds": _covered(map(_interval, entries)),
        "model_seconds": _covered(map(_interval, models)),
        "tool_seconds": _covered(map(_interval, tools)),
        "waited_seconds": _covered(waits),
        "model_calls": len(models),
        "tool_calls": len(tools),
        "decisions": len(decisions),
        "retries": sum(len(each["retries"]) for each in models),
        "tokens": Tokens(**{name: sum(each["tokens"][name] for each in models) for name in Tokens.__annotations__}),
        "cost": sum(costs) if costs else None,
        "unpriced_calls": sum(each["cost"] is None and each["status"] == "success" for each in models),
    }


def _entry(span: Span, history: _History) -> TraceEntry:
    details, call_id = span.details, span.details.get("call_id", "")
    tokens = details.get("tokens", Tokens(input=0, output=0, cached=0))
    entry: dict[str, object] = {"kind": span.kind, "name": span.name, "start": float(span.start)}
    entry |= {"seconds": span.seconds or 0.0, "tokens": tokens, **_DEFAULTS[span.kind], **details}
    if span.seconds is None:
        entry["status"] = "unfinished"
    if span.kind == "model":
        entry["retries"] = details.get("retries", [])
        entry["cost"] = cost(details.get("server"), span.name, tokens, span.start)
    if "args" in details:
        entry["args"] = _parsed(details["args"])
    if start := entry.pop("args_start", None):
        entry["args"] = history.arguments.get(call_id, f"{start}…")
    if start := entry.pop("result_start", None):
        whole = history.results.get(call_id, "")
        entry["result"] = whole if whole.startswith(str(start)) else f"{start}…"
    if details.get("decision") == "reject" and (told := history.results.get(call_id)):
        from ..policy.redaction.masking import mask_secrets

        entry["reason"] = mask_secrets(told)
    return cast(TraceEntry, entry)


def _parsed(text: str) -> Arguments | str:
    try:
        return json.loads(text)
    except ValueError:
        # Masking a secret removed some of the JSON's punctuation.
        return text


def _interval(entry: TraceEntry) -> tuple[float, float]:
    return entry["start"], entry["seconds"]


def _covered(intervals: Iterable[tuple[float, float]]) -> float:
    """Wall-clock seconds: calls that overlap count once."""
    total = reached = 0.0
    for start, seconds in sorted(intervals):
        total += max(start + seconds - max(start, reached), 0)
        reached = max(reached, start + seconds)
    return total
