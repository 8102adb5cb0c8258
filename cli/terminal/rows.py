"""Aligned rows on stdout, for the commands that only read. They must start at once, so rich is imported late."""

import os
import shutil
import sys
from functools import lru_cache
from typing import TextIO

import click

from .text import one_line

# A piece of a row, and its colour or "bold" or "dim".
Piece = tuple[str, str]

_WIDTH_OF_A_PIPE = 100


def width() -> int:
    return shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fitted(text: str, room: int, *, keep_end: bool = False) -> str:
    """The text as one escaped line of exactly `room` cells."""
    line = one_line(text[-4 * room :], 4 * room) if keep_end else one_line(text, 2 * room + 2)
    if cells(line) > room:
        # No character that takes room is narrower than a cell.
        line = line[max(len(line) - room, 0) :] if keep_end else line[:room]
        while line and cells(line) >= room:
            line = line[1:] if keep_end else line[:-1]
        line = (f"…{line}" if keep_end else f"{line}…") if room > 0 else ""
    return line + " " * (room - cells(line))


def broken(line: str, room: int) -> list[str]:
    """One line as rows of at most `room` cells."""
    if cells(line := line.expandtabs(4)) <= room:
        return [line]
    from rich.text import Text

    from .draw import wrapped

    return [row.plain for row in wrapped(Text(line), room)]


def print_row(*pieces: Piece) -> None:
    is_coloured = _takes_colour(sys.stdout)
    row = [_styled(text, style) if is_coloured and style and text.strip() else text for text, style in pieces]
    sys.stdout.write("".join(row).rstrip(" ") + "\n")


@lru_cache(1)
def _takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 100 else roughly(seconds)


def roughly(seconds: float) -> str:
    """In the largest unit that fits at least twice: 90 minutes are 90m, and 130 are 2h."""
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def _styled(text: str, style: str) -> str:
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style)
