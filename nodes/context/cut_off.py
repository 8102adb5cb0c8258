"""Finds the calls that a reply was cut off in. LangChain completes half-written JSON, so they would look whole."""

import json
from collections import defaultdict
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, InvalidToolCall

# How providers say that a reply ended before the model had finished it.
_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_EARLY = {"length", "max_tokens", "model_length", "model_context_window_exceeded", "content_filter", "incomplete"}


class StreamedArguments(BaseCallbackHandler):
    """Keeps each call's arguments as the provider sent them."""

    run_inline = True

    def __init__(self) -> None:
        self._pieces: dict[object, list[str]] = defaultdict(list)
        self._ids: dict[object, str] = {}

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self.__init__()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        for piece in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            # Some providers give every call the same index.
            if piece["id"] and piece["id"] != self._ids.get(piece["index"]):
                self._ids[piece["index"]] = piece["id"]
            self._pieces[self._ids.get(piece["index"])].append(piece["args"] or "")

    def without_cut_calls(self, reply: AIMessage) -> AIMessage:
        """The reply, with any call that was cut off among its invalid ones."""
        has_ended_early = any(str(reply.response_metadata.get(name)).lower() in _EARLY for name in _ENDINGS)
        whole, cut = [], list[InvalidToolCall]()
        for call in reply.tool_calls:
            sent = "".join(self._pieces.get(call["id"], ()))
            may_be_cut = has_ended_early and call is reply.tool_calls[-1] and not reply.invalid_tool_calls
            if _is_whole(sent) if sent.strip() else not may_be_cut:
                whole.append(call)
            else:
                args = sent or json.dumps(call["args"], default=str)
                cut.append(
                    InvalidToolCall(type="invalid_tool_call", id=call["id"], name=call["name"], args=args, error=None)
                )
        update = {"tool_calls": whole, "invalid_tool_calls": [*reply.invalid_tool_calls, *cut]}
        return reply.model_copy(update=update) if cut else reply


def _is_whole(arguments: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(arguments.lstrip())
    except (ValueError, RecursionError):
        return False
    return True
