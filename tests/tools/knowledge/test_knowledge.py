import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from click.testing import CliRunner
from command import results_sent
from hypothesis import given
from hypothesis import strategies as st
from pdfs import pdf
from scripted import call, say

from pawl import ChatModel, create_agent
from pawl.cli.commands.kb import kb as command
from pawl.common.errors import UsageError
from pawl.tools.knowledge.base import KnowledgeBase
from pawl.tools.knowledge.index import store
from pawl.tools.knowledge.passages import MAX_FILE_CHARS, PASSAGE_BYTES, Passage, read_passages

KEY = "sk-" + "a1B2c3D4" * 4
NOTES = {
    "travel.md": "# Travel\n\nIntro.\n\n## Hotels\n\nHotels are reimbursed up to 500 a night.\n",
    "制度.txt": "员工出差后十天内提交报\n销单据，逾期不予受理。猫不得入内。\n",
    "code.py": "def parseHTTPHeader(raw_bytes):\n    return café\n",
}


@pytest.fixture
def notes(workspace):
    (folder := workspace / "notes").mkdir()
    for name, text in NOTES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def base(workspace):
    return KnowledgeBase(workspace / "kb.db")


def names(base, query):
    return [os.path.basename(hit.path) for hit in base.search(query)]


def stored_bytes(base):
    return b"".join(file.read_bytes() for file in base.database.path.parent.glob("kb.db*") if file.is_file())


@pytest.mark.parametrize(
    ("name", "queries"),
    [
        ("travel.md", ["How much is a hotel?", "reimbursing", "ＨＯＴＥＬ", "500", 'hotel" NOT (', "to"]),
        ("制度.txt", ["报销", "猫", "请问出差怎么报销？", "制度", "报销 policy"]),
        ("code.py", ["header", "parsehttpheader", "raw_bytes", "cafe"]),
    ],
)
def test_words_are_found_in_both_languages(base, notes, name, queries):
    base.add([notes])
    assert {query: names(base, query)[0] for query in queries} == dict.fromkeys(queries, name)
    assert names(base, "zebra") == names(base, "") == names(base, '"*') == []


def test_any_query_is_safe(base, notes):
    base.add(notes)
    syntax = st.sampled_from([*"\"'*^:-+(){}\0\ud800 ", "NEAR", "AND", "title", "报", "x" * 5000])

    @given(st.lists(syntax | st.text()).map("".join))
    def check(query):
        assert "travel.md" in names(base, f"hotels {query}")

    check()


def test_each_format_says_where_a_passage_is(base, notes):
    (notes / "a.pdf").write_bytes(pdf(["Cover"], [], ["Wal-", "rus facts"]))
    word = docx.Document()
    word.add_paragraph("年假十五天")
    word.save(notes / "a.docx")
    page = "<script>hidden()</script>\n<h1>Birds</h1>\n<p>They mostly fly.\n<h2>Emu</h2>\n<p>An emu runs instead."
    (notes / "a.html").write_text(page)
    (notes / "a.csv").write_bytes(("Staff\n姓名;city\n" + "张三;Oslo\n" * 300 + "李四;Quito\n").encode("gbk"))
    assert base.add([notes]).skipped == {}
    found = {query: base.search(query)[0] for query in ("walrus", "年假", "emu", "quito", "night")}
    assert found["walrus"].source == f"{notes}/a.pdf, page 3"
    assert found["年假"].source == f"{notes}/a.docx, line 1"
    assert found["emu"].source == f"{notes}/a.html, line 5 (Birds > Emu)"
    assert found["night"].source == f"{notes}/travel.md, line 5 (Travel > Hotels)"
    assert found["quito"].heading == "姓名;city"
    assert found["quito"].line + found["quito"].text.count("\n") == 303
    assert names(base, "hidden") == []


