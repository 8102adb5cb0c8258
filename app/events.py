"""Turns what happens inside a run into plain events for front ends. Each is a dict with a `type`; see the docs."""

import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.constants import TAG_NOSTREAM

from ..common.progress import Event, Listener
from .result import Usage


class Relay(BaseCallbackHandler):
    """Listens to one run: to `report`, and as a callback to the tokens of the agent's own model calls."""

    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def __init__(self, listener: Listener, usage: Usage) -> None:
        self._emit, self._usage = listener, usage
        self._own_call: UUID | None = None
        self._started = 0.0
        self._first_token: float | None = None
        self._streamed_text = False
        self._decided: set[tuple[str, str]] = set()
        self.mask: Callable[[str], str] = str

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "model_start" | "retry":
                self._started, self._first_token, self._streamed_text = time.perf_counter(), None, False
            case "model_end":
                event = self._model_end(event["reply"], event["seconds"], event.get("purpose"))
            case "tool_output":
                event = {**event, "text": self.mask(event["text"])}
            case "decision":
                # The router and the approval node may both judge a call.
                if (decided := (event["id"], event["decision"])) in self._decided:
                    return
                self._decided.add(decided)
        self._emit(event)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        # A tool may call a model too, and its text is not the agent's.
        is_own = (details.get("metadata") or {}).get("langgraph_node") == "model"
        if is_own and TAG_NOSTREAM not in (details.get("tags") or ()):
            self._own_call = run_id

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if run_id != self._own_call or chunk is None:
            return
        if self._first_token is None:
            self._first_token = time.perf_counter() - self._started
        if reasoning := chunk.message.additional_kwargs.get("reasoning_content"):
            self._emit({"type": "reasoning", "text": reasoning})
        if text := chunk.text:
            self._streamed_text = True
            self._emit({"type": "text", "text": text})

    def _model_end(self, reply: AIMessage, seconds: float, purpose: str | None) -> Event:
        if reply.text and not self._streamed_text and not purpose:
            self._emit({"type": "text", "text": str(reply.text)})
        counts = reply.usage_metadata or {}
        read, written = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
        cached = counts.get("input_token_details", {}).get("cache_read") or 0
        self._usage.add(Usage(1, read, written, cached, read + written))
        return {
            "type": "model_end",
            "model": reply.response_metadata.get("model_name"),
            "purpose": purpose,
            # Text beside a call is progress, never the answer.
            "calls": len(reply.tool_calls) + len(reply.invalid_tool_calls),
            "seconds": seconds,
            "first_token_seconds": self._first_token,
            "tokens": {"input": read, "output": written, "cached": cached},
        }
