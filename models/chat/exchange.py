"""Getting one reply: an attempt, then corrections, retries and the fallback."""

import logging
import random
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from ...common.compat.chat import LEAVE_STRICT_UNSET
from ...common.events import Retry, report
from ...common.sync_async import Mode
from ..endpoint import without_secrets
from ..errors import ContextOverflow, ModelError, TransientError
from ..presets import Preset
from .conversation import chat_body
from .failures import Refusal, check_prompt_was_read, quote
from .history import with_unique_call_ids
from .reply import Piece, Reply
from .request import Json, Recipient, fit_options, to_bytes
from .responses import ResponsesReply, responses_body
from .transport import DONE, NETWORK_ERRORS, STALLS, post

if TYPE_CHECKING:
    from .model import ChatModel

logger = logging.getLogger("pawl")

LONGEST_WAIT = 120  # seconds; told to wait longer, we fail and let the user decide


@dataclass
class Exchange:
    mode: Mode
    messages: list[BaseMessage]
    options: Json
    is_streamed: bool
    can_take_back: bool
    retries: int = 0
    _has_shown: bool = False

    async def run(self, model: "ChatModel") -> AsyncGenerator[Piece | AIMessage]:
        """Yield pieces to show and lastly the reply. Whenever `retries` grows, the pieces so far are void."""
        failures, presets, key = 0, [model.preset], ""
        while True:
            try:
                key = await model.current_key(self.mode)
                async with aclosing(self._attempt(model, presets[-1], key)) as items:
                    async for item in items:
                        yield item
                return
            except Refusal as refusal:
                error = refusal.explain(model.endpoint, key)
                untried = [preset for preset in refusal.corrections(presets[-1]) if preset not in presets]
                if untried and not self._has_shown:
                    logger.info("Asking in another way: %s", error)
                    presets.append(untried[0])
                    continue
            except ModelError as failure:
                error = failure
            if isinstance(error, ContextOverflow) or (self._has_shown and not self.can_take_back):
                raise error
            if (seconds := _delay(error, failures, model)) is None:
                break
            failures += 1
            await self._retry(seconds, str(error))
        if model.fallback is None:
            raise error
        await self._retry(0.0, f"{error} Using the fallback model.", is_fallback=True)
        try:
            async with aclosing(self._fall_back(model.fallback, type(model))) as items:
                async for item in items:
                    yield item
        except ContextOverflow:
            raise
        except Exception as second:
            raise ModelError(f"{error} The fallback failed too: {' '.join(str(second).split())}") from second

    async def _retry(self, seconds: float, reason: str, *, is_fallback: bool = False) -> None:
        self.retries += 1
        self._has_shown = False
        logger.info("Retry %d in %.1f s: %s", self.retries, seconds, reason)
        report(Retry(type="retry", attempt=self.retries, seconds=seconds, reason=reason, is_fallback=is_fallback))
        await self.mode.sleep(seconds)

    def _fall_back(self, fallback: BaseChatModel, ours: type["ChatModel"]) -> AsyncGenerator[Piece | AIMessage]:
        return self.run(fallback) if isinstance(fallback, ours) else self._ask_other_kind(fallback)

    async def _ask_other_kind(self, model: BaseChatModel) -> AsyncGenerator[Piece | AIMessage]:
        tools, choice = self.options.get("tools"), self.options.get("tool_choice")
        if isinstance(choice, dict):
            choice = choice["function"]["name"]
        bound = model.bind_tools(tools, tool_choice="any" if choice == "required" else choice) if tools else model
        shared = {key: self.options[key] for key in ("stop", "response_format") if key in self.options}
        # Listeners hear of this reply from our run; a run of its own would show and count it twice.
        reply = await self.mode.call(bound, "invoke", self.messages, {"callbacks": []}, **shared)
        yield with_unique_call_ids(reply, self.messages)

    async def _attempt(self, model: "ChatModel", preset: Preset, key: str) -> AsyncGenerator[Piece | AIMessage]:
        url = without_secrets(model.endpoint.base_url)
        client, request, reply = await self._prepare(model, preset, key)
        headers: Json = {}
        is_whole = model.require_finish_signal is False
        try:
            async with aclosing(post(self.mode, client, request, headers)) as events:
                async for event in events:
                    if event is DONE:
                        is_whole = True
                    elif (piece := reply.add(event)) and self.is_streamed:
                        self._has_shown = True
                        yield piece
        except STALLS:
            raise TransientError(f"{url} stopped answering. Try again, or raise stall_timeout.") from None
        except NETWORK_ERRORS as error:
            cause = quote(str(error) or type(error).__name__, key)
            if headers:
                raise TransientError(f"The connection to {url} broke ({cause}). Try again later.") from None
            raise TransientError(f"Cannot reach {url} ({cause}). Check --base-url, the server and any proxy.") from None
        if not (is_whole or reply.finish):
            raise TransientError(f"The reply from {url} ended before it was complete. Try again later.")
        message = reply.message(self.messages)
        if message.usage_metadata:
            tokens = message.usage_metadata["input_tokens"]
            check_prompt_was_read(self.messages, len(request.content), tokens, preset)
        if model.include_response_headers:
            message.response_metadata["headers"] = headers
        model.preset = preset  # a correction is kept only once it has worked
        yield message

    async def _prepare(self, model: "ChatModel", preset: Preset, key: str) -> tuple[Any, Any, Reply | ResponsesReply]:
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
        timeout = options.pop("timeout", model.request_timeout) or (model.connect_timeout, *[model.stall_timeout] * 3)
        extra_body = options.pop("extra_body", None) or {}
        options, tool_names = fit_options(options, recipient)
        if options.get("tool_choice") == "none":
            tool_names = {}
        if preset.needs_responses_api or model.wants_responses_api(options):
            payload = responses_body(self.messages, options, model.use_previous_response_id)
            path, body = "responses", to_bytes({**payload, **extra_body})
            reply = ResponsesReply(tool_names, model.output_version)
        else:
            options.pop(LEAVE_STRICT_UNSET, None)
            path, body = "chat/completions", chat_body(self.messages, {**options, **extra_body}, recipient)
            reply = Reply(tool_names, recipient.name)
        client = await model.client_for(self.mode, recipient.host)
        url = address._replace(path=f"{address.path}/{path}").geturl()
        request = client.build_request(
            "POST", url, content=body, headers=headers, params=query or None, timeout=timeout
        )
        return client, request, reply


def _headers(model: "ChatModel", key: str, extra: dict[str, str]) -> dict[str, str]:
    ours = {
        "content-type": "application/json",
        "authorization": key and f"Bearer {key}",
        "openai-organization": model.openai_organization,
    }
    given = {name.lower(): value for name, value in {**(model.default_headers or {}), **extra}.items()}
    return {name: value for name, value in (ours | given).items() if value}


def _refuses_temperature(model: "ChatModel", options: Json) -> bool:
    effort = options.get("reasoning_effort") or (options.get("reasoning") or {}).get("effort")
    is_reasoning = effort != "none" and re.match(r"o\d|gpt-[5-9](?!.*chat)", options["model"])
    return bool(is_reasoning) or (model.profile or {}).get("temperature") is False


def _delay(error: ModelError, failures: int, model: "ChatModel") -> float | None:
    """How long to wait before the next attempt, or None to give up."""
    if not isinstance(error, TransientError) or failures >= (model.max_retries or 0):
        return None
    if error.seconds is None:
        return min(model.retry_delay * 2**failures, 30) * random.uniform(0.75, 1)
    return error.seconds if error.seconds <= LONGEST_WAIT else None
