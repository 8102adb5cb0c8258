"""Styled text for a terminal on stderr. rich is given only `Text` objects, so nothing in them counts as markup."""

import re
import sys
from collections.abc import Iterable
from functools import cache

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from rich.theme import Theme

from .text import visible

_WIDE = "\u2e80-\ud7a3\uf900-\ufaff\uff00-\uffef"
# A row may end after a space or after any Chinese character, but not before closing punctuation.
_WORD = re.compile(f"(?:[（“《「]?[{_WIDE}]|[^\\s{_WIDE}]+)[，。、；：！？）”》」]* *|\\s+")
# With no backgrounds, these suit light and dark terminals alike.
_THEME = {"markdown.code": "cyan", "markdown.block_quote": "italic", "markdown.h2": "bold", "markdown.h3": "bold"}


@cache
def console() -> Console:
    return Console(file=sys.__stderr__, theme=Theme(_THEME), markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text(visible(text), style)


def wrapped(text: Text, width: int, *, exact: bool = False) -> list[Text]:
    """Rows of at most `width` cells. `exact` fills each row and keeps every space, as code needs."""
    rows: list[Text] = []
    for line in text.split(allow_blank=True):
        line.expand_tabs(4)
        breaks, used, at = [], 0, 0
        words = [line.plain] if exact else _WORD.findall(line.plain)
        for word in words:
            for piece in word if cell_len(word) > width else [word]:
                if used and used + cell_len(piece if exact else piece.rstrip()) > width:
                    breaks.append(at)
                    used = 0
                used, at = used + cell_len(piece), at + len(piece)
        rows += line.divide(breaks)
    for row in () if exact else rows:
        row.rstrip()
    return rows


def paragraph(text: str, style: str) -> list[Text]:
    return wrapped(plain(text, style), console().width)


def beside(margin: Text, text: Text, *, exact: bool = False) -> list[Text]:
    """`text` in rows that each begin with `margin`."""
    return [Text.assemble(margin, row) for row in wrapped(text, console().width - margin.cell_len, exact=exact)]


def cut(text: Text, spare: int = 0) -> Text:
    text.truncate(max(console().width - spare, 1), overflow="ellipsis")
    return text


def encoded(rows: Iterable[Text]) -> str:
    """The rows with their colour codes, each ending in a newline."""
    with console().capture() as captured:
        for row in rows:
            console().print(row, soft_wrap=True)
    return captured.get()


def show(rows: Iterable[Text]) -> None:
    print(encoded(rows), end="", file=sys.stderr, flush=True)
