"""What a server sent, as text that a model can read."""

import re
import time
from contextlib import suppress
from copy import deepcopy
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from ...common.extras import require
from ...common.text import NotText, well_formed
from ..documents.read import DOCUMENT_MARKS, NoReader, document_text

if TYPE_CHECKING:
    from lxml.html import HtmlElement

MAX_HTML_CHARS = 5_000_000
MAX_ELEMENTS = 100_000
MAX_SECONDS = 20
# The converter recurses, so markup below this depth is reduced to its text.
_KEPT_DEPTH = 80
# The converter repeats a cell `colspan` times, and fails on a `start` that is not a plain number.
_NUMBER_DIGITS = {"colspan": 1, "start": 6}

# What a browser does not show. <head> is not listed: if a page has no <body> tag, the parser puts its content there.
_UNSEEN = [
    "/*//*[self::title or self::script or self::style or self::template or self::svg or self::iframe or self::select]",
    # Tabs that are not in front, and the parts that React streams, are hidden only for the moment.
    "/*/*//*[@hidden != 'until-found' or contains(translate(@style, ' ', ''), 'display:none')]"
    "[not(@role='tabpanel' or starts-with(@id, 'S:'))]",
]
# Navigation, headers and footers.
_CHROME = [
    "/*//*[self::nav or @role='navigation' or @role='banner' or @role='contentinfo' or @role='search']",
    "/*//*[self::header or self::footer or self::aside][not(ancestor::main or ancestor::article or ancestor::section)]",
]


def readable(body: bytes, content_type: str, url: str) -> str:
    """A page as Markdown, a document as its text, and other text as it is. Raises `NotText`."""
    kind = content_type.partition(";")[0].strip().lower()
    if body.startswith(DOCUMENT_MARKS):
        return document_text(body)
    text = _decode(body, content_type)
    if kind in ("text/html", "application/xhtml+xml") or (not kind and text.lstrip().startswith("<")):
        return html_to_markdown(text, url)
    if "\0" in text:
        raise NotText("binary data, not a page, text or document.")
    return text


def html_to_markdown(data: bytes | str, url: str | None = None) -> str:
    """A page's title and content, with links made absolute against `url`. Raises `NotText` past the limits."""
    require("web", "a web page, which", NoReader)
    root = _parse(data if isinstance(data, str) else _decode(data))
    if root is None:
        return ""
    title = " ".join(root.findtext("head/title", "").split())
    base = _absolute(url or "", root.xpath("string(//base/@href)"))
    _drop(root, *_UNSEEN)
    _simplify(root, base)
    content = deepcopy(root)
    _drop(content, *_CHROME)
    # A page that is nothing but navigation, such as a table of contents, keeps it.
    markdown = _convert(content if content.text_content().strip() else root)
    return f"# {title}\n\n{markdown}".strip() if title and not markdown.startswith(f"# {title}") else markdown


def _decode(data: bytes, content_type: str | None = None) -> str:
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, data)[1]


def _parse(text: str) -> "HtmlElement | None":
    from lxml import etree, html  # pyright: ignore[reportAttributeAccessIssue]

    if len(text) > MAX_HTML_CHARS or text.count("<") - text.count("</") > MAX_ELEMENTS:
        raise NotText(f"a page over the limit of {MAX_HTML_CHARS:,} characters or {MAX_ELEMENTS:,} elements.")
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # A browser shows what follows </html>, which the parser would drop.
    root = etree.fromstring(re.sub("(?i)</html>", "", well_formed(text)).encode(), parser)
    if parser.error_log.filter_from_fatals():
        raise NotText("a page that is nested too deeply to read.")
    return root


def _drop(root: "HtmlElement", *paths: str) -> None:
    from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]

    for path in paths:
        for element in root.xpath(path):
            element.tag = "pawl-dropped"
    etree.strip_elements(root, "pawl-dropped", with_tail=False)


def _simplify(root: "HtmlElement", base: str) -> None:
    from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]

    for element in root.xpath("/*" * _KEPT_DEPTH):
        etree.strip_tags(element, "*")
    link_chars = 0
    for element in root.iter("a", "img", "td", "th", "ol"):
        attributes = element.attrib
        attributes.pop("title", None)
        for name, digits in _NUMBER_DIGITS.items():
            if not (number := attributes.get(name, "1")).isdecimal() or len(number) > digits:
                del attributes[name]
        name = "src" if element.tag == "img" else "href"
        written = attributes.pop(name, "").strip()
        link = _absolute(base, written) if written and not written.startswith("#") else ""
        if link and link.isprintable() and not link.lower().startswith(("javascript:", "data:")):
            # Markdown would end the address at a space or a bracket.
            attributes[name] = link.replace(" ", "%20").replace("(", "%28").replace(")", "%29")
            if (link_chars := link_chars + len(link)) > MAX_HTML_CHARS:
                raise NotText(f"a page whose links are over the limit of {MAX_HTML_CHARS:,} characters.")
    _drop(root, "//img[not(@src) or not(normalize-space(@alt))]")


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        return urljoin(base, link)
    return ""


def _convert(root: "HtmlElement") -> str:
    from lxml import html
    from markdownify import ATX, MarkdownConverter

    deadline = time.monotonic() + MAX_SECONDS

    class Converter(MarkdownConverter):
        def process_tag(self, node: Any, parent_tags: Any = None) -> str:
            # Very long lists and tables take quadratic time, and a thread cannot be stopped from outside.
            if time.monotonic() > deadline:
                raise NotText(f"a page that takes over {MAX_SECONDS} seconds to convert.")
            return super().process_tag(node, parent_tags)  # pyright: ignore[reportAttributeAccessIssue]

    markup = str(html.tostring(root, encoding="unicode"))
    plain: Any = {"escape_asterisks": False, "escape_underscores": False, "table_infer_header": True}
    return Converter(heading_style=ATX, bullets="-", bs4_options="lxml", **plain).convert(markup).strip()
