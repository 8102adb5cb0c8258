"""A private SQLite file with a format version, whose failures name their cause."""

import os
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from ..common.errors import StorageError

MEMORY = ":memory:"
WAIT_FOR_WRITERS_SECONDS = 60

# Named and ordered; a file's format version is the number that it has had. Never change a released one.
THREAD_MIGRATIONS = {
    "thread index, ledger and traces": """
        CREATE TABLE threads (
            id TEXT PRIMARY KEY, name TEXT UNIQUE, title TEXT NOT NULL DEFAULT '', workspace TEXT,
            options TEXT NOT NULL DEFAULT '{}', status TEXT NOT NULL DEFAULT 'done', pause TEXT,
            created REAL NOT NULL, updated REAL NOT NULL
        );
        CREATE TABLE ledger (
            key TEXT NOT NULL, thread_id TEXT NOT NULL, type TEXT NOT NULL, value BLOB NOT NULL,
            PRIMARY KEY (key, thread_id)
        );
        CREATE TABLE said (thread_id TEXT NOT NULL, text BLOB NOT NULL);
        CREATE TABLE spans (
            thread_id TEXT NOT NULL, number INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
            start REAL NOT NULL, seconds REAL, details TEXT NOT NULL, PRIMARY KEY (thread_id, number)
        ) WITHOUT ROWID;
    """,
    # No table changes; the number keeps an older Pawl from taking such a record for damage.
    "long outcomes are compressed": "",
    "folder ids, and checksums on values": "ALTER TABLE threads ADD COLUMN folder_id TEXT",
}

_FAILURES = (sqlite3.Error, UnicodeDecodeError, OSError)
_READ_ONLY = "cannot be written: it or its folder is read-only. Fix its permissions, or choose another place"
_DAMAGED = "is damaged or is not a database. Restore it from a backup, or move it away to start afresh"
_CAUSES = {
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space and resume",
    sqlite3.SQLITE_IOERR: "met a disk error: the disk may be full or failing. Free some space and resume",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that program and resume",
    sqlite3.SQLITE_TOOBIG: "cannot hold a value of over 1 GB. Make the tool return less",
}


def _settle(connection: sqlite3.Connection, lock: "threading.RLock", process: int) -> None:
    """At exit, move the write-ahead log into the file itself, so that a copy of that one file holds everything."""
    if process == os.getpid() and lock.acquire(timeout=1):
        with suppress(sqlite3.Error):
            if connection.total_changes:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        lock.release()


class Database:
    def __init__(
        self, path: str | os.PathLike[str], migrations: Mapping[str, str] = THREAD_MIGRATIONS, *, long_rows: bool = True
    ) -> None:
        self.path = None if path == MEMORY else Path(path).expanduser().resolve()
        # Identifies this database in thread locks: its path, or this object if it is in memory.
        self.place = self.path or id(self)
        self._lock = threading.RLock()
        self._writer: int | None = None
        self._flushes = False
        try:
            if self.path:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not self.path.exists():
                    # SQLite gives its journal files the mode of this one.
                    self.path.touch(mode=0o600)
            self.connection = sqlite3.connect(
                self.path or MEMORY, WAIT_FOR_WRITERS_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self._migrate(list(migrations.values()), long_rows)
            # With a write-ahead log, NORMAL survives any death of the process. A power cut needs `flush`.
            self.connection.execute("PRAGMA synchronous = NORMAL")
            # On macOS, a plain fsync leaves the data in the drive's cache.
            self.connection.execute("PRAGMA fullfsync = ON")
        except _FAILURES as error:
            raise self._explained(error) from error
        self._settle = weakref.finalize(self, _settle, self.connection, self._lock, os.getpid())

    def transaction(self, *, flush: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        """Everything written in the block is stored, or none of it. An inner block joins the outer one.

        With `flush` it is on the disk when the block ends, and so is all that was written before it.
        """
        return nullcontext(self.connection) if self._writer == threading.get_ident() else self._outermost(flush)

    @contextmanager
    def _outermost(self, flush: bool) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._writer = threading.get_ident()
                if flush != self._flushes:
                    self.connection.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                    self._flushes = flush
                with self.connection:
                    yield self.connection
            except _FAILURES as error:
                raise self._explained(error) from error
            finally:
                self._writer = None

    def rows(self, query: str, *parameters: object) -> list[tuple]:
        with self.transaction() as connection:
            return connection.execute(query, parameters).fetchall()

    def change(self, query: str, *parameters: object, flush: bool = False) -> bool:
        """Whether the statement changed any row."""
        with self.transaction(flush=flush) as connection:
            return connection.execute(query, parameters).rowcount > 0

    def scrub(self) -> None:
        """Rewrite the file, so that deleted rows can no longer be read from it and their space is free."""
        self.rows("VACUUM")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._settle()
        with self._lock:
            self.connection.close()

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """SQLite checks the structure of its pages, but not the values in them."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, zlib.error) as error:
            raise StorageError(f"The database {self.path} {_DAMAGED}.") from error

    def _explained(self, error: Exception) -> StorageError:
        if isinstance(error, OSError):
            cause = f"cannot be used: {error.strerror}. Fix that, or choose another place."
        elif isinstance(error, UnicodeDecodeError):
            # SQLite's message quoted the damage.
            cause = f"{_DAMAGED}."
        else:
            # The low byte of an extended code is its primary code.
            cause = f"{_CAUSES.get(getattr(error, 'sqlite_errorcode', 0) & 0xFF, 'cannot be used')}. (SQLite: {error})"
        return StorageError(f"The database {self.path} {cause}")

    def _migrate(self, migrations: list[str], long_rows: bool) -> None:
        if self._version(len(migrations)) == len(migrations):
            return
        from .locks import exclusively

        # Switching to a write-ahead log does not wait for other processes by itself.
        with exclusively(self.path, "migration", WAIT_FOR_WRITERS_SECONDS):
            if long_rows:
                # A typical result takes just over half of the default page, and would leave the rest of it empty.
                self.connection.execute("PRAGMA page_size = 8192")
            self.connection.execute("PRAGMA journal_mode = WAL")
            for done in range(self._version(len(migrations)), len(migrations)):
                self.connection.executescript(
                    f"BEGIN IMMEDIATE; {migrations[done]}; PRAGMA user_version = {done + 1}; COMMIT;"
                )

    def _version(self, newest: int) -> int:
        (version,) = self.connection.execute("PRAGMA user_version").fetchone()
        if version > newest:
            raise StorageError(
                f"The database {self.path} has format version {version}, from a newer Pawl; "
                f"this one reads up to {newest}. Upgrade Pawl."
            )
        return version
