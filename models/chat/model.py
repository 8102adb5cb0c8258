"""`ChatModel`: `ChatOpenAI`'s interface, over a client that copes with what compatible servers really do."""

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.utils import LC_ID_PREFIX
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr, model_validator

from ...common.compat.chat import ChatOpenAIBase
from ...common.errors import UsageError
from ...common.sync_async import ASYNC, BLOCKING, Mode, run_sync
from ..endpoint import Endpoint, resolve
from ..errors import ModelError
from ..presets import PRESETS, Preset, split_model
from .chunks import Chunks
from .exchange import Exchange
from .history import repair
from .request import Json
from .transport import Clients, settled

Stop = list[str] | None


class ChatModel(ChatOpenAIBase):
    """Any OpenAI-compatible model: `ChatModel(model="deepseek:deepseek-flash")`, or a name with a `base_url`."""

    model_config = ConfigDict(hide_input_in_errors=True)

    fallback: BaseChatModel | None = Field(default=None, exclude=True)
    """Asked when retries run out or a failure is final."""
    context_tokens: int | None = None
    small: bool = False
    """Whether the agent should give this model the help that small ones need."""
    connect_timeout: float = 10
    stall_timeout: float = 300
    """Seconds without an event, counted from the request, after which a reply is given up."""
    max_retries: int | None = 3
    retry_delay: float = 0.5
    """Seconds before the first retry, doubled for each later one, unless the provider names a time."""
    preset: Preset = Field(default=Preset(), exclude=True, repr=False)
    key_variable: str | None = Field(default=None, exclude=True, repr=False)

    _clients: Clients = PrivateAttr(default_factory=Clients)

    def __init__(self, **fields: Any) -> None:
        name = fields.pop("model", fields.pop("model_name", "openai:"))
        endpoint = resolve(name, fields.pop("base_url", fields.pop("openai_api_base", None)))
        key = fields.pop("api_key", fields.pop("openai_api_key", None))
        if key is None and endpoint.key:
            key = endpoint.key.value
        fields = {"preset": endpoint.preset, "key_variable": endpoint.key_variable, **fields}
        super().__init__(model=split_model(endpoint.model)[1], base_url=endpoint.base_url, api_key=key, **fields)  # pyright: ignore[reportArgumentType]

    @model_validator(mode="after")
    def validate_environment(self) -> Self:
        """Replaces ChatOpenAI's, which builds SDK clients and hands OPENAI_API_KEY to any address."""
        if self.n not in (None, 1):
            raise ValueError("ChatModel gives one reply to a request; use batch() in place of n.")
        if self.key_variable == "OPENAI_API_KEY" and not self.openai_organization:
            self.openai_organization = os.getenv("OPENAI_ORG_ID") or os.getenv("OPENAI_ORGANIZATION")
        return self

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False  # it would load as a plain ChatOpenAI, with OpenAI's key for this address

    @property
    def window(self) -> int:
        """How many tokens a prompt may hold."""
        return self.context_tokens or (self.profile or {}).get("max_input_tokens") or self.preset.context_tokens

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.model_name, self.openai_api_base or "", self.preset, self.key_variable)

    async def current_key(self, mode: Mode) -> str:
        source: Any = self.openai_api_key
        if inspect.iscoroutinefunction(source):
            if not mode.is_async:
                raise UsageError("The API key comes from an async function. Use ainvoke or astream.")
            source = await source()
        elif callable(source):
            source = await asyncio.to_thread(source) if mode.is_async else source()
        key = (source.get_secret_value() if isinstance(source, SecretStr) else source or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ModelError("The API key holds a character that no key has. Copy it again.")
        is_hosted = any(self.openai_api_base == p.base_url and p.key_variable for p in PRESETS.values())
        if is_hosted and not (key or self.default_headers or self.http_client or self.http_async_client):
            raise ModelError(f"{self.openai_api_base} needs an API key. Set {self.key_variable or 'PAWL_API_KEY'}.")
        return key

    async def client_for(self, mode: Mode, host: str) -> Any:
        given = self.http_async_client if mode.is_async else self.http_client
        return given or await self._clients.get(mode, host, self.openai_proxy)

    def wants_responses_api(self, options: Json) -> bool:
        if self.preset.has_responses_api or self.use_responses_api is not None:
            return super().wants_responses_api(options)
        return self.output_version == "responses/v1" or self.use_previous_response_id

    def _generate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return run_sync(self._reply(BLOCKING, messages, stop, run_manager, kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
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

    async def _reply(self, mode: Mode, messages: list[BaseMessage], stop: Stop, run: Any, options: Json) -> ChatResult:
        is_streamed = self.wants_stream(async_api=mode.is_async, run_manager=run, **options)
        exchange = Exchange(mode, repair(messages), _with_stop(options, stop), is_streamed, can_take_back=True)
        is_heard = is_streamed and run and run.handlers
        chunks, retries, result = Chunks(run and f"{LC_ID_PREFIX}-{run.run_id}"), 0, ChatResult(generations=[])
        async with aclosing(exchange.run(self)) as items:
            async for item in items:
                if is_heard and retries != exchange.retries:  # a new id, or clients would append to the failed reply
                    retries = exchange.retries
                    chunks = Chunks(f"{LC_ID_PREFIX}-{run.run_id}-retry-{retries}")
                if not isinstance(item, tuple):
                    item.id = chunks.message_id if is_heard else item.id
                    result = ChatResult(generations=[ChatGeneration(message=self._with_parsed(item, options))])
                if is_heard:
                    chunk = chunks.of(item)
                    await settled(mode, run.on_llm_new_token(chunk.text, chunk=chunk))
        return result

    async def _chunks(
        self, mode: Mode, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **options: Any
    ) -> AsyncGenerator[ChatGenerationChunk]:
        exchange = Exchange(mode, repair(messages), _with_stop(options, stop), is_streamed=True, can_take_back=False)
        chunks = Chunks(None)
        async with aclosing(exchange.run(self)) as items:
            async for item in items:
                yield chunks.of(item if isinstance(item, tuple) else self._with_parsed(item, options))

    def _with_parsed(self, reply: AIMessage, options: Json) -> AIMessage:
        """Put structured output where `with_structured_output` looks for it."""
        schema = options.get("response_format", self.model_kwargs.get("response_format"))
        is_answer = reply.text and not reply.tool_calls and "refusal" not in reply.additional_kwargs
        if is_answer and isinstance(schema, type) and issubclass(schema, BaseModel):
            reply.additional_kwargs["parsed"] = schema.model_validate_json(reply.text)
        return reply


def _with_stop(options: Json, stop: Stop) -> Json:
    return options if stop is None else {**options, "stop": stop}


async def _next(chunks: AsyncIterator[ChatGenerationChunk]) -> ChatGenerationChunk | None:
    return await anext(chunks, None)
