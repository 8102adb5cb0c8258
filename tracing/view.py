"""A stored trace as plain data: its spans made whole from the history, with prices and totals."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ..checkpoints.spans import Span
from ..checkpoints.transcript import text_of
from ..models.prices import cost

TraceEntry = dict[str, Any]

_NO_TOKENS = {"input": 0, "output": 0, "cached": 0}
_DEFAULTS: dict[str, TraceEntry] = {
    "model": {"purpose": None, "server": None, "first_token_seconds": None, "retries": (), "error": None},
    "tool": {"result": None},
    "decision": {"request": None, "reason": None, "waited_seconds": None},
}


class _History:
    """Read only if a span needs it."""

    def __init__(self, read: Callable[[], list[Any]]) -> None:
        self._read = read

    @cached_property
    def _messages(self) -> list[Any]:
        return self._read()

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return {call["id"]: call["args"] for each in self._messages for call in getattr(each, "tool_calls", ())}

    @cached_property
    def results(self) -> dict[str, str]:
        return {each.tool_call_id: text_of(each) for each in self._messages if hasattr(each, "tool_call_id")}


def trace_of(
    thread_id: str, spans: list[Span], messages: Callable[[], list[Any]], *, is_running: bool
) -> dict[str, Any]:
    history = _History(messages)
    entries = [_entry(span, history) for span in spans]
    asked = {entry["request"]: entry["start"] for entry in entries if entry.get("decision") == "ask"}
    for entry in entries:
        if entry.get("by") == "person" and entry["request"] in asked:
            entry["waited_seconds"] = max(entry["start"] - asked[entry["request"]], 0.0)
    for entry in reversed(entries if is_running else ()):
        if entry.get("status") == "unfinished":
            entry["status"] = "running"
        if entry["kind"] == "model" and not entry["purpose"]:
            break
    return {"thread_id": thread_id, "entries": entries, "totals": totals_of(entries)}


def totals_of(entries: list[TraceEntry]) -> dict[str, Any]:
    models, tools, decisions = ([each for each in entries if each["kind"] == kind] for kind in _DEFAULTS)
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
        "tokens": {name: sum(each["tokens"][name] for each in models) for name in _NO_TOKENS},
        "cost": sum(costs) if costs else None,
        "unpriced_calls": sum(each["cost"] is None and each["status"] == "success" for each in models),
    }


def _entry(span: Span, history: _History) -> TraceEntry:
    entry: TraceEntry = {
        "kind": span.kind,
        "name": span.name,
        "start": float(span.start),
        "seconds": span.seconds or 0.0,
    }
    entry |= {"tokens": dict(_NO_TOKENS), **_DEFAULTS[span.kind], **span.details}
    if span.seconds is None:
        entry["status"] = "unfinished"
    if span.kind == "model":
        price = cost(entry["server"], span.name, entry["tokens"], span.start)
        return entry | {"retries": list(entry["retries"]), "cost": price}
    if "args" in entry:
        entry["args"] = _parsed(entry["args"])
    if start := entry.pop("args_start", None):
        entry["args"] = history.arguments.get(entry["call_id"], f"{start}…")
    if start := entry.pop("result_start", None):
        whole = history.results.get(entry["call_id"], "")
        entry["result"] = whole if whole.startswith(start) else f"{start}…"
    if entry.get("decision") == "reject" and (told := history.results.get(entry["call_id"])):
        from ..policy.redaction.masking import mask_secrets

        entry["reason"] = mask_secrets(told)
    return entry


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        # A mask took some of its punctuation.
        return text


def _interval(entry: TraceEntry) -> tuple[float, float]:
    return entry["start"], entry["seconds"]


def _covered(intervals: Iterable[tuple[float, float]]) -> float:
    """The time on the clock, so that calls that overlap count once."""
    total = reached = 0.0
    for start, seconds in sorted(intervals):
        total += max(start + seconds - max(start, reached), 0)
        reached = max(reached, start + seconds)
    return total
