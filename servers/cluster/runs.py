"""Starting a run. Aegra would take any input, config or command, so it gets only what is rebuilt here."""

from dataclasses import replace
from typing import Any, get_args

from fastapi import APIRouter, HTTPException, Request
from langchain_core.messages import HumanMessage
from langgraph.types import Command, StateSnapshot

from ...agent.builder import BuiltAgent
from ...agent.runs import check_task
from ...checkpoints import records
from ...checkpoints.calls import open_calls
from ...checkpoints.ledger import REAL_SAVER, ledger_for
from ...common.errors import RefusedAnswer, UsageError
from ...common.sync_async import ASYNC
from ...nodes.calls.pause import check_answer, requests_in
from ...tracing.view import trace_of
from ..schemas import ChatMode, LateAnswer, NewRun, PauseAnswer, read
from ..serialize import Json
from ..shown import ShownPauses, interface_of
from . import aegra
from .graph import INTERFACE_KEY, agent, worker
from .spans import PostgresSpans

router = APIRouter()


@router.get("/pawl/threads/{thread_id}/trace")
async def trace(request: Request, thread_id: str) -> Json:
    state = await _state_for(request.state.user, thread_id)
    spans = await ASYNC.offload(PostgresSpans(thread_id).all)
    live = await aegra.rows("SELECT 1 FROM runs WHERE thread_id = %s AND status = 'running'", thread_id)
    return Json(trace_of(thread_id, spans, lambda: state.values.get("messages", []), is_running=bool(live)))


@router.get("/threads/{thread_id}/calls")
async def calls(request: Request, thread_id: str) -> Json:
    state = await _state_for(request.state.user, thread_id)
    ledger = ledger_for({"configurable": {"thread_id": thread_id, REAL_SAVER: aegra.saver()}}, ASYNC)
    return Json(await open_calls(ledger, state.values.get("messages", [])))


@router.post("/threads/{thread_id}/runs")
@router.post("/threads/{thread_id}/runs/stream")
@router.post("/threads/{thread_id}/runs/wait")
async def start(request: Request, thread_id: str) -> Any:
    body, user = await read(request, NewRun), request.state.user
    # In Aegra, the other modes hold the run's config and unmasked output.
    if others := {*body.stream_mode} - {*get_args(ChatMode)}:
        raise UsageError(f"stream_mode: the cluster offers {', '.join(get_args(ChatMode))}, but not {min(others)}.")
    state = await _state_for(user, thread_id, may_be_new=body.if_not_exists == "create")
    if (body.checkpoint or body).checkpoint_id not in (None, state.config.get("configurable", {}).get("checkpoint_id")):
        raise HTTPException(409, "That is not the thread's latest checkpoint.")
    run_input, built = body.run_input(), await ASYNC.offload(worker().build)
    if isinstance(run_input, PauseAnswer):
        if not run_input.interrupt_id:
            request.state.is_unkeyed = True
            key = await ShownPauses(aegra.saver(), thread_id).key_for(state.interrupts)
            run_input = replace(run_input, interrupt_id=key)
        fields = {"command": {"resume": _resume(run_input, state, built)}}
        # After a run that failed or was cancelled, Aegra forgets that the thread still waits.
        waiting = "UPDATE thread SET status = 'interrupted' WHERE thread_id = %s AND status IN ('idle', 'error')"
        await aegra.rows(waiting, thread_id)
        if late := await _expired_request(thread_id, state):
            # This run declines it, and tells the model.
            await aegra.start_run("", thread_id, {"assistant_id": body.assistant_id, "checkpoint": {}}, user)
            raise LateAnswer(late)
        fields["config"] = {"metadata": {INTERFACE_KEY: interface_of(request.headers)}}
    elif run_input:
        fields = {"input": {"messages": _messages(run_input, state, built)}}
    elif state.created_at:
        fields = {"checkpoint": {}}
    else:
        raise UsageError("The thread holds no task yet. Send a message as input.")
    how = {"assistant_id": body.assistant_id, "stream_mode": body.stream_mode}
    how["on_disconnect"] = body.on_disconnect or "continue"
    return await aegra.start_run(request.url.path.rpartition("/runs")[2].strip("/"), thread_id, fields | how, user)


async def _state_for(user: str, thread_id: str, *, may_be_new: bool = False) -> StateSnapshot:
    owners = await aegra.rows("SELECT user_id FROM thread WHERE thread_id = %s", thread_id)
    if owners != [{"user_id": user}] and (owners or not may_be_new):
        raise HTTPException(404, f"Thread '{thread_id}' not found")
    return await agent.copy({"checkpointer": aegra.saver()}).aget_state({"configurable": {"thread_id": thread_id}})


async def _expired_request(thread_id: str, state: StateSnapshot) -> str | None:
    ledger = ledger_for({"configurable": {"thread_id": thread_id, REAL_SAVER: aegra.saver()}}, ASYNC)
    for task in state.tasks:
        if review := await ledger.get(records.pause(task.id)):
            return next((request.id for request in review.requests if request.is_expired), None)
    return None


def _messages(messages: list[HumanMessage], state: StateSnapshot, built: BuiltAgent) -> list[dict[str, str | None]]:
    """Masked here, since Aegra stores a run's input before the graph sees it."""
    check_task(messages)
    ids = [message.id for message in messages if message.id]
    if len({*ids} - {message.id for message in state.values.get("messages", [])}) < len(ids):
        raise HTTPException(409, "The thread has a message with that id already.")
    return [{"role": "user", "content": built.privacy.for_input(each.text), "id": each.id} for each in messages]


def _resume(answer: PauseAnswer, state: StateSnapshot, built: BuiltAgent) -> Any:
    """Checked here, since Aegra would report a refused answer as a failed run, and without its cause."""
    pause = next((each for each in state.interrupts if each.id == answer.interrupt_id), None)
    if pause is None:
        raise RefusedAnswer("That pause is not waiting on this thread. It may be answered already.")
    requests = requests_in(pause.value)
    resume = built.privacy.for_graph_input(
        Command(resume=replace(answer, interrupt_id=None).as_resume(requests))
    ).resume
    try:
        return {pause.id: check_answer(built.spec.toolbox, requests, resume)}
    except ValueError as error:
        raise RefusedAnswer(f"The answer was refused, and the request is still pending: {error}.") from None
