"""The private names of LangChain and LangGraph that make `create_agent` behave word for word like LangChain's."""

from dataclasses import replace
from typing import Any

from langchain.agents import factory
from langchain.agents._subagent_transformer import SubagentTransformer
from langchain.agents.factory import _warn_deprecated_transformers as warn_of_transformers
from langchain.agents.factory import _wrap_trace_kwargs as trace_options
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.middleware._trace_policy import _node_trace_policy as node_trace_policy
from langchain.agents.middleware.human_in_the_loop import _answer_message as answer_message
from langchain_core.tools import BaseTool
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER as CHECKPOINTER
from langgraph._internal._constants import CONFIG_KEY_DURABILITY as DURABILITY
from langgraph._internal._constants import CONFIG_KEY_READ as READ
from langgraph._internal._constants import CONFIG_KEY_READ_STATE as READ_STATE
from langgraph._internal._constants import (
    CONFIG_KEY_REPLAY_STATE,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    NULL_TASK_ID,
)
from langgraph._internal._constants import CONFIG_KEY_RUNTIME as RUNTIME
from langgraph._internal._constants import CONFIG_KEY_SEND as SEND
from langgraph._internal._constants import CONFIG_KEY_TASK_ID as TASK_ID
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._serde import collect_allowlist_from_schemas as collect_allowlist
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import _get_all_injected_args
from langgraph.pregel import Pregel
from langgraph.pregel._task_status import read_task_statuses
from langgraph.pregel._utils import is_xxh3_128_hexdigest as is_interrupt_id

saver_of = Pregel._resolve_checkpointer
execute_tool, aexecute_tool = ToolNode._execute_tool_sync, ToolNode._execute_tool_async
calls_in, state_in = ToolNode._parse_input, ToolNode._extract_state
combine_outputs = ToolNode._combine_tool_outputs
should_interrupt = HumanInTheLoopMiddleware._should_interrupt
describe_action = HumanInTheLoopMiddleware._create_action_and_config
annotate_edited_result = HumanInTheLoopMiddleware._annotate_edited_result


def supports_provider_strategy(model: Any, tools: Any = None) -> bool:
    return factory._supports_provider_strategy(model, tools=tools)


def has_own_arun(tool: BaseTool) -> bool:
    return type(tool)._arun is not BaseTool._arun


def injected_names(tool: BaseTool) -> set[str]:
    return _get_all_injected_args(tool).all_injected_keys


def snapshot_value(seed: Any) -> Any:
    return seed.value if isinstance(seed, _DeltaSnapshot) else seed


def postgres_cursor(saver: Any) -> Any:
    return saver._cursor()


def next_namespace(where: dict[str, Any]) -> str:
    """Take the namespace that LangGraph would give to the next graph that this task runs."""
    number = where[CONFIG_KEY_SCRATCHPAD].subgraph_counter()
    return f"{where['checkpoint_ns']}|{number}" if number else where["checkpoint_ns"]


def in_namespace(where: dict[str, Any], namespace: str, *, resuming: bool) -> dict[str, Any]:
    """The `configurable` for a graph that runs just there. If `resuming`, it goes on from what it finds."""
    scratchpad = replace(where[CONFIG_KEY_SCRATCHPAD], subgraph_counter=lambda: 0)
    going_on = {CONFIG_KEY_RESUMING: True, CONFIG_KEY_REPLAY_STATE: None} if resuming else {}
    return {**where, "checkpoint_ns": namespace, CONFIG_KEY_SCRATCHPAD: scratchpad, **going_on}


def take_unkeyed_answer(where: dict[str, Any]) -> Any:
    """Keep this task's `interrupt()` from finding a `Command(resume=...)` that names no pause."""
    return where[CONFIG_KEY_SCRATCHPAD].get_null_resume(True)


__all__ = [
    "CHECKPOINTER",
    "DURABILITY",
    "NULL_TASK_ID",
    "READ",
    "READ_STATE",
    "RUNTIME",
    "SEND",
    "TASK_ID",
    "RunnableCallable",
    "SubagentTransformer",
    "aexecute_tool",
    "annotate_edited_result",
    "answer_message",
    "calls_in",
    "collect_allowlist",
    "combine_outputs",
    "describe_action",
    "ensure_config",
    "execute_tool",
    "has_own_arun",
    "in_namespace",
    "injected_names",
    "is_interrupt_id",
    "next_namespace",
    "node_trace_policy",
    "postgres_cursor",
    "read_task_statuses",
    "saver_of",
    "should_interrupt",
    "snapshot_value",
    "state_in",
    "supports_provider_strategy",
    "take_unkeyed_answer",
    "trace_options",
    "warn_of_transformers",
]
