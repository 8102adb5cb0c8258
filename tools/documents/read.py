"""The text of a PDF or an office document. Nothing here uses the network: anydoc's hosted OCR stays off."""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ...common.extras import require
from ...common.text import NotText
from . import worker

MAX_DOCUMENT_BYTES = 50_000_000
MAX_XML_BYTES = 30_000_000

_PDF, _ZIP, _OLE = b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
DOCUMENT_MARKS = (_PDF, _ZIP, _OLE, *_IMAGES)

_DAMAGED = "a binary archive or a damaged document. Unpack it, or save it again."
_LOCKED = "a document that needs a password. Save an unlocked copy."
_TOO_LARGE = "an archive or document that is too large once unpacked. Split it."
# Group 1 is code or a formula, which is kept as it is. Group 2 is an escaped sign, other than `|`, which would end a
# table's cell if it were unescaped. The other choices are deleted.
_MARKUP = re.compile(r"(```[^`]*```|`[^`\n]+`|\$[^\s$][^$\n]*(?<!\s)\$)|\\([!-/:-@[-`{}~])|\*\*|(?<=&)amp;")
_WORD_MARGIN = re.compile(r"word/(header|footer|comment)s?\d*\.xml")
# Edits to a document's XML, made before anydoc reads it, so that it does not silently drop these things.
_REWRITES = [
    # Hidden and filtered rows, columns and sheets are shown.
    (rb'(<(?:row|col|sheet) [^<>]*?)\b(?:hidden="(?:1|true)"|state="(?:hidden|veryHidden)")', rb"\1"),
    # A cell whose formula has no saved result, as in a file that a script wrote, shows the formula.
    (
        rb'<c (?![^<>]*t="str")(r="\w+")[^<>]*><f\b[^<>]*>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>',
        rb'<c \1 t="inlineStr"><is><t>=\2</t></is></c>',
    ),
    # A superscript number gets a caret, so that 10³ does not read as 103.
    (
        rb'((?:vertAlign (?:w:)?val="superscript"| baseline="[1-9]\d*")[^<>]*>'
        rb"(?:<(?!/(?:[wa]:)?[rp]>)[^<>]*>){0,12}?<(?:[wa]:)?t\b[^<>]*>)(?=(?:-|\xe2\x88\x92)?\d)",
        rb"\1^",
    ),
]


class NoReader(NotText):
    """The file may be fine, but the extra that reads its format is not installed."""


def document_text(data: bytes) -> str:
    """The text of bytes that begin with one of `DOCUMENT_MARKS`, with `\\n` line ends. Raises `NotText`."""
    if data.startswith(_IMAGES):
        raise NotText("an image, which cannot be read as text. If it shows text, run it through OCR first.")
    if data.startswith(_PDF):
        require("documents", "a PDF, which", NoReader)
        from .pdf import pdf_pages

        pages = enumerate(pdf_pages(data), 1)
        text = "\n\n".join(f"[Page {number}]\n{page or '(no text)'}" for number, page in pages)
    else:
        require("documents", "an archive or an office document, which", NoReader)
        text = _office_text(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stored_document_text(path: Path) -> str:
    """As `document_text`, for a file. Raises `NotText` or `OSError`."""
    status = path.stat()
    return _stored_document_text(path, status.st_size, status.st_mtime_ns)


def _unescaped(markdown: str) -> str:
    """Without backslash escapes and bold marks, which would hide words from a search and keys from masking."""
    return _MARKUP.sub(lambda match: match[1] or match[2] or "", markdown).strip()


@lru_cache(maxsize=2)
def _stored_document_text(path: Path, size: int, _modified: int) -> str:
    """Cached, because a document is read one page of text after another."""
    if size > MAX_DOCUMENT_BYTES:
        raise NotText(f"a document, image or archive over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Split it.")
    return document_text(path.read_bytes())


def _office_text(data: bytes) -> str:
    try:
        parts = _unpacked(data) if data.startswith(_ZIP) else {}
        data, margins = _rewritten(parts) if parts else data, list(_word_margins(parts))
    except NotText:
        raise
    except Exception as error:  # The zip, compression and XML layers each raise their own kinds.
        raise NotText(_DAMAGED) from error
    done = subprocess.run([sys.executable, "-P", worker.__file__], input=data, capture_output=True, check=False)
    if done.returncode:
        raise NotText({worker.LOCKED: _LOCKED, worker.TOO_LARGE: _TOO_LARGE}.get(done.returncode, _DAMAGED))
    if text := "\n\n".join([_unescaped(done.stdout.decode()), *margins]).strip():
        return text
    raise NotText("a document with no text. If it holds scans, run them through OCR first.")


def _unpacked(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        xml = [part for part in parts if part.filename.endswith((".xml", ".rels"))]
        for some, limit in ((xml, MAX_XML_BYTES), (parts, 2 * MAX_DOCUMENT_BYTES)):
            if sum(part.file_size for part in some) > limit:
                raise NotText(_TOO_LARGE)
        # The read is bounded, because a part may unpack to more than it declares.
        return {part.filename: archive.open(part).read(part.file_size) for part in parts}


def _rewritten(parts: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            for pattern, replacement in _REWRITES if name.endswith(".xml") else ():
                part = re.sub(pattern, replacement, part)
            archive.writestr(name, part)
    return packed.getvalue()


def _word_margins(parts: dict[str, bytes]) -> Iterator[str]:
    """Headers, footers and comments, which anydoc leaves out."""
    from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]

    for name, xml in parts.items():
        if margin := _WORD_MARGIN.fullmatch(name):
            root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
            lines = ("".join(run.text or " " for run in each.iter("{*}t", "{*}tab")) for each in root.iter("{*}p"))
            yield from (f"[{margin[1].title()}] {line.strip()}" for line in dict.fromkeys(lines) if line.strip())
