"""Changing a file, but only one that is still as the person or the model last saw it."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from ...checkpoints.database import Database
from ...common.text import NotText
from ..traits import NothingDone, current_call
from .contents import Content
from .journal import Journal, JournalEntry, Seen
from .line_ends import describe_line_ends
from .paths import explaining_errors, regular_file
from .revisions import MAX_PREVIEW_CHARS, unified_diff
from .saving import changing_files, save
from .text import encoding_note, named_encoding

MAX_CHANGED_BYTES = 10_000_000
_NOT_TEXT = {".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".pdf"}
_TABLES = {".csv", ".tsv"}


@dataclass(frozen=True)
class Revision:
    """The change that a `write_file` or `edit_file` call asks for."""

    # Takes the file's text and whether it is a table (CSV or TSV), and returns the new text.
    revise: Callable[[str, bool], str]
    # True if it keeps the rest of an existing file, false if it replaces the whole.
    is_edit: bool
    encoding: str = ""


@dataclass(frozen=True)
class Change:
    target: Path
    # None for a new file.
    old: Content | None
    new: Content

    @property
    def is_noop(self) -> bool:
        return self.old is not None and self.old.data == self.new.data

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.target, self.old and self.old.data)

    @property
    def is_preview_cut(self) -> bool:
        return len(self.preview) > MAX_PREVIEW_CHARS

    @cached_property
    def preview(self) -> str:
        diff = unified_diff(self.old and self.old.text, self.new.text, str(self.target))
        if self.new.encoding.is_guess:
            return f"{diff}[Saved in the encoding {self.new.encoding}. Reject this if the old text looks wrong.]\n"
        return diff + (f"{self.notes.lstrip()}\n" if self.notes else "")

    @property
    def notes(self) -> str:
        """What the result must say of the file's encoding and line ends."""
        old, new = self.old or self.new, self.new
        notes = encoding_note(new.encoding)
        if old.encoding.codec != new.encoding.codec:
            notes = f"\n[The encoding changes to {new.encoding} from {old.encoding}.]"
        before, after = describe_line_ends(old.text), describe_line_ends(new.text)
        return (
            f"{notes}\n[Line ends change to {after} from {before}.]" if before and after and before != after else notes
        )


def fingerprint(target: Path, data: bytes | None = None) -> str:
    return hashlib.sha256(os.fsencode(target) + (b"" if data is None else b"\0" + data)).hexdigest()


def current_fingerprint(path: Path, known_as: Path | None = None) -> str | None:
    """The fingerprint of the file as it is now. None for what the file tools do not handle: a link, a huge file."""
    if os.path.realpath(path) != str(path):
        return None
    if not os.path.lexists(path):
        return fingerprint(known_as or path)
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_CHANGED_BYTES:
            return fingerprint(known_as or path, path.read_bytes())
    return None


def plan_change(target: Path, revision: Revision) -> Change:
    """What the revision would make of the file as it is now."""
    if target.suffix.lower() in _NOT_TEXT:
        raise NothingDone(f"{target}: only plain text can be written or edited. Write a .md or .csv file instead.")
    with explaining_errors(target):
        data, exists = b"", revision.is_edit or target.exists()
        if exists:
            _check_size(target, regular_file(target).st_size)
            if not os.access(target, os.W_OK):
                raise NothingDone(f"{target} is read-only. Ask the user to make it writable, or write another file.")
            data = target.read_bytes()
        old = _content(data, revision)
        encoding = named_encoding(revision.encoding, data) if revision.encoding else old.encoding
        if revision.is_edit and encoding != old.encoding:
            raise NotText(f"its encoding is {old.encoding}. Only a whole write can change that: leave out `encoding`.")
        if encoding == old.encoding and not old.survives_saving():
            raise NotText(f"saving it as {encoding} would change other lines too. Convert it to UTF-8.")
        try:
            text = revision.revise(old.text, target.suffix.lower() in _TABLES)
        except NothingDone as refusal:
            raise NothingDone(f"{refusal}{encoding_note(old.encoding)}") from refusal
        new = old.with_text(text, encoding)
    _check_size(target, len(new.data))
    return Change(target, old if exists else None, new)


def _content(data: bytes, revision: Revision) -> Content:
    try:
        return Content.of(data, revision.encoding)
    except NotText:
        if revision.is_edit:
            raise
        # A whole write may name an encoding to convert the file to.
        return Content.of(data)


def make_change(target: Path, revision: Revision, database: Database) -> Change:
    call = current_call()
    journal = Journal(database, call.thread_id)
    with changing_files(database):
        change = plan_change(target, revision)
        if change.is_noop:
            return change
        current, is_edit, seen = change.fingerprint, revision.is_edit, journal.seen(target)
        # Several edits to one file may be approved together, so an edit may follow this thread's other edits.
        # A whole write may not: it would wipe them out.
        if call.fingerprint not in ("", current) and not (
            is_edit and call.fingerprint in _fingerprints_before_edits(current, journal)
        ):
            raise NothingDone(f"{target} has changed since this call was approved. Read it again, then retry.")
        if not call.approved:
            _check_unreviewed(change, is_edit, seen)
        with explaining_errors(target):
            mode = change.old and stat.S_IMODE(target.stat().st_mode)
            folders = [*map(os.fsencode, takewhile(lambda folder: not folder.exists(), target.parents))]
            after = fingerprint(target, change.new.data)
            entry = JournalEntry(call.task, os.fsencode(target), current, after, is_edit, mode, folders)
            with journal.recording(entry, change.old and change.old.data):
                save(target, change.new.data, database)
        kept_unseen = change.old and change.old.text and (is_edit or change.old.text in change.new.text)
        if not kept_unseen or (seen and seen.fingerprint == current and seen.is_whole):
            journal.mark_seen(target, after)
    return change


def _check_unreviewed(change: Change, is_edit: bool, seen: Seen | None) -> None:
    """No person has seen this diff, so the model must know what it replaces, and in which encoding."""
    if not (change.old and change.old.data):
        return
    if not is_edit and (fault := _why_unknown(change.old.text, change, seen)):
        raise NothingDone(f"{change.target} {fault}. Read all of it with read_file first, or use edit_file.")
    if change.new.relies_on_guess(change.old):
        codec = change.new.encoding.codec
        raise NothingDone(
            f"{change.target} is not UTF-8, and its encoding, {codec}, is only a guess, so only ASCII can be added. "
            f'If read_file shows its text rightly, call again with encoding="{codec}". If not, find the one that does.'
        )


def _why_unknown(old_text: str, change: Change, seen: Seen | None) -> str:
    if seen is None or (seen.reply and seen.reply == current_call().reply and old_text not in change.new.text):
        return "exists, and you have not read it"
    if seen.fingerprint != change.fingerprint:
        return "has changed since you last read or wrote it"
    # A plan passes a long file on whole, though the model is shown only its first page.
    return "" if seen.is_whole or old_text in change.new.text else "holds more than you have read"


def _fingerprints_before_edits(current: str, journal: Journal) -> set[str]:
    """Each earlier fingerprint that led to `current` through this thread's own edits and nothing else."""
    earlier = set()
    for entry in reversed(journal.entries().values()):
        if entry.is_edit and entry.after == current:
            earlier.add(current := entry.before)
    return earlier


def _check_size(target: Path, size: int) -> None:
    if size > MAX_CHANGED_BYTES:
        raise NothingDone(f"{target}: files over {MAX_CHANGED_BYTES // 10**6} MB cannot be changed. Use smaller files.")
