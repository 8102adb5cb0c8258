"""What a write or an edit makes of a file's text, and how that looks as a diff. Nothing here touches a disk."""

import difflib
import re
from collections.abc import Iterator
from itertools import islice, takewhile

from ..traits import NothingDone
from .line_ends import LINE_END, line_ends, spliced, with_lf

MAX_PREVIEW_CHARS = 100_000
# difflib is quadratic at worst. A longer stretch is shown as removed and added whole.
MAX_COMPARED_LINES = 3000
CONTEXT_LINES = 3


def rewritten(text: str, is_table: bool, content: str) -> str:
    """Keeps the file's line ends, unless `content` has a CR or changing them is all that the write does."""
    if "\r" in content or content == with_lf(text):
        return content
    return spliced(text, 0, len(text), content, is_table=is_table)


def appended(text: str, is_table: bool, content: str) -> str:
    """On a line of its own, and with a last line end if the text had one."""

    def add(text: str, more: str) -> str:
        return text + more if "\r" in more else spliced(text, len(text), len(text), more, is_table=is_table)

    if not (text and content):
        return text + content
    if not text.endswith(("\n", "\r")):
        return add(text if content.startswith(("\n", "\r")) else add(text, "\n"), content)
    return add(add(text, content), "" if content.endswith(("\n", "\r")) else "\n")


def edited(text: str, is_table: bool, old: str, new: str) -> str:
    """Any line end in `old` matches any other. `new` gets the file's, unless the call spells out CRs exactly."""
    if not old:
        raise NothingDone("`old` is empty. Give the text to replace, or use write_file.")
    pattern = re.compile(LINE_END.pattern.join(map(re.escape, LINE_END.split(old))))
    found = list(islice(_overlapping_matches(pattern, text), 5))
    if not found:
        raise NothingDone(f"`old` is not in the file. Read the file and copy the text exactly.{_hint(text, old)}")
    if len(found) > 1:
        lines = ", ".join(str(with_lf(text[: match.start()]).count("\n") + 1) for match in found)
        raise NothingDone(f"`old` matches more than once (lines {lines}). Add nearby text to make it unique.")
    start, end = found[0].span()
    if "\r" in old + new and found[0][0] == old:
        return text[:start] + new + text[end:]
    return spliced(text, start, end, with_lf(new), is_table=is_table)


def _overlapping_matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    start = 0
    while match := pattern.search(text, start):
        yield match
        start = match.start() + 1


def _hint(text: str, old: str) -> str:
    wanted = old.strip().partition("\n")[0][:200]
    lines = [line[:200] for line in text.splitlines()[:MAX_COMPARED_LINES]]
    closest = difflib.get_close_matches(wanted, lines, n=1)
    return f" The closest line is {closest[0]!r}." if closest else ""


def unified_diff(before: str | None, after: str, name: str) -> str:
    """`before` is None for a new file. Where line ends differ, those with a CR are shown."""
    show_ends = len(line_ends(before or "") | line_ends(after)) > 1
    old, new = _lines(before or "", show_ends), _lines(after, show_ends)
    head = _shared_margin(old, new)
    old, new = old[head:], new[head:]
    tail = _shared_margin(old[::-1], new[::-1])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    diff = f"--- {'/dev/null' if before is None else name}\n+++ {name}\n" + "".join(_hunks(old, new, head))
    if (excess := len(diff) - MAX_PREVIEW_CHARS) > 0:
        return f"{diff[:MAX_PREVIEW_CHARS]}\n[{excess} more characters of this diff are not shown.]\n"
    return diff


def _lines(text: str, show_ends: bool) -> list[str]:
    *whole, last = (text.replace("\r\n", "␍␊\n").replace("\r", "␍\n") if show_ends else with_lf(text)).split("\n")
    return [*whole, f"{last}\n\\ No newline at end of file"] if last else whole


def _shared_margin(old: list[str], new: list[str]) -> int:
    """How many leading lines are the same in both, and too far from a change to be shown."""
    shared = sum(takewhile(bool, map(str.__eq__, old, new)))
    return max(shared - CONTEXT_LINES, 0)


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    def span(start: int, end: int) -> str:
        return f"{skipped + start + (end > start)},{end - start}"

    groups = [[("replace", 0, len(old), 0, len(new))]]
    if max(len(old), len(new)) <= MAX_COMPARED_LINES:
        groups = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES)
    for group in groups:
        yield f"@@ -{span(group[0][1], group[-1][2])} +{span(group[0][3], group[-1][4])} @@\n"
        for kind, old_start, old_end, new_start, new_end in group:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}\n" for line in old[old_start:old_end])
            if kind != "equal":
                yield from (f"+{line}\n" for line in new[new_start:new_end])
