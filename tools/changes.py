"""Changing a file: atomically, and only if it is still the file whose diff was approved."""

import hashlib
import os
import stat
import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .paths import explaining_errors, regular_file
from .revisions import Content, unified_diff
from .traits import NothingDone, RunningCall, running_call

MAX_CHANGED_BYTES = 10_000_000

BeforeChange = Callable[[Path, bytes | None, bytes], None]
Revise = Callable[[str], str]

_lock = threading.Lock()
# Recent edits, as (thread id, seal before, seal after). They tell a sibling call's change from anyone else's.
_edits: deque[tuple[str, str, str]] = deque(maxlen=1000)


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
    with explaining_errors(target):
        old_bytes = None
        if is_edit or target.exists():
            _check_size(target, regular_file(target).st_size)
            if not os.access(target, os.W_OK):
                raise NothingDone(f"{target} is read-only. Ask the user to make it writable, or write another file.")
            old_bytes = target.read_bytes()
        content = Content() if old_bytes is None else Content.of(old_bytes)
    new_text = revise(content.text)
    new_bytes = content.encode(new_text)
    _check_size(target, len(new_bytes))
    return Change(target, old_bytes, new_bytes, None if old_bytes is None else content.text, new_text)


def make_change(target: Path, revise: Revise, before_change: BeforeChange | None, *, is_edit: bool) -> Change:
    call = running_call.get() or RunningCall(key="")
    with _lock:
        change = plan_change(target, revise, is_edit=is_edit)
        if change.new_bytes == change.old_bytes:
            return change
        seal = change.seal
        # A whole write would wipe out its siblings' edits, so only an edit may build on them.
        if call.seal and call.seal not in (_seals_before_edits(seal, call.thread_id) if is_edit else {seal}):
            raise NothingDone(f"{target} has changed since this call was approved. Read it again, then retry.")
        if before_change:
            before_change(target, change.old_bytes, change.new_bytes)
        with explaining_errors(target):
            write_atomically(target, change.new_bytes)
        if is_edit:
            _edits.append((call.thread_id, seal, fingerprint(target, change.new_bytes)))
    return change


def _seals_before_edits(seal: str, thread_id: str) -> set[str]:
    """`seal`, and each earlier one that led to it through this thread's own edits and nothing else."""
    seals = {seal}
    for thread, before, after in reversed(_edits):
        if thread == thread_id and after == seal:
            seals.add(seal := before)
    return seals


def _check_size(target: Path, size: int) -> None:
    if size > MAX_CHANGED_BYTES:
        raise NothingDone(f"{target}: files over {MAX_CHANGED_BYTES // 10**6} MB cannot be changed. Use smaller files.")


def write_atomically(target: Path, data: bytes) -> None:
    """Readers see the old content or the new, even after a crash. An existing file keeps its mode."""
    target.parent.mkdir(parents=True, exist_ok=True)
    status = target.stat() if target.exists() else None
    draft = target.with_name(f".pawl-{uuid.uuid4().hex}.tmp")
    mode = 0o600 if status else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if status:
            with suppress(OSError, AttributeError):  # Only root may give a file away, and Windows has no chown.
                os.chown(draft, status.st_uid, status.st_gid)
            draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
