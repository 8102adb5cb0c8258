"""A thread's ledger: records that are written once and never change, outside its checkpoints.

LangGraph reruns a node that did not finish, and time travel goes back behind one that did. Whatever must not happen
twice is therefore entered here, where the first writer wins. `records.py` lists what is entered.
Only the rows under `files/` change: they are the file tools' own (`tools/files/journal.py`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from ..common.compat import CHECKPOINTER, KEY_PREFIX
from ..common.sync_async import Mode
from . import postgres
from .packing import compressed, expanded
from .records import Key, dump
from .saver import SqliteCheckpointer

T = TypeVar("T")

# A server hides the saver behind a wrapper of its own; this `configurable` key names the real one.
REAL_SAVER = f"{KEY_PREFIX}pawl_saver"
# A `configurable` key: this run, or its caller, holds the thread.
HELD = f"{KEY_PREFIX}pawl_held"
_NAMESPACE = "pawl-ledger"


class Ledger:
    """Without a checkpointer nothing is ever resumed, so nothing needs keeping."""

    durable = False
    # Whether a lock keeps other processes off the thread while this run lives.
    exclusive = True

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id

    async def get(self, key: Key[T]) -> T | None:
        return None

    async def add(self, key: Key[T], value: T) -> bool:
        """Store a record, unless the key has one. True if this call stored it."""
        return True

    async def keep(self, key: Key[T], value: T) -> T:
        """Store a record, unless the key has one, and return the one that stands."""
        earlier = None if await self.add(key, value) else await self.get(key)
        return value if earlier is None else earlier


class _TableLedger(Ledger):
    durable = True

    def __init__(self, thread_id: str, saver: SqliteCheckpointer, mode: Mode, *, exclusive: bool) -> None:
        super().__init__(thread_id)
        self._saver, self._mode, self.exclusive = saver, mode, exclusive

    async def get(self, key: Key[T]) -> T | None:
        query = "SELECT type, value FROM ledger WHERE key = ? AND thread_id = ?"
        if not (rows := await self._run(self._saver.database.rows, query, key.name, self.thread_id)):
            return None
        with self._saver.database.decoding():
            return key.load(self._saver.serde.loads_typed(expanded(*rows[0])))

    async def add(self, key: Key[T], value: T) -> bool:
        query = "INSERT OR IGNORE INTO ledger (key, thread_id, type, value) VALUES (?, ?, ?, ?)"
        stored = self._saver.serde.dumps_typed(dump(value))
        if key.is_compressed:
            stored = compressed(*stored)
        change = partial(self._saver.database.change, flush=key.is_flushed)
        return await self._run(change, query, key.name, self.thread_id, *stored)

    async def _run(self, function: Callable[..., T], *arguments: object) -> T:
        return await self._saver.run(function, *arguments) if self._mode.is_async else function(*arguments)


class _SaverLedger(Ledger):
    """On any other saver: `put_writes` keeps the first write, here in a namespace that no graph reads."""

    durable = True
    exclusive = False

    def __init__(self, thread_id: str, saver: BaseCheckpointSaver, mode: Mode) -> None:
        super().__init__(thread_id)
        self._saver, self._mode = saver, mode

    async def get(self, key: Key[T]) -> T | None:
        writer, stored = await self._entry(key.name)
        return key.load(stored) if writer else None

    async def add(self, key: Key[T], value: T) -> bool:
        writer, record_id = uuid4().hex, _record_id(key.name)
        await self._make_room(record_id)
        entry = [("record", [writer, dump(value)])]
        await self._mode.call(self._saver, "put_writes", self._place(checkpoint_id=record_id), entry, record_id)
        return (await self._entry(key.name))[0] == writer

    async def _make_room(self, record_id: str) -> None:
        """The savers' interface gives writes back only with a checkpoint, so each record gets an empty one."""
        holder = {**empty_checkpoint(), "id": record_id}
        await self._mode.call(self._saver, "put", self._place(), holder, {"source": "update", "step": -1}, {})

    async def _entry(self, name: str) -> list[Any]:
        """Who wrote the record, and its value."""
        saved = await self._mode.call(self._saver, "get_tuple", self._place(checkpoint_id=_record_id(name)))
        return saved.pending_writes[0][2] if saved and saved.pending_writes else [None, None]

    def _place(self, **more: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": _NAMESPACE, **more}}


class _WritesLedger(_SaverLedger):
    """On a saver whose writes we can read directly. With no checkpoints of ours, its `list()` shows only the user's."""

    async def _make_room(self, record_id: str) -> None:
        pass

    async def _entry(self, name: str) -> list[Any]:
        place = (self.thread_id, _NAMESPACE, _record_id(name))
        if isinstance(self._saver, InMemorySaver):
            stored = next((write[2] for write in self._saver.writes.get(place, {}).values()), None)
        else:
            where = "thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s"
            row, _ = await postgres.query(
                self._mode, self._saver, f"SELECT type, blob FROM checkpoint_writes WHERE {where}", *place
            )
            stored = (row["type"], row["blob"]) if row else None
        return self._saver.serde.loads_typed(stored) if stored else [None, None]


def _record_id(key: str) -> str:
    return str(uuid5(NAMESPACE_OID, key))


def ledger_for(config: RunnableConfig, mode: Mode) -> Ledger:
    """The ledger of the thread that a node is running in."""
    where = config.get("configurable", {})
    saver, thread_id = where.get(REAL_SAVER) or where.get(CHECKPOINTER), str(where.get("thread_id", ""))
    if isinstance(saver, SqliteCheckpointer):
        return _TableLedger(thread_id, saver, mode, exclusive=HELD in where)
    if isinstance(saver, InMemorySaver) or postgres.is_postgres(saver):
        return _WritesLedger(thread_id, saver, mode)
    if isinstance(saver, BaseCheckpointSaver):
        return _SaverLedger(thread_id, saver, mode)
    return Ledger(thread_id)
