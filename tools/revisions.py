"""What a write or an edit makes of a file's text, and how that looks as a diff. Nothing here touches a disk."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from ..common.text import BOM, codec_of
from .traits import NothingDone

MAX_PREVIEW_CHARS = 100_000
# difflib is quadratic at worst. A longer stretch is shown as removed and added whole.
MAX_COMPARED_LINES = 3000
CONTEXT_LINES = 3

_LINE_END = re.compile(r"(?:\r\n|(?<!\r)\n|\r(?!\n))")


@dataclass(frozen=True)
class Content:
    """A file's text, with what it takes to store other text in the same way."""

    text: str = ""
    codec: str = "utf-8"
    bom: str = ""

    @classmethod
    def of(cls, data: bytes) -> "Content":
        codec = codec_of(data)
        text = data.decode(codec)
        return cls(text.removeprefix(BOM), codec, BOM if text.startswith(BOM) else "")

    def encode(self, text: str) -> bytes:
        try:
            return (self.bom + text.removeprefix(self.bom)).encode(self.codec)
        except UnicodeEncodeError as error:
            raise NothingDone(
                f"The file's encoding, {self.codec}, cannot hold {error.object[error.start]!r}. "
                "Leave that out, or write a new file."
            ) from error


def rewritten(text: str, content: str) -> str:
    return _with_line_ends(content, like=text)


def appended(text: str, content: str) -> str:
    """On a line of its own, and with a last line end if the text had one."""
    if text.endswith(("\n", "\r")):
        content += "" if content.endswith("\n") or not content else "\n"
    elif text and content and not content.startswith(("\n", "\r")):
        content = f"\n{content}"
    return text + _with_line_ends(content, like=text)


def edited(text: str, old: str, new: str) -> str:
    if not old:
        raise NothingDone("`old` is empty. Give the text to replace, or use write_file.")
    pattern = re.compile(_LINE_END.pattern.join(map(re.escape, _LINE_END.split(old))))
    found = list(islice(_overlapping_matches(pattern, text), 5))
    if not found:
        raise NothingDone(f"`old` is not in the file. Read the file and copy the text exactly.{_hint(text, old)}")
    if len(found) > 1:
        lines = ", ".join(str(_with_line_ends(text[: match.start()], like="\n").count("\n") + 1) for match in found)
        raise NothingDone(f"`old` matches more than once (lines {lines}). Add nearby text to make it unique.")
    match = found[0]
    new = _with_line_ends(new, like=match[0] if _LINE_END.search(match[0]) else text)
    return text[: match.start()] + new + text[match.end() :]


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


def _with_line_ends(text: str, *, like: str) -> str:
    """`text` with the commonest line end of `like`, if that has any."""
    pairs = like.count("\r\n")
    counts = {"\n": like.count("\n") - pairs, "\r\n": pairs, "\r": like.count("\r") - pairs}
    end = max(counts, key=counts.__getitem__)
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", end) if counts[end] else text


def unified_diff(before: str | None, after: str, name: str) -> str:
    """`before` is None for a new file."""
    old, new = _lines(before or ""), _lines(after)
    head = _shared_margin(old, new)
    old, new = old[head:], new[head:]
    tail = _shared_margin(old[::-1], new[::-1])
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    diff = f"--- {'/dev/null' if before is None else name}\n+++ {name}\n" + "".join(_hunks(old, new, head))
    if (excess := len(diff) - MAX_PREVIEW_CHARS) > 0:
        return f"{diff[:MAX_PREVIEW_CHARS]}\n[{excess} more characters of this diff are not shown.]\n"
    return diff


def _lines(text: str) -> list[str]:
    *whole, last = _with_line_ends(text, like="\n").split("\n")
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
