"""An effect can take place though its reply is lost. No error's class tells that, so there are rules.

After an effect raised anything but `NothingDone`, the identical call in that task asks a person. After an unknown
outcome, any call to that tool does. A tool with a check (`reconcile_with`) is first asked what happened.
"""

import inspect
import logging
from functools import partial
from typing import Any, Literal, cast

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import msg_content_output

from ...checkpoints import records
from ...common import compat
from ...common.sync_async import wait_for
from ...tools.traits import NothingDone, check_of
from ..spec import AgentSpec, NodeContext
from ..state import State, history_stats, messages_in
from .effects import digest

Loss = Literal["failed before", "tried before", "unknown before"]
# `configurable` keys: the task that the graphs around this run work on; and the try of the node that runs a `ToolNode`.
TASK, NODE_TRY = f"{compat.KEY_PREFIX}pawl_task", f"{compat.KEY_PREFIX}pawl_try"


def task_in(state: Any, key: str = "messages") -> str:
    """The id of the user's latest message."""
    task = history_stats(messages_in(state, key)).task
    return (task and task.id) or ""


def task_of(context: NodeContext, state: State) -> str:
    return context.config.get("configurable", {}).get(TASK) or task_in(state)


async def note_loss(spec: AgentSpec, context: NodeContext, state: State, call: ToolCall, loss: Loss) -> None:
    about = _any_such(spec, call) if loss == "unknown before" else identity(spec, call)
    await context.ledger.add(records.lost_reply(task_of(context, state), about), loss)


async def earlier_loss(spec: AgentSpec, context: NodeContext, state: State, call: ToolCall) -> str | None:
    """Why this call, which is about to be made, might repeat an earlier one's effect."""
    task, same = task_of(context, state), identity(spec, call)
    for about in (_any_such(spec, call), same):
        if loss := await context.ledger.get(records.lost_reply(task, about)):
            return loss
    # LangGraph starts a retried subgraph from nothing, under a namespace with a new number in it.
    where = context.config.get("configurable", {})
    node, *inner = where.get("checkpoint_ns", "").split(compat.NAMESPACE_SEPARATOR)
    this_try = str([where.get(NODE_TRY, 1), *filter(str.isdigit, inner[:-2])])
    if inner and await context.ledger.keep(records.first_try(node, same), this_try) != this_try:
        return "tried before"
    return None


def identity(spec: AgentSpec, call: ToolCall) -> str:
    """The same for identical calls."""
    return digest("call", call["name"], _effect(spec, call) or _in_order(call["args"]))[:16]


def _any_such(spec: AgentSpec, call: ToolCall) -> str:
    return digest("tool", call["name"], _effect(spec, call))[:16]


def _effect(spec: AgentSpec, call: ToolCall) -> list[str] | None:
    argument = getattr(spec.toolbox.by_name.get(call["name"]), "effect_argument", None)
    return str(call["args"].get(argument, "")).split() if argument else None


def _in_order(value: object) -> object:
    """A model may write the same arguments in another order, or 5 as 5.0."""
    if isinstance(value, dict):
        return sorted((str(name), _in_order(each)) for name, each in value.items())
    if isinstance(value, list):
        return [*map(_in_order, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def public_key(context: NodeContext, key: str) -> str:
    """What `call_key()` gives the tool."""
    return digest(context.ledger.thread_id, key)[:32]


async def reconciled(spec: AgentSpec, context: NodeContext, key: str, call: ToolCall) -> ToolMessage | None:
    """The call's result, by the tool's check. Raises `NothingDone` as the check does; None if nobody can tell."""
    tool = spec.toolbox.by_name.get(call["name"])
    if not tool or not (check := check_of(tool)):
        return None
    try:
        schema: Any = tool.tool_call_schema
        # As the tool gets them, with their defaults and types.
        args = call["args"] if isinstance(schema, dict) else dict(schema.model_validate(call["args"]))
        found = await context.mode.offload(partial(check, public_key(context, key), **args))
        if inspect.iscoroutine(found):
            found = await found if context.mode.is_async else wait_for(found)
    except NothingDone:
        raise
    except Exception:
        logging.getLogger("pawl").warning("The check of %s failed, so a person is asked.", call["name"], exc_info=True)
        return None
    if found is None or found is False:
        return None
    return ToolMessage(cast(Any, msg_content_output(found)), name=call["name"], tool_call_id=call["id"])
