"""The file tools. They say what they would do; the policy decides whether they may."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from ...checkpoints.database import MEMORY, Database
from ...checkpoints.records import WILL_FAIL
from ...common.text import Encoding
from ...policy.action import Action
from ...policy.places import concerns
from ...policy.redaction.masking import Find, mask_cut_ends
from ..traits import Builtin, NothingDone, Output, current_call, read_only, running_call
from .changes import MAX_CHANGED_BYTES, Change, Revision, current_fingerprint, fingerprint, make_change, plan_change
from .journal import END, Journal
from .paths import explaining_errors, locate, regular_file
from .revisions import appended, edited, rewritten
from .saving import recover_writes
from .search import Finder, Hidden
from .text import encoding_note, file_encoding, open_text

# Reaching an offset means decoding all that comes before it.
MAX_OFFSET = 500_000_000
_CHUNK_CHARS = 2**20
# Read on both sides of a page, to see a secret that its ends cut through. A private key fits.
_MARGIN_CHARS = 8000
_UNCHANGED = "{} already has that content."
_MORE = "\n[More follows: call read_file with offset={}]"
_INVALID = "\n[Bytes that are not valid in {} show as \ufffd.]"


def file_tools(
    workspace: Path,
    *,
    page_chars: int,
    protected: Sequence[Path] = (),
    database: Database | None = None,
    find_private: Find = lambda text: [],
    hidden: Hidden | None = None,
) -> list[Builtin]:
    """Nothing under `protected` is listed or searched. Changes are journalled in `database`, or else in memory."""
    workspace = workspace.resolve()
    finder = Finder(workspace, page_chars, protected, find_private, hidden)
    journal_database = database or Database(MEMORY)
    recover_writes(journal_database)

    def read_file(path: str, offset: int = 0, line: int = 0, encoding: str = "") -> Output:
        """Read a text, PDF or Office file, from a character offset or a line if given."""
        with reading(without_at_sign(path)) as target:
            check_is_there(target, path)
            regular_file(target)
            # Taken first: if someone saves the file during the read, the new version must not count as read.
            version = current_fingerprint(target)
            used = file_encoding(target, encoding)
            page = _read_page(target, used, offset, line, page_chars, find_private)
        text = page.text
        if encoding and "\ufffd" in text and not _is_valid(target, used):
            text += _INVALID.format(used)
        elif version:
            call = current_call()
            Journal(journal_database, call.thread_id).mark_seen(target, version, page.start, page.end, call.reply)
        return Output(text, partial(_whole_text, target, used), is_partial=(page.start, page.end) != (0, END))

    def list_files(path: str = ".", offset: int = 0) -> Output:
        """List a folder and its subfolders."""
        with reading(path) as root:
            return finder.listing(root, offset)

    def search_files(pattern: str, path: str = ".", glob: str = "", offset: int = 0) -> Output:
        """Find lines in files by regex. glob is like *.py."""
        with reading(path) as root:
            if finder.is_private(root) or finder.is_private(Path(os.path.normpath(workspace / path))):
                raise NothingDone(f"{path} holds secrets or Pawl's own data, which search skips. Search elsewhere.")
            return finder.matches(root, pattern, glob, offset)

    def write_file(path: str, content: str, append: bool = False, encoding: str = "") -> str:
        """Create a text file, or replace all of it; append adds lines at its end."""
        done = change(path, revision_of(path, content, append, encoding))
        before, after = len(done.old.data if done.old else b""), len(done.new.data)
        if done.is_noop:
            return _UNCHANGED.format(path) + done.notes
        if append and before:
            return f"Added {after - before} bytes to {path}.{done.notes}"
        return f"Wrote {after} bytes to {path}{f', replacing the {before} that it held' if before else ''}.{done.notes}"

    def revision_of(path: str, content: str, append: bool, encoding: str) -> Revision:
        # Appending to an existing file counts as an edit, since it keeps what is there.
        adds = append and os.path.exists(workspace / os.path.expanduser(path))
        return Revision(partial(appended if append else rewritten, content=content), adds, encoding)

    def edit_file(path: str, old: str, new: str, encoding: str = "") -> str:
        """Replace the one occurrence of old in a file with new."""
        check_is_there(checked_path(path, writing=True), path)
        done = change(path, Revision(partial(edited, old=old, new=new), True, encoding))
        return (_UNCHANGED.format(path) if done.is_noop else f"Edited {path}.") + done.notes

    def without_at_sign(path: str) -> str:
        """People mention a file as @name, and a model may copy that."""
        return path if os.path.lexists(workspace / path) else path.removeprefix("@")

    def check_is_there(target: Path, path: str) -> None:
        if not os.path.lexists(target) and (namesakes := finder.namesakes(target.name)):
            raise NothingDone(f"There is no file {path}. Did you mean {' or '.join(namesakes)}?")

    def change(path: str, revision: Revision) -> Change:
        if path.endswith("/"):
            raise NothingDone(f"{path} names a folder. Give the path of a file; its folders are made as needed.")
        return make_change(checked_path(path, writing=True), revision, journal_database)

    def checked_path(path: str, *, writing: bool) -> Path:
        """Resolves the path again: a command may have changed a link since the policy allowed the call."""
        target, call = locate(workspace, path), running_call.get()
        if call and not call.fingerprint and (special := concerns(target, workspace, protected, writing=writing)):
            raise NothingDone(f"{path} now leads to a file that {special[0]}. Calling again will ask the user.")
        return target

    @contextmanager
    def reading(path: str) -> Iterator[Path]:
        target = checked_path(path, writing=False)
        if (call := running_call.get()) and call.fingerprint and call.fingerprint != fingerprint(target):
            raise NothingDone(f"{path} leads to another file than the one that was approved. Ask for it again.")
        with explaining_errors(target):
            yield target

    def assess(path: str, revision: Revision | None = None) -> Action:
        kind, target = "write" if revision else "read", workspace
        try:
            target = locate(workspace, path)
            if revision is None:
                return Action(kind, str(target), fingerprint=fingerprint(target))
            planned = plan_change(target, revision)
        except NothingDone as refusal:
            return Action(kind, str(target), f"This call will fail: {refusal}", WILL_FAIL)
        overwrites = planned.old is not None and not planned.is_noop
        replaces = overwrites and not revision.is_edit
        shown = {"is_diff": True, "in_preview": () if planned.is_preview_cut else ("content", "old", "new")}
        return Action(
            kind, str(target), planned.preview, planned.fingerprint, overwrites=overwrites, replaces=replaces, **shown
        )

    def assess_write(path: str, content: str, append: bool = False, encoding: str = "", **_: object) -> Action:
        return assess(path, revision_of(path, content, append, encoding))

    def assess_edit(path: str, old: str, new: str, encoding: str = "", **_: object) -> Action:
        return assess(path, Revision(partial(edited, old=old, new=new), True, encoding))

    def reader(function: Callable[..., Output], meant: Callable[[str], str] = str) -> Builtin:
        tool = Builtin.of(function, assess=lambda path=".", **_: assess(meant(path)), metadata={"paged": True})
        return read_only(tool)

    return [
        reader(read_file, without_at_sign),
        Builtin.of(write_file, assess=assess_write),
        Builtin.of(edit_file, assess=assess_edit),
        reader(list_files),
        reader(search_files),
    ]


class _Page(NamedTuple):
    text: str
    # In characters. The last page ends at `END`.
    start: int
    end: int


def _read_page(target: Path, encoding: Encoding, offset: int, line: int, page_chars: int, find_private: Find) -> _Page:
    """At most `page_chars` characters, notes included. `offset` outranks `line`: it names the next page."""
    if line < 0 or not 0 <= offset <= MAX_OFFSET:
        raise NothingDone(f"offset must be from 0 to {MAX_OFFSET}, and line at least 1.")
    if line > 1 and not offset:
        with open_text(target, encoding) as stream:
            offset = _offset_of_line(stream, line)
    with open_text(target, encoding) as stream:
        skipped, before = 0, ""
        while chunk := stream.read(min(offset - skipped, _CHUNK_CHARS)):
            skipped, before = skipped + len(chunk), (before + chunk)[-_MARGIN_CHARS:]
        page = stream.read(page_chars + _MARGIN_CHARS)
    if not page and offset:
        raise NothingDone(f"The file ends before that, after {skipped} characters. Start earlier.")
    note = encoding_note(encoding)
    room = max(page_chars - len(note + _MORE.format(offset + page_chars)), 1)
    end = len(page) if len(page + note) <= page_chars else page.rfind("\n", room // 2, room) + 1 or room
    shown = mask_cut_ends(before + page, len(before), len(before) + end, find_private)
    if end < len(page):
        return _Page(shown + note + _MORE.format(offset + end), offset, offset + end)
    return _Page((shown or "[The file is empty.]") + note, offset, END)


def _whole_text(target: Path, encoding: Encoding) -> str:
    """What a plan passes on to its next step."""
    if encoding.is_guess:
        raise NothingDone(f"The encoding of {target}, {encoding.codec}, is a guess. Give read_file its `encoding`.")
    with explaining_errors(target), open_text(target, encoding, exact=True) as stream:
        text = stream.read(MAX_CHANGED_BYTES + 1)
    if len(text) > MAX_CHANGED_BYTES:
        raise NothingDone(f"{target} is over {MAX_CHANGED_BYTES // 10**6} MB, too much to pass on. Use a command.")
    return text


def _is_valid(target: Path, encoding: Encoding) -> bool:
    try:
        _whole_text(target, encoding)
    except NothingDone:
        return False
    return True


def _offset_of_line(stream: TextIO, line: int) -> int:
    offset, ends_left = 0, line - 1
    while chunk := stream.read(_CHUNK_CHARS):
        offset += len(chunk)
        if (ends := chunk.count("\n")) >= ends_left:
            return offset - len(chunk.split("\n", ends_left)[-1])
        if offset > MAX_OFFSET:
            raise NothingDone(f"Only the first {MAX_OFFSET} characters of a file can be read. Start earlier.")
        ends_left -= ends
    return offset
