"""Messages, as the bytes that a provider accepts. Each round encodes only what is new since the last."""

import re
import weakref
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from ...common.compat.chat import message_to_dict, without_v1_blocks
from ..presets import Preset
from .history import SIGNATURES
from .request import Json, Recipient, text_of, to_bytes, wire_name

_UNSIGNED = {
    "google": {"thought_signature": "skip_thought_signature_validator"}
}  # Gemini's mark for another model's call
_ROLES: dict[type, str] = {HumanMessage: "user", AIMessage: "assistant", ToolMessage: "tool"}
# The fields that are sent and that can be changed in place.
_CONTAINERS = ("content", "additional_kwargs", "tool_calls", "invalid_tool_calls")


@dataclass
class _Encoded:
    """A conversation, as far as it has been encoded.

    System messages are joined into one, which comes first. A tool message can hold only text, so its images and files
    follow the results in a user message.
    """

    recipient: Recipient
    # Copies of the messages' fields: a caller may change a message in place.
    sources: list[Json] = field(default_factory=list)
    system: list[Json] = field(default_factory=list)
    turns: list[bytes] = field(default_factory=list)
    attachments: list[Json] = field(default_factory=list)

    def is_start_of(self, messages: list[BaseMessage], recipient: Recipient) -> bool:
        try:
            return recipient == self.recipient and self.sources == [*map(vars, messages[: len(self.sources)])]
        except Exception:  # An artifact, such as an array, may refuse to be compared with its copy.
            return False

    def extend(self, messages: list[BaseMessage]) -> None:
        turns = []
        for message in messages:
            wire = _wire(message, self.recipient)
            if wire["role"] == "tool":
                self.attachments += _detach(wire, self.recipient.preset)
            elif self.attachments:
                turns.append({"role": "user", "content": self.attachments})
                self.attachments = []
            if wire["role"] in ("system", "developer"):
                self.system.append(_copy(wire))
            else:
                turns.append(wire)
        self.turns += _listed(turns)
        self.sources += map(_source, messages)

    def body(self, options: Json) -> bytes:
        system = self.system
        if len(system) > 1:
            system = [{**system[0], "content": "\n\n".join(text_of(part["content"]) for part in system)}]
        attached = [{"role": "user", "content": self.attachments}] if self.attachments else []
        pieces = [*_listed(system), *self.turns, *_listed(attached)] or [b""]
        pieces[0] = b'{"messages":[' + pieces[0]
        pieces[-1] += b"]"
        return b",".join([*pieces, to_bytes(options)[1:]])


# Each conversation, by the `id()` of its first message after the system prompt, for as long as that object lives.
_known: dict[int, tuple[_Encoded, weakref.ref[BaseMessage]]] = {}


def chat_body(messages: list[BaseMessage], options: Json, recipient: Recipient) -> bytes:
    first = next((message for message in messages if message.type != "system"), None)
    key = id(first)
    # Taken out while in use, since two requests may begin with the same message.
    encoded, _ = _known.pop(key, (None, None))
    if not (encoded and encoded.is_start_of(messages, recipient)):
        encoded = _Encoded(recipient)
    encoded.extend(messages[len(encoded.sources) :])
    body = encoded.body(options)
    if first:
        _known[key] = encoded, weakref.ref(first, lambda _, forget=_known.pop: forget(key, None))
    return body


def _listed(wires: list[Json]) -> list[bytes]:
    """As part of a JSON list, without its brackets."""
    return [to_bytes(wires)[1:-1]] if wires else []


def _source(message: BaseMessage) -> Json:
    """A copy of the message's fields, by which a later change to it is noticed."""
    source = vars(message).copy()
    for name in _CONTAINERS:
        if (kind := type(value := source.get(name))) is dict or kind is list:
            source[name] = _copy(value) if value else kind()
    return source


def _copy(value: Any) -> Any:
    """Strings stay shared, so comparing with the copy takes the same time whatever their length."""
    if isinstance(value, dict):
        return {key: _copy(member) for key, member in value.items()}
    return [_copy(member) for member in value] if isinstance(value, list) else value


def _wire(message: BaseMessage, recipient: Recipient) -> Json:
    """The message as it is sent."""
    fields, role = vars(message), _ROLES.get(type(message))
    if role and isinstance(text := fields["content"], str):
        # Most of a history is plain text, for which LangChain's conversion takes ten times as long.
        if role == "tool":
            return {"content": text, "role": role, "tool_call_id": fields["tool_call_id"]}
        has_more = fields["additional_kwargs"] or fields.get("tool_calls") or fields.get("invalid_tool_calls")
        if fields["name"] is None and not (has_more or recipient.preset.needs_reasoning):
            return {"content": text, "role": role}
    wire = _assistant(message, recipient) if isinstance(message, AIMessage) else message_to_dict(message)
    if wire["role"] == "system" and re.match(r"o\d", recipient.model):
        wire["role"] = "developer"
    return wire


def _assistant(message: AIMessage, recipient: Recipient) -> Json:
    wire = message_to_dict(without_v1_blocks(message))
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
