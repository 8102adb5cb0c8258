"""Records a run as spans in its thread's trace. Nothing that goes wrong here reaches the run."""

import json
import logging
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from ..checkpoints.spans import Kind, Span, Spans
from ..checkpoints.threads import Threads
from ..common.events import Event
from ..common.text import well_formed
from .otel import Export, export_of

# Of longer arguments and results only the start is kept here: the history has the whole.
SHORT_CHARS = 120
_REASON_CHARS = 500
_RECORDED = ("call_start", "call_end", "retry", "tool_start", "tool_end", "decision", "open", "close")

logger = logging.getLogger(__name__)


class Recorder:
    """Takes the events of one run, from `open` to `close`. `Relay.recording` is the way to use it."""

    def __init__(self, threads: Threads, thread_id: str, mask: Callable[[str], str], *, offload: bool) -> None:
        self._threads, self._thread_id, self._mask = threads, thread_id, mask
        self._export: Export | None = None
        self._spans = Spans(threads.database, thread_id)
        self._writer = ThreadPoolExecutor(1) if offload else None
        self._number: int | None = None
        self._running: dict[Hashable, Span] = {}
        self._unstored: list[Span] = []
        # Of the calls of the latest turn, in this run or an earlier one: the last decision, and whether it started.
        self._decided: dict[str, Span] = {}
        self._started: set[str] = set()
        self._pending: dict[str, dict[str, Any]] = {}

    def __call__(self, event: Event) -> None:
        if event["type"] not in _RECORDED:
            return
        if self._writer:
            self._writer.submit(copy_context().run, self._take, event, time.time())
        else:
            self._take(event, time.time())

    def _take(self, event: Event, now: float) -> None:
        try:
            if event["type"] == "open":
                # Here, since the first one reads files and an offloading saver's loop refuses that.
                self._export = export_of(self._thread_id, now)
            # Events come from several threads, and the transaction is also their lock.
            with self._threads.database.transaction():
                if self._number is not None or event["type"] == "open":
                    getattr(self, f"_{event['type']}")(event, now)
        except Exception:
            logger.info("A span was not recorded.", exc_info=True)

    def _open(self, event: Event, now: float) -> None:
        earlier = self._spans.of_last_turn()
        self._decided = {span.details["call_id"]: span for span in earlier if span.kind == "decision"}
        for span in earlier:
            if span.kind == "tool":
                self._started.add(span.details["call_id"])
            elif span.details.get("by") == "person":
                self._started.discard(span.details["call_id"])
        self._pending = self._requests()
        self._number = earlier[-1].number if earlier else 0

    def _close(self, event: Event, now: float) -> None:
        try:
            for key in list(self._running):
                self._end(key, now, status="interrupted")
            for request_id, request in self._requests().items():
                if request_id not in self._pending:
                    self._decide_request(request, now, "ask", "policy", reason=self._reason(request["description"]))
            self._store()
        finally:
            self._number = None
            if self._export:
                self._export.close(now, event["error"])

    def _call_start(self, event: Event, now: float) -> None:
        if not event["purpose"]:
            # The agent's model is never asked while a request stands.
            while self._pending:
                self._decide_request(self._pending.popitem()[1], now, "decline", "person", reason="A new message came.")
        details = {name: event[name] for name in ("purpose", "server") if event[name]}
        self._begin(event["id"], self._new("model", event["model"], now, details))

    def _retry(self, event: Event, now: float) -> None:
        if span := next((span for span in reversed(self._running.values()) if span.kind == "model"), None):
            retry = {"reason": self._reason(event["reason"]), "at": now, "wait_seconds": event["seconds"]}
            span.details.setdefault("retries", []).append(retry)
            if "fallback model" in event["reason"]:
                # Another provider answers, at its own prices.
                span.details.pop("server", None)
            self._spans.put(span)

    def _call_end(self, event: Event, now: float) -> None:
        span = self._running[event["id"]]
        if error := event.get("error"):
            status = "error" if isinstance(error, Exception) else "interrupted"
            return self._end(event["id"], now, status=status, error=self._reason(f"{type(error).__name__}: {error}"))
        if event["model"] and event["model"] != span.name:
            span.details["requested"], span.name = span.name, well_formed(event["model"])
        if event["first_token"]:
            span.details["first_token_seconds"] = round(event["first_token"] - span.start, 6)
        return self._end(event["id"], now, status="success", tokens=event["tokens"])

    def _tool_start(self, event: Event, now: float) -> None:
        call_id = event["id"]
        if call_id not in self._decided:
            # The gate speaks only of what a rule or a person had to settle.
            self._decide(call_id, event["tool"], now, "allow", "default policy")
        is_edited = self._decided[call_id].details["decision"] == "edit"
        details = {"call_id": call_id, **self._arguments(event["args"], whole=is_edited)}
        self._begin(call_id, self._new("tool", event["tool"], now, details))

    def _tool_end(self, event: Event, now: float) -> None:
        call_id, result = event["id"], event["result"]
        if event["status"] == "uncertain" and call_id in self._started:
            # Nothing ran now: this visit only found the claim of the one that did.
            return self._spans.remove(self._running.pop(call_id))
        status = "error" if event["outcome"] == "failed" else event["status"]
        # A result comes masked.
        kept = {"result": result} if len(result) <= SHORT_CHARS else {"result_start": result[:SHORT_CHARS]}
        return self._end(call_id, now, {"result": result}, status=status, **kept)

    def _decision(self, event: Event, now: float) -> None:
        call_id, decision, by = event["id"], event["decision"], event["by"]
        if by == "person":
            request = self._pending.pop(call_id, None) or self._threads.record(self._thread_id, f"request/{call_id}")
            self._started.discard(request["call_id"])
            self._decide_request(request, now, decision, by)
        elif decision == "forbid" and self._last_decision(call_id) != decision:
            reason = self._reason(event["reason"].removeprefix("Error: "))
            self._decide(call_id, event["tool"], now, decision, by, reason=reason, **self._arguments(event["args"]))
        elif call_id not in self._decided:
            # Only the first time: a call is judged again at each visit to the approval node.
            self._decide(call_id, event["tool"], now, decision, self._mask(by))

    def _last_decision(self, call_id: str) -> str | None:
        return self._decided[call_id].details["decision"] if call_id in self._decided else None

    def _decide_request(self, request: dict[str, Any], now: float, decision: str, by: str, **more: Any) -> None:
        more |= {"request": request["id"], **self._arguments(request["args"])}
        self._decide(request["call_id"], request["tool"], now, decision, by, **more)

    def _decide(self, call_id: str, tool: str, now: float, decision: str, by: str, **more: Any) -> None:
        details = {"call_id": call_id, "decision": decision, "by": by, **more}
        span = self._decided[call_id] = self._new("decision", tool, now, details)
        self._finish(span, now, {})

    def _new(self, kind: Kind, name: str, now: float, details: dict[str, Any]) -> Span:
        self._number = (self._number or 0) + 1
        return Span(self._number, kind, well_formed(name), now, details=details)

    def _begin(self, key: Hashable, span: Span) -> None:
        # Stored at once, so that it shows even if the process dies in it.
        self._running[key] = span
        self._store(span)

    def _end(self, key: Hashable, now: float, whole: dict[str, Any] | None = None, **details: Any) -> None:
        span = self._running.pop(key)
        span.details |= details
        self._finish(span, now, whole or {})

    def _finish(self, span: Span, now: float, whole: dict[str, Any]) -> None:
        span.seconds = max(now - span.start, 0.0)
        self._unstored.append(span)
        # With nothing under way, the next span or the end of the run follows at once, and one commit serves both.
        # A tool's end never waits: after a kill, it is what tells a finished effect from an uncertain one.
        if self._running or span.kind == "tool":
            self._store()
        if self._export:
            self._export.send(span, whole)

    def _store(self, *more: Span) -> None:
        spans, self._unstored = [*self._unstored, *more], []
        for span in spans:
            self._spans.put(span)

    def _requests(self) -> dict[str, dict[str, Any]]:
        return {request["id"]: request for request in self._threads.pending(self._threads.get(self._thread_id))}

    def _arguments(self, arguments: Any, *, whole: bool = False) -> dict[str, Any]:
        """Kept whole where the history's would be wrong to show: after an edit, or with a secret in them."""
        text = json.dumps(arguments, ensure_ascii=False, default=str)
        masked = self._mask(text)
        is_kept = whole or masked != text or len(text) <= SHORT_CHARS
        return {"args": masked} if is_kept else {"args_start": text[:SHORT_CHARS]}

    def _reason(self, text: str) -> str:
        return self._mask(text)[:_REASON_CHARS]
