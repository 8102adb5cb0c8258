"""The chunks in which a reply is shown. Text and reasoning come at once; tool calls come whole, in the last chunk."""

import json

from langchain_core.messages import AIMessage, AIMessageChunk, InvalidToolCall, ToolCall, ToolCallChunk
from langchain_core.outputs import ChatGenerationChunk

from .history import all_calls
from .reply import Piece

# Copying skips validation, which costs more than all the other work on a chunk.
_MESSAGE = AIMessageChunk(content="")
_CHUNK = ChatGenerationChunk(message=_MESSAGE)


class ChunkMaker:
    def __init__(self, message_id: str | None) -> None:
        self.message_id = message_id
        self._text_shown = self._reasoning_shown = 0

    def of(self, item: Piece | AIMessage) -> ChatGenerationChunk:
        if not isinstance(item, tuple):
            return self._last(item)
        text, reasoning = item
        self._text_shown += len(text)
        self._reasoning_shown += len(reasoning)
        message, chunk = _MESSAGE.__copy__(), _CHUNK.__copy__()
        vars(message).update(
            content=text,
            id=self.message_id,
            additional_kwargs={"reasoning_content": reasoning} if reasoning else {},
            response_metadata={},
            tool_calls=[],
            invalid_tool_calls=[],
            tool_call_chunks=[],
        )
        vars(chunk).update(message=message, text=text)
        return chunk

    def _last(self, reply: AIMessage) -> ChatGenerationChunk:
        """All that has not been shown, so that the chunks add up to the reply."""
        kept = dict(reply.additional_kwargs)
        if self._reasoning_shown:
            kept.pop("reasoning_content", None)
        calls = [
            ToolCallChunk(name=call["name"], id=call["id"], args=_arguments(call), index=index)
            for index, call in enumerate(all_calls(reply))
        ]
        message = AIMessageChunk(
            content=reply.text[self._text_shown :],
            id=self.message_id,
            additional_kwargs=kept,
            response_metadata=dict(reply.response_metadata),
            tool_call_chunks=calls,
            usage_metadata=reply.usage_metadata,
            # No id means `stream`, which adds its own last chunk. Its events skip the invalid calls of a "last" one.
            chunk_position="last" if self.message_id else None,
        )
        return ChatGenerationChunk(message=message)


def _arguments(call: ToolCall | InvalidToolCall) -> str:
    # When LangChain adds chunks up, it completes cut-off JSON. So invalid arguments must not begin like JSON.
    return (
        json.dumps(call["args"], ensure_ascii=False) if isinstance(call["args"], dict) else f"invalid: {call['args']}"
    )
