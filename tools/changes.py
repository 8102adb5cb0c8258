"""Changing a file: atomically, and only if it is still the file whose diff was approved."""

import hashlib
import os
import stat
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ..checkpoints.database import Database
from .journal import Entry, Journal
from .paths import explaining_errors, regular_file
from .revisions import Content, unified_diff
from .traits import NothingDone, current_call

MAX_CHANGED_BYTES = 10_000_000
_NOT_TEXT = {".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".pdf"}

Revise = Callable[[str], str]

_lock = threading.Lock()


@dataclass(frozen=True)
class Change:
    target: Path
    old_bytes: bytes | None
    new_bytes: bytes
    old_text: str | None
    new_text: str

    @property
    def seal(self) -> str:
        return fingerprint(self.target, self.old_bytes)

    @property
    def diff(self) -> str:
        return unified_diff(self.old_text, self.new_text, str(self.target))


def fingerprint(target: Path, data: bytes | None = None) -> str:
    return hashlib.sha256(os.fsencode(target) + (b"" if data is None else b"\0" + data)).hexdigest()


def plan_change(target: Path, revise: Revise, *, is_edit: bool) -> Change:
    """What `revise` would make of the file as it is now. An edit needs the file to exist."""
    if target.suffix.lower() in _NOT_TEXT:
        raise NothingDone(f"{target}: only plain text can be written or edited. Write a .md or .csv file instead.")
    with explaining_errors(target):
        old_bytes = None
        if is_edit or target.exists():
            _check_size(target, regular_file(target).st_size)
            if not os.access(target, os.W_OK):
                raise NothingDone(f"{target} is read-only. Ask the user to make it writable, or write another file.")
            old_bytes = target.read_bytes()
        content = Content() if old_bytes is None else Content.of(old_bytes)
    if is_edit and content.encode(content.text) != old_bytes:
        raise NothingDone(f"{target}: saving it as {content.codec} would change other lines too. Convert it to UTF-8.")
    new_text = revise(content.text)
    new_bytes = content.encode(new_text)
    _check_size(target, len(new_bytes))
    return Change(target, old_bytes, new_bytes, None if old_bytes is None else content.text, new_text)


def make_change(target: Path, revise: Revise, database: Database, *, is_edit: bool) -> Change:
    call = current_call()
    journal = Journal(database, call.thread_id)
    with _lock:
        change = plan_change(target, revise, is_edit=is_edit)
        if change.new_bytes == change.old_bytes:
            return change
        seal = change.seal
        # A whole write would wipe out its siblings' edits, so only an edit may build on them.
        if call.seal not in ("", seal) and not (is_edit and call.seal in _seals_before_edits(seal, journal)):
            raise NothingDone(f"{target} has changed since this call was approved. Read it again, then retry.")
        with explaining_errors(target):
            mode = None if change.old_bytes is None else stat.S_IMODE(target.stat().st_mode)
            folders = [*map(os.fsencode, takewhile(lambda folder: not folder.exists(), target.parents))]
            after = fingerprint(target, change.new_bytes)
            entry = Entry(call.task, os.fsencode(target), seal, after, is_edit, mode, folders)
            with journal.recording(entry, change.old_bytes):
                write_atomically(target, change.new_bytes)
    return change


def _seals_before_edits(seal: str, journal: Journal) -> set[str]:
    """Each earlier seal that led to `seal` through this thread's own edits and nothing else."""
    seals = set()
    for entry in reversed(journal.entries().values()):
        if entry.is_edit and entry.after == seal:
            seals.add(seal := entry.before)
    return seals


def _check_size(target: Path, size: int) -> None:
    if size > MAX_CHANGED_BYTES:
        raise NothingDone(f"{target}: files over {MAX_CHANGED_BYTES // 10**6} MB cannot be changed. Use smaller files.")


def write_atomically(target: Path, data: bytes, mode: int | None = None) -> None:
    """Readers see the old content or the new, even after a crash. An existing file keeps its mode, or gets `mode`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    status = target.stat() if target.exists() else None
    draft = target.with_name(f".pawl-{uuid.uuid4().hex}.tmp")
    draft_mode = 0o600 if status else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, draft_mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if status:
            with suppress(OSError, AttributeError):  # Only root may give a file away, and Windows has no chown.
                os.chown(draft, status.st_uid, status.st_gid)
            draft.chmod(stat.S_IMODE(status.st_mode) if mode is None else mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
