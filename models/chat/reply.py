"""A Chat Completions reply, assembled from its events. A reply that was not streamed is one event."""

import json
import re
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, InvalidToolCall, ToolCall, UsageMetadata

from ...common.compat.chat import finish_reason_fields, merge_dicts, usage_metadata
from ..errors import ModelError, TransientError
from .history import SIGNATURES, call_ids, claim_id
from .request import Json, text_of

Piece = tuple[str, str]  # new text and new reasoning, to show at once

_TAG = "<tool_call>"
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_FAILED = ("error", "network_error", "insufficient_system_resource", "abort")
_CUT_OFF = "The arguments were cut off, so nothing was run. Call again, with shorter arguments if they were long."
_MALFORMED = "The arguments were not one valid JSON object, so nothing was run. Call again with valid JSON."


@dataclass
class RawCall:
    """A tool call as the server sent it, with its arguments not yet parsed."""

    id: str = ""
    name: str = ""
    arguments: str = ""
    signature: Json | None = None


class CompletionParser:
    """`add` each event, then take the `message`. `author` names the model, so that only it gets its reasoning back."""

    def __init__(self, tool_names: dict[str, str], author: str) -> None:
        self.tool_names, self.author = tool_names, author
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[RawCall] = []
        self.extras: Json = {}
        self.logprobs: Json = {}
        self.usage: Json | None = None
        self.finish: str | None = None
        self.last_event: Json = {}
        self._by_index: dict[int, RawCall] = {}
        self._may_be_tagged = bool(tool_names)

    def add(self, event: Json) -> Piece | None:
        self.usage = event.get("usage") or self.usage
        if not (choices := event.get("choices")):
            return None
        self.last_event, choice = event, choices[0]
        self.finish = choice.get("finish_reason") or self.finish
        if logprobs := choice.get("logprobs"):
            self.logprobs = merge_dicts(self.logprobs, logprobs)
        delta = choice.get("delta") or choice.get("message") or {}
        text, reasoning = text_of(delta.get("content")), ""
        if len(delta) > ("content" in delta):
            reasoning = self._add_all_but_text(delta, is_whole="delta" not in choice)
        if text:
            self.text.append(text)
            if self._may_be_tagged:
                text = self._unless_tagged()
        return (text, reasoning) if text or reasoning else None

    def message(self, history: list[BaseMessage]) -> AIMessage:
        if self.finish in _FAILED:
            raise TransientError(f"The provider broke off its reply ({self.finish}). Try again later.")
        text = "".join(self.text) or self.extras.get("refusal", "")
        if self.tool_names and not self.calls and text.lstrip().startswith(_TAG):
            text, self.calls = "", _tagged_calls(text.strip())
        if not (text.strip() or self.calls or self.extras.keys() & {"audio", "function_call"}):
            raise why_empty(self.finish)
        taken = call_ids(history) if self.calls else set()
        for call in self.calls:
            call.id = claim_id(call.id, taken)
        kept = dict(self.extras)
        if self.reasoning:
            kept["reasoning_content"] = "".join(self.reasoning)
        if signatures := {call.id: call.signature for call in self.calls if call.signature}:
            kept[SIGNATURES] = signatures
        if kept.keys() & {"reasoning_content", "reasoning_details", SIGNATURES}:
            kept["reasoning_author"] = self.author
        valid, invalid = parse_calls(self.calls, self.tool_names, is_cut=self.finish in ("length", "content_filter"))
        return AIMessage(
            content=text,
            tool_calls=valid,
            invalid_tool_calls=invalid,
            additional_kwargs=kept,
            usage_metadata=self._usage(),
            response_metadata=self._metadata(),
        )

    def _add_all_but_text(self, delta: Json, is_whole: bool) -> str:
        for position, part in enumerate(delta.get("tool_calls") or ()):
            self._add_to_call({**part, "index": position} if is_whole else part)
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self.extras.setdefault("reasoning_details", []), detail)
        for field in ("refusal", "audio", "function_call"):
            if value := delta.get(field):
                self.extras = merge_dicts(self.extras, {field: value})
        reasoning = delta.get("reasoning_content")
        if not reasoning and isinstance(other := delta.get("reasoning"), str) and other:
            reasoning, self.extras["reasoning_field"] = other, "reasoning"
        if reasoning is not None:
            self.reasoning.append(reasoning)
        return reasoning or ""

    def _add_to_call(self, part: Json) -> None:
        function, index = part.get("function") or {}, part.get("index")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        new = RawCall(str(part.get("id") or ""), function.get("name") or "", arguments, part.get("extra_content"))
        last = self.calls[-1] if self.calls else None
        if index is None:
            call = next((call for call in reversed(self.calls) if new.id and call.id == new.id), last)
        else:
            call = self._by_index.get(index, None if new.id or new.name or new.arguments else last)
        if call is None or _is_another(call, new):
            self.calls.append(new)
            if index is not None:
                self._by_index[index] = new
            return
        call.id = call.id or new.id
        call.name += new.name if new.name != call.name else ""
        call.arguments += new.arguments
        call.signature = new.signature or call.signature

    def _unless_tagged(self) -> str:
        """Hold text back while it could be the start of `<tool_call>` markup, which must not be shown."""
        start = "".join(self.text[:64]).lstrip()[: len(_TAG)]
        self._may_be_tagged = _TAG.startswith(start)
        return "" if self._may_be_tagged else "".join(self.text)

    def _usage(self) -> UsageMetadata | None:
        if not self.usage:
            return None
        usage = usage_metadata(self.usage, self.last_event.get("service_tier"))
        if hits := self.usage.get("prompt_cache_hit_tokens"):
            usage.setdefault("input_token_details", {})["cache_read"] = hits
        return usage

    def _metadata(self) -> Json:
        finish, refused = self.finish or "stop", "refusal" in self.extras
        return {
            "model_provider": "openai",
            "model_name": self.last_event.get("model"),
            "finish_reason": finish,
            **finish_reason_fields(finish, has_tool_calls=bool(self.calls), refusal=refused),
            **({"logprobs": self.logprobs} if self.logprobs else {}),
        }


