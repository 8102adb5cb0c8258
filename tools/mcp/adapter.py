"""One tool of an MCP server, as a LangChain tool."""

import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Coroutine
from typing import Any

from jsonschema.validators import validator_for
from langchain_core.tools import ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from mcp import MCPError, types

from ...common.sync_async import background_loop, wait_for
from ..traits import OwnTool

MAX_DESCRIPTION_CHARS = 2000
MAX_IMAGE_BYTES = 3_500_000
# Providers take names of up to 64 characters, and refuse a whole request that holds any other kind of image.
_NAME_CHARS, _SERVER_CHARS = 64, 24
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Block = dict[str, Any]
Send = Callable[[dict[str, Any]], Coroutine[Any, Any, types.CallToolResult]]


class McpTool(OwnTool):
    """Not a `StructuredTool`, which would take arguments named `config` or `callbacks` for its own."""

    send: Send

    def _run(self, /, **arguments: Any) -> str | list[Block]:
        return wait_for(self._result(arguments))

    async def _arun(self, /, **arguments: Any) -> str | list[Block]:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._result(arguments), background_loop()))

    async def _result(self, arguments: dict[str, Any]) -> str | list[Block]:
        try:
            result = await self.send(arguments)
        except MCPError as error:
            raise ToolException(f"Error: {error}") from None
        blocks = [_block(content) for content in result.content]
        # By the protocol, text is a copy of the structured result, if there are both.
        if result.structured_content is not None and not any(each.type == "text" for each in result.content):
            blocks.append(_text(json.dumps(result.structured_content, ensure_ascii=False)))
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text") or "(no output)"
        if result.is_error:
            raise ToolException(f"Error: {text}")
        return blocks if any(block["type"] == "image" for block in blocks) else text


def as_tool(server: str, listed: types.Tool, send: Send) -> McpTool:
    """Raises if the schema is broken, since it would otherwise fail every request to the model."""
    schema = {"type": "object", "properties": {}, **listed.input_schema}
    validator_for(schema).check_schema(schema)
    tool = McpTool(
        name=tool_name(server, listed.name),
        description=(listed.description or listed.title or listed.name)[:MAX_DESCRIPTION_CHARS],
        args_schema=schema,
        send=send,
        metadata={"mcp": True, "untrusted": True},
        handle_tool_error=True,
    )
    convert_to_openai_tool(tool)
    return tool


def tool_name(server: str, tool: str) -> str:
    """`server__tool`. Neither a built-in name nor the server's part holds `__`, so no tool can pose as another."""
    prefix = _fitted(server, re.sub("[^A-Za-z0-9-]+", "_", server).strip("_"), _SERVER_CHARS) + "__"
    return prefix + _fitted(tool, re.sub("[^A-Za-z0-9_-]+", "_", tool), _NAME_CHARS - len(prefix))


def _fitted(name: str, cleaned: str, limit: int) -> str:
    if cleaned == name and 0 < len(name) <= limit:
        return name
    mark = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{cleaned[: limit - 7].strip('_') or 'mcp'}_{mark}"


def _block(content: types.ContentBlock) -> Block:
    match content.resource if isinstance(content, types.EmbeddedResource) else content:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return _text(text)
        case types.ResourceLink(name=name, uri=uri):
            return _text(f"[{name}]({uri})")
        case types.ImageContent(data=data, mime_type=kind) | types.BlobResourceContents(blob=data, mime_type=kind) if (
            kind in _IMAGE_TYPES and len(data) * 3 // 4 <= MAX_IMAGE_BYTES
        ):
            return {"type": "image", "base64": data, "mime_type": kind}
        case other:
            return _text(f"[{other.mime_type or 'binary'} data left out: too large, or not a kind that models read]")


def _text(text: str) -> Block:
    return {"type": "text", "text": text}
