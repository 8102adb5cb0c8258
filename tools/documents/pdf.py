"""The text of each page of a PDF.

anydoc finds tables, but gives no page numbers, drops some lines, and takes short pages, OCR layers and some Chinese
fonts for scans. So PDFium reads every page, and anydoc lays out those that have a table.
"""

import ctypes
import io
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import anydoc
import pypdfium2
from pypdfium2 import raw

from ...common.text import NotText

MAX_PAGES = 3000
MAX_SECONDS = 120

# PDFium puts this character where a line ended in a hyphen.
_SPLIT_WORD = re.compile(r"\b(\w*)\ufffe(\w*)")
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents.


def pdf_pages(data: bytes) -> list[str]:
    """Raises `NotText`."""
    try:
        with _pdfium_lock, closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise NotText(f"a PDF over the limit of {MAX_PAGES} pages. Split it.")
            document.init_forms()
            pages = list(_pages(document))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise NotText("a PDF that needs a password. Save an unlocked copy.") from error
        raise NotText("a damaged PDF. Save or download it again.") from error
    if not any(pages):
        raise NotText("a PDF with no text, probably a scan. Run it through OCR first.")
    compounds = set(re.findall(r"\b(?=(\w+-\w+))", "\n".join(pages).lower()))
    return [_SPLIT_WORD.sub(lambda split: _rejoined(split[1], split[2], compounds), page) for page in pages]


def _pages(document: pypdfium2.PdfDocument) -> Iterator[str]:
    deadline = time.monotonic() + MAX_SECONDS
    for index, page in enumerate(document):
        if time.monotonic() > deadline:
            raise NotText(f"a PDF that takes over {MAX_SECONDS} seconds to read. Split it.")
        with closing(page), closing(page.get_textpage()) as layer:
            # Not `get_text_bounded`, which runs neighbouring figures together.
            text, entries = layer.get_text_range().strip(), dict.fromkeys(_entries(document, page))
        if text and "|---" in (markdown := _markdown(document, index)):
            text = _completed(markdown, text)
        yield "\n".join([text, *entries]).strip()


def _markdown(document: pypdfium2.PdfDocument, index: int) -> str:
    with closing(pypdfium2.PdfDocument.new()) as single, suppress(anydoc.ConvertError, pypdfium2.PdfiumError):
        single.import_pages(document, [index])
        single.save(saved := io.BytesIO())
        return anydoc.to_markdown_bytes(saved.getvalue(), "pdf", ocr="reject").strip()
    return ""


def _completed(markdown: str, text: str) -> str:
    """anydoc's Markdown, plus the lines of PDFium's `text` that it dropped. Words split at a line's end are marked."""
    splits = set(_SPLIT_WORD.findall(text))
    markdown = re.sub(
        r"\b(\w+)-\s+(\w+)", lambda pair: "\ufffe".join(pair.groups()) if pair.groups() in splits else pair[0], markdown
    )
    words = set(re.findall(r"[^\W_]+", markdown))
    lacking = [line for line in text.splitlines() if not words.issuperset(re.findall(r"[^\W_]+", line))]
    return "\n".join([markdown, "", "[Also on this page]", *dict.fromkeys(lacking)]) if lacking else markdown


def _rejoined(head: str, tail: str, compounds: set[str]) -> str:
    """Join a word that a line's end split. Anglo-Saxon and B-52 keep the hyphen, as do the document's `compounds`."""
    word = head + tail
    is_one_word = word.isalpha() and (tail.islower() or word.isupper()) and f"{head}-{tail}".lower() not in compounds
    return word if is_one_word else f"{head}-{tail}"


def _entries(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    """Form fields and typed notes, which are not part of a page's text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
            field = (document.formenv, annotation)
            name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, *field)
            name = name or _string(raw.FPDFAnnot_GetFormFieldName, *field)
            yield f"[Field] {name}: {_string(raw.FPDFAnnot_GetFormFieldValue, *field)}"
        elif kind != raw.FPDF_ANNOT_POPUP and (note := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")):
            yield f"[Note] {note}"
        raw.FPDFPage_CloseAnnot(annotation)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium's getters are called twice: for the size, and then to fill a buffer with UTF-16."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
