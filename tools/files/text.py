"""Opens a file as text, whatever its encoding."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ...common.text import BOM, UTF8, Encoding, NotText, declared_encoding, encoding_of
from ..documents.read import DOCUMENT_MARKS, stored_document_text

_ASCII = "Az09=+a-\\u0041"


def file_encoding(path: Path, name: str = "") -> Encoding:
    """The encoding called `name`, or else the file's own. A document counts as UTF-8. Raises `NotText` or `OSError`."""
    with path.open("rb") as file:
        head = file.peek()
        if head.startswith(DOCUMENT_MARKS):
            return Encoding()
        return fitting_encoding(name, head) if name else encoding_of(file)


def named_encoding(name: str, head: bytes) -> Encoding:
    """`head`, the start of the text, settles a byte order that the name leaves open. Raises `NotText`."""
    with suppress(LookupError, ValueError):
        codec = codecs.lookup(name).name.removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):
            codec += "-be" if head.startswith(BOM.encode(f"{codec}-be")) else "-le"
        # Python has codecs, such as hex and UTF-7, that would show a secret in a form that masking misses.
        if Encoding(codec).is_wide or _ASCII.encode().decode(codec, "replace") == _ASCII:
            return Encoding(codec)
    raise NotText(f"the encoding {name!r} is not supported. Give one like utf-8, cp1252 or gbk.")


def fitting_encoding(name: str, head: bytes) -> Encoding:
    """As `named_encoding`, but refuses one that text with this start cannot be in."""
    named, declared = named_encoding(name, head), declared_encoding(head)
    fits = named == declared if declared else named.is_wide == (b"\0" in head)
    if head and not fits:
        raise NotText(f"not text in the encoding {named}. Leave out `encoding`.")
    return named


def encoding_note(encoding: Encoding) -> str:
    """For the end of a result. UTF-8 goes without saying."""
    if encoding.is_guess:
        return f"\n[Not UTF-8. The encoding {encoding.codec} is a guess: if the text looks wrong, give `encoding`.]"
    return "" if encoding.codec == UTF8 else f"\n[The encoding is {encoding.codec}.]"


@contextmanager
def open_text(path: Path, encoding: Encoding | None = None, *, exact: bool = False) -> Iterator[TextIO]:
    """A regular file's text as a stream, with no BOM. Raises `NotText` or `OSError`.

    Line ends become `\\n` and invalid bytes U+FFFD, unless `exact`: then the ends stay, and such bytes raise.
    """
    encoding = encoding or file_encoding(path)
    with path.open("rb") as file:
        head = file.peek()
        if head.startswith(DOCUMENT_MARKS):
            yield io.StringIO(stored_document_text(path))
            return
        bom = BOM.encode(encoding.codec, "ignore")
        file.seek(len(bom) if head.startswith(bom) else 0)
        with io.TextIOWrapper(file, encoding.codec, "strict" if exact else "replace", "" if exact else None) as stream:
            try:
                yield stream
            except UnicodeDecodeError as error:
                raise NotText(f"not valid text in the encoding {encoding}.") from error
