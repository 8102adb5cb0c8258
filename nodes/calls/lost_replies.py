"""An effect can take place though its reply is lost. No error's class tells that, so there are rules.

After an effect raised anything but `NothingDone`, the identical call in that task asks a person. After an unknown
outcome, any call to that tool does. A tool with a check (`reconcile_with`) is first asked what happened.
"""

import inspect
import logging
from functools import partial
from typing import Literal

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import msg_content_output

from ...checkpoints import records
from ...common.sync_async import wait_for
from ...tools.traits import NothingDone, check_of
from ..spec import AgentSpec, NodeContext
from ..state import State, history_stats, messages_in
from .children import Parent
from .effects import digest

Loss = Literal["failed before", "unknown before"]


def task_of(context: NodeContext, state: State) -> str:
    """A sub-agent works on the task of the agent that called it."""
    parent, own = Parent.around(context.config), history_stats(messages_in(state)).task
    return (parent and parent.task) or (own and own.id) or ""


async def note_loss(spec: AgentSpec, context: NodeContext, state: State, call: ToolCall, loss: Loss) -> None:
    await context.ledger.add(records.lost_reply(task_of(context, state), _subjects(spec, call)[loss]), loss)


async def earlier_loss(spec: AgentSpec, context: NodeContext, state: State, call: ToolCall) -> Loss | None:
    """Why this call might repeat an earlier one's effect."""
    task = task_of(context, state)
    for loss, subject in _subjects(spec, call).items():
        if await context.ledger.get(records.lost_reply(task, subject)):
            return loss
    return None


def _subjects(spec: AgentSpec, call: ToolCall) -> dict[Loss, str]:
    """Which calls each kind of loss is about."""
    argument = getattr(spec.toolbox.by_name.get(call["name"]), "effect_argument", None)
    effect = str(call["args"].get(argument, "")).split() if argument else None
    return {
        "unknown before": digest("tool", call["name"], effect)[:16],
        "failed before": digest("call", call["name"], effect or _in_order(call["args"]))[:16],
    }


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
    if not (check := check_of(spec.toolbox.by_name.get(call["name"]))):
        return None
    try:
        found = await context.mode.offload(partial(check, public_key(context, key), **call["args"]))
        if inspect.iscoroutine(found):
            found = await found if context.mode.is_async else wait_for(found)
    except NothingDone:
        raise
    except Exception:
        logging.getLogger("pawl").warning("The check of %s failed, so a person is asked.", call["name"], exc_info=True)
        return None
    return None if found is None else ToolMessage(msg_content_output(found), name=call["name"], tool_call_id=call["id"])
