"""A thread's ledger: records that are written once and never change, outside its checkpoints.

LangGraph reruns a node that did not finish, and time travel goes back behind one that did. Whatever must not happen
twice is therefore entered here, where the first writer wins. `records.py` lists what is entered.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from ..common.compat import CHECKPOINTER
from ..common.sync_async import Mode
from .packing import compressed, expanded
from .records import Key, dump
from .saver import SqliteCheckpointer

T = TypeVar("T")

# A server hides the saver behind a wrapper of its own; this `configurable` key names the real one.
REAL_SAVER = "__pawl_saver"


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

    def __init__(self, thread_id: str, saver: SqliteCheckpointer, mode: Mode) -> None:
        super().__init__(thread_id)
        self._saver, self._mode = saver, mode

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
        return await self._run(self._saver.database.change, query, key.name, self.thread_id, *stored)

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
        # Writes can be read back only through a checkpoint, so each record gets an empty one.
        holder = {**empty_checkpoint(), "id": record_id}
        holder.pop("pending_sends", None)
        await self._mode.call(self._saver, "put", self._place(), holder, {"source": "update", "step": -1}, {})
        entry = [("record", [writer, dump(value)])]
        await self._mode.call(self._saver, "put_writes", self._place(checkpoint_id=record_id), entry, record_id)
        return (await self._entry(key.name))[0] == writer

    async def _entry(self, name: str) -> list[Any]:
        saved = await self._mode.call(self._saver, "get_tuple", self._place(checkpoint_id=_record_id(name)))
        return saved.pending_writes[0][2] if saved and saved.pending_writes else [None, None]

    def _place(self, **more: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": "pawl-ledger", **more}}


def _record_id(key: str) -> str:
    return str(uuid5(NAMESPACE_OID, key))


def ledger_for(config: RunnableConfig, mode: Mode) -> Ledger:
    """The ledger of the thread that a node is running in."""
    where = config.get("configurable", {})
    saver, thread_id = where.get(REAL_SAVER) or where.get(CHECKPOINTER), str(where.get("thread_id", ""))
    if isinstance(saver, SqliteCheckpointer):
        return _TableLedger(thread_id, saver, mode)
    if isinstance(saver, BaseCheckpointSaver):
        return _SaverLedger(thread_id, saver, mode)
    return Ledger(thread_id)
