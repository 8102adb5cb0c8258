"""The text of a PDF or Word document."""

import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..common.text import NotText

MAX_DOCUMENT_BYTES = 50_000_000
MAX_PDF_PAGES = 3000
MAX_WORD_XML_BYTES = 30_000_000

_PDF, _ZIP = DOCUMENT_MARKS = b"%PDF-", b"PK\x03\x04"
# A text box is stored twice, and moved text is also kept where it came from.
_VISIBLE_RUNS = ".//w:r[not(ancestor::*[local-name()='Fallback'] or ancestor::w:moveFrom)]"
_MARGINS = ("/header", "/footer")
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents.


def document_text(data: bytes) -> str:
    """The text of bytes that begin with one of `DOCUMENT_MARKS`, with `\\n` line ends. Raises `NotText`."""
    text = _pdf_text(data) if data.startswith(_PDF) else _word_text(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def stored_document_text(path: Path) -> str:
    """As `document_text`, for a file. Raises `NotText` or `OSError`."""
    status = path.stat()
    return _stored_document_text(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _stored_document_text(path: Path, size: int, _modified: int) -> str:
    """Cached, because a document is read one page of text after another."""
    if size > MAX_DOCUMENT_BYTES:
        raise NotText(f"a document or archive over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Split it.")
    return document_text(path.read_bytes())


def _pdf_text(data: bytes) -> str:
    import pypdfium2

    pages = []
    try:
        with _pdfium_lock, closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PDF_PAGES:
                raise NotText(f"a PDF over the limit of {MAX_PDF_PAGES} pages. Split it.")
            for page in document:
                with closing(page), closing(page.get_textpage()) as text:
                    pages.append(text.get_text_bounded().strip())
    except pypdfium2.PdfiumError as error:
        raise NotText("a PDF that is damaged or needs a password. Save an unlocked copy.") from error
    if not any(pages):
        raise NotText("a PDF with no text, probably a scan. Run it through OCR first.")
    return "\n\n".join(f"[Page {number}]\n{text or '(no text)'}" for number, text in enumerate(pages, 1))


def _word_text(data: bytes) -> str:
    import docx

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
        xml_bytes = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels")))
        if xml_bytes > MAX_WORD_XML_BYTES or sum(part.file_size for part in parts) > 2 * MAX_DOCUMENT_BYTES:
            raise NotText("an archive or document that is too large once unpacked. Split it.")
        if any(part.filename == "xl/workbook.xml" for part in parts):
            raise NotText("an Excel workbook, which cannot be read. Save it as CSV.")
        document = docx.Document(io.BytesIO(data))
        related: list[Any] = [
            each.target_part for each in document.part.rels.values() if each.reltype.endswith(_MARGINS)
        ]
        margins = dict.fromkeys(line for part in related for line in _word_lines(part.element) if line.strip())
        return "\n".join([*_word_lines(document.element.body), *margins])
    except NotText:
        raise
    except Exception as error:  # The zip, XML and Word layers each raise their own kinds.
        raise NotText("a binary archive, not a readable Word document. Unpack it, or export it as text.") from error


def _word_lines(parent: Any) -> Iterator[str]:
    """Walks the XML, since python-docx's own paragraphs leave out tracked insertions and form fields."""
    for element in parent:
        if element.tag.endswith("}p"):
            yield "".join(run.text for run in element.xpath(_VISIBLE_RUNS))
        elif element.tag.endswith("}tr"):
            yield " | ".join(" ".join(_word_lines(cell)) for cell in element.iterchildren("{*}tc", "{*}sdt"))
        else:
            yield from _word_lines(element)
