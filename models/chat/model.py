"""`ChatModel`: `ChatOpenAI`'s interface, over a client that copes with what compatible servers really do."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from contextlib import aclosing
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.utils import LC_ID_PREFIX
from pydantic import BaseModel

from ...common.sync_async import ASYNC, BLOCKING, Mode, run_sync
from .chunks import ChunkMaker
from .config import ChatConfig
from .exchange import Exchange, ReplyStream
from .history import repair
from .reply import Piece
from .request import Json
from .transport import awaited

Stop = list[str] | None
RunManager = CallbackManagerForLLMRun | AsyncCallbackManagerForLLMRun


class ChatModel(ChatConfig):
    """Any OpenAI-compatible model: `ChatModel(model="deepseek:deepseek-flash")`, or a name with a `base_url`."""

    def _generate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: RunManager | None = None, **kwargs: Any
    ) -> ChatResult:
        return run_sync(self._reply(BLOCKING, messages, stop, run_manager, kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: RunManager | None = None, **kwargs: Any
    ) -> ChatResult:
        return await self._reply(ASYNC, messages, stop, run_manager, kwargs)

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        chunks = self._chunks(BLOCKING, *args, **kwargs)
        try:
            while chunk := run_sync(_next(chunks)):
                yield chunk
        finally:
            run_sync(chunks.aclose())

    def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._chunks(ASYNC, *args, **kwargs)

    async def _reply(
        self, mode: Mode, messages: list[BaseMessage], stop: Stop, run: RunManager | None, options: Json
    ) -> ChatResult:
        is_streamed = self.wants_stream(async_api=mode.is_async, run_manager=run, **options)
        exchange = Exchange(mode, repair(messages), _with_stop(options, stop), is_streamed)
        listener = run if is_streamed and run and run.handlers else None

        async def read(items: ReplyStream) -> tuple[AIMessage, ChunkMaker]:
            # A retry gets a new id, or clients would append its text to that of the failed reply.
            suffix = f"-retry-{exchange.retries}" if exchange.retries else ""
            chunks = ChunkMaker(listener and f"{LC_ID_PREFIX}-{listener.run_id}{suffix}")
            async with aclosing(items):
                while isinstance(item := await anext(items), tuple):
                    if listener:
                        await _show(mode, listener, chunks.of(item))
            return item, chunks

        reply, chunks = await exchange.run(self, read)
        reply = self._with_parsed(reply, options)
        if listener:
            reply.id = chunks.message_id
            await _show(mode, listener, chunks.of(reply))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _chunks(
        self, mode: Mode, messages: list[BaseMessage], stop: Stop = None, run_manager: object = None, **options: Any
    ) -> AsyncGenerator[ChatGenerationChunk]:
        async def read_first(items: ReplyStream) -> tuple[Piece | AIMessage, ReplyStream]:
            return await anext(items), items

        # A chunk cannot be taken back, so only a failure before the first is retried.
        exchange = Exchange(mode, repair(messages), _with_stop(options, stop), is_streamed=True)
        item, rest = await exchange.run(self, read_first)
        chunks = ChunkMaker(None)
        async with aclosing(rest):
            while isinstance(item, tuple):
                yield chunks.of(item)
                item = await anext(rest)
        yield chunks.of(self._with_parsed(item, options))

    def _with_parsed(self, reply: AIMessage, options: Json) -> AIMessage:
        """Put structured output where `with_structured_output` looks for it."""
        schema = options.get("response_format", self.model_kwargs.get("response_format"))
        is_answer = reply.text and not reply.tool_calls and "refusal" not in reply.additional_kwargs
        if is_answer and isinstance(schema, type) and issubclass(schema, BaseModel):
            reply.additional_kwargs["parsed"] = schema.model_validate_json(reply.text)
        return reply


def _show(mode: Mode, listener: RunManager, chunk: ChatGenerationChunk) -> Awaitable[object]:
    return awaited(mode, listener.on_llm_new_token(chunk.text, chunk=chunk))


def _with_stop(options: Json, stop: Stop) -> Json:
    return options if stop is None else {**options, "stop": stop}


async def _next(chunks: AsyncIterator[ChatGenerationChunk]) -> ChatGenerationChunk | None:
    return await anext(chunks, None)
