"""Finds email addresses and phone, card and Chinese ID numbers. Checksums and shapes keep other numbers out."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_NARROW = {**{0xFF01 + n: 0x21 + n for n in range(94)}, 0x3000: " ", 0xA0: " "}
_WIDE = "[０-９＠]"

_DOMAIN = r"@(?<=[\w%+-]@)(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?![\w-]|:[\w~])"
# What follows the @ in logo@2x.png is no domain.
_FILE_TYPES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".js", ".css", ".service")
# Not part of a name, a decimal or a longer id.
_BEFORE = r"(?<!\w)(?<![0-9]\.)(?<![0-9a-f]{4}-)"
_AFTER = r"(?!\w|[.-][0-9])"
_NUMBERS = {
    "id": r"[1-8][0-9]{5} ?(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9] ?[0-9]{3}[0-9Xx]",
    "card": r"(?=4|5[1-5]|2[2-7]|3[04-8]|6[0245])(?:[0-9]{15,16}|62[0-9]{15,17}"
    r"|62[0-9]{2}(?:[ -][0-9]{4}){3}[ -][0-9]{3}|[0-9]{4}(?:[ -][0-9]{4}){3}|3[0-9]{3}[ -][0-9]{6}[ -][0-9]{5})",
    "phone": r"(?:(?:\+|00)?86[ -]?)?1[3-9][0-9](?:[0-9]{8}|[ -][0-9]{4}[ -][0-9]{4})"
    r"|0(?:10|2[0-9]|[3-9][0-9]{2})-[2-9][0-9]{6,7}"
    r"|(?:\+?1[ .-])?(?:\([2-9][0-9]{2}\) ?[2-9][0-9]{2}-|[2-9][0-9]{2}(?:-[2-9][0-9]{2}-|\.[2-9][0-9]{2}\.))[0-9]{4}"
    r"|\+[1-9](?![0-9]*+\.[0-9])(?:[ -]?\(?[0-9]\)?){9,14}",
}


class Finding(NamedTuple):
    start: int
    end: int
    kind: str


def find_pii(text: str) -> list[Finding]:
    """In order of position. The kinds are email, phone, card and id."""
    if not text.isascii() and re.search(_WIDE, text):
        text = text.translate(_NARROW)
    return sorted([*_emails(text), *_numbers(text)])


def _emails(text: str) -> Iterator[Finding]:
    # Starting from the @ and reading backwards, so that a long word is not tried from each of its letters.
    for match in re.finditer(_DOMAIN, text, re.ASCII):
        at = match.start()
        name = re.match(r"[\w.%+-]*[A-Za-z0-9]", text[max(at - 64, 0) : at][::-1], re.ASCII)
        if name and not match[0].lower().endswith(_FILE_TYPES):
            yield Finding(at - name.end(), match.end(), "email")


@cache
def _patterns() -> tuple[re.Pattern[str], dict[str, re.Pattern[str]]]:
    stretch = re.compile(r"[0-9][0-9 ().-]{9,}+")
    return stretch, {kind: re.compile(f"{_BEFORE}(?:{shape}){_AFTER}", re.ASCII) for kind, shape in _NUMBERS.items()}


def _numbers(text: str) -> Iterator[Finding]:
    # The shapes are slow to search for, so they are tried only where digits are dense.
    stretches, shapes = _patterns()
    for stretch in stretches.finditer(text):
        for kind, shape in shapes.items():
            for match in shape.finditer(text, max(stretch.start() - 1, 0), stretch.end() + 3):
                if _adds_up(kind, re.sub("[ -]", "", match[0])):
                    yield Finding(*match.span(), kind)


def _adds_up(kind: str, number: str) -> bool:
    if kind == "id":
        digits = [10 if digit in "Xx" else int(digit) for digit in reversed(number)]
        return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1
    if kind == "card":
        return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(number))) % 10 == 0
    return True
