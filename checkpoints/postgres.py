"""LangGraph's Postgres savers: a lock on a thread that holds across machines, and rows that `list()` does not show."""

import asyncio
import hashlib
import os
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, TypeGuard

from langgraph.checkpoint.base import BaseCheckpointSaver

from ..common import compat
from ..common.sync_async import Mode
from .locks import thread_busy

# The open transaction keeps a pooler such as PgBouncer from giving the session, and its locks, to anyone else.
# It holds no snapshot. With these keepalives, the server frees the locks of a machine that vanished within a minute.
_BEGIN = (
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tcp_keepalives_idle = 20; "
    "SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3"
)


def is_postgres(saver: object) -> TypeGuard[BaseCheckpointSaver]:
    base = sys.modules.get("langgraph.checkpoint.postgres.base")
    return base is not None and isinstance(saver, base.BasePostgresSaver)


async def query(mode: Mode, saver: Any, statement: str, *parameters: object) -> tuple[dict[str, Any] | None, Any]:
    """The first row, and how the saver is connected."""
    if not hasattr(saver, "loop"):
        with compat.postgres_cursor(saver) as cursor:
            return cursor.execute(statement, parameters).fetchone(), cursor.connection.info

    async def ask() -> tuple[dict[str, Any] | None, Any]:
        async with compat.postgres_cursor(saver) as cursor:
            await cursor.execute(statement, parameters)
            return await cursor.fetchone(), cursor.connection.info

    return await ask() if mode.is_async else asyncio.run_coroutine_threadsafe(ask(), saver.loop).result()


async def locks_of(mode: Mode, saver: Any) -> "Locks":
    row, info = await query(mode, saver, "SELECT 'checkpoints'::regclass::oid AS table_id")
    assert row
    return _locks(os.getpid(), info.dsn, info.password, row["table_id"])


class Locks:
    """Advisory locks, which the server frees when their holder dies.

    All runs of a process share one connection for them. The saver's own will not do: a run that kept one of a pool's
    connections for its whole life would starve the others.
    """

    def __init__(self, address: str, password: str, table_id: int) -> None:
        self._address, self._password, self._table_id = address, password, table_id
        self._guard = threading.Lock()
        self._connection: Any = None
        self._held: set[int] = set()

    def hold(self, thread_id: str) -> ExitStack:
        """Hold a thread until the result is closed."""
        name = hashlib.sha256(f"pawl {self._table_id} {thread_id}".encode()).digest()
        number = int.from_bytes(name[:8], signed=True)
        with self._guard:
            try:
                # A session may take its own lock again, so this process's runs are told apart here.
                if number in self._held or not self._take(number):
                    raise thread_busy(thread_id)
                self._held.add(number)
            finally:
                self._close_if_idle()
        held = ExitStack()
        held.callback(self._release, number)
        return held

    def _take(self, number: int) -> bool:
        import psycopg

        if self._connection:
            with suppress(psycopg.OperationalError):
                return self._call("pg_try_advisory_lock", number)
            self._connection.close()
        self._connection = psycopg.connect(self._address, password=self._password, prepare_threshold=None)
        self._connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self._connection.execute(_BEGIN)
        for lost in self._held:
            self._call("pg_try_advisory_lock", lost)
        return self._call("pg_try_advisory_lock", number)

    def _release(self, number: int) -> None:
        import psycopg

        with self._guard:
            self._held.remove(number)
            # A broken connection has freed it already.
            with suppress(psycopg.OperationalError):
                self._call("pg_advisory_unlock", number)
            self._close_if_idle()

    def _call(self, function: str, number: int) -> bool:
        return self._connection.execute(f"SELECT {function}('{number}'::bigint)").fetchone()[0]

    def _close_if_idle(self) -> None:
        if self._connection and not self._held:
            self._connection.close()
            self._connection = None


@cache
def _locks(process: int, address: str, password: str, table_id: int) -> Locks:
    return Locks(address, password, table_id)
