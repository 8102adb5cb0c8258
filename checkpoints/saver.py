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
from .replay import replay_of
from .serializer import DataOnly
from .threads import Status, Threads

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
        with self._indexing(config, "interrupted" if unfinished else "done"):
            return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        first = writes[0][0] if writes else None
        status = "waiting" if first == INTERRUPT else "interrupted" if first == RESUME else None
        with self._indexing(config, status, task_id if first == INTERRUPT else None, writes):
            super().put_writes(config, writes, task_id, task_path)

    @contextmanager
    def _indexing(
        self,
        config: RunnableConfig,
        status: Status | None,
        pause: str | None = None,
        writes: Sequence[tuple[str, Any]] = (),
    ) -> Iterator[None]:
        """Update the thread index in the same transaction as the block, so that no crash parts them."""
        where = config.get("configurable", {})
        with self.database.transaction():
            if not where.get("checkpoint_ns"):
                if status:
                    self.threads.set_status(str(where["thread_id"]), status, pause)
                for channel, value in writes:
                    if channel == "messages":
                        self.threads.add_said(str(where["thread_id"]), value)
            yield

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        """As the stock method, which spends most of its time rebuilding checkpoints that it has no use for."""
        where = config.get("configurable", {})
        if not where.get("checkpoint_id"):
            return super().get_delta_channel_history(config=config, channels=channels)
        histories, load = {}, self.serde.loads_typed
        for channel in channels:
            place = where.get("checkpoint_ns", ""), where["checkpoint_id"]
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
