"""Pawl: a tool-calling agent that asks before it acts and never repeats a side effect on its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent.agent import Agent as Agent
    from .checkpoints.saver import SqliteCheckpointer as SqliteCheckpointer
    from .checkpoints.store import SqliteStore as SqliteStore
    from .common.errors import PawlError as PawlError
    from .common.errors import RefusedAnswer as RefusedAnswer
    from .common.errors import StorageError as StorageError
    from .common.errors import ThreadBusy as ThreadBusy
    from .common.errors import UsageError as UsageError
    from .graph.create import create_agent as create_agent
    from .graph.own_graph import NeverTwiceMiddleware as NeverTwiceMiddleware
    from .graph.own_graph import ToolNode as ToolNode
    from .models.chat.model import ChatModel as ChatModel
    from .models.local.model import local_model as local_model
    from .tools.knowledge.base import KnowledgeBase as KnowledgeBase
    from .tools.plan import plan as plan
    from .tools.results import result_reader as result_reader
    from .tools.traits import NothingDone as NothingDone
    from .tools.traits import OutcomeUnknown as OutcomeUnknown
    from .tools.traits import call_key as call_key
    from .tools.traits import read_only as read_only
    from .tools.traits import reconcile_with as reconcile_with
    from .tools.traits import safe_to_repeat as safe_to_repeat

# Importing LangGraph takes seconds, and commands that only read must not pay for it.
_HOMES = {
    "Agent": ".agent.agent",
    "ChatModel": ".models.chat.model",
    "KnowledgeBase": ".tools.knowledge.base",
    "NeverTwiceMiddleware": ".graph.own_graph",
    "NothingDone": ".tools.traits",
    "OutcomeUnknown": ".tools.traits",
    "PawlError": ".common.errors",
    "RefusedAnswer": ".common.errors",
    "SqliteCheckpointer": ".checkpoints.saver",
    "SqliteStore": ".checkpoints.store",
    "StorageError": ".common.errors",
    "ThreadBusy": ".common.errors",
    "ToolNode": ".graph.own_graph",
    "UsageError": ".common.errors",
    "call_key": ".tools.traits",
    "create_agent": ".graph.create",
    "local_model": ".models.local.model",
    "plan": ".tools.plan",
    "read_only": ".tools.traits",
    "reconcile_with": ".tools.traits",
    "result_reader": ".tools.results",
    "safe_to_repeat": ".tools.traits",
}
__all__ = list(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pawl-agent")
    if name not in _HOMES:
        raise AttributeError(f"module 'pawl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
