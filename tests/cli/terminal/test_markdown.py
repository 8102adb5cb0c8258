"""Markdown as it streams."""

import sys

import pytest
from stars import EMPHASISED, LITERAL, without_markers

from pawl.cli.terminal.draw import console, encoded
from pawl.cli.terminal.markdown import MarkdownStream


@pytest.fixture(autouse=True)
def forty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("FORCE_COLOR", "1")
    console.cache_clear()
    yield
    console.cache_clear()


def drawn(text, piece=7):
    stream, rows = MarkdownStream(), []
    for start in range(0, len(text), piece):
        stream.feed(text[start : start + piece])
        rows += stream.finished_rows()
        stream.open_rows()
    return [*rows, *stream.close()]


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_the_pieces_do_not_show(piece):
    text = "# Title\nSome **bold**.\n\n1. One\n\n   ```py\n   x = 1\n\n   ````\n2. Two\n\n**注意：**结束"
    lines = [row.plain.strip() for row in drawn(text, piece)]
    assert lines == ["Title", "", "Some bold.", "", "1 One", "", "x = 1", "", "", "2 Two", "", "注意：结束"]


@pytest.mark.parametrize(
    "text",
    [*LITERAL, "List<T> <b>x</b>", "[red]x[/red] :smile:", "&#x202e; <http://a/%1b>", "[1]: http://a"],
)
def test_text_stays_text(text):
    assert [row.plain for row in drawn(text)] == [text]


@pytest.mark.parametrize("source", EMPHASISED)
def test_stars_at_the_edges_of_words_are_emphasis(source):
    (row,) = drawn(source)
    styled = [row.plain[span.start : span.end] for span in row.spans if span.style.bold or span.style.italic]
    assert (row.plain, "".join(styled)) == (without_markers(source), EMPHASISED[source])


def test_no_escape_code_or_link_gets_through():
    shown = encoded(drawn("\x1b]8;;http://a\x07 [here](http://b)\n```\n\x1b[2J\n```"))
    assert ("\x1b]" in shown, "\x1b[2J" in shown, "http://b" in shown, r"\x1b" in shown) == (False, False, True, True)


def test_chinese_fills_its_rows():
    rows = drawn("好的 " + "这是一段很长的话，" * 12)
    assert all(36 <= row.cell_len <= 40 and row.plain[0] != "，" for row in rows[:-1])


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "word and more. "),
        ("", "word没有空格"),
        ("```python\n", "word = f(1)\n"),
        ("```\n", "word,"),
        ("", "- word, an item\n"),
        ("| a | b |\n|---|---|\n", "| word | some more text in a cell |\n"),
    ],
    ids=["paragraph", "chinese", "code", "one line of code", "list", "table"],
)
@pytest.mark.slow
def test_the_work_for_a_piece_does_not_grow(start, unit):
    stream, rows, calls = MarkdownStream(), [], []
    part = unit * (3300 // len(unit))
    stream.feed(start)

    def calls_for_more():
        calls.clear()
        sys.setprofile(lambda *_: calls.append(None))
        for at in range(0, len(part), 800):
            stream.feed(part[at : at + 800])
            rows.extend(stream.finished_rows())
            stream.open_rows()
        sys.setprofile(None)
        return len(calls)

    early = calls_for_more()
    stream.feed(part * 8)
    rows += stream.finished_rows()
    assert calls_for_more() < 2 * early
    assert "".join(row.plain.strip() for row in [*rows, *stream.close()]).count("w") == 10 * part.count("w")
