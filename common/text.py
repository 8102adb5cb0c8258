"""Bytes to text."""

import math

from .errors import UsageError

BOM = "\ufeff"
# Given every code page to choose from, short GBK text is taken for Big5 or Korean.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb2312", "gb18030", "cp1252"]
# Bytes are hardly ever valid in these by chance, whereas ranking by language garbles "£5" and code with few comments.
TRUSTED = ["utf_8", "gb2312"]


class NotText(UsageError):
    """The bytes cannot be read as text. The message reads on from a name and a colon."""


def codec_of(data: bytes) -> str:
    """A codec that reads `data` and writes the same bytes back, so it leaves a BOM in the text."""
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = max(readings, key=lambda each: [name in each.could_be_from_charset for name in TRUSTED], default=None)
    if best is None or "\0" in str(best):
        raise NotText("binary data (NUL bytes or an unknown encoding). If it is text, save it as UTF-8 without NULs.")
    if best.encoding in ("utf_16", "utf_32"):
        return best.encoding + ("_le" if data[0] == 0xFF else "_be")
    return best.encoding.replace("gb2312", "gb18030")  # Its superset, which can store any text.


def decode(data: bytes) -> str:
    """The text, without its BOM and with line ends as they are. Raises `NotText`."""
    return data.decode(codec_of(data)).removeprefix(BOM)


def well_formed(text: str) -> str:
    """The text with any lone surrogate replaced: those cannot be stored, sent or printed."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def head_and_tail(text: str, limit: int, way_to_the_rest: str = "") -> str:
    """About `limit` characters, note included; `{}` in the note is where the cut begins."""
    if len(text) <= limit:
        return text
    note = f"\n[… cut from {len(text):,} characters{way_to_the_rest} …]\n"
    room = max(limit - len(note) - len(str(limit)), limit // 2, 2)
    # The tail gets more, since build errors come last.
    head = room * 2 // 5
    return text[:head] + note.format(head) + text[head - room :]
