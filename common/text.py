"""Bytes to text."""

from .errors import UsageError

BOM = "\ufeff"
# Given every code page to choose from, short GBK text is taken for Big5 or Korean.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]


class NotText(UsageError):
    """The bytes cannot be read as text. The message reads on from a name and a colon."""


def codec_of(data: bytes) -> str:
    """A codec that reads `data` and writes the same bytes back, so it leaves a BOM in the text."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise NotText("binary data, or text in an unknown encoding. If it is text, save it as UTF-8.")
    if match.encoding in ("utf_16", "utf_32"):
        return match.encoding + ("_le" if data[0] == 0xFF else "_be")
    return match.encoding


def decode(data: bytes) -> str:
    """The text, without its BOM and with line ends as they are. Raises `NotText`."""
    return data.decode(codec_of(data)).removeprefix(BOM)
