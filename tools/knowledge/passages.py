"""From a file to its passages, each with its place in the file and the headings above it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from ...common.events import notice
from ...common.text import NotText, well_formed
from ...policy.redaction.masking import masked, secrets_in
from ..documents.read import DOCUMENT_MARKS
from ..files.text import file_encoding, open_text
from ..web.pages import html_to_markdown

# Raise this when files come to be read or split differently: the next update then reads them all again.
READER_VERSION = 2
MAX_FILE_CHARS = 20_000_000
# In UTF-8, where a Chinese character counts as three letters, which is about what it says.
PASSAGE_BYTES = 1200
_HEADING_CHARS = 200
_HEADER_CHARS, _HEADER_ROWS = 1000, 10

_HTML, _MARKDOWN, _TABLES = (".html", ".htm", ".xhtml"), (".md", ".markdown", ".mdx"), (".csv", ".tsv")
_PAGE = re.compile(r"^\[Page (\d+)\]\n(?:\(no text\))?", re.MULTILINE)
_HEADING = re.compile(r"(#{1,6})[ \t]+(.+)")
_TABLE_RULE = re.compile(r"[ |:]*-[ |:-]*")
_LINK = re.compile(r"!?\[([^][]*)\]\([^\s()]*\)")
# Up to a sentence's end if there is one in reach, or else a space.
_PIECE = re.compile(r".{1,300}\Z|.{100,299}(?:[。！？；]|[.!?] )|.{100,299}\s|.{300}")


@dataclass(frozen=True)
class Passage:
    text: str
    # The headings above it, and the header row of the table that it begins in.
    heading: str = ""
    line: int | None = None
    page: int | None = None


def read_passages(path: Path, secrets: Iterable[str] = ()) -> list[Passage]:
    """Raises `NotText` or `OSError`."""
    with open_text(path, encoding := file_encoding(path)) as stream:
        text = well_formed(stream.read(MAX_FILE_CHARS + 1))
    if len(text) > MAX_FILE_CHARS:
        raise NotText(f"over the limit of {MAX_FILE_CHARS:,} characters. Split it.")
    if encoding.is_guess:
        said = f"{path} is not UTF-8. It was read as {encoding}: if that is wrong, save it as UTF-8 and add it again."
        notice(well_formed(said))
    with path.open("rb") as file:
        is_document = file.peek().startswith(DOCUMENT_MARKS)
    kind = path.suffix.lower()
    if kind in _HTML:
        markdown = _masked(_LINK.sub(r"\1", html_to_markdown(text)), secrets)
        return list(_placed_in(text, _split(markdown, has_headings=True)))
    text = _masked(text, secrets)
    if kind == ".pdf" and _PAGE.match(text):
        _, *parts = _PAGE.split(text)
        pages = zip(parts[::2], parts[1::2], strict=True)
        return [replace(each, line=None, page=int(number)) for number, page in pages for each in _split(page)]
    passages = list(_split(text, has_headings=kind in _MARKDOWN or is_document))
    if kind in _TABLES:
        header = _header(text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS])
        passages[1:] = [replace(each, heading=header) for each in passages[1:]]
    return passages


def _header(rows: list[str]) -> str:
    """A title may stand above the header, but has fewer cells."""
    return max(rows, key=_names_in)[:_HEADER_CHARS]


def _table_headers(lines: list[str]) -> Iterator[str]:
    """For each line, the header of the Markdown table that it is a row of, or ""."""
    header = ""
    for index, line in enumerate(lines):
        if "|" not in line:
            header = ""
        elif index and not header and _TABLE_RULE.fullmatch(line):
            header = lines[index - 1][:_HEADER_CHARS]
            # A sheet's table may begin with a blank row or a title.
            if sum(bool(cell.strip()) for cell in header.split("|")) < 2:
                rows = takewhile(lambda row: "|" in row, lines[index + 1 : index + _HEADER_ROWS])
                header = _header([header, *rows])
        yield header


def _names_in(row: str) -> int:
    return sum(bool(re.match(r'[" ]*[^\W\d]', cell)) for cell in re.split(r"[,;\t|]", re.sub(r'"[^"]+"', "x", row)))


def _masked(text: str, secrets: Iterable[str]) -> str:
    """Masked before it is cut, so that no cut hides a key. A key's line ends are put back, to keep line numbers."""
    return masked(text, secrets_in(text, secrets), keep_lines=True)


def _split(text: str, *, has_headings: bool = False) -> Iterator[Passage]:
    """A passage ends at a heading, at a blank line once it is fairly full, or when it is full."""
    headings: dict[int, str] = {}
    held, first, size, has_body, in_code = [], 1, 0, False, False
    lines = text.split("\n")
    headers = list(_table_headers(lines))

    def passage() -> Passage:
        above = [" > ".join(headings.values())[-_HEADING_CHARS:], headers[first - 1]]
        return Passage("".join(held).rstrip(), " > ".join(filter(None, above)), first)

    for number, line in enumerate(lines, 1):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        heading = _HEADING.match(line) if has_headings and not in_code else None
        is_break = has_body if heading else size > 0.7 * PASSAGE_BYTES and not line.strip()
        for piece in _pieces(line):
            if held and (is_break or size + len(piece.encode()) > PASSAGE_BYTES):
                yield passage()
                held, size, has_body, is_break = [], 0, False, False
            if held or piece.strip():
                first = first if held else number
                held.append(piece)
                size += len(piece.encode())
        if heading:
            level = len(heading[1])
            headings = {at: title for at, title in headings.items() if at < level} | {level: heading[2].strip()}
        elif line.strip():
            has_body = True
    if held:
        yield passage()


def _pieces(line: str) -> list[str]:
    pieces = [line] if len(line.encode()) < PASSAGE_BYTES else _PIECE.findall(line)
    return [*pieces[:-1], pieces[-1] + "\n"]


def _placed_in(source: str, passages: Iterable[Passage]) -> Iterator[Passage]:
    """With the HTML file's own line numbers: where the first plain words of each passage's body stand."""
    at, line = 0, 1
    for passage in passages:
        # Headings are also in the table of contents.
        body = re.sub(r"(?m)^#+ .*", "", passage.text)
        runs = [run for run in re.findall(r"\w[\w ]*\w", body) if len(run.encode()) >= 12][:5]
        found = next((place for run in runs if (place := source.find(run, at)) >= 0), at)
        at, line = found, line + source.count("\n", at, found)
        yield replace(passage, line=line)
