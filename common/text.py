"""Bytes to text."""

import codecs
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import BinaryIO

from .errors import UsageError

BOM = "\ufeff"
UTF8 = "utf-8"
# UTF-32's mark begins with UTF-16's, so it comes first.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_CHUNK_BYTES = 2**20
_MAX_CHUNKS = 1000
_BINARY = "binary data (NUL bytes or an unknown encoding). If it is text, save it as UTF-8 without NULs."
# Control characters other than tab and newline, direction overrides, and invisible tags.
UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


class NotText(UsageError):
    """The bytes cannot be read as text. The message is meant to follow a file's name and a colon."""


@dataclass(frozen=True)
class Encoding:
    # Never a codec that strips the BOM, such as utf-8-sig: saving the text must write the BOM back.
    codec: str = UTF8
    is_guess: bool = False

    def __str__(self) -> str:
        return f"{self.codec}, a guess" if self.is_guess else self.codec

    @property
    def is_wide(self) -> bool:
        return self.codec in _WIDE

    def decode(self, data: bytes) -> str:
        try:
            return data.decode(self.codec)
        except UnicodeError as error:
            raise NotText(f"not valid text in the encoding {self}.") from error


def encoding_of(file: BinaryIO) -> Encoding:
    """What a BOM declares; or UTF-8, if the first gigabyte is valid in it; or else a guess. Raises `NotText`."""
    chunk = file.read(_CHUNK_BYTES)
    if declared := declared_encoding(chunk):
        return declared
    if b"\0" in chunk:
        raise NotText(_BINARY)
    decoder = codecs.getincrementaldecoder(UTF8)()
    try:
        for _ in range(_MAX_CHUNKS):
            decoder.decode(chunk, final=not chunk)
            if not chunk:
                break
            chunk = file.read(_CHUNK_BYTES)
    except UnicodeDecodeError as error:
        return _guess(error.object[max(error.start - 100, 0) :] + file.read(_CHUNK_BYTES))
    return Encoding()


def declared_encoding(head: bytes) -> Encoding | None:
    """UTF-16 or UTF-32, if the text begins with the BOM of one."""
    return next((Encoding(codec) for codec in _WIDE if head.startswith(BOM.encode(codec))), None)


def _guess(sample: bytes) -> Encoding:
    import chardet

    # Only non-ASCII lines say anything about the encoding, and colour codes would make a log pass for binary.
    telling = b"\n".join(line for line in sample.split(b"\n") if not line.isascii()).replace(b"\x1b[", b"")
    era = chardet.EncodingEra.MODERN_WEB
    if codec := chardet.detect(telling, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"]:
        return Encoding(codec, is_guess=True)
    raise NotText(_BINARY)


def decode(data: bytes, on_guess: Callable[[str], None] = lambda codec: None) -> str:
    """The text, without its BOM and with line ends as they are. Raises `NotText`."""
    encoding = encoding_of(io.BytesIO(data))
    text = encoding.decode(data)
    if encoding.is_guess:
        on_guess(encoding.codec)
    return text.removeprefix(BOM)


def well_formed(text: str) -> str:
    """The text with any lone surrogate replaced: those cannot be stored, sent or printed."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def visible(text: str) -> str:
    """Escapes the characters that a terminal would obey or hide."""
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def head_and_tail(text: str, limit: int, way_to_the_rest: str = "") -> str:
    """About `limit` characters, note included; `{}` in the note is where the cut begins."""
    if len(text) <= limit:
        return text
    note = f"\n[… cut from {len(text):,} characters{way_to_the_rest} …]\n"
    room = max(limit - len(note) - len(str(limit)), limit // 2, 2)
    # The tail gets more, since build errors come last.
    head = room * 2 // 5
    return text[:head] + note.format(head) + text[head - room :]


def moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
