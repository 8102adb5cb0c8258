"""The tools node. Each call is a task of its own, so a finished one is never rerun for a sibling's sake."""

import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, cast

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command

from ..checkpoints.calls import with_text
from ..common import compat
from ..common.errors import StorageError
from ..common.events import report
from ..common.sync_async import Mode
from ..tools.traits import NothingDone, OutcomeUnknown, RunningCall, may_repeat, running_call, trait
from .calls.effects import OUTCOME_UNKNOWN, Outputs, at_most_once, digest, unknown_result
from .calls.results import for_storing
from .calls.toolbox import is_blocking
from .spec import AgentSpec, MissingHook, NodeContext, wrapped
from .state import State, error_result, history_stats, last_turn, marked

_FIRST_RETRY_SECONDS = 0.5
_UNFINISHED = object()
# An event loop keeps only weak references to its tasks.
_overdue: set[Any] = set()

# From the approval node: the attempt that may start, the seal of what was approved and any edit; or a result instead.
Grant = dict[str, Any]


async def run_tool(setup: AgentSpec, step: NodeContext, sent: list[dict[str, Any]]) -> Any:
    call, grant, state = unpack(step, sent)
    outputs = await perform(setup, step, state, last_turn(state["messages"]).key(call), call, grant)
    # An uncertain call stays unanswered, which sends it to the approval node.
    return as_update(outputs) if outputs else None


def unpack(step: NodeContext, sent: list[dict[str, Any]]) -> tuple[ToolCall, Grant, State]:
    """`sent` holds one call, and with it a grant if it came by way of the approval node."""
    call = cast(ToolCall, {field: value for field, value in sent[0].items() if field != "grant"})
    return call, sent[0].get("grant", {}), step.config.get("configurable", {})[compat.READ_STATE]()


async def perform(
    setup: AgentSpec,
    step: NodeContext,
    state: State,
    key: str,
    original: ToolCall,
    grant: Grant,
    *,
    in_plan: bool = False,
    is_used: bool = False,
) -> Outputs | None:
    """Run a call that is free to run. None if its outcome is uncertain."""
    edited = grant.get("edited")
    call = cast(ToolCall, {**original, **(edited or {})})
    request = _request(setup, step, state, call)
    repeatable = may_repeat(request.tool)

    def with_edit(output: Any) -> Any:
        if edited and isinstance(output, ToolMessage):
            output = marked(output, args=call["args"], result=str(output.text))
        # A plan's own result tells of its steps' edits.
        return compat.annotate_edited_result(setup.reviewer, output, request, None if in_plan else edited)

    async def effect() -> Outputs:
        thread_id, task = step.ledger.thread_id, history_stats(state["messages"]).task
        running_call.set(
            RunningCall(
                key=digest(thread_id, key)[:32],
                thread_id=thread_id,
                seal=grant.get("seal", ""),
                task=(task and task.id) or "",
                approved=grant.get("approved", False),
                id=call["id"] or "",
                is_used=is_used,
            )
        )
        return [*map(with_edit, await _outputs(setup, step, request))]

    work = effect() if repeatable else at_most_once(step.ledger, key, grant.get("attempt", 0), edited, call, effect)
    own_limit = trait(request.tool, "timeout")
    seconds = setup.tool_timeout if own_limit is None else own_limit
    named = {"id": call["id"], "tool": call["name"], "args": call["args"]}
    report("tool_start", **named)
    started = time.perf_counter()
    try:
        outputs = await _within(seconds, step.mode, work, can_cancel=not is_blocking(request.tool))
    except OutcomeUnknown as error:
        if repeatable:
            outputs = [error_result(call, f"Error: {error}")]
        else:
            told = error_result(call, f"Error: {error} {OUTCOME_UNKNOWN}", "unknown")
            outputs = None if step.ledger.durable else [told]
    result = next((output for output in outputs or () if isinstance(output, ToolMessage)), None)
    known = with_text(result) if result else {"outcome": "unknown" if outputs is None else "done"}
    report(
        "tool_end",
        **named,
        status="uncertain" if outputs is None else result.status if result else "success",
        outcome=known["outcome"],
        seconds=time.perf_counter() - started,
        result=known.get("result", ""),
        is_partial=known.get("is_partial", False),
    )
    return outputs


def _request(setup: AgentSpec, step: NodeContext, state: State, call: ToolCall) -> ToolCallRequest:
    runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state,
        tool_call_id=call["id"],
        config={**step.config, "metadata": {**step.config.get("metadata", {}), "lc_tool_call_id": call["id"]}},
        context=step.runtime.context,
        store=step.runtime.store,
        stream_writer=step.runtime.stream_writer,
        tools=list(setup.toolbox.by_name.values()),
        execution_info=step.runtime.execution_info,
        server_info=step.runtime.server_info,
    )
    return ToolCallRequest(call, setup.toolbox.by_name.get(call["name"]), state, runtime)


async def _outputs(setup: AgentSpec, step: NodeContext, request: ToolCallRequest) -> Outputs:
    """Run the call. Whatever goes wrong in the tool becomes a result that the model can act on."""
    call = request.tool_call
    try:
        returned = await wrapped(step, setup.around_tool, _executor(setup, step.mode))(request)
    except NothingDone as refusal:
        returned = error_result(call, f"Error: {refusal}")
    except (Exception, SystemExit) as error:
        if isinstance(error, GraphBubbleUp | StorageError | MissingHook | OutcomeUnknown) or is_invalid_resume(error):
            raise
        if _is_timeout(error) and step.ledger.durable and not may_repeat(request.tool):
            raise OutcomeUnknown(str(error)) from error
        returned = error_result(call, f"Error: {type(error).__name__}: {error}")
    outputs = returned if isinstance(returned, list) else [returned]
    return [await for_storing(setup, step, request.tool, output) for output in outputs]


def _is_timeout(error: BaseException) -> bool:
    """Whether the tool stopped waiting for an answer. Each HTTP library has a class of its own for that."""
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return "Timeout" in names and "ConnectTimeout" not in names


def _executor(setup: AgentSpec, mode: Mode) -> Callable[[ToolCallRequest], Awaitable[Any]]:
    """Retries, ours or a middleware's, reach only a tool that may be repeated. Others give their first outcome."""
    outcomes: dict[str, Any] = {}

    async def execute(request: ToolCallRequest) -> Any:
        if may_repeat(request.tool):
            for retry in range(setup.tool_retries):
                try:
                    return await setup.toolbox.execute(mode, request)
                except (ConnectionError, TimeoutError):
                    await mode.sleep(_FIRST_RETRY_SECONDS * 2**retry)
            return await setup.toolbox.execute(mode, request)
        same = repr(request.tool_call)
        if same not in outcomes:
            # Stands if a middleware cancels this attempt and then tries again.
            outcomes[same] = _UNFINISHED
            try:
                outcomes[same] = await setup.toolbox.execute(mode, request)
            except Exception as error:
                outcomes[same] = error
        if isinstance(outcomes[same], Exception):
            raise outcomes[same]
        return unknown_result(request.tool_call, None) if outcomes[same] is _UNFINISHED else outcomes[same]

    return execute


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
