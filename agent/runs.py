"""One run of a thread: from a task, a resume or a decision, to the next stop."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.constants import END
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from ..checkpoints.locks import hold_thread
from ..checkpoints.records import NOTE, STOPPED
from ..checkpoints.threads import Thread
from ..checkpoints.transcript import text_of
from ..common.errors import PawlError, RefusedAnswer, StorageError, UsageError
from ..common.events import Listener, listening, report
from ..common.sync_async import ASYNC
from ..common.text import well_formed
from ..graph.guarded import HELD
from ..nodes.compact import shorten
from ..nodes.state import note
from ..tracing.relay import Relay
from .builder import BuiltAgent
from .result import Request, Result
from .tasks import Tasks
from .threads.workspaces import located

MAX_TASK_CHARS = 20_000_000
# The step limit and the loop guard bound a task; LangGraph's own limit must not come first.
NO_RECURSION_LIMIT = 10**9
GO_ON = "Go on with the task."


class Runs:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._threads, self._saver = tasks, tasks.threads, tasks.builder.saver

    async def start(self, result: Result, listener: Listener | None, task: str, reference: str | None) -> Result:
        if not task.strip():
            raise UsageError("The task is empty. Say what to do.")
        if len(task) > MAX_TASK_CHARS:
            raise UsageError(
                f"The task is over {MAX_TASK_CHARS:,} characters. Put the text in a file, and name the file."
            )
        task = well_formed(task)
        with running(result, listener) as (held, relay):
            thread = None if reference is None else self._threads.get_unless_new(reference)
            thread = thread and self._hold(held, thread)
            prepared = await ASYNC.offload(self._tasks.prepare_new, thread)
            task = prepared.privacy.for_input(task)
            # Made only now, so that a bad setting leaves nothing behind.
            thread = thread or self._hold(held, self._threads.create(str(self._tasks.workspace), reference))
            self._tasks.begin(thread, prepared, task)
            # Not before: until the message is stored, resuming would not bring it back.
            result.thread_id = thread.id
            await self._drive(result, relay, thread, prepared, {"messages": [("user", task)]})
        return result

    async def resume(self, result: Result, listener: Listener | None, reference: str) -> Result:
        with running(result, listener) as (held, relay):
            thread = self._hold(held, self._threads.get(reference))
            result.thread_id = thread.id
            if thread.status == "waiting":
                return self._ended(result, thread, [])
            if thread.status in ("interrupted", "failed"):
                await self._go_on(result, relay, thread, None)
            elif not (messages := self._threads.messages(thread.id)):
                raise UsageError(
                    f"Thread {thread.id} holds no task yet. Give it one with `pawl run -t {thread.id} TASK`."
                )
            elif STOPPED in messages[-1].response_metadata:
                await self._go_on(result, relay, thread, {"messages": [note("resume", GO_ON)]})
            else:
                self._ended(result, thread, messages)
        return result

    async def decide(
        self, result: Result, listener: Listener | None, request_id: str, kind: str, detail: Any
    ) -> Result:
        request_id = request_id.strip().lower()
        with running(result, listener) as (held, relay):
            thread = self._hold(held, self._threads.of_request(request_id))
            result.thread_id = thread.id
            pending = self._threads.pending(thread)
            if not any(request["id"] == request_id for request in pending):
                raise RefusedAnswer(
                    f"Request {request_id} is no longer pending: it was already decided, or a new message declined it. "
                    f"`pawl resume {thread.id}` goes on from where the thread stands."
                )
            prepared = await ASYNC.offload(self._tasks.take_up, thread)
            if isinstance(detail, str) and kind != "approve":
                detail = prepared.privacy.for_input(detail)
            decisions = [
                _decision(each, kind, detail) if each["id"] == request_id else {"type": "later"} for each in pending
            ]
            await self._drive(result, relay, thread, prepared, Command(resume={"decisions": decisions}))
        return result

    async def compact(self, result: Result, listener: Listener | None, reference: str) -> Result:
        with running(result, listener) as (held, relay):
            thread = self._hold(held, self._threads.get(reference))
            if thread.status not in ("done", "limit"):
                raise UsageError(
                    f"The thread is in the middle of a task. Finish that first: `pawl resume {thread.id}`."
                )
            prepared = await ASYNC.offload(self._tasks.take_up, thread)
            config: RunnableConfig = {"configurable": {"thread_id": thread.id}}
            state: Any = (await prepared.graph.aget_state(config)).values
            if state.get("messages") and prepared.setup.compaction:
                # As a runnable, so that the relay hears of the summary's model calls.
                step: Any = RunnableLambda(
                    partial(shorten, prepared.setup.compaction, ASYNC, must=True), name="compact"
                )
                with relay.recording(self._saver, thread.id, prepared):
                    window = await step.ainvoke(state, {"callbacks": [relay]})
                await prepared.graph.aupdate_state(config, {"window": window, "detour": END}, as_node="model")
                self._threads.set_status(thread.id, thread.status)
            result.thread_id, result.status = thread.id, "done"
        return result

    def _hold(self, held: ExitStack, thread: Thread) -> Thread:
        """Lock the thread, and return it as it stands now that nobody else can change it."""
        held.enter_context(hold_thread(self._threads.database.place, thread.id))
        return located(self._threads, self._threads.get(thread.id), self._tasks.workspace)

    async def _go_on(self, result: Result, relay: Relay, thread: Thread, graph_input: Any) -> None:
        await self._drive(result, relay, thread, await ASYNC.offload(self._tasks.take_up, thread), graph_input)

    async def _drive(
        self, result: Result, relay: Relay, thread: Thread, prepared: BuiltAgent, graph_input: Any
    ) -> None:
        report("thread", thread_id=thread.id)
        config: RunnableConfig = {
            "configurable": {"thread_id": thread.id, HELD: True},
            "callbacks": [relay],
            "recursion_limit": NO_RECURSION_LIMIT,
        }
        try:
            with relay.recording(self._saver, thread.id, prepared):
                state = await self._invoke(thread, prepared, graph_input, config)
        except RefusedAnswer:
            raise
        except Exception as error:
            known = isinstance(error, PawlError | GraphRecursionError)
            result.status, result.error = "failed", str(error) if known else f"{type(error).__name__}: {error}"
            with suppress(StorageError):
                if self._threads.get(thread.id).status == "interrupted":
                    self._threads.set_status(thread.id, "failed")
        else:
            self._ended(result, self._threads.get(thread.id), state["messages"])
            if result.status == "limit":
                self._threads.set_status(thread.id, "limit")

    async def _invoke(self, thread: Thread, prepared: BuiltAgent, graph_input: Any, config: RunnableConfig) -> Any:
        """Return the last state. The server streams instead."""
        return await prepared.graph.ainvoke(graph_input, config)

    def _ended(self, result: Result, thread: Thread, messages: list[Any]) -> Result:
        if thread.status == "waiting":
            result.status, result.pending = "waiting", [*map(Request.from_record, self._threads.pending(thread))]
        else:
            result.status = "limit" if STOPPED in messages[-1].response_metadata else "done"
            result.answer = text_of(next(each for each in reversed(messages) if NOTE not in each.response_metadata))
        return result


@contextmanager
def running(result: Result, listener: Listener | None) -> Iterator[tuple[ExitStack, Relay]]:
    relay = Relay(listener or (lambda event: None), result.usage)
    with ExitStack() as held, listening(relay):
        yield held, relay


def _decision(request: dict[str, Any], kind: str, detail: Any) -> dict[str, Any]:
    if kind == "approve" and request["kind"] == "question":
        raise RefusedAnswer(f"Request {request['id']} is a question. Reply with `pawl answer {request['id']} TEXT`.")
    if kind != "approve":
        return {"type": kind, "message": detail and well_formed(detail)}
    if detail is None:
        return {"type": "approve"}
    if not isinstance(detail, dict):
        raise RefusedAnswer('An edit must be a JSON object of arguments, such as {"path": "notes.txt"}.')
    return {"type": "edit", "edited_action": {"name": request["tool"], "args": {**request["args"], **detail}}}