def parse_calls(
    calls: list[RawCall], tool_names: dict[str, str], is_cut: bool
) -> tuple[list[ToolCall], list[InvalidToolCall]]:
    """The calls that may run, and those that may not. Arguments are unwrapped, but never completed."""
    valid, invalid = [], []
    for call in calls:
        may_be_cut = is_cut and call is calls[-1]
        arguments = _parse(call.arguments.strip() or "{}")
        name = tool_names.get(call.name, call.name or "unknown")
        if arguments is None or (may_be_cut and not arguments):  # a server may fill in `{}` for what never came
            error = _CUT_OFF if may_be_cut else _MALFORMED
            invalid.append(
                InvalidToolCall(name=name, id=call.id, args=call.arguments, error=error, type="invalid_tool_call")
            )
        else:
            valid.append(ToolCall(name=name, id=call.id, args=arguments, type="tool_call"))
    return valid, invalid


def why_empty(finish: str | None) -> ModelError:
    if finish == "length":
        return ModelError("The model reached its output limit before it answered. Raise max_tokens or its window.")
    if finish == "content_filter":
        return ModelError("The provider's content filter withheld the reply. Reword the request.")
    return TransientError("The model sent an empty reply. Try again, or use another model.")


def _parse(text: str) -> Json | None:
    fenced = _FENCE.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text, strict=False)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, str):
        return _parse(value)
    return value if isinstance(value, dict) else None


def _is_another(call: RawCall, new: RawCall) -> bool:
    """Whether the fragment `new` begins another call, and does not continue `call`."""
    if call.id and new.id:
        return new.id != call.id and bool(new.name or _parse(call.arguments) is not None)
    # Where there are no ids, only a named call that follows a finished one can be told apart.
    is_different = new.name != call.name or (new.arguments.startswith("{") and new.arguments != call.arguments)
    return bool(new.name) and not call.id and is_different and _parse(call.arguments) is not None


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a block in fragments, and then signs the whole of it."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    if field and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index", "id")):
        joined = (last.get(field) or "") + (detail.get(field) or "")
        last.update({key: value for key, value in detail.items() if value}, **{field: joined})
    else:
        details.append(dict(detail))


def _tagged_calls(text: str) -> list[RawCall]:
    """The calls in markup that the server left as text. Unclosed, invalid or followed by more, it is one bad call."""
    bodies = re.split(rf"</tool_call>\s*{_TAG}", text.removeprefix(_TAG).removesuffix("</tool_call>"))
    written = [_parse(body) or {} for body in bodies]
    if text.endswith("</tool_call>") and all(isinstance(each.get("name"), str) for each in written):
        return [RawCall("", w["name"], json.dumps(w.get("arguments", w.get("parameters", {})))) for w in written]
    name = re.search(r'"name"\s*:\s*"([^"]+)"', text)
    return [RawCall(name=name[1] if name else "", arguments=text)]
