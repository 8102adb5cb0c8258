"""The settings of a `ChatModel`, and what follows from them: its address, key and HTTP client."""

import asyncio
import inspect
import os
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from pydantic import ConfigDict, Field, PrivateAttr, SecretStr, model_validator

from ...common.compat.chat import ChatOpenAIBase
from ...common.errors import UsageError
from ...common.sync_async import Mode
from ..endpoint import Endpoint, resolve
from ..errors import ModelError
from ..presets import PRESETS, Preset, split_model
from .request import Json
from .transport import Client, Clients


class ChatConfig(ChatOpenAIBase):
    """`ChatOpenAI`'s fields, and these."""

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

    async def client_for(self, mode: Mode, host: str) -> Client:
        given = self.http_async_client if mode.is_async else self.http_client
        return given or await self._clients.get(mode, host, self.openai_proxy)

    def wants_responses_api(self, options: Json) -> bool:
        if self.preset.has_responses_api or self.use_responses_api is not None:
            return super().wants_responses_api(options)
        return self.output_version == "responses/v1" or self.use_previous_response_id
