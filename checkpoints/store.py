"""LangGraph's SQLite store, made safe to share between processes and usable from async code."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from langgraph.store import sqlite as stock
from langgraph.store.base import Op, Result

from ..common.sync_async import ASYNC
from .database import WAIT_FOR_WRITERS_SECONDS, Database
from .facts import STORE_MIGRATIONS
from .locks import exclusively


class SqliteStore(stock.SqliteStore):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.database = Database(path, STORE_MIGRATIONS, long_rows=False)
        super().__init__(self.database.connection)
        # The stock migrations fail if two processes run them at once.
        with exclusively(self.database.path, "migration", WAIT_FOR_WRITERS_SECONDS), self.database.transaction():
            self.setup()

    @contextmanager
    def _cursor(self, *, transaction: bool = True) -> Iterator[sqlite3.Cursor]:  # pyright: ignore[reportIncompatibleMethodOverride]
        with self.database.transaction() as connection, closing(connection.cursor()) as cursor:
            yield cursor

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await ASYNC.offload(self.batch, ops)

    def close(self) -> None:
        self.database.close()
