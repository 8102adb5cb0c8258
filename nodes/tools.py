"""The tools node. Each call is a task of its own, so a finished one is never rerun for a sibling's sake."""

import time
from collections.abc import Coroutine
from functools import partial
from typing import Any, cast

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command

from ..checkpoints import records
from ..checkpoints.calls import CallState, attempts_at, with_text
from ..checkpoints.records import Edit, Grant, Outputs
from ..common import compat
from ..common.events import ToolEnd, ToolStart, report
from ..common.sync_async import Mode
from ..tools.traits import Builtin, OutcomeUnknown, RunningCall, may_repeat, running_call, trait
from .calls.children import PARENT, Parent
from .calls.effects import OUTCOME_UNKNOWN, at_most_once, claim_of, still_running
from .calls.executor import run_wrapped
from .calls.lost_replies import TASK, earlier_loss, identity, public_key, task_in, task_of
from .calls.state_writes import StateWrites
from .calls.toolbox import is_blocking
from .spec import AgentSpec, NodeContext
from .state import OpenCall, State, error_result, last_turn, marked

# A `configurable` key: what the caller asked for. Our own "sync" would break a graph in a tool that has no saver.
ASKED_DURABILITY = f"{compat.KEY_PREFIX}pawl_durability"

# What a `Send` holds: one call, with its `grant` if it came by way of the approval node.
Sent = list[dict[str, Any]]


async def run_tool(spec: AgentSpec, context: NodeContext, sent: Sent) -> object:
    outputs = await perform(spec, context, *unpack(context, sent))
    # An uncertain call stays unanswered, which sends it to the approval node.
    return as_update(outputs) if outputs else None


def unpack(context: NodeContext, sent: Sent) -> tuple[OpenCall, Grant]:
    call = cast(ToolCall, {field: value for field, value in sent[0].items() if field != "grant"})
    state: State = context.config.get("configurable", {})[compat.READ_STATE]()
    return OpenCall(call, last_turn(state["messages"]).key(call), state), Grant.load(sent[0].get("grant", {}))


async def perform(spec: AgentSpec, context: NodeContext, open_call: OpenCall, grant: Grant) -> Outputs | None:
    """Run a call that is free to run. None if its outcome is uncertain."""
    call = open_call.edited(grant.edited)
    repeatable = may_repeat(spec.toolbox.by_name.get(call["name"]))
    if not repeatable and await _must_ask(spec, context, open_call, grant):
        return None
    finished = (await attempts_at(context.ledger, open_call.key)).finished if grant.attempt else 0
    parent = Parent(f"{open_call.key}/{finished}", context.config)
    writes = StateWrites(context, open_call.key)
    request = _request(
        spec,
        context,
        open_call.state,
        call,
        {PARENT: parent, TASK: task_of(context, open_call.state), compat.SEND: writes.send},
    )

    async def effect() -> Outputs:
        var_child_runnable_config.set(request.runtime.config)
        running_call.set(_running_call(context, open_call, grant))
        if not repeatable and (outer := Parent.around(context.config)):
            await outer.add_effect(context.mode, context.ledger, open_call.key, call, identity(spec, call))
        outputs = await run_wrapped(spec, context, open_call.key, request, parent)
        await writes.record()
        return [_with_edit(spec, output, request, open_call) for output in outputs] if grant.edited else outputs

    if repeatable:
        if not (trait(request.tool, "read_only") or isinstance(request.tool, Builtin)):
            await context.ledger.add(records.repeatable_start(open_call.key), claim_of(call, grant.edited))
        work = effect()
    else:
        claim, was_in_child = claim_of(call, grant.edited), partial(parent.was_in_child, context.mode)
        work = at_most_once(context.ledger, open_call.key, grant.attempt, claim, effect, was_in_child)
    own_limit = trait(request.tool, "timeout")
    seconds = spec.tool_timeout if own_limit is None else own_limit
    report(start := ToolStart(type="tool_start", id=open_call.id, tool=call["name"], args=call["args"]))
    started = time.perf_counter()
    try:
        outputs = await _within(seconds, context.mode, open_call.key, work, can_cancel=not is_blocking(request.tool))
    except OutcomeUnknown as error:
        if repeatable:
            outputs = [error_result(call, f"Error: {error}")]
        else:
            told = error_result(call, f"Error: {error} {OUTCOME_UNKNOWN}", "unknown")
            outputs = None if context.ledger.durable else [told]
    if outputs and not writes.is_recorded:
        await writes.replay()
    report(_end_event(start, outputs, time.perf_counter() - started))
    return outputs


