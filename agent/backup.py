"""A copy of the data folder that works as `PAWL_HOME`, made while runs go on."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..checkpoints.database import WAIT_FOR_WRITERS_SECONDS
from ..common.errors import StorageError, UsageError
from .settings.home import THREADS_FILE

# The data folder's other folders hold locks, and caches that are made again.
_FOLDERS = ("trusted", "jobs")
# What these hold is in the copy of their database.
_JOURNALS = (".db-wal", ".db-shm", ".db-journal")
_UNFINISHED = "unfinished-backup"


def back_up(home: Path, folder: Path) -> list[str]:
    """Copy into a new or empty folder, and return the names that it then holds.

    The copy is made in a folder within it, and the threads are moved out of that last: a backup that has them is whole.
    """
    if folder == home or any(folder.is_relative_to(home / name) for name in _FOLDERS):
        raise UsageError(f"{folder} holds the data that is to be copied. Name a new or empty folder.")
    draft = folder / _UNFINISHED
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            what = "holds an unfinished backup" if draft.exists() else "is not an empty folder"
            raise UsageError(f"{folder} {what}, and a backup overwrites nothing. Name a new or empty folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.mkdir(mode=0o700)
        try:
            # A folder that is someone else's, such as a mounted volume, keeps its mode. The files are private anyway.
            with suppress(PermissionError):
                folder.chmod(0o700)
            _copy_folder(home, draft, _FOLDERS)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        names = [path.name for path in _stored_in(draft)]
        for name in names:
            (draft / name).rename(folder / name)
        draft.rmdir()
        _flush_folder(folder)
    except OSError as error:
        raise StorageError(
            f"No backup was made in {folder}: {error.strerror} ({error.filename or folder}). "
            "Fix that, or name another folder."
        ) from error
    return names


def _copy_folder(source: Path, target: Path, only_folders: tuple[str, ...] | None = None) -> None:
    for path in _stored_in(source):
        # A job may be removed meanwhile.
        with suppress(FileNotFoundError):
            if path.is_file():
                (target / path.name).touch(mode=0o600, exist_ok=False)
                (_copy_database if path.suffix == ".db" else _copy_file)(path, target / path.name)
            elif path.is_dir() and (only_folders is None or path.name in only_folders):
                (target / path.name).mkdir(mode=0o700)
                _copy_folder(path, target / path.name)
    _flush_folder(target)


def _stored_in(folder: Path) -> list[Path]:
    """The threads come last, so that every thread that a copied run or job names is in the copy too."""
    paths = (path for path in folder.iterdir() if not path.name.endswith(_JOURNALS))
    return sorted(paths, key=lambda path: (path.name == THREADS_FILE, path.name))


def _copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as original, target.open("wb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())


def _copy_database(source: Path, target: Path) -> None:
    """In one step, which reads one snapshot and holds up no writer. SQLite flushes the copy."""
    try:
        with (
            closing(sqlite3.connect(source, WAIT_FOR_WRITERS_SECONDS)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StorageError(
                f"No backup was made: {source} cannot be copied to {target.parent.parent}, whose disk may be full or "
                f"read-only. Free some space, or name another folder. (SQLite: {error})"
            ) from error
        verdict = str(error)
    if verdict != "ok":
        raise StorageError(
            f"No backup was made: {source} is damaged or is not a database. Restore it from an earlier backup, "
            f"or move it away. (SQLite: {verdict})"
        )


def _flush_folder(folder: Path) -> None:
    # Windows and some network file systems cannot flush a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
