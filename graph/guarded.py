"""The compiled graph. Around each run it keeps the parts of the promise that no node can.

One live run a thread; each step stored before the next starts; no stale answer taken; no accepted message dropped.
"""

import sqlite3
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard, cast
from uuid import uuid4

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Interrupt, Overwrite, StateSnapshot
from pydantic import ValidationError

from ..checkpoints import postgres
from ..checkpoints.history import check_whole
from ..checkpoints.ledger import HELD, REAL_SAVER
from ..checkpoints.locks import hold_thread
from ..checkpoints.records import HANDED_OVER
from ..checkpoints.saver import SqliteCheckpointer
from ..common import compat
from ..common.errors import RefusedAnswer, ThreadBusy
from ..common.sync_async import ASYNC, BLOCKING, Mode, entered, run_sync
from ..nodes.model import BRANCH
from ..nodes.state import as_messages, last_turn, with_ids
from ..nodes.tools import ASKED_DURABILITY
from .nested import STORED, as_child

# A `configurable` key: what to call when a run has ended or paused, with its saver, its thread and its pauses.
AFTER_RUN = f"{compat.KEY_PREFIX}pawl_after_run"
AfterRun = Callable[[BaseCheckpointSaver, str, Sequence[Interrupt]], None]
# LangGraph's default pool would run only as many calls at once as there are cores, plus four.
PARALLEL_CALLS = 128
_CLOSING_SECONDS = 0.05
_FILE_OF_DATABASE = "PRAGMA database_list"


class GuardedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        at_pause: list[Any] = []
        with entered(AsyncExitStack()) as run:
            input, config = run_sync(self._admit(BLOCKING, run, input, config, options))
            for chunk in run.enter_context(closing(cast(Any, super().stream(input, config, **options)))):
                if at_pause or _shows_pause(chunk):
                    at_pause.append(chunk)
                else:
                    yield chunk
        # Callers answer a pause as soon as they see it, so the thread is let go first.
        yield from at_pause

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        at_pause: list[Any] = []
        async with AsyncExitStack() as run:
            input, config = await self._admit(ASYNC, run, input, config, options)
            async with aclosing(cast(Any, super().astream(input, config, **options))) as chunks:
                async for chunk in chunks:
                    if at_pause or _shows_pause(chunk):
                        at_pause.append(chunk)
                    else:
                        yield chunk
        for chunk in at_pause:
            yield chunk

    def get_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:  # pyright: ignore[reportIncompatibleMethodOverride]
        run_sync(self._check_history(BLOCKING, config))
        return super().get_state(config, **options)

    async def aget_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:  # pyright: ignore[reportIncompatibleMethodOverride]
        await self._check_history(ASYNC, config)
        return await super().aget_state(config, **options)

    async def _check_history(self, mode: Mode, config: RunnableConfig, saved: CheckpointTuple | None = None) -> None:
        """Our own saver checks as it reads."""
        saver = config.get("configurable", {}).get(compat.CHECKPOINTER, self.checkpointer)
        if not isinstance(saver, BaseCheckpointSaver) or isinstance(saver, SqliteCheckpointer):
            return
        if "thread_id" in config.get("configurable", {}) and (
            saved := saved or await mode.call(saver, "get_tuple", config)
        ):
            await check_whole(mode, saver, saved)

    async def _admit(
        self, mode: Mode, run: AsyncExitStack, input: Any, given: RunnableConfig | None, options: dict[str, Any]
    ) -> tuple[Any, RunnableConfig]:
        """Hold the thread for as long as `run` is open, and return the input and config to run with."""
        config = compat.ensure_config(self.config, given)
        where = config.get("configurable", {})
        given = {**(given or {})}
        if not mode.is_async and not config.get("max_concurrency"):
            given["max_concurrency"] = PARALLEL_CALLS
        run.enter_context(_explaining_bad_answers())
        if _adds_messages(input):
            input = {**input, "messages": _marking_handed_over(with_ids(input["messages"]))}
        saver = compat.saver_of(self, config)
        if not isinstance(saver, BaseCheckpointSaver) or "thread_id" not in where:
            return input, given
        asked = (
            {ASKED_DURABILITY: "sync"} if (options.get("durability") or where.get(compat.DURABILITY)) == "sync" else {}
        )
        options["durability"] = "sync"
        if compat.TASK_ID in where:
            # Inside a larger graph, whose thread it is.
            tools = cast(ToolNode, self.nodes["tools"].bound).tools_by_name
            given["configurable"] = (
                await run.enter_async_context(as_child(mode, saver, config, self.get_name(), tools, input)) | asked
            )
            await self._check_history(mode, given)
            return input, given

        place: RunnableConfig = {"configurable": {**where, "checkpoint_ns": ""}}
        is_answer = isinstance(input, Command) and input.resume is not None
        if after_run := where.get(AFTER_RUN):
            # Entered before the lock, and so called after the thread is let go.
            run.push_async_callback(_report_end, mode, after_run, where.get(REAL_SAVER, saver), where["thread_id"])
        if not where.get(HELD):
            await _hold(mode, run, where.get(REAL_SAVER, saver), str(where["thread_id"]), patient=not is_answer)
        saved: CheckpointTuple | None = await mode.call(saver, "get_tuple", place)
        if saved:
            await self._check_history(mode, place, saved)
        given["configurable"] = {**given.get("configurable", {}), HELD: True, STORED: {""}, **asked}
        if saved and (where.get("checkpoint_id") or saved.metadata.get("source") in ("update", "fork")):
            branch = uuid4().hex if where.get("checkpoint_id") and not is_answer else saved.checkpoint["id"]
            given["configurable"][BRANCH] = branch
        if is_answer:
            due = (saved and saved.checkpoint.get("updated_channels")) or ()
            if any(channel.startswith(compat.TRIGGER_PREFIX) and channel not in self.channels for channel in due):
                raise RefusedAnswer('Other middleware made this pause. Pass it again, or invoke with {"messages": []}.')
            # Our front ends show one pause at a time, though several sub-agents may wait.
            shown = (
                saver.threads.interrupt_id(str(where["thread_id"]))
                if where.get(HELD) and isinstance(saver, SqliteCheckpointer)
                else None
            )
            return _addressed(cast(Any, input), saved, shown, went_back=bool(where.get("checkpoint_id"))), given
        if _adds_messages(input) and saved and not where.get("checkpoint_id"):
            input = {**input, "messages": [*_unapplied(saved), *input["messages"]]}
        return input, given


