"""The private names of LangChain and LangGraph that make `create_agent` behave word for word like LangChain's."""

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
from langgraph._internal._constants import CONFIG_KEY_READ_STATE as READ_STATE
from langgraph._internal._constants import CONFIG_KEY_TASK_ID as TASK_ID
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._serde import collect_allowlist_from_schemas as collect_allowlist
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._task_status import read_task_statuses
from langgraph.pregel._utils import is_xxh3_128_hexdigest as is_interrupt_id

saver_of = Pregel._resolve_checkpointer
execute_tool, aexecute_tool = ToolNode._execute_tool_sync, ToolNode._execute_tool_async
should_interrupt = HumanInTheLoopMiddleware._should_interrupt
describe_action = HumanInTheLoopMiddleware._create_action_and_config
annotate_edited_result = HumanInTheLoopMiddleware._annotate_edited_result


def supports_provider_strategy(model: Any, tools: Any = None) -> bool:
    return factory._supports_provider_strategy(model, tools=tools)


def has_own_arun(tool: BaseTool) -> bool:
    return type(tool)._arun is not BaseTool._arun


__all__ = [
    "CHECKPOINTER",
    "READ_STATE",
    "TASK_ID",
    "RunnableCallable",
    "SubagentTransformer",
    "aexecute_tool",
    "annotate_edited_result",
    "answer_message",
    "collect_allowlist",
    "describe_action",
    "ensure_config",
    "execute_tool",
    "has_own_arun",
    "is_interrupt_id",
    "node_trace_policy",
    "read_task_statuses",
    "saver_of",
    "should_interrupt",
    "supports_provider_strategy",
    "trace_options",
    "warn_of_transformers",
]
