"""The runs that `Agent` offers: each turns a task, a resume or a decision into the graph's input."""

from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.constants import END
from langgraph.types import Command

from ..checkpoints.records import NOTE, STOPPED, DecisionType, Request
from ..checkpoints.transcript import text_of
from ..common.errors import RefusedAnswer, UsageError
from ..common.events import Listener
from ..common.sync_async import ASYNC
from ..common.text import well_formed
from ..nodes.calls.pause import Decision
from ..nodes.compact import shorten
from .lifecycle import GraphInput, Run, open_run
from .result import Result
from .stored_thread import Caller, StoredThread

MAX_TASK_CHARS = 20_000_000

# Runs the graph to its next stop, and returns its last state.
Drive = Callable[[Run], Awaitable[dict[str, Any]]]


async def _invoke(run: Run) -> dict[str, Any]:
    return await run.graph.ainvoke(run.input, run.config)


class Runs:
    """One object for each run. `result` is filled in as it goes, so that Ctrl-C finds there where it stood."""

    def __init__(self, caller: Caller, listener: Listener | None = None, drive: Drive = _invoke) -> None:
        self._caller, self._listener, self._drive = caller, listener, drive
        self._threads = caller.builder.saver.threads
        self.result = Result()

    async def start(self, messages: Sequence[HumanMessage], reference: str | None) -> Result:
        check_task(messages)
        known = None if reference is None else self._threads.get_unless_new(reference)
        thread = StoredThread(self._caller, known.id if known else str(uuid4()), reference)
        return await self._run(thread, lambda: {"messages": [*messages]})

    async def resume(self, reference: str) -> Result:
        row = self._threads.get(reference)
        if row.status == "waiting" and not any(each.is_expired for each in self._threads.pending(row)):
            return Result(row.id, "waiting", pending=self._threads.pending(row))
        if row.status in ("done", "limit"):
            if not (messages := self._threads.messages(row.id)):
                raise UsageError(f"Thread {row.id} holds no task yet. Give it one with `pawl run -t {row.id} TASK`.")
            if STOPPED not in messages[-1].response_metadata:
                return Result(row.id, "done", _answer_in(messages))
        return await self._run(StoredThread(self._caller, row.id), lambda: None)

    async def decide(self, request_id: str, kind: DecisionType, detail: Any = None, *, always: bool = False) -> Result:
        """Answer one request, and leave the others of its pause waiting. `detail` is an edit or a message."""
        request_id = request_id.strip().lower()
        thread = StoredThread(self._caller, self._threads.of_request(request_id).id)

        def answer() -> GraphInput:
            pending = thread.pending()
            if not (request := next((each for each in pending if each.id == request_id), None)):
                raise RefusedAnswer(
                    f"Request {request_id} {self._why_not_pending(thread.id, request_id)}. "
                    f"`pawl resume {thread.id}` goes on from where the thread stands."
                )
            if always and not request.is_expired:
                thread.allow_always(_rule_of(request, detail))
            decisions = [_decision(each, kind, detail) if each is request else {"type": "later"} for each in pending]
            return Command(resume={"decisions": decisions})

        result = await self._run(thread, answer)
        if kind != "reject" and self._has_expired(thread.id, request_id):
            waiting = ", ".join(each.id for each in result.pending)
            raise RefusedAnswer(
                f"Request {request_id} was past its deadline, so it was declined and the model was told. "
                f"`pawl show {thread.id}` has what followed.{f' The thread now waits on {waiting}.' if waiting else ''}"
            )
        return result

    def _has_expired(self, thread_id: str, request_id: str) -> bool:
        made = [each.decision for each in self._threads.resolutions(thread_id) if each.request_id == request_id]
        return made[-1:] == ["expire"]

    def _why_not_pending(self, thread_id: str, request_id: str) -> str:
        if self._has_expired(thread_id, request_id):
            return "is no longer pending: it was declined at its deadline"
        if any(each.request.id == request_id for each in self._threads.waiting()):
            return "cannot be answered yet: its thread stopped while another call ran"
        return "is no longer pending: it was already decided, or a new message declined it"

    async def answer(self, thread_id: str, resume_for: Callable[[list[Request]], object]) -> Result:
        """Answer a whole pause, as the server's clients do."""
        thread = StoredThread(self._caller, thread_id)

        def answer() -> GraphInput:
            if not (pending := thread.pending()):
                raise RefusedAnswer("Nothing is waiting for an answer on this thread. It may be answered already.")
            return Command(resume=resume_for(pending))

        return await self._run(thread, answer)

    async def compact(self, reference: str) -> Result:
        thread = StoredThread(self._caller, self._threads.get(reference).id)

        def check() -> None:
            if thread.row and thread.row.status not in ("done", "limit"):
                raise UsageError(
                    f"The thread is in the middle of a task. Finish that first: `pawl resume {thread.id}`."
                )

        async with open_run(thread, check, self.result, self._listener) as run:
            state: Any = (await run.graph.aget_state(run.config)).values
            if thread.row and state.get("messages") and (compaction := run.built.spec.compaction):
                # As a runnable, so that the trace hears of the summary's model calls.
                step: Any = RunnableLambda(partial(shorten, compaction, ASYNC, must=True), name="compact")
                window = await step.ainvoke(state, run.config)
                await run.graph.aupdate_state(run.config, {"window": window, "next_node": END}, as_node="model")
                self._threads.set_status(thread.id, thread.row.status)
        return self.result

    async def _run(self, thread: StoredThread, make_input: Callable[[], GraphInput]) -> Result:
        """A run that fails gives a result that says so. What is refused before it starts is raised."""
        result = self.result
        try:
            async with open_run(thread, make_input, result, self._listener) as run:
                state = await self._drive(run)
        except CancelledError:
            thread.keep_stopped_answer(result.stopped_answer)
            raise
        except Exception:
            if result.error is None:
                raise
        else:
            if result.status != "waiting":
                result.answer, result.structured_response = (
                    _answer_in(state["messages"]),
                    state.get("structured_response"),
                )
        return result


def check_task(messages: Sequence[HumanMessage]) -> None:
    if not all(message.text.strip() for message in messages):
        raise UsageError("The task is empty. Say what to do.")
    if sum(len(message.text) for message in messages) > MAX_TASK_CHARS:
        raise UsageError(f"The task is over {MAX_TASK_CHARS:,} characters. Put the text in a file, and name the file.")


def _answer_in(messages: Sequence[Any]) -> str:
    return text_of(next(each for each in reversed(messages) if NOTE not in each.response_metadata))


def _rule_of(request: Request, edit: object) -> str:
    if edit is not None:
        raise RefusedAnswer("The rule was made for the call as it stands. Give either an edit or always.")
    if not request.rule:
        raise RefusedAnswer(f"No rule can cover request {request.id}. Approve it without always.")
    return request.rule


def _decision(request: Request, kind: DecisionType, detail: Any) -> Decision:
    if kind != "approve":
        return {"type": kind, "message": detail and well_formed(detail)}
    if request.kind == "question":
        raise RefusedAnswer(f"Request {request.id} is a question. Reply with `pawl answer {request.id} TEXT`.")
    if detail is None:
        return {"type": "approve"}
    if not isinstance(detail, dict):
        raise RefusedAnswer('An edit must be a JSON object of arguments, such as {"path": "notes.txt"}.')
    return {"type": "edit", "edited_action": {"name": request.tool, "args": {**request.args, **detail}}}
