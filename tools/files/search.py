"""The work of `list_files` and `search_files`: one page of names, or of matching lines."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ...common.globs import BadPattern
from ...common.text import UTF8, Encoding, NotText, well_formed
from ...policy.redaction.masking import Find, masked
from ...policy.redaction.secret_files import is_secret_file
from ..documents.read import DOCUMENT_MARKS, NoReader
from ..traits import NothingDone, Output
from .line_ends import with_lf
from .paths import regular_file
from .text import file_encoding, open_text
from .walk import Skip, walk, walk_files
from .walk_patterns import LineRegex, line_end, search_glob

MAX_PATTERN_CHARS = 1000
SEARCH_SECONDS = 20
SHOWN_LINE_CHARS = 200
_PIECE_CHARS = 2**16
_NAMED_ENCODINGS = 3
_ENTRIES_FOR_A_HINT = 5000

_MORE = "[More follows: call {} with offset={}, or a narrower path]"
_TOO_SLOW = "[The pattern backtracks too much here, so the rest of this file was skipped. Simplify it.]"
_OUT_OF_TIME = f"[Stopped after {SEARCH_SECONDS} seconds, unfinished. Narrow the path or glob.]"

# Takes a tool's name and the folder that it searches. Returns a test for the paths that the user's rules hide.
Hidden = Callable[[str, Path], Skip]


class Finder:
    def __init__(
        self,
        workspace: Path,
        page_chars: int,
        protected: Sequence[Path],
        find_private: Find,
        hidden: Hidden | None = None,
    ) -> None:
        self._hidden = hidden
        self._workspace, self._page_chars, self._find_private = workspace, page_chars, find_private
        self._protected = tuple(_folded(Path(os.path.realpath(path))) for path in protected)

    def listing(self, root: Path, offset: int) -> Output:
        if not _is_folder(root):
            raise NothingDone(f"{root} is a file. Use read_file, or give a folder.")
        names = (
            self._name(path) + ("/" if entry.is_dir(follow_symlinks=False) else "")
            for path, entry in walk(
                root, workspace=self._workspace, skip=self._skip("list_files", root, self._is_protected)
            )
        )
        return self._page("list_files", names, offset).output("[No files, apart from any ignored ones.]")

    def matches(self, root: Path, pattern: str, glob: str, offset: int) -> Output:
        _is_folder(root)
        others = _OtherEncodings()
        page = self._page("search_files", self._matching_lines(root, _regex(pattern), glob, others), offset)
        output = page.output("[No matches. Ignored and secret files were skipped.]", others.note())
        return replace(output, value=others.refuse) if others.has_guessed_match else output

    def namesakes(self, name: str) -> list[str]:
        """A few files of that name, in any letter case, near the top of the workspace."""
        skip = self._skip("list_files", self._workspace, self._is_protected)
        near = islice(walk(self._workspace, workspace=self._workspace, skip=skip), _ENTRIES_FOR_A_HINT)
        return [self._name(path) for path, entry in near if entry.name.casefold() == name.casefold()][:3]

    def is_private(self, path: Path) -> bool:
        return self._is_protected(path) or is_secret_file(path)

    def _skip(self, tool: str, root: Path, always: Skip) -> Skip:
        is_hidden = self._hidden and self._hidden(tool, root)
        return (lambda path: always(path) or is_hidden(path)) if is_hidden else always

    def _is_protected(self, path: Path) -> bool:
        return _folded(path).startswith(self._protected)

    def _matching_lines(self, root: Path, regex: LineRegex, glob: str, others: "_OtherEncodings") -> Iterator[str]:
        try:
            is_wanted = search_glob(_bounded(glob or "*"))
        except BadPattern as error:
            raise NothingDone("Cannot read that glob. Write it like *.py or src/**/*.{ts,tsx}.") from error
        deadline, lacks_reader = time.monotonic() + SEARCH_SECONDS, False
        for path in walk_files(root, workspace=self._workspace, skip=self._skip("search_files", root, self.is_private)):
            if time.monotonic() > deadline:
                raise _OutOfTime
            name = self._name(path)
            # A glob may start at the workspace, or at the folder that is searched.
            if not glob or is_wanted(name) or is_wanted(_relative(path, root)):
                with suppress(OSError, NotText):
                    try:
                        encoding, pieces = _pieces(path)
                        others.add(name, encoding, has_match=False)
                        for number, text in _search(pieces, regex, deadline, self._find_private):
                            others.add(name, encoding, has_match=True)
                            yield f"{name}:{number}: {text}"
                    except TimeoutError:
                        yield _Skipped(f"{name}: {_TOO_SLOW}")
                    except NoReader as why:
                        if not lacks_reader:
                            yield _Skipped(f"[Documents were not searched. {name}: {why}]")
                        lacks_reader = True

    def _name(self, path: Path) -> str:
        return _relative(path, self._workspace)

    def _page(self, tool: str, lines: Iterable[str], offset: int) -> "_Page":
        if not 0 <= offset < 2**31:
            raise NothingDone("offset must be 0, or the number from the note on the last page.")
        room = max(self._page_chars - len(_MORE.format(tool, offset + self._page_chars)), 2)
        page: list[str] = []
        note = ""
        try:
            for line in islice(lines, offset, None):
                line = line if page or len(line) < room else line[: room - 1]
                if (room := room - len(line) - 1) < 0:
                    note = _MORE.format(tool, offset + len(page))
                    break
                page.append(line)
        except _OutOfTime:
            note = _OUT_OF_TIME
        if offset and not page and not note:
            raise NothingDone("The results end before that offset. Start earlier.")
        return _Page(page, note, is_partial=bool(note or offset) or any(isinstance(line, _Skipped) for line in page))


@dataclass(frozen=True)
class _Page:
    lines: list[str]
    # How to get the rest.
    note: str
    is_partial: bool

    def output(self, if_empty: str, remark: str = "") -> Output:
        body = "\n".join(self.lines)
        text = "\n".join(filter(None, [body if body or self.note else if_empty, remark, self.note]))
        return Output(text, None if self.is_partial else lambda: body, is_partial=self.is_partial)


class _OtherEncodings:
    """The searched files that are not UTF-8. A wrong guess garbles a match, or hides one."""

    def __init__(self) -> None:
        self._searched: dict[str, Encoding] = {}
        self._matched: dict[str, Encoding] = {}

    def add(self, name: str, encoding: Encoding, *, has_match: bool) -> None:
        if encoding.codec != UTF8:
            (self._matched if has_match else self._searched)[name] = encoding

    @property
    def has_guessed_match(self) -> bool:
        return any(encoding.is_guess for encoding in self._matched.values())

    def note(self) -> str:
        # The latest matches first, since those are on this page.
        files = dict(reversed(self._matched.items())) | self._searched
        named = "; ".join(f"{name} is {encoding}" for name, encoding in islice(files.items(), _NAMED_ENCODINGS))
        more = f"; and {len(files) - _NAMED_ENCODINGS} more files" if len(files) > _NAMED_ENCODINGS else ""
        return named and f"[Encodings other than UTF-8: {named}{more}.]"

    def refuse(self) -> str:
        raise NothingDone(f"Some matches may be garbled, so they are not passed on. {self.note()}")


class _Skipped(str):
    """A line of a page that tells of a file that was not searched to its end."""


class _OutOfTime(Exception):
    pass


def _is_folder(root: Path) -> bool:
    """False for a regular file. Anything else raises, so that a wrong path is not taken for an empty result."""
    if root.is_dir():
        os.scandir(root).close()
        return True
    regular_file(root)
    return False


def _folded(path: Path) -> str:
    """macOS and Windows reach a folder under any letter case."""
    return str(path).rstrip(os.sep).casefold() + os.sep


def _relative(path: Path, folder: Path) -> str:
    return str(path).removeprefix(str(folder).rstrip(os.sep) + os.sep).replace(os.sep, "/")


def _bounded(pattern: str) -> str:
    if not 0 < len(pattern) <= MAX_PATTERN_CHARS:
        raise NothingDone(f"Give a pattern or glob of 1 to {MAX_PATTERN_CHARS} characters.")
    return pattern


def _regex(pattern: str) -> LineRegex:
    try:
        return LineRegex(_bounded(pattern))
    except BadPattern as error:
        raise NothingDone(
            f"Not a usable regular expression ({error}). Put \\ before ( [ * + ? to find them as text. "
            "Lookarounds and backreferences are not supported."
        ) from error


def _search(pieces: Iterable[str], regex: LineRegex, deadline: float, find_private: Find) -> Iterator[tuple[int, str]]:
    """Each matching line once, with its number."""
    number, reported = 1, 0
    for piece in pieces:
        if time.monotonic() > deadline:
            raise _OutOfTime
        # Masked first, or a pattern could pick a secret out in pieces, or guess it letter by letter.
        if (start := regex.find(piece)) is not None and (private := find_private(piece)):
            start = regex.find(piece := masked(piece, private, keep_lines=True))
        counted = 0
        while start is not None:
            number, counted = number + piece.count("\n", counted, start), start
            end = line_end(piece, start)
            if number > reported:
                yield (reported := number), _excerpt(piece[piece.rfind("\n", 0, start) + 1 : start], piece[start:end])
            if time.monotonic() > deadline:
                raise _OutOfTime
            start = regex.find(piece, end + 1)
        number += piece.count("\n", counted)


def _pieces(path: Path) -> tuple[Encoding, Iterable[str]]:
    """The file's encoding, and its text, cut at line ends."""
    with path.open("rb") as file, suppress(UnicodeDecodeError):
        # Most files are such a piece as they stand, and detecting an encoding takes longer than the search.
        data = file.read(_PIECE_CHARS)
        if len(data) < _PIECE_CHARS and not data.startswith(DOCUMENT_MARKS) and b"\0" not in data:
            text = with_lf(data.decode("utf-8-sig"))
            return Encoding(), [text] if text else []
    encoding = file_encoding(path)
    return encoding, _decoded_pieces(path, encoding)


def _decoded_pieces(path: Path, encoding: Encoding) -> Iterator[str]:
    """The pieces of a very long line overlap, so that a cut hides no match."""
    overlap = ""
    with open_text(path, encoding) as stream:
        while text := stream.read(_PIECE_CHARS):
            piece = overlap + text + stream.readline(_PIECE_CHARS)
            overlap = piece[-MAX_PATTERN_CHARS:].rpartition("\n")[2]
            yield piece


def _excerpt(before: str, rest: str) -> str:
    """A line, or the part of it where the match starts."""
    head, tail = before.lstrip(), rest
    if len(head + tail) > SHOWN_LINE_CHARS and len(head) > SHOWN_LINE_CHARS // 4:
        head = "…" + head[-SHOWN_LINE_CHARS // 4 :]
    line = well_formed((head + tail).strip())
    return line if len(line) <= SHOWN_LINE_CHARS else line[:SHOWN_LINE_CHARS] + "…"
