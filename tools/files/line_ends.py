"""The model reads every line end as `\\n`. This gives the text that it writes the line ends of the file."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

LINE_END = re.compile(r"(?:\r\n|(?<!\r)\n|\r(?!\n))")

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_QUOTED_FIELD = re.compile(r'(?<![^,;\t\r\n])"(?:[^"]++|"")*+"')


class _Line(NamedTuple):
    text: str
    end: str
    # Its end is inside a quoted field of a table, so it is data and does not end the row.
    in_field: bool


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_ends(text: str) -> dict[str, int]:
    """How often each line end occurs, for those that do."""
    pairs = text.count("\r\n")
    counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
    return {end: count for end, count in counts.items() if count}


def describe_line_ends(text: str) -> str:
    return " and ".join(end.replace("\r", "CR").replace("\n", "LF") for end in line_ends(text))


def spliced(text: str, start: int, end: int, new: str, *, is_table: bool) -> str:
    """`text` with `new`, whose line ends are `\\n`, in place of `text[start:end]`.

    A line that was there keeps its own end. Any other gets the commonest end of what it replaces, or of the text.
    """
    head, tail = text[:start], text[end:]
    if "\r" not in text or "\n" not in new:
        return head + new + tail
    replaced = list(_lines(text, start, end, is_table))
    former: defaultdict[tuple[str, bool], deque[str]] = defaultdict(deque)
    for line in replaced:
        if line.end:
            former[line.text, line.in_field].append(line.end)
    usual = _commonest_ends(_lines(text, 0, len(text), is_table)) | _commonest_ends(replaced)
    pieces = [head]
    for line in _lines(head + new + tail, start, start + len(new), is_table):
        own = former.get((line.text, line.in_field))
        pieces += (line.text, line.end and (own.popleft() if own else usual.get(line.in_field, "\n")))
    return "".join((*pieces, tail))


def _commonest_ends(lines: Iterable[_Line]) -> dict[bool, str]:
    """Inside fields, and outside them."""
    counts = Counter((line.in_field, line.end) for line in lines if line.end)
    return dict(kind for kind, _ in reversed(counts.most_common()))


def _lines(text: str, start: int, end: int, is_table: bool) -> Iterator[_Line]:
    fields = _QUOTED_FIELD.finditer(text) if is_table else iter(())
    field = next(fields, None)
    for line in _LINE.finditer(text, start, end):
        at = line.start(2)
        while field and field.end() <= at:
            field = next(fields, None)
        yield _Line(line[1], line[2], field is not None and field.start() < at)
