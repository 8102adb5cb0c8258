"""Markdown as it streams. Finished blocks are drawn once; only a short open tail is ever drawn again."""

import re
import textwrap
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.text import Text

from .draw import beside, console, wrapped
from .emphasis import emphasis_at_word_edges
from .text import visible

# A longer line or block is drawn in parts.
_LINE_CHARS, _BLOCK_CHARS = 1500, 3000
# Code is coloured with this much of what came before, for the sake of strings and comments of several lines.
_CONTEXT_CHARS = 1500
_PIECE = re.compile(r"[^\n]{1,200}\n?|\n")
_FENCE = re.compile(r"(\s*)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_ITEM = re.compile(r"\s*([-*+]|\d+[.)])\s")
_TABLE_HEAD = re.compile(r".*\|.*\n[ :|-]*-[ :|-]*\n")
_LAST_PAUSE = re.compile(r".{200,}(?:[.!?] |[。！？])|.{200,} |.+", re.DOTALL)
# The rules left out would hide text, or decode it into characters that `visible` has not seen.
_PARSER = MarkdownIt("js-default").disable(["entity", "autolink", "image", "reference"])
_PARSER.inline.ruler.at("emphasis", emphasis_at_word_edges)


class MarkdownStream:
    def __init__(self, style: str = "") -> None:
        self._style = style
        self._line = self._block = self._code = self._context = ""
        self._fence: re.Match[str] | None = None
        self._rows: list[Text] = []
        self._begun = self._gap = False

    def feed(self, text: str) -> None:
        for piece in _PIECE.findall(text.replace("\r\n", "\n")):
            self._line += visible(piece)
            if piece.endswith("\n"):
                line, self._line = self._line, ""
                self._add(line)
            elif len(self._line) > _LINE_CHARS and (head := _LAST_PAUSE.match(self._line)):
                self._line = self._line[head.end() :]
                self._add(f"{head[0]}\n")
                self._settle()

    def finished_rows(self) -> list[Text]:
        """The rows that can no longer change. Each is returned only once."""
        if self._fence:
            self._settle()
        rows, self._rows = self._rows, []
        return rows

    def open_rows(self) -> list[Text]:
        rows = self._draw_code(self._line) if self._fence else self._draw_prose(self._block + self._line)
        return [Text(), *rows] if rows and self._gap else rows

    def close(self) -> list[Text]:
        self.feed("\n" if self._line else "")
        self._settle()
        return self.finished_rows()

    def _add(self, line: str) -> None:
        if self._fence and not re.fullmatch(f"{self._fence[2]}+", line.strip()):
            self._code += line
        elif self._fence or _FENCE.match(line) or not line.strip():
            self._settle()
            self._fence = None if self._fence else _FENCE.match(line)
            self._context, self._gap = "", self._begun
        else:
            if len(self._block) > _BLOCK_CHARS:
                head = _TABLE_HEAD.match(self._block)
                self._settle()
                self._block = head[0] if head and head.end() < _LINE_CHARS else ""
            self._block += line

    def _settle(self) -> None:
        if rows := self._draw_code(self._code) if self._fence else self._draw_prose(self._block):
            self._rows += [Text(), *rows] if self._gap else rows
            self._begun, self._gap = True, False
        context = self._context + self._code
        self._context = context if len(context) < _CONTEXT_CHARS else ""
        self._block = self._code = ""

    def _draw_code(self, code: str) -> list[Text]:
        if not code or not self._fence:
            return []
        whole = self._context + code.removesuffix("\n")
        coloured = Syntax("", "text" if self._style else self._fence[3], theme="ansi_dark").highlight(whole)
        lines = coloured.split(allow_blank=True)[self._context.count("\n") : whole.count("\n") + 1]
        return self._styled([row for line in lines for row in beside(Text("  "), line, exact=True)])

    def _draw_prose(self, source: str) -> list[Text]:
        if not source.strip():
            return []
        # After a blank line, an inner list comes without the item that it belongs to.
        inner = source.startswith(" ") and (_ITEM.match(source) or not source.startswith("    "))
        margin = "   " if inner else ""
        options = console().options.update(width=max(console().width - len(margin), 8))
        lines = console().render_lines(_Prose(textwrap.dedent(source) if inner else source), options, pad=False)
        rows = [Text.assemble(margin, *((part.text, part.style or "") for part in line)) for line in lines]
        for row in rows:
            row.rstrip()
        filled = [number for number, row in enumerate(rows) if row]
        return self._styled(rows[filled[0] : filled[-1] + 1] if filled else [])

    def _styled(self, rows: list[Text]) -> list[Text]:
        for row in rows:
            row.stylize(self._style)
        return rows


class _Paragraph(markdown.Paragraph):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from wrapped(self.text, options.max_width)


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from wrapped(self.text, options.max_width)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in getattr(table, "columns", ()):
                column.overflow = "fold"
            yield table


class _Prose(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "paragraph_open": _Paragraph,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for block in self.parsed:
            for token in block.children or []:
                if token.type == "softbreak":
                    token.type = "hardbreak"
