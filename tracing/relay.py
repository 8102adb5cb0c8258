"""Turns what happens inside a run into plain events for front ends. Each is a dict with a `type`; see the docs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM

from ..agent.builder import BuiltAgent
from ..agent.result import Usage
from ..checkpoints.saver import SqliteCheckpointer
from ..common.events import Event, Listener, listening
from ..models.endpoint import without_secrets
from .recorder import Recorder


class Relay(BaseCallbackHandler):
    """Listens to one run: to `report`, and as a callback to the tokens of the agent's own model calls.

    A front end that runs the graph itself gets events, masking and the thread's trace like this, with the thread held:

        with relay.recording(saver, thread_id, prepared):
            await prepared.graph.ainvoke(graph_input, {**config, "callbacks": [relay]})
    """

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
        self._record: Listener = _ignore
        self._server: str | None = None
        # Of every model call under way, the agent's or not: when its latest attempt gave a token.
        self._first_tokens: dict[UUID, float] = {}

    @contextmanager
    def recording(self, saver: SqliteCheckpointer, thread_id: str, prepared: BuiltAgent) -> Iterator[None]:
        """Listen to the block, and enter what happens in it in the thread's trace."""
        self.mask = prepared.privacy.without_secrets
        self._server = self.mask(without_secrets(getattr(prepared.setup.model, "openai_api_base", None) or ""))
        failure = None
        with listening(self):
            self._record = Recorder(saver.threads, thread_id, self.mask, offload=saver.offload)
            self._record({"type": "open"})
            try:
                yield
            except BaseException as error:
                failure = type(error).__name__
                raise
            finally:
                self._record({"type": "close", "error": failure})
                self._record = _ignore

    def __call__(self, event: Event) -> None:
        self._record(event)
        if event["type"] == "retry":
            self._first_tokens.clear()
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
        metadata = details.get("metadata") or {}
        in_tool = metadata.get("langgraph_node") in ("tools", "plan")
        if metadata.get("langgraph_node") == "model" and TAG_NOSTREAM not in (details.get("tags") or ()):
            self._own_call, purpose = run_id, None
        else:
            purpose = "in a tool" if in_tool else details.get("name") or "side call"
        call = {"model": metadata.get("ls_model_name") or "model", "server": None if in_tool else self._server}
        self._record({"type": "call_start", "id": run_id, "purpose": purpose, **call})

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = next((getattr(each, "message", None) for batch in response.generations for each in batch), None)
        if isinstance(reply, AIMessage):
            call = {"model": reply.response_metadata.get("model_name"), "tokens": _tokens(reply)}
            self._record(
                {"type": "call_end", "id": run_id, "first_token": self._first_tokens.pop(run_id, None), **call}
            )

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._record({"type": "call_end", "id": run_id, "error": error})

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if run_id not in self._first_tokens:
            self._first_tokens[run_id] = time.time()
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
        tokens = _tokens(reply)
        read, written, cached = tokens.values()
        self._usage.add(Usage(1, read, written, cached, read + written))
        return {
            "type": "model_end",
            "model": reply.response_metadata.get("model_name"),
            "purpose": purpose,
            # Text beside a call is progress, never the answer.
            "calls": len(reply.tool_calls) + len(reply.invalid_tool_calls),
            "seconds": seconds,
            "first_token_seconds": self._first_token,
            "tokens": tokens,
        }


def _tokens(reply: AIMessage) -> dict[str, int]:
    counts = reply.usage_metadata or {}
    cached = counts.get("input_token_details", {}).get("cache_read") or 0
    return {"input": counts.get("input_tokens", 0), "output": counts.get("output_tokens", 0), "cached": cached}


def _ignore(event: Event) -> None:
    pass
