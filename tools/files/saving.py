"""Saves a file so that only its content changes, and a kill at any moment loses nothing.

A finished draft is renamed over the file, if it can be given all of the file's metadata. Otherwise, as with a hard link
or another user's file, the file is overwritten in place. Either way the write is first noted in the ledger, and
`recover_writes` cleans up after one that was killed.
"""

import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path

import ormsgpack

from ...checkpoints.database import Database
from ...checkpoints.locks import exclusively

# These records belong to no thread: whichever runs next recovers the write.
_WRITING = "writing/"

_lock = threading.Lock()


@dataclass(frozen=True)
class _Write:
    """A draft; or, with `old` and `new`, a file that is overwritten in place."""

    path: bytes
    old: bytes | None = None
    new: bytes = b""


@contextmanager
def changing_files(database: Database) -> Iterator[None]:
    """Locks out other writers in all processes, then recovers any write still on record: it must have been killed."""
    with _lock, exclusively(database.path, _WRITING, wait_seconds=-1):
        for key in _unfinished(database):
            with database.decoding():
                write = _Write(**ormsgpack.unpackb(database.rows("SELECT value FROM ledger WHERE key = ?", key)[0][0]))
            with suppress(OSError):  # The record stays, for another try.
                _recover(write)
                _forget(database, key)
        yield


def recover_writes(database: Database) -> None:
    if _unfinished(database):
        with changing_files(database):
            pass


def save(target: Path, data: bytes, database: Database) -> None:
    """Call it inside `changing_files`."""
    draft = _draft_for(target)
    with _on_record(database, _Write(os.fsencode(draft))):
        if _replace(target, draft, data):
            return
    old = target.read_bytes()
    with _on_record(database, _Write(os.fsencode(target), old, data)):
        try:
            _overwrite(target, data)
        except BaseException:
            _overwrite(target, old)
            raise


def write_atomically(target: Path, data: bytes) -> None:
    """For Pawl's own files, whose metadata does not matter."""
    with _drafted(_draft_for(target), data, 0o666) as draft:
        draft.replace(target)


def _draft_for(target: Path) -> Path:
    return target.with_name(f".pawl-{uuid.uuid4().hex}.tmp")


def _replace(target: Path, draft: Path, data: bytes) -> bool:
    """Renames a draft over the file. Returns False if that would lose its hard links, owner or attributes."""
    if not target.exists():
        with _drafted(draft, data, 0o666):
            draft.replace(target)
        return True
    status = target.stat()
    # Only on Linux can Python see ACLs and extended attributes.
    if status.st_nlink > 1 or not hasattr(os, "listxattr") or not os.access(target.parent, os.W_OK):
        return False
    with _drafted(draft, data, 0o600), suppress(OSError):
        os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(target, draft)
        os.utime(draft)
        if _attributes(draft) == _attributes(target):
            draft.replace(target)
            return True
    return False


def _attributes(path: Path) -> dict[str, bytes]:
    """ACLs are among them. `copystat` skips in silence those that it may not set."""
    try:
        names = os.listxattr(path)
    except OSError:  # The file system has none.
        return {}
    return {name: os.getxattr(path, name) for name in names}


@contextmanager
def _drafted(draft: Path, data: bytes, mode: int) -> Iterator[Path]:
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(target: Path, data: bytes) -> None:
    with target.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _recover(write: _Write) -> None:
    path = Path(os.fsdecode(write.path))
    if write.old is None:
        path.unlink(missing_ok=True)
        return
    may_be_ours = path.is_file() and path.resolve() == path and path.stat().st_size <= len(write.old + write.new)
    if may_be_ours and _is_half_written(path.read_bytes(), write.old, write.new):
        _overwrite(path, write.new)


def _is_half_written(found: bytes, old: bytes, new: bytes) -> bool:
    """Whether `found` starts as `new` and ends as `old`. Anything else was saved since the kill, and must stay."""
    written = sum(takewhile(bool, map(eq, found, new)))
    return found not in (old, new) and len(found) >= len(old) and found[written:] == old[written:]


def _unfinished(database: Database) -> list[str]:
    return [key for (key,) in database.rows("SELECT key FROM ledger WHERE key >= ?1 AND key < ?1 || '~'", _WRITING)]


@contextmanager
def _on_record(database: Database, write: _Write) -> Iterator[None]:
    key = _WRITING + uuid.uuid4().hex
    query = "INSERT INTO ledger (key, thread_id, type, value) VALUES (?, '', 'msgpack', ?)"
    database.rows(query, key, ormsgpack.packb(write))
    try:
        yield
    except OSError:
        _recover(write)
        _forget(database, key)
        raise
    _forget(database, key)


def _forget(database: Database, key: str) -> None:
    database.rows("DELETE FROM ledger WHERE key = ?", key)
