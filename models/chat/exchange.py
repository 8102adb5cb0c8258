"""Getting one reply: send the request, correct what the server refuses, retry, and lastly ask the fallback model."""

import logging
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from ...common.compat.chat import LEAVE_STRICT_UNSET
from ...common.events import Retry, report
from ...common.retry import retry
from ...common.sync_async import Mode
from ..endpoint import without_secrets
from ..errors import ContextOverflow, ModelError, TransientError
from ..presets import Preset
from .config import ChatConfig
from .conversation import chat_body
from .failures import ProviderError, check_prompt_was_read, quote
from .history import with_unique_call_ids
from .reply import CompletionParser, Piece
from .request import Json, Recipient, fit_options, to_bytes
from .responses import ResponsesParser, responses_body
from .transport import DONE, NETWORK_ERRORS, STALLS, Client, post

logger = logging.getLogger("pawl")

T = TypeVar("T")
# Pieces to show, and lastly the whole reply.
ReplyStream = AsyncGenerator[Piece | AIMessage]


@dataclass
class Exchange:
    mode: Mode
    messages: list[BaseMessage]
    options: Json
    is_streamed: bool
    retries: int = 0

    async def run(self, model: ChatConfig, read: Callable[[ReplyStream], Awaitable[T]]) -> T:
        """Give `read` the stream of each attempt, until it reads one without an error."""
        presets = [model.preset]
        try:
            return await retry(
                self.mode,
                lambda: read(self._ask(model, presets)),
                retries=model.max_retries or 0,
                first_wait=model.retry_delay,
                before_wait=self._report_retry,
            )
        except ModelError as error:
            if model.fallback is None or isinstance(error, ContextOverflow):
                raise
            return await self._fall_back(model.fallback, read, error)

    async def _fall_back(
        self, fallback: BaseChatModel, read: Callable[[ReplyStream], Awaitable[T]], error: ModelError
    ) -> T:
        self._report_retry(f"{error} Using the fallback model.", 0.0, is_fallback=True)
        try:
            if isinstance(fallback, ChatConfig):
                return await self.run(fallback, read)
            return await read(self._ask_other_kind(fallback))
        except ContextOverflow:
            raise
        except Exception as second:
            raise ModelError(f"{error} The fallback failed too: {' '.join(str(second).split())}") from second

    def _report_retry(self, cause: Exception | str, seconds: float, *, is_fallback: bool = False) -> None:
        self.retries += 1
        logger.info("Retry %d in %.1f s: %s", self.retries, seconds, cause)
        report(Retry(type="retry", attempt=self.retries, seconds=seconds, reason=str(cause), is_fallback=is_fallback))

    async def _ask(self, model: ChatConfig, presets: list[Preset]) -> ReplyStream:
        """Ask with the last of `presets`. If the server refuses an option, add a preset without it and ask again."""
        key, has_shown = await model.current_key(self.mode), False
        while True:
            try:
                async with aclosing(self._send(model, presets[-1], key)) as items:
                    async for item in items:
                        has_shown = True
                        yield item
                return
            except ProviderError as refused:
                error = refused.explain(model.endpoint, key)
                untried = [preset for preset in refused.corrections(presets[-1]) if preset not in presets]
            if has_shown or not untried:
                raise error
            logger.info("Asking in another way: %s", error)
            presets.append(untried[0])

    async def _ask_other_kind(self, model: BaseChatModel) -> ReplyStream:
        tools, choice = self.options.get("tools"), self.options.get("tool_choice")
        if isinstance(choice, dict):
            choice = choice["function"]["name"]
        bound = model.bind_tools(tools, tool_choice="any" if choice == "required" else choice) if tools else model
        shared = {key: self.options[key] for key in ("stop", "response_format") if key in self.options}
        # No callbacks: the first model's run reports this reply, and it must not be shown or counted twice.
        reply = await self.mode.call(bound, "invoke", self.messages, {"callbacks": []}, **shared)
        yield with_unique_call_ids(reply, self.messages)

    async def _send(self, model: ChatConfig, preset: Preset, key: str) -> ReplyStream:
        url = without_secrets(model.endpoint.base_url)
        client, request, parser = await self._prepare(model, preset, key)
        headers: dict[str, str] = {}
        is_whole = model.require_finish_signal is False
        try:
            async with aclosing(post(self.mode, client, request, headers)) as events:
                async for event in events:
                    if event is DONE:
                        is_whole = True
                    elif (piece := parser.add(event)) and self.is_streamed:
                        self._has_shown = True
                        yield piece
        except STALLS:
            raise TransientError(f"{url} stopped answering. Try again, or raise stall_timeout.") from None
        except NETWORK_ERRORS as error:
            cause = quote(str(error) or type(error).__name__, key)
            if headers:
                raise TransientError(f"The connection to {url} broke ({cause}). Try again later.") from None
            raise TransientError(f"Cannot reach {url} ({cause}). Check --base-url, the server and any proxy.") from None
        if not (is_whole or parser.finish):
            raise TransientError(f"The reply from {url} ended before it was complete. Try again later.")
        message = parser.message(self.messages)
        if message.usage_metadata:
            tokens = message.usage_metadata["input_tokens"]
            check_prompt_was_read(self.messages, len(request.content), tokens, preset)
        if model.include_response_headers:
            message.response_metadata["headers"] = headers
        model.preset = preset  # a correction is kept only once it has worked
        yield message

    async def _prepare(
        self, model: ChatConfig, preset: Preset, key: str
    ) -> tuple[Client, httpx2.Request, CompletionParser | ResponsesParser]:
        address = urlsplit(model.endpoint.base_url)
        options = {**model.default_options(), **self.options}
        recipient = Recipient(preset, address.hostname or "", options["model"])
        options["stream"] = self.is_streamed or preset.needs_streaming
        if options.pop("stream_usage", model.stream_usage) is not False:
            options.setdefault("stream_options", {"include_usage": True})
        if _refuses_temperature(model, options):
            options.pop("temperature", None)
        headers = _headers(model, key, options.pop("extra_headers", None) or {})
        query = {**(model.default_query or {}), **(options.pop("extra_query", None) or {})}
        stall = model.stall_timeout
        timeout = options.pop("timeout", model.request_timeout) or (model.connect_timeout, stall, stall, stall)
        extra_body = options.pop("extra_body", None) or {}
        options, tool_names = fit_options(options, recipient)
        if options.get("tool_choice") == "none":
            tool_names = {}
        if preset.needs_responses_api or model.wants_responses_api(options):
            payload = responses_body(self.messages, options, model.use_previous_response_id)
            path, body = "responses", to_bytes({**payload, **extra_body})
            parser = ResponsesParser(tool_names, model.output_version)
        else:
            options.pop(LEAVE_STRICT_UNSET, None)
            path, body = "chat/completions", chat_body(self.messages, {**options, **extra_body}, recipient)
            parser = CompletionParser(tool_names, recipient.name)
        client = await model.client_for(self.mode, recipient.host)
        url = address._replace(path=f"{address.path}/{path}").geturl()
        request = client.build_request(
            "POST", url, content=body, headers=headers, params=query or None, timeout=timeout
        )
        return client, request, parser


def _headers(model: ChatConfig, key: str, extra: dict[str, str]) -> dict[str, str]:
    ours = {
        "content-type": "application/json",
        "authorization": key and f"Bearer {key}",
        "openai-organization": model.openai_organization,
    }
    given = {name.lower(): value for name, value in {**(model.default_headers or {}), **extra}.items()}
    return {name: value for name, value in (ours | given).items() if value}


def _refuses_temperature(model: ChatConfig, options: Json) -> bool:
    effort = options.get("reasoning_effort") or (options.get("reasoning") or {}).get("effort")
    is_reasoning = effort != "none" and re.match(r"o\d|gpt-[5-9](?!.*chat)", options["model"])
    return bool(is_reasoning) or (model.profile or {}).get("temperature") is False
