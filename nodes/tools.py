"""The tools node. Each call is a task of its own, so a finished one is never rerun for a sibling's sake."""

import time
from collections.abc import Coroutine
from functools import partial
from typing import Any, cast

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command

from ..checkpoints import records
from ..checkpoints.calls import CallState, with_text
from ..checkpoints.records import Edit, Grant, Outputs
from ..common import compat
from ..common.errors import StorageError
from ..common.events import ToolEnd, ToolStart, report
from ..common.retry import retry
from ..common.sync_async import Mode
from ..tools.traits import Builtin, NothingDone, OutcomeUnknown, RunningCall, may_repeat, running_call, trait
from .calls.effects import OUTCOME_UNKNOWN, NeverStarted, at_most_once, claim_of, digest, unknown_result
from .calls.results import for_storing
from .calls.toolbox import is_blocking
from .spec import AgentSpec, MissingHook, NodeContext, wrapped
from .state import OpenCall, State, error_result, history_stats, last_turn, marked

# An event loop keeps only weak references to its tasks.
_overdue: set[Any] = set()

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
    request = _request(spec, context, open_call.state, call)

    async def effect() -> Outputs:
        running_call.set(_running_call(context, open_call, grant))
        outputs = await _outputs(spec, context, request)
        return [_with_edit(spec, output, request, open_call) for output in outputs] if grant.edited else outputs

    if repeatable := may_repeat(request.tool):
        if not (trait(request.tool, "read_only") or isinstance(request.tool, Builtin)):
            await context.ledger.add(records.repeatable_start(open_call.key), claim_of(call, grant.edited))
        work = effect()
    else:
        work = at_most_once(context.ledger, open_call.key, grant.attempt, claim_of(call, grant.edited), effect)
    own_limit = trait(request.tool, "timeout")
    seconds = spec.tool_timeout if own_limit is None else own_limit
    report(start := ToolStart(type="tool_start", id=open_call.id, tool=call["name"], args=call["args"]))
    started = time.perf_counter()
    try:
        outputs = await _within(seconds, context.mode, work, can_cancel=not is_blocking(request.tool))
    except OutcomeUnknown as error:
        if repeatable:
            outputs = [error_result(call, f"Error: {error}")]
        else:
            told = error_result(call, f"Error: {error} {OUTCOME_UNKNOWN}", "unknown")
            outputs = None if context.ledger.durable else [told]
    report(_end_event(start, outputs, time.perf_counter() - started))
    return outputs


def _running_call(context: NodeContext, call: OpenCall, grant: Grant) -> RunningCall:
    thread_id, task = context.ledger.thread_id, history_stats(call.state["messages"]).task
    return RunningCall(
        key=digest(thread_id, call.key)[:32],
        thread_id=thread_id,
        fingerprint=grant.fingerprint,
        task=(task and task.id) or "",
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


def _request(spec: AgentSpec, context: NodeContext, state: State, call: ToolCall) -> ToolCallRequest:
    runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state,
        tool_call_id=call["id"],
        config={
            **context.config,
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


async def _outputs(spec: AgentSpec, context: NodeContext, request: ToolCallRequest) -> Outputs:
    """Run the call inside its wrappers, and make what comes back fit to be stored."""
    call, executor = request.tool_call, _Executor(spec, context)
    try:
        returned = await wrapped(context, spec.around_tool, executor)(request)
    except NothingDone as refusal:
        returned = error_result(call, f"Error: {refusal}")
    except (Exception, SystemExit) as error:
        if isinstance(error, GraphBubbleUp | OutcomeUnknown):
            raise
        executor.raise_if_unknown()
        if spec.on_tool_error == "raise" or isinstance(error, StorageError | MissingHook) or is_invalid_resume(error):
            if request.tool and not executor.has_started and not may_repeat(request.tool):
                raise NeverStarted from error
            raise
        returned = error_result(call, f"Error: {type(error).__name__}: {error}")
    executor.raise_if_unknown()
    outputs = returned if isinstance(returned, list) else [returned]
    return [await for_storing(spec, context, request.tool, output) for output in outputs]


class _Executor:
    """The innermost handler. Retries, ours or a middleware's, reach only a tool that may be repeated."""

    def __init__(self, spec: AgentSpec, context: NodeContext) -> None:
        self._spec, self._mode, self._can_pause = spec, context.mode, context.ledger.durable
        # By call: what a side effect returned or raised, which is all that another try gets.
        self._outcomes: dict[str, object] = {}

    @property
    def has_started(self) -> bool:
        return bool(self._outcomes)

    def raise_if_unknown(self) -> None:
        """Whatever a wrapper has made of it, nobody knows what became of a side effect that timed out."""
        for outcome in self._outcomes.values():
            if isinstance(outcome, OutcomeUnknown) or (self._can_pause and _is_timeout(outcome)):
                raise OutcomeUnknown(str(outcome))

    async def __call__(self, request: ToolCallRequest) -> object:
        execute = partial(self._spec.toolbox.execute, self._mode, request)
        if may_repeat(request.tool):
            transient = (ConnectionError, TimeoutError)
            return await retry(self._mode, execute, retries=self._spec.tool_retries, on=transient)
        same = repr(request.tool_call)
        if same not in self._outcomes or isinstance(self._outcomes[same], NothingDone):
            # Stands if a middleware cancels this attempt and then tries again.
            self._outcomes[same] = unknown_result(request.tool_call, None)
            try:
                self._outcomes[same] = await execute()
            except Exception as error:
                self._outcomes[same] = error
        if isinstance(outcome := self._outcomes[same], Exception):
            raise outcome
        return outcome


def _is_timeout(outcome: object) -> bool:
    """Whether the tool stopped waiting for an answer. Each HTTP library has a class of its own for that."""
    names = " ".join(kind.__name__ for kind in type(outcome).__mro__)
    return isinstance(outcome, Exception) and "Timeout" in names and "ConnectTimeout" not in names


def as_update(outputs: Outputs) -> Any:
    if not any(isinstance(output, Command) for output in outputs):
        return {"messages": outputs}
    return [output if isinstance(output, Command) else {"messages": [output]} for output in outputs]


async def _within(seconds: float | None, mode: Mode, work: Coroutine[Any, Any, Any], *, can_cancel: bool) -> Any:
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
            _overdue.add(running)
            running.add_done_callback(_overdue.discard)
            if can_cancel:
                running.cancel()
