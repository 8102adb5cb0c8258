"""The stream modes that show a run's workings: `tools`, `tasks`, `checkpoints`, `debug` and `events`.

LangGraph's own hold the config, private channels, the system prompt, and a tool's output before it is masked. So these
are rebuilt from named fields, and from Pawl's events, which follow the masking.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessageChunk

from ...common.events import Event

# The graph's modes that each is made from. Pawl's events need none.
_SOURCES = {
    "messages-tuple": ["messages"],
    "tools": [],
    "tasks": ["debug"],
    "checkpoints": ["debug"],
    "events": ["debug", "messages"],
}
_KEPT = ("id", "name", "triggers", "interrupts", "next")
Chunk = tuple[str, object]


def graph_modes(modes: Collection[str]) -> set[str]:
    return {source for mode in modes for source in _SOURCES.get(mode, [mode])}


def client_chunks(mode: str, chunk: Any, mask: Callable[[str], str]) -> Iterator[Chunk]:
    """What one chunk of the graph becomes, in each mode that shows it."""
    if mode == "debug":
        yield from _of_step(chunk, _public(chunk["payload"], mask))
        return
    yield mode, chunk
    if mode == "custom" and isinstance(chunk, dict):
        yield from _of_call(chunk)  # pyright: ignore[reportArgumentType]
    elif mode == "messages" and isinstance(chunk[0], AIMessageChunk):
        yield _event("on_chat_model_stream", "model", chunk[0].id, "model", chunk=chunk[0])


def _of_step(step: Mapping[str, Any], payload: dict[str, Any]) -> Iterator[Chunk]:
    yield "debug", {**step, "payload": payload}
    yield "checkpoints" if step["type"] == "checkpoint" else "tasks", payload
    if step["type"] == "task":
        yield _event("on_chain_start", payload["name"], payload["id"], payload["name"], input=payload["input"])
    elif step["type"] == "task_result":
        yield _event("on_chain_end", payload["name"], payload["id"], payload["name"], output=payload["result"])


def _of_call(event: Event) -> Iterator[Chunk]:
    match event:
        case {"type": "tool_start", "id": call_id, "tool": tool, "args": args}:
            yield "tools", {"event": "on_tool_start", "toolCallId": call_id, "name": tool, "input": args}
            yield _event("on_tool_start", tool, call_id, "tools", input=args)
        case {"type": "tool_end", "id": call_id, "tool": tool, "status": status, "result": result}:
            name, field = ("on_tool_end", "output") if status == "success" else ("on_tool_error", "error")
            yield "tools", {"event": name, "toolCallId": call_id, "name": tool, field: result}
            yield _event(name, tool, call_id, "tools", **{field: result})


def _event(kind: str, name: str, run_id: str | None, node: str, **data: object) -> Chunk:
    """In the shape of LangChain's `astream_events`."""
    about = {"run_id": run_id, "parent_ids": [], "tags": [], "metadata": {"langgraph_node": node}}
    return "events", {"event": kind, "name": name, "data": data, **about}


def _public(payload: Mapping[str, Any], mask: Callable[[str], str]) -> dict[str, Any]:
    """Of a task, its result, or a checkpoint."""
    shown: dict[str, Any] = {}
    for name, value in payload.items():
        if name in _KEPT:
            shown[name] = value
        elif name in ("input", "result", "values"):
            shown[name] = _only(value, "messages")
        elif name in ("config", "parent_config"):
            shown[name] = value and {
                "configurable": _only(value["configurable"], "thread_id", "checkpoint_ns", "checkpoint_id")
            }
        elif name == "metadata":
            shown[name] = _only(value, "source", "step", "parents")
        elif name == "error":
            shown[name] = value and mask(str(value))
        elif name == "tasks":
            shown[name] = [_public(task, mask) for task in value]
    return shown


def _only(fields: object, *names: str) -> dict[str, object]:
    return {name: fields[name] for name in names if name in fields} if isinstance(fields, Mapping) else {}
