"""Records a run as spans in its thread's trace. Nothing that goes wrong here reaches the run."""

import json
import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, wraps
from typing import Concatenate, ParamSpec

from ..checkpoints.spans import Kind, Span, SpanDetails, SpanStore
from ..common.events import Arguments, Decided, Event, ModelEnd, Retry, ToolEnd, ToolStart
from ..common.text import well_formed
from .otel import Export, export_of

P = ParamSpec("P")

# Of longer arguments and results only the start is kept here: the history has the whole.
SHORT_CHARS = 120
_REASON_CHARS = 500

logger = logging.getLogger(__name__)


def _guarded(method: Callable[Concatenate["Recorder", P], None]) -> Callable[Concatenate["Recorder", P], None]:
    """Runs the method under the lock and swallows its errors; in the writer thread if the store is slow."""

    @wraps(method)
    def guarded(self: "Recorder", *args: P.args, **kwargs: P.kwargs) -> None:
        work = partial(self._locked, partial(method, self, *args, **kwargs), time.time())
        self._writer.submit(copy_context().run, work) if self._writer else work()

    return guarded


class Recorder:
    def __init__(self, thread_id: str, spans: SpanStore, mask: Callable[[str], str]) -> None:
        self._spans, self._mask = spans, mask
        self._writer = ThreadPoolExecutor(1) if spans.is_slow else None
        self._lock, self._now, self._is_closed = threading.Lock(), 0.0, False
        self._export: Export | None = None
        self._number = 0
        self._running: dict[Hashable, Span] = {}
        self._unstored: list[Span] = []
        # For the latest turn, even if an earlier run began it: each call's last decision, and the calls that started.
        self._decided: dict[str, str] = {}
        self._started: set[str] = set()
        self._open(thread_id)

    def _locked(self, work: Callable[[], None], now: float) -> None:
        with self._lock:
            self._now = now
            try:
                if not self._is_closed:
                    work()
            except Exception:
                logger.info("A span was not recorded.", exc_info=True)

    @_guarded
    def _open(self, thread_id: str) -> None:
        # If the earlier spans cannot be read, new ones would take their numbers.
        self._is_closed = True
        for span in self._spans.of_last_turn():
            self._number, call_id = span.number, span.details.get("call_id", "")
            if span.kind == "tool":
                self._started.add(call_id)
            elif span.kind == "decision":
                self._note_decision(span.details)
        self._is_closed, self._export = False, export_of(thread_id, self._now)

    @_guarded
    def close(self, failure: str | None) -> None:
        self._is_closed = True
        try:
            for key in list(self._running):
                self._end(key, {"status": "interrupted"})
            self._store()
        finally:
            if self._export:
                self._export.close(self._now, failure)

    def take(self, event: Event) -> None:
        match event["type"]:
            case "retry":
                self._retry(event)
            case "decision":
                self._decision(event)
            case "tool_start":
                self._tool_start(event)
            case "tool_end":
                self._tool_end(event)

    @_guarded
    def model_start(self, key: Hashable, model: str, purpose: str | None, server: str) -> None:
        details: SpanDetails = {"purpose": purpose} if purpose else {}
        self._begin(key, self._new("model", model, {**details, "server": server} if server else details))

    @_guarded
    def model_end(self, key: Hashable, event: ModelEnd, first_token: float | None) -> None:
        span = self._running[key]
        if event["model"] and event["model"] != span.name:
            span.details["requested"], span.name = span.name, well_formed(event["model"])
        if first_token:
            span.details["first_token_seconds"] = round(first_token - span.start, 6)
        self._end(key, {"status": "success", "tokens": event["tokens"]})

    @_guarded
    def model_error(self, key: Hashable, error: BaseException) -> None:
        status = "error" if isinstance(error, Exception) else "interrupted"
        self._end(key, {"status": status, "error": self._reason(f"{type(error).__name__}: {error}")})

    @_guarded
    def _retry(self, event: Retry) -> None:
        if span := next((span for span in reversed(self._running.values()) if span.kind == "model"), None):
            retries = span.details.setdefault("retries", [])
            retries.append({"reason": self._reason(event["reason"]), "at": self._now, "wait_seconds": event["seconds"]})
            if event["is_fallback"]:
                # Another provider answers, at its own prices.
                span.details.pop("server", None)
            self._spans.put(span)

    @_guarded
    def _tool_start(self, event: ToolStart) -> None:
        call_id = event["id"]
        if call_id not in self._decided:
            # The policy reports a decision only when a rule or a person made it.
            self._decide(event["tool"], {"call_id": call_id, "decision": "allow", "by": "default policy"})
        arguments = self._arguments(event["args"], whole=self._decided[call_id] == "edit")
        self._begin(call_id, self._new("tool", event["tool"], {"call_id": call_id, **arguments}))

    @_guarded
    def _tool_end(self, event: ToolEnd) -> None:
        call_id, result = event["id"], event["result"]
        if event["status"] == "uncertain" and call_id in self._started:
            # The tool did not run again: this run only found the claim of an earlier attempt, which has its own span.
            return self._spans.remove(self._running.pop(call_id))
        # The result was masked before the event was sent.
        kept: SpanDetails = {"result": result} if len(result) <= SHORT_CHARS else {"result_start": result[:SHORT_CHARS]}
        kept["status"] = "error" if event["outcome"] == "failed" else event["status"]
        return self._end(call_id, kept, result)

    @_guarded
    def _decision(self, event: Decided) -> None:
        details: SpanDetails = {
            "call_id": event["call_id"],
            "decision": event["decision"],
            "by": self._mask(event["by"]),
        }
        if event["id"] != event["call_id"]:
            details["request"] = event["id"]
        if "reason" in event:
            details["reason"] = self._reason(event["reason"])
        if "user" in event and "interface" in event:
            details["user"], details["interface"] = event["user"], event["interface"]
        self._decide(
            event["tool"], details if event["decision"] == "allow" else details | self._arguments(event["args"])
        )

    def _decide(self, tool: str, details: SpanDetails) -> None:
        self._note_decision(details)
        self._finish(self._new("decision", tool, details))

    def _note_decision(self, details: SpanDetails) -> None:
        self._decided[details.get("call_id", "")] = details.get("decision", "")
        if details.get("by") == "person":
            self._started.discard(details.get("call_id", ""))

    def _new(self, kind: Kind, name: str, details: SpanDetails) -> Span:
        self._number += 1
        return Span(self._number, kind, well_formed(name), self._now, details=details)

    def _begin(self, key: Hashable, span: Span) -> None:
        # Stored at once, so that it shows even if the process dies in it.
        self._running[key] = span
        self._store(span)

    def _end(self, key: Hashable, details: SpanDetails, whole_result: str | None = None) -> None:
        span = self._running.pop(key)
        span.details |= details
        self._finish(span, whole_result)

    def _finish(self, span: Span, whole_result: str | None = None) -> None:
        span.seconds = max(self._now - span.start, 0.0)
        self._unstored.append(span)
        # With nothing under way, the next span or the end of the run follows at once, and one commit serves both.
        # A tool's end never waits: after a kill, it is what tells a finished effect from an uncertain one.
        if self._running or span.kind == "tool":
            self._store()
        if self._export:
            self._export.send(span, whole_result)

    def _store(self, *more: Span) -> None:
        spans, self._unstored = [*self._unstored, *more], []
        if spans:
            self._spans.put(*spans)

    def _arguments(self, arguments: Arguments, *, whole: bool = False) -> SpanDetails:
        """Long arguments are read from the history later, unless they were edited or hold a secret."""
        text = json.dumps(arguments, ensure_ascii=False, default=str)
        masked = self._mask(text)
        is_kept = whole or masked != text or len(text) <= SHORT_CHARS
        return {"args": masked} if is_kept else {"args_start": text[:SHORT_CHARS]}

    def _reason(self, text: str) -> str:
        return self._mask(text)[:_REASON_CHARS]