@pytest.mark.parametrize(
    ("name", "top", "row", "heading"),
    [
        ("a.md", "# Parts\n\n| | 2023 | 2024 |\n|---|--:|--:|", "| {} | 1 | 2 |", "Parts > | | 2023 | 2024 |"),
        ("a.md", "Name | Grams\n--- | ---", "{} | 1", "Name | Grams"),
        ("a.md", "| | |\n|---|---|\n| Stock | |\n| Name | Grams |", "| {} | 1 |", "| Name | Grams |"),
        ("a.html", "<table><tr><th>Name<th>Grams", "<tr><td>{}<td>1", "| Name | Grams |"),
        ("a.tsv", "Name\t" + "Wide\t" * 60 + "Grams", "{}\t1", "Name\t" + "Wide\t" * 60 + "Grams"),
    ],
    ids=["years", "no outer bars", "title", "html", "wide"],
)
def test_a_long_tables_passages_keep_its_header(base, workspace, name, top, row, heading):
    (workspace / name).write_text("\n".join([top, *[row.format("bolt")] * 300, row.format("quokka")]))
    base.add(workspace / name)
    assert base.search("quokka")[0].heading == heading


def test_a_header_ends_with_its_table(workspace):
    (file := workspace / "a.md").write_text("| A | B |\n|---|---|\n| 1 | 2 |\n\n" + "Yes | no.\n" * 300)
    assert {each.heading for each in read_passages(file)} == {""}


