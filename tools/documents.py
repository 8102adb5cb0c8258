"""The text of a file: plain text, PDF or Word."""

import io
import threading
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from ..common.text import BOM, NotText, codec_of

MAX_DOCUMENT_BYTES = 50_000_000
MAX_PDF_PAGES = 3000
MAX_WORD_XML_BYTES = 30_000_000
# A multiple of every character width, so that unbroken text of one width is cut between characters.
SAMPLE_BYTES = 12 * 2**18

_PDF, _ZIP = DOCUMENT_MARKS = b"%PDF-", b"PK\x03\x04"
_MAY_BE_INSIDE_A_CHARACTER = bytes(range(0x30, 0x100))
# A text box is stored twice, and moved text is also kept where it came from.
_VISIBLE_RUNS = ".//w:r[not(ancestor::*[local-name()='Fallback'] or ancestor::w:moveFrom)]"
_MARGINS = ("/header", "/footer")
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents.


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A regular file's text as a stream, with `\\n` line ends and no BOM. Raises `NotText` or `OSError`."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        if sample.startswith(DOCUMENT_MARKS):
            status = path.stat()
            yield io.StringIO(_stored_document_text(path, status.st_size, status.st_mtime_ns))
            return
        codec = codec_of(_whole_characters(sample) if file.read(1) else sample)
        bom = BOM.encode(codec, "ignore")
        file.seek(len(bom) if sample.startswith(bom) else 0)
        with io.TextIOWrapper(file, codec, errors="replace") as stream:
            yield stream


def document_text(data: bytes) -> str:
    """The text of bytes that begin with one of `DOCUMENT_MARKS`, with `\\n` line ends. Raises `NotText`."""
    text = _pdf_text(data) if data.startswith(_PDF) else _word_text(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _whole_characters(sample: bytes) -> bytes:
    end = len(sample.rstrip(_MAY_BE_INSIDE_A_CHARACTER))
    return sample[: end - end % 2] or sample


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
