"""Pawl's objects in the shapes of the LangGraph HTTP API."""

import json
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Literal
from uuid import NAMESPACE_URL, uuid5

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot
from pydantic import BaseModel
from starlette.responses import Response

from ..checkpoints.runs import RunRecord
from ..common.text import well_formed

GRAPH_ID = "agent"
ASSISTANT_ID = str(uuid5(NAMESPACE_URL, "pawl:agent"))
ApiStatus = Literal["idle", "busy", "interrupted", "error"]
_API_STATUSES: dict[str, ApiStatus] = {"running": "busy", "waiting": "interrupted", "failed": "error"}


def encode(value: object) -> bytes:
    try:
        return orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:
        # A model can write what orjson refuses: a huge integer, or half of a surrogate pair.
        return well_formed(json.dumps(value, default=_plain, ensure_ascii=False)).encode()


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return {**vars(value), **(value.model_extra or {})}
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)


class Json(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return encode(content)


def api_status(status: str) -> ApiStatus:
    """A thread's status in the API's words, where `interrupted` means paused. One that was stopped is idle."""
    return _API_STATUSES.get(status, "idle")


def run_json(run: RunRecord) -> dict[str, object]:
    shown = {**vars(run), "assistant_id": ASSISTANT_ID, "multitask_strategy": "reject", "error_message": run.error}
    modes = shown.pop("modes")
    return {**shown, "kwargs": {"stream_mode": modes}}


def error_json(run: RunRecord) -> dict[str, object]:
    return {"error": "RunFailed", "message": run.error}


def place(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, **({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}}


def values_of(state: StateSnapshot) -> dict[str, object]:
    """Without the graph's private channels."""
    return {"messages": state.values.get("messages", [])}


def state_json(state: StateSnapshot) -> dict[str, object]:
    checkpoint, parent = _checkpoint(state.config), _checkpoint(state.parent_config) if state.parent_config else None
    tasks = [
        {"id": task.id, "name": task.name, "path": task.path, "interrupts": task.interrupts, "result": task.result}
        | {"error": task.error and str(task.error), "checkpoint": None, "state": None}
        for task in state.tasks
    ]
    return {
        "values": values_of(state),
        "next": state.next,
        "tasks": tasks,
        "interrupts": state.interrupts,
        "metadata": state.metadata or {},
        "created_at": state.created_at,
        "checkpoint": checkpoint,
        "checkpoint_id": checkpoint["checkpoint_id"],
        "parent_checkpoint": parent,
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _checkpoint(config: RunnableConfig) -> dict[str, object]:
    where = config.get("configurable", {})
    return {"thread_id": where["thread_id"], "checkpoint_ns": "", "checkpoint_id": where.get("checkpoint_id")}


def selected(row: Mapping[str, object], names: list[str] | None) -> Mapping[str, object]:
    return {name: value for name, value in row.items() if name in names} if names else row
