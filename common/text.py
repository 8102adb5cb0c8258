"""Bytes to text."""

from contextlib import suppress

from .errors import UsageError

BOM = "\ufeff"
_LIKELY = ["utf-16", "utf-32", "gb18030", "big5hkscs", "cp932", "cp1252"]


class NotText(UsageError):
    """The bytes cannot be read as text. The message reads on from a name and a colon."""


def codec_of(data: bytes) -> str:
    """A codec that reads `data` and leaves a BOM in the text, so that it is written back."""
    with suppress(UnicodeError):
        if (codec := _likeliest(data)) and "\0" not in data.decode(codec):
            return codec
    raise NotText("binary data (NUL bytes or an unknown encoding). If it is text, save it as UTF-8 without NULs.")


def _likeliest(data: bytes) -> str | None:
    # Bytes are hardly ever valid in these by chance, and detectors garble short Chinese or code with few comments.
    for valid_in, superset in (("utf-8", "utf-8"), ("gb2312", "gb18030")):
        with suppress(UnicodeError):
            data.decode(valid_in)
            return superset
    import chardet

    telling = data if b"\0" in data else b"".join(line + b" \n" for line in data.split(b"\n") if not line.isascii())
    # Colour codes would make a log pass for binary.
    codec = chardet.detect(telling.replace(b"\x1b[", b""), include_encodings=_LIKELY, compat_names=False)["encoding"]
    return f"{codec}-{'le' if data[0] == 0xFF else 'be'}" if codec in ("utf-16", "utf-32") else codec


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