def test_what_an_earlier_reader_indexed_is_read_again(base, notes):
    status = (file := notes / "travel.md").stat()
    store(base.database, file, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", [Passage("garbled")])
    assert names(base, "garbled") == ["travel.md"]
    assert base.add(file).updated == 1
    assert (names(base, "garbled"), names(base, "hotels")) == ([], ["travel.md"])


def test_passages_are_bounded_and_lose_nothing(workspace):
    lines = st.sampled_from(
        ["", " ", "# Title", "```", "one two. " * 200, "汉字。" * 500, "😀" * 400, "x" * 1199, "a b"]
    )

    @given(st.lists(lines, max_size=12))
    def check(lines):
        (file := workspace / "a.md").write_text("\n".join(lines))
        passages = read_passages(file)
        assert "".join("".join(each.text for each in passages).split()) == "".join("".join(lines).split())
        for each in passages:
            assert len(each.text.encode()) <= PASSAGE_BYTES
            assert each.text.partition("\n")[0] in lines[each.line - 1]

    check()


def test_adding_again_follows_the_folder(base, notes):
    (sibling := notes.with_name("notes2")).mkdir()
    (sibling / "other.txt").write_text("ibis")
    assert base.add([notes, sibling]).added == 4
    before = (notes / "travel.md").stat()
    (notes / "travel.md").write_text(NOTES["travel.md"].replace("500", "700"))
    os.utime(notes / "travel.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (notes / "code.py").rename(notes / "moved.py")
    (notes / "制度.txt").touch()
    changes = base.add([notes])
    assert (changes.added, changes.updated, changes.unchanged, changes.removed) == (1, 1, 1, 1)
    assert [names(base, each) for each in ("500", "700", "header")] == [[], ["travel.md"], ["moved.py"]]
    assert names(base, "ibis") == ["other.txt"]
    (sibling / "other.txt").unlink()
    sibling.rmdir()
    assert base.add().removed == 1


def test_an_ignored_file_is_indexed_only_by_name(base, notes):
    (notes / ".gitignore").write_text("*.py\n")
    base.add([notes])
    assert names(base, "header") == []
    base.add([notes / "code.py"])
    base.add([notes])
    assert names(base, "header") == ["code.py"]


def test_an_unreadable_file_is_named_and_skipped(base, notes):
    base.add([notes])
    (notes / "code.py").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r")
    (notes / "bad.pdf").write_bytes(b"%PDF-1")
    (notes / "huge.txt").write_text("a" * (MAX_FILE_CHARS + 1))
    (notes / "broken").symlink_to("nowhere")
    os.mkfifo(notes / "pipe")
    skipped = {os.path.basename(path): why for path, why in base.add([notes, notes / "pipe"]).skipped.items()}
    expected = {"code.py": "image", "bad.pdf": "damaged", "huge.txt": "limit", "broken": "link", "pipe": "pipe"}
    assert all(word in skipped[name] for name, word in expected.items())
    assert list(base.list()) == [str(notes / "travel.md"), str(notes / "制度.txt")]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name is always text")
def test_a_name_need_not_be_text(base, notes):
    (notes / os.fsdecode(b"\xb1\xa8.txt")).write_text("ibis")
    base.add([notes])
    assert b"ibis" in base.tool().invoke("ibis").encode()


def test_secrets_never_reach_the_file(workspace, notes):
    (notes / ".env").write_text("plover")
    (notes / "link.txt").symlink_to(".env")
    key = "-----BEGIN PRIVATE KEY-----\n" + f"{'Qk1x' * 16}\n" * 30 + "-----END PRIVATE KEY-----"
    (notes / "setup.md").write_text(f"Use {KEY} or opensesame\n{key}\n# Later\nibis")
    base = KnowledgeBase(workspace / "kb.db", secrets=["opensesame"])
    assert set(base.add([workspace, notes / "link.txt"]).skipped) == {str(notes / ".env"), str(notes / "link.txt")}
    assert base.search("ibis")[0].line == 34
    assert base.search("use")[0].text.count("[masked:secret]") == 3
    assert [each for each in ("plover", KEY, "Qk1x", "opensesame") if each.encode() in stored_bytes(base)] == []


def test_removing_erases(base, notes):
    base.add([notes])
    with pytest.raises(UsageError, match="not in the knowledge base"):
        base.remove(notes, "note")
    assert base.remove("notes/travel.md") == 1
    assert b"reimburs" not in stored_bytes(base)
    assert not base.is_empty()
    assert base.remove(notes) == 2
    assert base.add().added == 0
    assert base.is_empty()


def test_a_killed_run_leaves_a_usable_index_and_starts_light(base, notes):
    script = """
import os, sys, pawl.cli.commands.kb, pawl.agent.knowledge as app
heavy = lambda: len({"langchain_core", "langgraph", "numpy"} & sys.modules.keys())
app.KnowledgeBase("kb.db").add("notes", lambda stage, done, total: done == 2 and os._exit(9 + heavy()))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert names(base, "night") == ["travel.md"]
    changes = base.add([notes])
    assert (changes.added, changes.unchanged) == (1, 2)


def test_simultaneous_runs_store_each_passage_once(base, notes):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: KnowledgeBase(base.database.path).add(notes), range(4)))
    assert list(base.list().values()) == [1, 2, 1]


def test_common_words_still_rank_and_fill_a_large_index(base, notes):
    (notes / "many.md").write_text("# a\ncommon\n" * 10_050 + "# a\nrare other\n" * 60 + "# a\nrare common\n# a\nibis")
    base.add([notes])
    assert base.search("rare common")[0].text == "# a\nrare common"
    assert [hit.text for hit in base.search("ibis common", 2)] == ["# a\nibis", "# a\ncommon"]


def test_the_tool_serves_an_agent_within_its_page(base, notes, provider):
    base.add([notes])
    provider.add(call("search_knowledge", query="night"), say("500"))
    model = ChatModel(model="scripted", base_url=provider.url, api_key="none")
    create_agent(model, [base.tool()]).invoke({"messages": [("user", "Hotel limit?")]})
    assert f"[{notes}/travel.md, line 5 (Travel > Hotels)]\n## Hotels" in results_sent(provider)[0]
    assert len(base.tool(page_chars=40).invoke("night")) == 40
    assert "No passage" in base.tool().invoke("zebra")


def test_a_guessed_encoding_is_named(notes):
    (notes / "a.txt").write_bytes("Привет, это отчёт о продажах за прошлый месяц.".encode("cp1251"))
    output = CliRunner().invoke(command, ["add", "notes"]).output
    assert "a.txt is not UTF-8. It was read as cp1251, a guess" in output
    assert output.count("a guess") == 1


def test_the_commands(notes):
    def run(*arguments, code=0):
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        assert result.exit_code == code
        return json.loads(result.stdout) if "--json" in arguments else result.output

    assert "empty" in run("list")
    (notes / "x.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r")
    (notes / "escape.txt").write_text("ibis \x1b[2J --force")
    assert f"Skipped {notes}/x.png: an image" in run("add", "notes")
    assert run("add", "--json")["unchanged"] == 4
    assert run("search", "--force") == f"[{notes}/escape.txt, line 1]\nibis \\x1b[2J --force\n"
    assert run("search", "报销", "--json")[0]["line"] == 1
    assert run("remove", "notes/code.py", "notes/escape.txt", "--json") == {"removed": 2}
    assert run("list", "--json")[0] == {"path": str(notes / "travel.md"), "passages": 2}
    for arguments in (["add", "missing"], ["add", ""], ["remove", "missing"], ["search", "a", "--limit", "0"]):
        with pytest.raises(UsageError):
            run(*arguments)