async def _must_ask(spec: AgentSpec, context: NodeContext, call: OpenCall, grant: Grant) -> bool:
    """Whether a new call might repeat one whose reply was lost, and no person has seen it."""
    if grant.approved or grant.edited or not await earlier_loss(spec, context, call.state, call.call):
        return False
    return not await context.ledger.get(records.claim(call.key, 0))


def _running_call(context: NodeContext, call: OpenCall, grant: Grant) -> RunningCall:
    return RunningCall(
        key=public_key(context, call.key),
        thread_id=context.ledger.thread_id,
        fingerprint=grant.fingerprint,
        task=task_in(call.state),
        approved=grant.approved,
        id=call.id,
        is_used=call.is_used,
        reply="" if call.has_inputs else call.key.partition("/")[0],
    )


def _with_edit(spec: AgentSpec, output: Any, request: ToolCallRequest, original: OpenCall) -> object:
    """Record what ran in place of the model's call, and tell the model. A plan's own result tells of its steps."""
    edit = Edit(name=request.tool_call["name"], args=request.tool_call["args"])
    if isinstance(output, ToolMessage):
        output = marked(output, args=edit["args"], result=str(output.text))
    return output if original.plan else compat.annotate_edited_result(spec.reviewer, output, request, edit)


def _end_event(start: ToolStart, outputs: Outputs | None, seconds: float) -> ToolEnd:
    result = next((output for output in outputs or () if isinstance(output, ToolMessage)), None)
    known = with_text(result) if result else CallState(outcome="unknown" if outputs is None else "done")
    return ToolEnd(
        type="tool_end",
        id=start["id"],
        tool=start["tool"],
        args=start["args"],
        status="uncertain" if outputs is None else result.status if result else "success",
        outcome=known["outcome"],
        seconds=seconds,
        result=known.get("result", ""),
        is_partial=known.get("is_partial", False),
    )


def _request(
    spec: AgentSpec, context: NodeContext, state: State, call: ToolCall, own: dict[str, object]
) -> ToolCallRequest:
    where = context.config.get("configurable", {})
    runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state,
        tool_call_id=call["id"],
        config={
            **context.config,
            "configurable": {**where, **own, compat.DURABILITY: where.get(ASKED_DURABILITY, "async")},
            "metadata": {**context.config.get("metadata", {}), compat.TOOL_CALL_ID_KEY: call["id"]},
        },
        context=context.runtime.context,
        store=context.runtime.store,
        stream_writer=context.runtime.stream_writer,
        tools=list(spec.toolbox.by_name.values()),
        execution_info=context.runtime.execution_info,
        server_info=context.runtime.server_info,
    )
    return ToolCallRequest(call, spec.toolbox.by_name.get(call["name"]), state, runtime)


def as_update(outputs: Outputs) -> Any:
    if not any(isinstance(output, Command) for output in outputs):
        return {"messages": outputs}
    return [output if isinstance(output, Command) else {"messages": [output]} for output in outputs]


async def _within(
    seconds: float | None, mode: Mode, key: str, work: Coroutine[Any, Any, Any], *, can_cancel: bool
) -> Any:
    """Stop waiting after `seconds`. Work that cannot be cancelled goes on, so that its late result is recorded."""
    if not seconds and (can_cancel or not mode.is_async):
        return await work
    running = mode.start(work)
    try:
        if await mode.first_done([running], seconds or None):
            return running.result()
        raise OutcomeUnknown(f"the call timed out after {seconds:g} seconds.")
    finally:
        if not running.done():
            still_running[running] = key
            running.add_done_callback(still_running.pop)
            if can_cancel:
                running.cancel()
