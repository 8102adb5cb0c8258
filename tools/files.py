"""The file tools. They say what they would do; the policy decides whether they may."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from ..checkpoints.database import MEMORY, Database
from ..guards.action import Action
from ..guards.masking import Find, mask_cut_ends
from ..guards.places import concerns
from .changes import Change, Revise, fingerprint, make_change, plan_change
from .paths import explaining_errors, locate, regular_file
from .revisions import appended, edited, rewritten
from .search import Finder
from .text_files import open_text
from .traits import Builtin, NothingDone, read_only, running_call

# Reaching an offset means decoding all that comes before it.
MAX_OFFSET = 500_000_000
_CHUNK_CHARS = 2**20
# Read on both sides of a page, to see a secret that its ends cut through. A private key fits.
_MARGIN_CHARS = 8000
_UNCHANGED = "{} already has that content."
_MORE = "\n[More follows: call read_file with offset={}]"
# The seal of a call that was shown as failing. It matches no file, so that call never makes a change nobody saw.
_NEVER = "never"


def file_tools(
    workspace: Path,
    *,
    page_chars: int,
    protected: Sequence[Path] = (),
    database: Database | None = None,
    find_private: Find = lambda text: [],
) -> list[Builtin]:
    """Nothing under `protected` is listed or searched. Changes are journalled in `database`, or else in memory."""
    workspace = workspace.resolve()
    finder = Finder(workspace, page_chars, protected, find_private)
    journal_place = database or Database(MEMORY)

    def read_file(path: str, offset: int = 0, line: int = 0) -> str:
        """Read a text, PDF or Word file, from a character offset or a line if given."""
        with reading(unmarked(path)) as target:
            check_is_there(target, path)
            return _read_page(target, offset, line, page_chars, find_private)

    def list_files(path: str = ".", offset: int = 0) -> str:
        """List a folder and its subfolders."""
        with reading(path) as root:
            return finder.listing(root, offset)

    def search_files(pattern: str, path: str = ".", glob: str = "", offset: int = 0) -> str:
        """Find lines in files by regex. glob is like *.py."""
        with reading(path) as root:
            if finder.is_private(root) or finder.is_private(Path(os.path.normpath(workspace / path))):
                raise NothingDone(f"{path} holds secrets or Pawl's own data, which search skips. Search elsewhere.")
            return finder.matches(root, pattern, glob, offset)

    def write_file(path: str, content: str, append: bool = False) -> str:
        """Create a text file, or replace all of it; append adds lines at its end."""
        done = change(path, partial(appended if append else rewritten, content=content), is_edit=adds(path, append))
        before, after = len(done.old_bytes or b""), len(done.new_bytes)
        if done.new_bytes == done.old_bytes:
            return _UNCHANGED.format(path)
        if append and before:
            return f"Added {after - before} bytes to {path}."
        return f"Wrote {after} bytes to {path}{f', replacing the {before} that it held' if before else ''}."

    def adds(path: str, append: bool) -> bool:
        """Like an edit, and unlike a whole write, an addition can build on its siblings."""
        return append and os.path.exists(workspace / os.path.expanduser(path))

    def edit_file(path: str, old: str, new: str) -> str:
        """Replace the one occurrence of old in a file with new."""
        check_is_there(cleared(path, writing=True), path)
        done = change(path, partial(edited, old=old, new=new), is_edit=True)
        return _UNCHANGED.format(path) if done.new_bytes == done.old_bytes else f"Edited {path}."

    def unmarked(path: str) -> str:
        """People mention a file as @name, and a model may copy that."""
        return path if os.path.lexists(workspace / path) else path.removeprefix("@")

    def check_is_there(target: Path, path: str) -> None:
        if not os.path.lexists(target) and (namesakes := finder.namesakes(target.name)):
            raise NothingDone(f"There is no file {path}. Did you mean {' or '.join(namesakes)}?")

    def change(path: str, revise: Revise, *, is_edit: bool) -> Change:
        if path.endswith("/"):
            raise NothingDone(f"{path} names a folder. Give the path of a file; its folders are made as needed.")
        return make_change(cleared(path, writing=True), revise, journal_place, is_edit=is_edit)

    def cleared(path: str, *, writing: bool) -> Path:
        """Where the path leads now. A command may have changed a link since the call was let through unasked."""
        target, call = locate(workspace, path), running_call.get()
        if call and not call.seal and (special := concerns(target, workspace, protected, writing=writing)):
            raise NothingDone(f"{path} now leads to a file that {special[0]}. Calling again will ask the user.")
        return target

    @contextmanager
    def reading(path: str) -> Iterator[Path]:
        target = cleared(path, writing=False)
        if (call := running_call.get()) and call.seal and call.seal != fingerprint(target):
            raise NothingDone(f"{path} leads to another file than the one that was approved. Ask for it again.")
        with explaining_errors(target):
            yield target

    def assess(path: str, revise: Revise | None = None, *, is_edit: bool = False) -> Action:
        kind, target = "write" if revise else "read", workspace
        try:
            target = locate(workspace, path)
            if revise is None:
                return Action(kind, str(target), seal=fingerprint(target))
            planned = plan_change(target, revise, is_edit=is_edit)
            return Action(kind, str(target), planned.diff, planned.seal)
        except NothingDone as refusal:
            return Action(kind, str(target), f"This call will fail: {refusal}", _NEVER)

    def assess_write(path: str, content: str, append: bool = False, **_: object) -> Action:
        return assess(path, partial(appended if append else rewritten, content=content), is_edit=adds(path, append))

    def assess_edit(path: str, old: str, new: str, **_: object) -> Action:
        return assess(path, partial(edited, old=old, new=new), is_edit=True)

    def reader(function: Callable[..., str], meant: Callable[[str], str] = str) -> Builtin:
        tool = Builtin.of(function, assess=lambda path=".", **_: assess(meant(path)), metadata={"paged": True})
        return read_only(tool)

    return [
        reader(read_file, unmarked),
        Builtin.of(write_file, assess=assess_write),
        Builtin.of(edit_file, assess=assess_edit),
        reader(list_files),
        reader(search_files),
    ]


def _read_page(target: Path, offset: int, line: int, page_chars: int, find_private: Find) -> str:
    """At most `page_chars` characters, note included. An offset wins over a line, so following the note goes on."""
    regular_file(target)
    if line < 0 or not 0 <= offset <= MAX_OFFSET:
        raise NothingDone(f"offset must be from 0 to {MAX_OFFSET}, and line at least 1.")
    if line > 1 and not offset:
        with open_text(target) as stream:
            offset = _offset_of_line(stream, line)
    with open_text(target) as stream:
        skipped, before = 0, ""
        while chunk := stream.read(min(offset - skipped, _CHUNK_CHARS)):
            skipped, before = skipped + len(chunk), (before + chunk)[-_MARGIN_CHARS:]
        page = stream.read(page_chars + _MARGIN_CHARS)
    if not page and offset:
        raise NothingDone(f"The file ends before that, after {skipped} characters. Start earlier.")
    room = max(page_chars - len(_MORE.format(offset + page_chars)), 1)
    end = len(page) if len(page) <= page_chars else page.rfind("\n", room // 2, room) + 1 or room
    shown = mask_cut_ends(before + page, len(before), len(before) + end, find_private)
    return shown + _MORE.format(offset + end) if end < len(page) else shown or "[The file is empty.]"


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
