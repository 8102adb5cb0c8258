"""Listens to one run. It passes the run's events to the front end and to the trace, and adds those of model calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

from ..checkpoints.spans import SpanStore
from ..common.events import Event, Listener, ModelEnd, Tokens, Usage
from ..nodes.context.compaction import PURPOSE
from .recorder import Recorder

# The purpose of a model call that a tool makes. It is traced, but is no part of the agent's own usage.
_IN_A_TOOL = "in a tool"


@dataclass
class _ModelCall:
    # Such as "summary". None for the agent's own turn.
    purpose: str | None
    # When its latest attempt began.
    started: float
    first_token: float | None = None
    has_streamed_text: bool = False


class Relay(BaseCallbackHandler):
    """It is both the run's listener and one of its LangChain callbacks."""

    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def __init__(self, listener: Listener | None, usage: Usage) -> None:
        self._emit, self._usage = listener or (lambda event: None), usage
        self.is_at_limit = False
        self._streamed: list[str] = []
        self._calls: dict[UUID, _ModelCall] = {}
        self._mask: Callable[[str], str] = str
        self._recorder: Recorder | None = None
        self._server = ""

    @property
    def unfinished_text(self) -> str:
        """What has come of a reply that has not ended."""
        return "".join(self._streamed)

    @contextmanager
    def recording(self, thread_id: str, spans: SpanStore, mask: Callable[[str], str], server: str) -> Iterator[None]:
        """Records the block's events in the thread's trace. `server` is the address of the agent's model."""
        self._mask, self._server = mask, mask(server)
        recorder = self._recorder = Recorder(thread_id, spans, mask)
        failure = None
        try:
            yield
        except BaseException as error:
            failure = type(error).__name__
            raise
        finally:
            self._recorder = None
            recorder.close(failure)

    def __call__(self, event: Event) -> None:
        if self._recorder:
            self._recorder.take(event)
        if event["type"] == "limit":
            self.is_at_limit = True
        elif event["type"] == "tool_output":
            self._emit({**event, "text": self._mask(event["text"])})
        # Front ends need neither: `Result.pending` tells them of "ask", and a notice of "decline".
        elif event["type"] != "decision" or event["decision"] not in ("ask", "decline"):
            self._emit(event)
        if event["type"] == "retry":
            self._streamed.clear()
            self._calls = {key: _ModelCall(call.purpose, time.time()) for key, call in self._calls.items()}

    def on_chat_model_start(self, serialized: object, messages: object, *, run_id: UUID, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        node, is_hidden = metadata.get("langgraph_node"), TAG_NOSTREAM in (details.get("tags") or ())
        otherwise = _IN_A_TOOL if node in ("tools", "plan") else details.get("name") or "side call"
        purpose = None if node == "model" and not is_hidden else metadata.get(PURPOSE, otherwise)
        self._calls[run_id] = _ModelCall(purpose, time.time())
        if self._recorder:
            server = "" if purpose == _IN_A_TOOL else self._server
            self._recorder.model_start(run_id, metadata.get("ls_model_name") or "model", purpose, server)
        if purpose != _IN_A_TOOL:
            self._emit({"type": "model_start", "purpose": purpose} if purpose else {"type": "model_start"})

    def on_llm_new_token(self, token: object, *, chunk: object = None, run_id: UUID, **_: object) -> None:
        if not (call := self._calls.get(run_id)):
            return
        call.first_token = call.first_token or time.time()
        if call.purpose or not isinstance(chunk, ChatGenerationChunk):
            return
        if reasoning := chunk.message.additional_kwargs.get("reasoning_content"):
            self._emit({"type": "reasoning", "text": reasoning})
        if text := chunk.text:
            call.has_streamed_text = True
            self._streamed.append(text)
            self._emit({"type": "text", "text": text})

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: object) -> None:
        reply = next((getattr(each, "message", None) for batch in response.generations for each in batch), None)
        if not (call := self._calls.pop(run_id, None)) or not isinstance(reply, AIMessage):
            return
        if not call.purpose:
            self._streamed.clear()
        counts = reply.usage_metadata or {}
        read, written = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
        cached = counts.get("input_token_details", {}).get("cache_read") or 0
        ended = ModelEnd(
            type="model_end",
            model=reply.response_metadata.get("model_name"),
            purpose=call.purpose,
            calls=len(reply.tool_calls) + len(reply.invalid_tool_calls),
            seconds=time.time() - call.started,
            first_token_seconds=call.first_token and call.first_token - call.started,
            tokens=Tokens(input=read, output=written, cached=cached),
        )
        if self._recorder:
            self._recorder.model_end(run_id, ended, call.first_token)
        if call.purpose == _IN_A_TOOL:
            return
        if reply.text and not call.has_streamed_text and not call.purpose:
            self._emit({"type": "text", "text": str(reply.text)})
        self._usage.add(Usage(1, read, written, cached, read + written))
        self._emit(ended)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: object) -> None:
        if self._calls.pop(run_id, None) and self._recorder:
            self._recorder.model_error(run_id, error)
