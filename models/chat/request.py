"""A request's options and tools, as each provider accepts them."""

import json
import re
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import openai
import orjson

from ..presets import Preset

Json = dict[str, Any]


class Recipient(NamedTuple):
    """The model that a request goes to."""

    preset: Preset
    host: str
    model: str

    @property
    def name(self) -> str:
        """Stored beside reasoning, which goes back only to its author. No port, as local servers change theirs."""
        return f"{self.host}/{self.model}"


def to_bytes(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    except TypeError:  # an integer beyond 64 bits, or half of a surrogate pair from an undecodable file name
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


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


def text_of(content: str | list[str | Json] | None) -> str:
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


def _give_arrays_items(schema: object, items: Json) -> None:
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
