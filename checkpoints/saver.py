"""LangGraph's SQLite saver, made safe to share between processes and usable from async code."""

import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME, TASKS
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.constants import START

from ..common import compat
from ..common.errors import UsageError
from ..common.sync_async import ASYNC
from .database import Database
from .history import keep_latest
from .replay import replay_of
from .serializer import DataOnly
from .threads import Threads, Waiting

T = TypeVar("T")
_CHECKPOINT_FIELDS = {"v", "id", "channel_values", "channel_versions", "versions_seen"}


class SqliteCheckpointer(SqliteSaver):
    """Threads in one SQLite file.

    `types` are your own classes to rebuild on loading, besides those of the agent's schemas; others load as dicts.
    Async callers write inline, which beats a thread hop; `offload=True` is for loops that refuse blocking calls.
    """

    def __init__(self, path: str | os.PathLike[str], *, types: Iterable[type] = (), offload: bool = False) -> None:
        self.database = Database(path)
        self.threads = Threads(self.database)
        self.offload = offload
        super().__init__(self.database.connection, serde=DataOnly(self.database, types))
        with self.database.transaction():
            self.setup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:  # pyright: ignore[reportIncompatibleMethodOverride]
        with self.database.transaction() as connection, closing(connection.cursor()) as cursor:
            yield cursor

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if "thread_id" not in config.get("configurable", {}):
            raise UsageError('Name the thread in the config: {"configurable": {"thread_id": ...}}.')
        with self.database.decoding():
            saved = super().get_tuple(config)
            if saved and not saved.checkpoint.keys() >= _CHECKPOINT_FIELDS:
                raise ValueError("not a checkpoint")
            return saved

    def list(self, config: RunnableConfig | None, **filters: Any) -> Iterator[CheckpointTuple]:
        # Read at once: a generator left half-way would hold the database, and keep later writes from being committed.
        return iter([*super().list(config, **filters)])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        unfinished = any(
            channel == START or channel.startswith(compat.TRIGGER_PREFIX) or (channel == TASKS and value)
            for channel, value in checkpoint["channel_values"].items()
        )
        where = config.get("configurable", {})
        is_root = not where.get("checkpoint_ns")
        # A run's message and its answer are flushed. The steps between them can be made again.
        with self.database.transaction(flush=is_root and (metadata.get("source") != "loop" or not unfinished)):
            if is_root:
                # "interrupted" is what a live run's thread is if the process dies; a pause is "waiting".
                self.threads.set_status(str(where["thread_id"]), "interrupted" if unfinished else "done")
            return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        where, written = config.get("configurable", {}), dict(writes)
        thread_id, is_root = str(where["thread_id"]), not where.get("checkpoint_ns")
        # The index changes in the same transaction, so that no crash parts the two.
        with self.database.transaction(flush=INTERRUPT in written or RESUME in written):
            if INTERRUPT in written:
                self.threads.set_waiting(thread_id, task_id)
            elif RESUME in written:
                self.threads.set_answered(thread_id, task_id)
            for channel, value in writes:
                if is_root and channel == "messages":
                    self.threads.add_said(thread_id, value)
            super().put_writes(config, writes, task_id, task_path)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        """As the stock method, which spends most of its time rebuilding checkpoints that it has no use for."""
        if not config.get("configurable", {}).get("checkpoint_id") and (latest := self.get_tuple(config)):
            config = latest.config
        where = config.get("configurable", {})
        histories, load = {}, self.serde.loads_typed
        for channel in channels:
            place = where.get("checkpoint_ns", ""), where.get("checkpoint_id")
            replay = replay_of(self.database, str(where["thread_id"]), channel, *place)
            histories[channel] = {
                "writes": [(task, channel, load((kind, value))) for task, kind, value in replay.writes]
            }
            if replay.snapshot:
                histories[channel]["seed"] = load(("msgpack", replay.snapshot))["channel_values"][channel]
        return histories

    def get_next_version(self, current: Any, channel: None) -> str:
        # Values lie inside their checkpoint, so versions need no random part to tell branches apart.
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    def delete_thread(self, thread_id: str) -> None:
        self.threads.delete(str(thread_id))

    def requests(self) -> Sequence[Waiting]:
        """Every request that waits for a person, oldest first."""
        return self.threads.waiting()

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` gives up time travel, but keeps each thread's whole history and its ledger."""
        if strategy not in ("keep_latest", "delete"):
            raise UsageError(f'strategy must be "keep_latest" or "delete", not {strategy!r}.')
        if strategy == "delete":
            self.threads.delete(*map(str, thread_ids))
        else:
            for thread_id in map(str, thread_ids):
                keep_latest(self, self.database, thread_id)

    async def run(self, function: Callable[..., T], /, *args: Any) -> T:
        return await ASYNC.offload(function, *args) if self.offload else function(*args)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self.run(self.get_tuple, config)

    async def alist(self, config: RunnableConfig | None, **filters: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self.run(lambda: self.list(config, **filters)):
            yield saved

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self.run(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self.run(self.put_writes, config, writes, task_id, task_path)

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        return await self.run(lambda: self.get_delta_channel_history(config=config, channels=channels))

    async def adelete_thread(self, thread_id: str) -> None:
        await self.run(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self.run(lambda: self.prune(thread_ids, strategy=strategy))
