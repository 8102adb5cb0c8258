"""What the file tools read and changed in a thread, kept in its ledger so that it outlives the process."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import ormsgpack

from ...checkpoints.database import Database
from ...checkpoints.records import FILE_CHANGE, FILE_JOURNAL, FILE_ORIGINAL, FILE_SEEN

# Stands for the end of a file in a range of characters.
END = 2**62
_ONE = "SELECT value FROM ledger WHERE key = ? AND thread_id = ?"
_UNDER = "key >= ?1 AND key < ?1 || '~' AND thread_id = ?2"


@dataclass(frozen=True)
class JournalEntry:
    """One change to a file. With a task's first change to it, the original content is stored under the same number."""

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
    # Where the file is now, if its workspace has moved since. The fingerprints still go by `path`.
    moved_to: bytes | None = None


@dataclass(frozen=True)
class Seen:
    """Which parts of one version of a file the model has read."""

    fingerprint: str
    # Sorted ranges of characters that do not overlap. One that reaches the end of the file ends at `END`.
    ranges: list[list[int]]
    # The model reply that made the last read. A write in that same reply was composed without seeing the file.
    reply: str = ""

    @property
    def is_whole(self) -> bool:
        return self.ranges == [[0, END]]


@dataclass(frozen=True)
class Journal:
    database: Database
    thread_id: str

    def entries(self) -> dict[int, JournalEntry]:
        """By number, oldest first."""
        rows = self.database.rows(
            f"SELECT key, value FROM ledger WHERE {_UNDER} ORDER BY key", FILE_CHANGE, self.thread_id
        )
        with self.database.decoding():
            return {int(key.removeprefix(FILE_CHANGE)): JournalEntry(**ormsgpack.unpackb(value)) for key, value in rows}

    def original(self, number: int) -> bytes | None:
        rows = self.database.rows(_ONE, _key(FILE_ORIGINAL, number), self.thread_id)
        with self.database.decoding():
            return ormsgpack.unpackb(rows[0][0])

    @contextmanager
    def recording(self, entry: JournalEntry, old_bytes: bytes | None) -> Iterator[None]:
        """Stores the entry before the block makes the change, and removes it if the block raises `OSError`."""
        earlier = self.entries()
        number = max(earlier, default=0) + 1
        records: dict[str, object] = {_key(FILE_CHANGE, number): entry}
        if not any((each.task, each.path) == (entry.task, entry.path) for each in earlier.values()):
            records[_key(FILE_ORIGINAL, number)] = old_bytes
        with self.database.transaction():
            for key, value in records.items():
                self._put(key, value)
        try:
            yield
        except OSError:
            for key in records:
                self._remove(key)
            raise

    def seen(self, path: Path) -> Seen | None:
        rows = self.database.rows(_ONE, _seen_key(path), self.thread_id)
        with self.database.decoding():
            return Seen(**ormsgpack.unpackb(rows[0][0])) if rows else None

    def mark_seen(self, path: Path, fingerprint: str, start: int = 0, end: int = END, reply: str = "") -> None:
        with self.database.transaction():
            seen = self.seen(path)
            if seen and seen.fingerprint == fingerprint and seen.is_whole:
                return
            ranges: list[list[int]] = []
            for first, last in sorted(
                [[start, end], *(seen.ranges if seen and seen.fingerprint == fingerprint else ())]
            ):
                if ranges and first <= ranges[-1][1]:
                    ranges[-1][1] = max(ranges[-1][1], last)
                else:
                    ranges.append([first, last])
            self._put(_seen_key(path), Seen(fingerprint, ranges, reply))

    def relocate(self, old: Path, new: Path) -> None:
        """The workspace has moved."""

        def moved(path: bytes) -> bytes:
            place = Path(os.fsdecode(path))
            return os.fsencode(new / place.relative_to(old)) if place.is_relative_to(old) else path

        for number, entry in self.entries().items():
            folders = [*map(moved, entry.new_folders)]
            entry = replace(entry, moved_to=moved(entry.moved_to or entry.path), new_folders=folders)
            self._put(_key(FILE_CHANGE, number), entry)

    def clear(self) -> None:
        self._remove(FILE_JOURNAL)

    def _put(self, key: str, value: object) -> None:
        query = "INSERT OR REPLACE INTO ledger (key, thread_id, type, value) VALUES (?, ?, 'msgpack', ?)"
        self.database.rows(query, key, self.thread_id, ormsgpack.packb(value))

    def _remove(self, prefix: str) -> None:
        self.database.rows(f"DELETE FROM ledger WHERE {_UNDER}", prefix, self.thread_id)


def _seen_key(path: Path) -> str:
    return FILE_SEEN + hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def _key(prefix: str, number: int) -> str:
    return f"{prefix}{number:09}"
