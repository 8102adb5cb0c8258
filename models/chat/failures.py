"""What a provider's error means: wait, shorten the conversation, ask in another way, or tell the user what to fix."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage

from ...common.retry import retry_after
from ..endpoint import Endpoint, without_secrets
from ..errors import ContextOverflow, ModelError, TransientError
from ..presets import Preset

_OVERFLOW = (
    r"context_length_exceeded|maximum context length|range of input length|exceed_context_size|input token count"
    r"|maximum allowed input length|prompt is too long|exceeds? the (available )?context|contextwindowexceeded"
    r"|input tokens exceed|request_too_large|exceeded model token limit"
)
_SPENT = r"insufficient[_ ](quota|balance|credits)|arrearage|credit balance is too low|余额不足"
_BAD_KEY = r"invalid[_ -](x-)?api[_ -]?key|api[_ ]key[_ ](not valid|invalid)|incorrect api key|valid api key"
_NO_TOOLS = r"not support (tool|function)(s\b|[ _](call|use))|support tool use|tool.call.parser|--jinja"
_NO_MODEL = (
    r"model_not_found|\bmodels?\b.{0,120}(not found|not exist)|(unknown|invalid|not a valid) model\b"
    r"|supported .*model names|not_found_error.*model"
)

# What an error may say, and the change to the preset that avoids it.
_CORRECTIONS: list[tuple[str, dict[str, Any]]] = [
    (r"(use|only).{0,30}/responses", {"needs_responses_api": True}),
    (r"temperature", {"takes_temperature": False}),
    (r"max_tokens.{0,20}not supported|use .?max_completion", {"max_tokens_field": "max_completion_tokens"}),
    (r"(?<!use .)max_completion_tokens", {"max_tokens_field": "max_tokens"}),
    (r"stream_options", {"takes_stream_options": False}),
    (r"tool_choice", {"takes_forced_tool_choice": False}),
    (r"non-stream|only supports? stream|stream(ing)? (mode )?(is required|only)", {"needs_streaming": True}),
    (r"reasoning_content.{0,80}(passed back|missing)|missing.{0,20}reasoning_content", {"needs_reasoning": True}),
    (r"missing.{0,20}thought_signature", {"needs_signatures": True}),
    (r"reasoning_?(content|details)?\b.{0,60}(unsupported|not (supported|permitted))", {"takes_reasoning": False}),
    (r"\bitems\b.{0,40}missing|missing.{0,20}\bitems\b", {"needs_item_types": True}),
    (r"image_url|image input|support.{0,20}(image|vision|multimodal)", {"takes_images": False}),
]


class _Overflow(ContextOverflow, ContextOverflowError):
    """Also a `ContextOverflowError`, which is what LangChain's middleware catches."""


@dataclass(eq=False)
class ProviderError(Exception):
    """An error as the server sent it. `status` is 200 when it came inside a reply."""

    status: int
    body: object
    headers: Mapping[str, str]

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, str(self.body), re.IGNORECASE))

    def corrections(self, preset: Preset) -> list[Preset]:
        """The presets with which the request might be accepted."""
        if self.status not in (200, 400, 422) or self.says(_OVERFLOW):
            return []
        return [replace(preset, **change) for pattern, change in _CORRECTIONS if self.says(pattern)]

    def explain(self, endpoint: Endpoint, key: str) -> ModelError:
        url, model, error = without_secrets(endpoint.base_url), endpoint.model, self._error()
        code = str(error.get("code"))
        status = int(code) if self.status == 200 and re.fullmatch(r"[45]\d\d", code) else self.status
        said, wait = quote(error.get("message") or error.get("detail") or self.body, key), self._wait()
        if status == 402 or self.says(_SPENT):
            return ModelError(f"The account at {url} has no credit left ({said}). Top up its balance.")
        if status == 413 or (status != 429 and self.says(_OVERFLOW)):
            return _Overflow(f"The conversation is too long for {model} ({said}). Shorten it, or start a new thread.")
        if status == 401 or self.says(_BAD_KEY):
            variables = " or ".join(filter(None, (endpoint.key_variable, "PAWL_API_KEY")))
            return ModelError(f"{url} did not accept the API key ({said}). Set {variables} to a key for it.")
        if self.says(_NO_TOOLS):
            return ModelError(f"{model} cannot call tools at {url} ({said}). Choose a model that can, with --model.")
        if status < 500 and self.says(_NO_MODEL):
            return ModelError(f"{url} has no model named {model} ({said}). Check --model against the server's list.")
        if status in (404, 405) or (status < 400 and self.says(r"^\s*<|unexpected endpoint")):
            fix = "Check --base-url and --model" if "/v1" in url else f"Try --base-url {url}/v1"
            return ModelError(f"There is no chat API at {url} ({said}). {fix}.")
        if status == 403:
            return ModelError(f"{url} denied access to {model} ({said}). Check the API key and what it may use.")
        if status == 429:
            return TransientError(f"{url} is limiting the rate of requests ({said}). Try again later.", wait)
        if status in (200, 408, 409) or status >= 500:
            return TransientError(f"{url} failed ({said}). Try again later.", wait)
        return ModelError(f"{url} refused the request ({said}). Check the model's options, or use another model.")

    def _error(self) -> dict[str, Any]:
        error = self.body[0] if isinstance(self.body, list) and self.body else self.body
        error = error.get("error") or error if isinstance(error, dict) else error
        return error if isinstance(error, dict) else {"message": error}

    def _wait(self) -> float | None:
        if delay := re.search(r"retryDelay\W+(\d+(\.\d+)?)s", str(self.body)):
            return float(delay[1])
        return retry_after(self.headers)


def quote(said: object, key: str) -> str:
    """An error's text on one short line, without the API key, which servers and libraries may echo."""
    text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(key)}(?![A-Za-z0-9])", "***", str(said)) if key else str(said)
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split()).rstrip(".")
    return f"{text[:300]}…" if len(text) > 300 else text or "no reason given"


def check_prompt_was_read(messages: list[BaseMessage], size: int, tokens: int, preset: Preset) -> None:
    """Raise if the server cut the prompt in silence: it counted fewer tokens than the prompt has words.

    `size` is the request's, in bytes.
    """
    fills_a_usual_window = tokens > 2000 and abs(tokens - 2 ** round(math.log2(tokens))) <= 16
    is_suspect = preset.shortens_prompts or (fills_a_usual_window and not preset.key_variable)
    if not is_suspect or not 0 < tokens < size / 4:
        return
    words = sum(len(re.findall(r"[A-Za-z]{1,12}|\d{1,3}|[^\x00-\x7f]{2,3}", message.text)) for message in messages)
    if tokens < 0.9 * words:
        raise ModelError(
            f"The server read only {tokens} tokens of a prompt of at least {words}. Raise its context window"
            " (for Ollama, OLLAMA_CONTEXT_LENGTH), and set PAWL_CONTEXT_TOKENS to match."
        )