async def _report_end(mode: Mode, after_run: AfterRun, saver: BaseCheckpointSaver, thread_id: object) -> None:
    saved = await mode.call(saver, "get_tuple", {"configurable": {"thread_id": str(thread_id), "checkpoint_ns": ""}})
    statuses = compat.read_task_statuses(saved.pending_writes or []).values() if saved else ()
    after_run(saver, str(thread_id), [pause for status in statuses for pause in status.pending_interrupts])


def _adds_messages(input: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(input, dict) and "messages" in input and not isinstance(input["messages"], Overwrite)


def _marking_handed_over(messages: list[AnyMessage]) -> list[AnyMessage]:
    """A handoff passes on a reply before its other calls have their results. Running those again would repeat them."""
    if not (turn := last_turn(messages)).open_calls:
        return messages
    marked = turn.reply.model_copy(update={"response_metadata": {**turn.reply.response_metadata, HANDED_OVER: True}})
    return [marked if message is turn.reply else message for message in messages]


async def _hold(mode: Mode, run: AsyncExitStack, saver: BaseCheckpointSaver, thread_id: str, *, patient: bool) -> None:
    if postgres.is_postgres(saver):
        take, locking = (await postgres.locks_of(mode, saver)).hold, mode
    else:
        take = partial(hold_thread, await _store_of(mode, saver))
        locking = mode if getattr(saver, "offload", False) else BLOCKING
    for last_try in (not (patient and mode.is_async), True):
        try:
            run.enter_context(await locking.offload(take, thread_id))
            return
        except ThreadBusy:
            if last_try:
                raise
            # An async stream that its reader left is closed only on a later turn of the event loop.
            await mode.sleep(_CLOSING_SECONDS)


async def _store_of(mode: Mode, saver: BaseCheckpointSaver) -> Path | Hashable:
    if isinstance(saver, SqliteCheckpointer):
        return saver.database.place
    file = None
    if isinstance(saver, SqliteSaver) and isinstance(saver.conn, sqlite3.Connection):
        with saver.cursor(transaction=False) as cursor:
            file = cursor.execute(_FILE_OF_DATABASE).fetchone()[2]
    elif isinstance(saver, AsyncSqliteSaver) and mode.is_async:
        await saver.setup()
        file = next(iter(await saver.conn.execute_fetchall(_FILE_OF_DATABASE)))[2]
    return Path(file).resolve() if file else id(saver)


def _addressed(
    answer: Command[Any], saved: CheckpointTuple | None, shown: str | None, *, went_back: bool
) -> Command[Any]:
    """Tie an answer to the pause that is open now. LangGraph would keep a loose one for whichever pause came next."""
    statuses = compat.read_task_statuses(saved.pending_writes or []).values() if saved else ()
    waiting = [
        pause.id for status in statuses for pause in (status.interrupts if went_back else status.pending_interrupts)
    ]
    if not waiting:
        raise RefusedAnswer(
            "Nothing is waiting for an answer on this thread. If it stopped midway, invoke it with None."
        )
    resume = answer.resume
    if isinstance(resume, dict) and resume and all(map(compat.is_interrupt_id, resume)):
        if stale := resume.keys() - waiting:
            raise RefusedAnswer(
                f"The pause {min(stale)} was already answered, or is not this thread's. Waiting: {waiting}."
            )
        return answer
    return replace(answer, resume={shown or waiting[0]: resume}) if shown or len(waiting) == 1 else answer


def _unapplied(saved: CheckpointTuple) -> list[Any]:
    """What was stored just before a stop, and which LangGraph drops when new input comes: a message, or results."""
    accepted = saved.checkpoint["channel_values"].get(START)
    messages = accepted.get("messages", []) if isinstance(accepted, dict) else []
    writes = [value for _, channel, value in saved.pending_writes or [] if channel == "messages"]
    results = [
        message
        for write in writes
        if isinstance(write, list)
        for message in as_messages(write)
        if message.type == "tool"
    ]
    return [*results, *([] if isinstance(messages, Overwrite) else as_messages(messages))]


def _shows_pause(chunk: Any) -> bool:
    data = chunk[-1] if isinstance(chunk, tuple) else chunk
    if not isinstance(data, dict):
        return False
    # A part of stream version 2 carries its payload under "data".
    return (
        compat.INTERRUPT_KEY in data
        or bool(data.get("interrupts"))
        or ("ns" in data and _shows_pause(data.get("data")))
    )


@contextmanager
def _explaining_bad_answers() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        if isinstance(error.__cause__, RefusedAnswer):
            raise error.__cause__ from None
        raise
