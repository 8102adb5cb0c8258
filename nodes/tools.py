"""The tools node. Each call is a task of its own, so a finished one is never rerun for a sibling's sake."""

import asyncio
import concurrent.futures
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command

from ..common.errors import StorageError
from ..common.modes import Mode, finish, in_thread
from ..common.progress import report
from ..common.text import well_formed
from ..tools.traits import NothingDone, RunningCall, may_repeat, running_call, trait
from . import stock
from .effects import OUTCOME_UNKNOWN, Outputs, at_most_once, digest
from .setup import MissingHook, Setup, Step, wrapped
from .state import error_result, last_turn, with_ids
from .toolbox import is_blocking

_FIRST_RETRY_SECONDS = 0.5
# An event loop keeps only weak references to its tasks.
_overdue: set[asyncio.Task[Any]] = set()


async def run_tool(setup: Setup, step: Step, sent: list[dict[str, Any]]) -> Any:
    """`sent` holds one call. After a pause it has a `grant`: the attempt that may start, and any edit."""
    grant = sent[0].get("grant", {})
    original = cast(ToolCall, {field: value for field, value in sent[0].items() if field != "grant"})
    edited = grant.get("edited")
    call = cast(ToolCall, {**original, **(edited or {})})
    request = _request(setup, step, call)
    key = last_turn(request.state["messages"]).key(original)
    repeatable = may_repeat(request.tool)

    async def effect() -> Outputs:
        running_call.set(
            RunningCall(digest(step.ledger.thread_id, key)[:32], step.ledger.thread_id, grant.get("seal", ""))
        )
        outputs = await _outputs(setup, step, request)
        return [stock.annotate_edited_result(setup.reviewer, output, request, edited) for output in outputs]

    work = effect() if repeatable else at_most_once(step.ledger, key, grant.get("attempt", 0), edited, call, effect)
    own_limit = trait(request.tool, "timeout")
    seconds = setup.tool_timeout if own_limit is None else own_limit
    report("tool_start", id=call["id"], tool=call["name"], args=call["args"])
    started = time.perf_counter()
    try:
        outputs = await _within(seconds, step.mode, work, can_cancel=not is_blocking(request.tool))
    except _OutOfTime:
        late = f"Error: {call['name']} timed out after {seconds:g} seconds."
        if repeatable or not step.ledger.durable:
            outputs = [error_result(call, late if repeatable else f"{late} {OUTCOME_UNKNOWN}")]
        else:
            outputs = None
    result = next((output for output in outputs or () if isinstance(output, ToolMessage)), None)
    status = "uncertain" if outputs is None else result.status if result else "success"
    took = time.perf_counter() - started
    report(
        "tool_end",
        id=call["id"],
        tool=call["name"],
        args=call["args"],
        status=status,
        seconds=took,
        result=result.text if result else "",
    )
    # An uncertain call stays unanswered, which sends it to the approval node.
    return _as_update(outputs) if outputs else None


def _request(setup: Setup, step: Step, call: ToolCall) -> ToolCallRequest:
    state = step.config.get("configurable", {})[stock.READ_STATE]()
    runtime = ToolRuntime(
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


async def _outputs(setup: Setup, step: Step, request: ToolCallRequest) -> Outputs:
    """Run the call. Whatever goes wrong in the tool becomes a result that the model can act on."""
    call = request.tool_call
    try:
        returned = await wrapped(step, setup.around_tool, _executor(setup, step.mode))(request)
    except NothingDone as refusal:
        returned = error_result(call, f"Error: {refusal}")
    except (Exception, SystemExit) as error:
        if isinstance(error, GraphBubbleUp | StorageError | MissingHook) or is_invalid_resume(error):
            raise
        returned = error_result(call, f"Error: {type(error).__name__}: {error}")
    return [_for_storing(output) for output in (returned if isinstance(returned, list) else [returned])]


def _executor(setup: Setup, mode: Mode) -> Callable[[ToolCallRequest], Awaitable[Any]]:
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
            outcomes[same] = error_result(request.tool_call, OUTCOME_UNKNOWN)
            try:
                outcomes[same] = await setup.toolbox.execute(mode, request)
            except Exception as error:
                outcomes[same] = error
        if isinstance(outcomes[same], Exception):
            raise outcomes[same]
        return outcomes[same]

    return execute


def _for_storing(output: Any) -> Any:
    if isinstance(output, ToolMessage):
        content = well_formed(output.content) if isinstance(output.content, str) else output.content
        return output.model_copy(update={"id": output.id or str(uuid4()), "content": content})
    if isinstance(output.update, dict) and "messages" in output.update:
        return replace(output, update={**output.update, "messages": with_ids(output.update["messages"])})
    return output


def _as_update(outputs: Outputs) -> Any:
    if not any(isinstance(output, Command) for output in outputs):
        return {"messages": outputs}
    return [output if isinstance(output, Command) else {"messages": [output]} for output in outputs]


class _OutOfTime(Exception):
    pass


async def _within(seconds: float | None, mode: Mode, work: Coroutine[Any, Any, Any], *, can_cancel: bool) -> Any:
    """Stop waiting after `seconds`. Work that cannot be cancelled goes on, so that its late result is recorded."""
    if not mode.is_async:
        if not seconds:
            return await work
        thread = in_thread(finish, work)
        if concurrent.futures.wait([thread], seconds).done:
            return thread.result()
        raise _OutOfTime
    task = asyncio.create_task(work)
    try:
        if (await asyncio.wait([task], timeout=seconds or None))[0]:
            return task.result()
        raise _OutOfTime
    finally:
        if not task.done():
            _overdue.add(task)
            task.add_done_callback(_overdue.discard)
            if can_cancel:
                task.cancel()
