"""What the file tools changed in a thread, kept in its ledger so that it outlives the process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import ormsgpack

from ..checkpoints.database import Database

# Each entry is `files/change/N`. The first of a task for a file also has `files/original/N`, its former content.
_ALL, _CHANGE, _ORIGINAL = "files/", "files/change/", "files/original/"
_UNDER = "key >= ?1 AND key < ?1 || '~' AND thread_id = ?2"


@dataclass(frozen=True)
class Entry:
    task: str
    # Paths are bytes, since a name need not be valid Unicode.
    path: bytes
    # The file's fingerprints.
    before: str
    after: str
    is_edit: bool
    # None if there was no file.
    mode: int | None
    new_folders: list[bytes]


@dataclass(frozen=True)
class Journal:
    database: Database
    thread_id: str

    def entries(self) -> dict[int, Entry]:
        """By number, oldest first."""
        rows = self.database.rows(f"SELECT key, value FROM ledger WHERE {_UNDER} ORDER BY key", _CHANGE, self.thread_id)
        with self.database.decoding():
            return {int(key.removeprefix(_CHANGE)): Entry(**ormsgpack.unpackb(value)) for key, value in rows}

    def original(self, number: int) -> bytes | None:
        query = "SELECT value FROM ledger WHERE key = ? AND thread_id = ?"
        rows = self.database.rows(query, _key(_ORIGINAL, number), self.thread_id)
        with self.database.decoding():
            return ormsgpack.unpackb(rows[0][0])

    @contextmanager
    def recording(self, entry: Entry, old_bytes: bytes | None) -> Iterator[None]:
        """Store the entry, then let the block make the change. It is struck out if the system refuses that."""
        earlier = self.entries()
        number = max(earlier, default=0) + 1
        records: dict[str, object] = {_key(_CHANGE, number): entry}
        if not any((each.task, each.path) == (entry.task, entry.path) for each in earlier.values()):
            records[_key(_ORIGINAL, number)] = old_bytes
        with self.database.transaction():
            for key, value in records.items():
                query = "INSERT INTO ledger (key, thread_id, type, value) VALUES (?, ?, 'msgpack', ?)"
                self.database.rows(query, key, self.thread_id, ormsgpack.packb(value))
        try:
            yield
        except OSError:
            for key in records:
                self._remove(key)
            raise

    def clear(self) -> None:
        self._remove(_ALL)

    def _remove(self, prefix: str) -> None:
        self.database.rows(f"DELETE FROM ledger WHERE {_UNDER}", prefix, self.thread_id)


def _key(prefix: str, number: int) -> str:
    return f"{prefix}{number:09}"
