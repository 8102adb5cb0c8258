"""Messages and options, as the bytes that a provider accepts."""

import json
import re
import weakref
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import openai
import orjson
from langchain_core.messages import AIMessage, BaseMessage
from langchain_openai.chat_models._compat import _convert_from_v1_to_chat_completions
from langchain_openai.chat_models.base import _convert_message_to_dict

from .history import SIGNATURES
from .presets import Preset

Json = dict[str, Any]

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's mark for a foreign call


class Recipient(NamedTuple):
    preset: Preset
    host: str
    model: str

    @property
    def name(self) -> str:
        """Stored beside reasoning, which goes back only to its author. No port, as local servers change theirs."""
        return f"{self.host}/{self.model}"


class _Encoded(NamedTuple):
    source: tuple[Any, ...]
    role: str
    data: bytes
    attachments: list[Json]
    watch: weakref.ref[BaseMessage]


_encoded: dict[int, _Encoded] = {}  # by id(message), for as long as that message lives


def to_bytes(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    except TypeError:  # an integer beyond 64 bits, or half of a surrogate pair from an undecodable file name
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def chat_body(messages: list[BaseMessage], options: Json, recipient: Recipient) -> bytes:
    """One system message comes first, and what a tool message may not hold follows the results as a user's."""
    system: list[bytes] = []
    turns: list[bytes] = []
    waiting: list[Json] = []
    for message in messages:
        _, role, data, attachments, _ = _encode(message, recipient)
        if waiting and role != "tool":
            turns.append(to_bytes({"role": "user", "content": waiting}))
            waiting = []
        waiting += attachments
        (system if role in ("system", "developer") else turns).append(data)
    if waiting:
        turns.append(to_bytes({"role": "user", "content": waiting}))
    if len(system) > 1:
        parts = [orjson.loads(data) for data in system]
        system = [to_bytes({**parts[0], "content": "\n\n".join(text_of(part["content"]) for part in parts)})]
    pieces = system + turns or [b""]
    pieces[0] = b'{"messages":[' + pieces[0]
    pieces[-1] += b"]"
    return b",".join([*pieces, to_bytes(options)[1:]])  # the only copy made of a long history


def fit_options(options: Json, recipient: Recipient) -> tuple[Json, dict[str, str]]:
    """The options as this recipient takes them, and the real name of each tool by its name on the wire."""
    preset, options, names = recipient.preset, dict(options), {}
    if limit := options.pop("max_tokens", options.pop("max_completion_tokens", None)):
        options[preset.max_tokens_field] = limit
    if not preset.takes_temperature:
        options.pop("temperature", None)
    if not (preset.takes_stream_options and options["stream"]):
        options.pop("stream_options", None)
    if isinstance(schema := options.get("response_format"), type):
        strict = openai.pydantic_function_tool(schema)["function"].get("parameters")
        described = {"schema": strict, "name": schema.__name__, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": described}
    tools, choice = options.pop("tools", None), options.pop("tool_choice", None)
    if not tools:
        options.pop("parallel_tool_calls", None)
        return options, names
    options["tools"], names = _fit_tools(to_bytes(tools), preset.needs_item_types)
    if isinstance(choice, dict) and "function" in choice:
        choice = {**choice, "function": {"name": wire_name(choice["function"]["name"])}}
    if choice:
        options["tool_choice"] = choice if preset.takes_forced_tool_choice or choice == "none" else "auto"
    return options, names


def wire_name(name: str) -> str:
    """A name that every provider takes. The checksum keeps `a.b`, `a/b` and `a_b` apart."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{zlib.crc32(name.encode()):08x}"


def text_of(content: str | list[Any] | None) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return content or ""


@lru_cache(maxsize=64)
def _fit_tools(encoded: bytes, needs_item_types: bool) -> tuple[list[Json], dict[str, str]]:
    tools, names = json.loads(encoded), {}
    for function in (tool["function"] for tool in tools if "function" in tool):
        name = function["name"]
        function["name"] = wire_name(name)
        names[function["name"]] = name
        _give_arrays_items(function.get("parameters"), {"type": "string"} if needs_item_types else {})
    return tools, names


def _give_arrays_items(schema: Any, items: Json) -> None:
    if isinstance(schema, list):
        for member in schema:
            _give_arrays_items(member, items)
    elif isinstance(schema, dict):
        kind = schema.get("type")
        if (kind == "array" or (isinstance(kind, list) and "array" in kind)) and not schema.get("items"):
            schema["items"] = items
        for keyword in ("properties", "patternProperties", "$defs", "definitions"):
            _give_arrays_items(list((schema.get(keyword) or {}).values()), items)
        for keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            _give_arrays_items(schema.get(keyword), items)


def _encode(message: BaseMessage, recipient: Recipient) -> _Encoded:
    """Messages can be changed in place, so bytes are reused only while all that they were made from is equal."""
    key, get = id(message), message.__dict__.get
    source = (
        recipient,
        get("content"),
        get("name"),
        get("role"),
        get("additional_kwargs"),
        get("tool_call_id"),
        get("tool_calls"),
        get("invalid_tool_calls"),
    )
    entry = _encoded.get(key)
    if entry is None or entry.source != source:
        wire = _assistant(message, recipient) if isinstance(message, AIMessage) else _convert_message_to_dict(message)
        if wire["role"] == "system" and re.match(r"o\d", recipient.model):
            wire["role"] = "developer"
        attachments = _detach(wire, recipient.preset) if wire["role"] == "tool" else []
        watch = weakref.ref(message, lambda _, forget=_encoded.pop: forget(key, None))
        entry = _encoded[key] = _Encoded(tuple(map(_copy, source)), wire["role"], to_bytes(wire), attachments, watch)
    return entry


def _copy(value: Any) -> Any:
    """Strings stay shared, so comparing with the copy takes the same time whatever their length."""
    if isinstance(value, dict):
        return {key: _copy(member) for key, member in value.items()}
    return [_copy(member) for member in value] if isinstance(value, list) else value


def _assistant(message: AIMessage, recipient: Recipient) -> Json:
    wire = _convert_message_to_dict(_convert_from_v1_to_chat_completions(message))
    if isinstance(wire["content"], list):
        wire["content"] = text_of(wire["content"])
    preset, kept = recipient.preset, message.additional_kwargs
    if not preset.takes_reasoning or kept.get("reasoning_author", recipient.name) != recipient.name:
        kept = {}
    if "reasoning_content" in kept:
        wire[kept.get("reasoning_field", "reasoning_content")] = kept["reasoning_content"]
    if "reasoning_details" in kept:
        wire["reasoning_details"] = kept["reasoning_details"]
    if preset.needs_reasoning:
        wire.setdefault("reasoning_content", "")
    for position, call in enumerate(wire.get("tool_calls") or ()):
        arguments = call["function"]["arguments"] if position < len(message.tool_calls) else "{}"
        call["function"] = {"name": wire_name(call["function"]["name"] or ""), "arguments": arguments}
        if signature := kept.get(SIGNATURES, {}).get(call["id"]):
            call["extra_content"] = signature
        elif preset.needs_signatures and position == 0:
            call["extra_content"] = _UNSIGNED
    return wire


def _detach(result: Json, preset: Preset) -> list[Json]:
    """Take out of a tool message whatever is not text."""
    if isinstance(result["content"], str):
        return []
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in result["content"]]
    attachments = [part for part in parts if part.get("type") in ("image_url", "input_audio", "file")]
    if not attachments:
        if not parts or any(part.get("type") != "text" for part in parts):
            result["content"] = to_bytes(parts).decode()
        return []
    fate = "attached below" if preset.takes_images else "which this model cannot see"
    result["content"] = f"{text_of(parts)}\n[{len(attachments)} image(s) or file(s), {fate}]".lstrip()
    caption = {"type": "text", "text": f"Returned by tool call {result['tool_call_id']}, not written by the user:"}
    return [caption, *attachments] if preset.takes_images else []
