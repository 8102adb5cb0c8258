import os
import random
import re
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pawl.common.text import NotText, decode
from pawl.tools.files.tools import file_tools
from pawl.tools.traits import NothingDone, RunningCall, running_call, trait

PAGE = 300
NOTE = re.compile(r"\n\[More follows: call read_file with offset=(\d+)]$")
ENCODINGS = [("", "utf-8"), ("", "gbk"), *(("\ufeff", f"utf-{form}") for form in ("8", "16-le", "16-be", "32-le"))]


class Files:
    def __init__(self, workspace):
        tools = file_tools(workspace, page_chars=PAGE)
        self.tools = {tool.name.removesuffix("_file"): tool for tool in tools}

    def assess(self, name, path, **args):
        return self.tools[name].assess(path=path, **args)

    def run(self, name, path, fingerprint="", thread="t", **args):
        return self.result(name, path, fingerprint, thread, **args).content

    def result(self, name, path, fingerprint="", thread="t", **args):
        token = running_call.set(RunningCall("key", thread, fingerprint, approved=bool(fingerprint)))
        try:
            return self.tools[name].invoke(
                {"type": "tool_call", "id": "1", "name": name, "args": {"path": path, **args}}
            )
        finally:
            running_call.reset(token)

    def approve(self, name, path, **args):
        """Assess a call now, and return a function that runs it later."""
        fingerprint = self.assess(name, path, **args).fingerprint
        return lambda: self.run(name, path, fingerprint, **args)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\nthree\n")
    return tmp_path / "a.txt"


def test_only_reading_is_read_only_and_paged(files):
    marks = [(trait(tool, "read_only"), trait(tool, "paged")) for tool in files.tools.values()]
    assert marks == [(True, True), (None, None), (None, None), (True, True), (True, True)]


@pytest.mark.parametrize(("bom", "codec"), ENCODINGS)
@pytest.mark.parametrize("text", ["中", "你好", "报销流程\r\n", "姓名,年龄\r\n张三,28\r\n", 'print("你好")\n'])
def test_short_files_in_each_encoding(files, file, bom, codec, text):
    file.write_bytes((bom + text).encode(codec))
    assert decode(file.read_bytes()) == text
    shown, _, note = files.run("read", "a.txt").partition("\n[")
    assert (shown, bool(note), "guess" in note) == (text.replace("\r\n", "\n"), codec != "utf-8", codec == "gbk")


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("", "utf-8"),
        ("£5 at 25°C", "utf-8"),
        ("name=能\n", "utf-8"),
        ("镕基·测试——完", "gbk"),
        ("# 测试\n" + "the rest of this file is plain English\n" * 200, "gbk"),
        ("id,name\n" + "1,Bob\n" * 300 + "2,王喆,研发部\n", "gbk"),
        ("Grüße aus München", "cp1252"),
        ("It’s 20°C", "cp1252"),
        ("姓名,年齡\n王小明,28\n", "big5"),
        ("名前,年齢\n田中,28\n", "cp932"),
        ("# configuração da aplicação\n" + "porta=80\n" * 200, "cp1252"),
        ("안녕하세요\n오늘 회의는 세 시에 시작합니다\n", "euc_kr"),
        ("\x1b[31mé\x1b[0m", "utf-8"),
        ("12:00 \x1b[32mINFO\x1b[0m café opened\n" * 50, "cp1252"),
    ],
    ids=range(14),
)
def test_text_with_few_clues_to_its_encoding(text, codec):
    assert decode(text.encode(codec)) == text


def test_a_caller_learns_of_a_guess():
    guesses = []
    for codec in ("utf-8", "utf-16", "cp1252"):
        decode("Grüße aus München".encode(codec), guesses.append)
    assert guesses == ["cp1252"]


@pytest.mark.parametrize("line", [b"1,John Smith\n", b"1,John Smith;"], ids=["lines", "one line"])
def test_a_late_byte_that_is_not_utf8_counts(files, file, line):
    file.write_bytes(line * 300_000 + "Jürgen Müller, München".encode("cp1252"))
    assert "is a guess" in files.run("read", "a.txt")
    assert "Jürgen Müller" in files.run("read", "a.txt", offset=len(line) * 300_000)
    assert re.search(r"Müller.*\n.*a guess", files.run("search_files", ".", pattern="Müller"))


def test_a_file_is_read_in_the_encoding_that_is_given(files, file):
    file.write_bytes("目录".encode("gbk"))
    assert files.run("read", "a.txt", encoding="GBK") == "目录\n[The encoding is gbk.]"
    file.write_bytes("no mark".encode("utf-16-le"))
    assert files.run("read", "a.txt", encoding="utf-16").startswith("no mark\n")
    file.write_bytes("né ".encode() + b"\xe9")
    assert files.run("read", "a.txt", encoding="utf-8") == "né �\n[Bytes that are not valid in utf-8 show as �.]"
    with pytest.raises(NothingDone, match="Read all of it"):
        files.run("write", "a.txt", content="x")


@pytest.mark.parametrize("name", ["klingon", "hex", "cp037", "utf-7", "utf-16", "idna", "unicode_escape", "a\0"])
def test_no_encoding_can_disguise_plain_text(files, file, name):
    for tool, args in [("read", {}), ("edit", {"old": "one", "new": "é"})]:
        with pytest.raises(NothingDone, match="encoding"):
            files.run(tool, "a.txt", encoding=name, **args)


@pytest.mark.parametrize(
    ("codec", "text", "more"),
    [
        ("cp1251", "Привет, мир! Это список покупок.", "Сыр"),
        ("euc_kr", "오늘 회의는 세 시에 시작합니다", "새 요금"),
        ("cp1252", "José,£5", "ç"),
        ("cp437", "Größe ╔═╗", "é"),
    ],
)
def test_only_ascii_is_added_in_a_guessed_encoding(files, file, codec, text, more):
    file.write_bytes(f"{text}\nn=1\n".encode(codec))
    assert "is a guess" in files.run("edit", "a.txt", old="n=1", new="n=2")
    shown = files.run("read", "a.txt").partition("\n[")[0]
    assert "is a guess" in files.run("write", "a.txt", content=shown.replace("n=2", "n=3"))
    for name, args in [("edit", {"old": "n=3"}), ("write", {}), ("write", {"append": True})]:
        with pytest.raises(NothingDone, match="guess"):
            files.run(name, "a.txt", **args, **{"new" if name == "edit" else "content": more})
    files.run("edit", "a.txt", old="n=3", new=more, encoding=codec)
    assert file.read_bytes() == f"{text}\n{more}\n".encode(codec)


def test_a_person_is_shown_the_guess_that_they_approve(files, file):
    file.write_bytes("Grüße aus München".encode("cp1252"))
    assert "cp1252, a guess" in files.assess("edit", "a.txt", old="München", new="Köln").preview
    files.approve("edit", "a.txt", old="München", new="Köln")()
    assert file.read_bytes() == "Grüße aus Köln".encode("cp1252")


def test_only_a_whole_write_changes_the_encoding(files, file):
    file.write_bytes("Grüße aus München".encode("cp1252"))
    with pytest.raises(NothingDone, match="not valid"):
        files.run("write", "a.txt", content="é", append=True, encoding="utf-8")
    files.run("read", "a.txt")
    assert "changes to utf-8 from cp1252" in files.run("write", "a.txt", content="Grüße 你好", encoding="utf-8")
    with pytest.raises(NothingDone, match="its encoding is utf-8"):
        files.run("write", "a.txt", content="é", append=True, encoding="latin-1")
    assert file.read_bytes() == "Grüße 你好".encode()


def test_a_plan_gets_the_whole_file_as_it_is(files, file):
    for text in ("", "a\r\nb\n" * 500):
        file.write_bytes(text.encode())
        output = files.result("read", "a.txt").artifact
        assert (output.value(), output.is_partial) == (text, bool(text))
    files.run("write", "a.txt", content=f"title\r\n{text}")
    file.write_bytes("Grüße aus München".encode("cp1252"))
    with pytest.raises(NothingDone, match="guess"):
        files.result("read", "a.txt").artifact.value()
    assert files.result("read", "a.txt", encoding="cp1252").artifact.value() == "Grüße aus München"


def test_binary_data_is_not_decoded():
    with pytest.raises(NotText):
        decode(b"\x7fELF\0\0\0\0")


@pytest.mark.parametrize(
    "text", ["这是文件的第一行 text\n" * 200, "这一行很长，" * 400, "x" * PAGE], ids=["lines", "one line", "one page"]
)
def test_pages_fit_and_add_up_to_the_file(files, file, text):
    file.write_bytes(text.replace("\n", "\r\n").encode("gbk"))
    pages = [files.run("read", "a.txt")]
    while note := NOTE.search(pages[-1]):
        pages.append(files.run("read", "a.txt", offset=int(note[1])))
    assert max(map(len, pages)) <= PAGE
    assert "".join(page.partition("\n[")[0] for page in pages) == text


def test_where_reading_starts(files, file):
    assert files.run("read", "a.txt", line=2) == "two\nthree\n"
    assert files.run("read", "a.txt", line=2, offset=8) == "three\n"
    for start, message in [({"line": 9}, "ends before"), ({"offset": 99}, "after 14"), ({"offset": -1}, "from 0")]:
        with pytest.raises(NothingDone, match=message):
            files.run("read", "a.txt", **start)
    file.write_text("")
    assert files.run("read", "a.txt") == "[The file is empty.]"


@pytest.mark.parametrize("codec", ["utf-8", "gbk", "utf-16"])
def test_a_large_file_is_not_cut_inside_a_character(files, file, codec):
    file.write_bytes(("x" + "数据很多 正在处理中。\n" * 200_000).encode(codec))
    assert files.run("read", "a.txt", line=200_000).partition("\n[")[0] == "数据很多 正在处理中。\n"


def test_a_100_mb_line_takes_little_memory(files, file):
    with file.open("wb") as stream:
        stream.writelines(b"0123456789" * 100_000 for _ in range(100))
    tracemalloc.start()
    try:
        assert files.run("read", "a.txt", offset=10**8 - 3) == "789"
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()
    with pytest.raises(NothingDone, match="over 10 MB"):
        files.run("edit", "a.txt", old="0", new="1")
    file.unlink()


@pytest.mark.parametrize(
    ("name", "args"), [("read", {}), ("write", {"content": "x"}), ("edit", {"old": "a", "new": "b"})]
)
@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".", "folder"),
        ("pipe", "pipe"),
        ("binary", "binary"),
        ("a\0b", "not a valid path"),
        ("\ud800", "not a valid path"),
        ("x" * 300, "too long"),
        ("a.txt/b", "Check the path"),
        ("loop/../link", "loop|links"),
    ],
    ids=range(8),
)
def test_unusable_paths_are_assessed_and_then_refused(files, file, tmp_path, name, args, path, message):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "link").symlink_to("loop/../other")
    (tmp_path / "other").symlink_to("loop")
    call = files.approve(name, path, **args)
    with pytest.raises(NothingDone, match=message):
        call()


def test_paths_start_at_the_workspace_or_at_home(files, file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert files.assess("read", "b/../a.txt").target == str(file)
    assert files.assess("write", "~/b", content="").target == str(tmp_path / "home/b")
    with pytest.raises(NothingDone, match="No such file"):
        files.run("read", "missing.txt")


def test_a_new_file(files, file, tmp_path):
    target = tmp_path / "new/deep/b.txt"
    action = files.assess("write", "new/deep/b.txt", content="你好")
    assert (action.kind, action.target) == ("write", str(target))
    assert action.preview == f"--- /dev/null\n+++ {target}\n@@ -0,0 +1,1 @@\n+你好\n\\ No newline at end of file\n"
    assert not (tmp_path / "new").exists()
    files.run("write", "new/deep/b.txt", action.fingerprint, content="你好")
    assert target.read_bytes() == "你好".encode()
    assert list(target.parent.iterdir()) == [target]
    assert target.stat().st_mode == file.stat().st_mode


@pytest.mark.parametrize(("bom", "codec"), ENCODINGS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_changes_keep_encoding_line_ends_and_mode(files, file, bom, codec, end):
    def stored(text):
        return (bom + text.replace("\n", end)).encode(codec)

    file.write_bytes(stored("你好\n世界\n"))
    file.chmod(0o750)
    files.approve("edit", "a.txt", old="好\n世", new="们好\n\n世")()
    assert file.read_bytes() == stored("你们好\n\n世界\n")
    files.approve("write", "a.txt", content="再见\n朋友\n")()
    assert file.read_bytes() == stored("再见\n朋友\n")
    assert file.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("name", "before", "args", "after"),
    [
        ("a.sh", "a\r\nb\r\n", {"content": "a\nb\n"}, "a\nb\n"),
        ("a.sh", "a\r\nb\r\n", {"content": "a\nc\nd\n"}, "a\r\nc\r\nd\r\n"),
        ("a.sh", "a\nb\n", {"content": "a\r\nb\r\n"}, "a\r\nb\r\n"),
        ("a.sh", "a\r\nb\r\n", {"old": "a\r\n", "new": "a\n"}, "a\nb\r\n"),
        ("a.sh", "a\r\nb\nc\r\n", {"content": "new\na\nb\nc\n"}, "new\r\na\r\nb\nc\r\n"),
        ("a.csv", '1,"a\nb"\r\n2,x\r\n', {"content": '1,"a\nb"\n2,y\n'}, '1,"a\nb"\r\n2,y\r\n'),
        ("a.csv", '1,"a\nb\nc"\r\n', {"old": 'a\nb\nc"', "new": 'A\nB"\n2,z'}, '1,"A\nB"\r\n2,z\r\n'),
        ("a.csv", '1,5" disk\r\n', {"content": '2,"a ""b""\nc"', "append": True}, '1,5" disk\r\n2,"a ""b""\nc"\r\n'),
        ("a.txt", "1,x\r\n", {"content": '2,"a\nb"\r\n', "append": True}, '1,x\r\n2,"a\nb"\r\n'),
    ],
    ids=range(9),
)
def test_line_ends_change_only_where_that_is_meant(files, tmp_path, name, before, args, after):
    (tmp_path / name).write_bytes(before.encode())
    files.approve("edit" if "old" in args else "write", name, **args)()
    assert (tmp_path / name).read_bytes() == after.encode()


def test_a_conversion_shows_in_the_diff_and_the_result(files, file):
    file.write_bytes(b"a\r\n")
    assert "-a␍␊\n+a\n" in files.assess("write", "a.txt", content="a\n").preview
    assert files.approve("write", "a.txt", content="a\n")().endswith("[Line ends change to LF from CRLF.]")


def test_what_the_diff_leaves_out_is_unchanged(files, tmp_path):
    pick, file = random.Random(0), tmp_path / "a.csv"
    for _ in range(200):
        lines = [pick.choice(["a", "b", '"c', 'd",e', "f"]) for _ in range(pick.randint(1, 8))]
        before = "".join(line + pick.choice(["\n", "\r\n", "\r\n"]) for line in lines)
        lines[pick.randrange(len(lines))] = "new"
        file.write_bytes(before.encode())
        content = "\n".join(lines) + "\n"
        diff = files.assess("write", "a.csv", content=content).preview.split("\n")[2:]
        files.approve("write", "a.csv", content=content)()
        after = file.read_bytes().decode()
        assert after.replace("\r\n", "\n") == content
        signed = {sign: Counter(line[1:].rstrip("␍␊") for line in diff if line.startswith(sign)) for sign in "-+"}
        old, new = (Counter(text.splitlines(keepends=True)) for text in (before, after))
        for sign, differing in (("-", old - new), ("+", new - old)):
            assert not Counter(line.rstrip() for line in differing.elements()) - signed[sign]


def test_a_whole_write_needs_the_whole_file_read_as_it_now_is(files, file):
    def refused(why, thread="t"):
        before = file.read_bytes()
        with pytest.raises(NothingDone, match=f"{why}.*read_file first, or use edit_file"):
            files.run("write", "a.txt", thread=thread, content="mine")
        assert file.read_bytes() == before

    file.write_text("first\n" + "line\n" * 99)
    files.run("edit", "a.txt", old="first", new="line")
    refused("have not read it")
    files.run("read", "a.txt", offset=400)
    second = int(NOTE.search(files.run("read", "a.txt"))[1])
    refused("more than you have read")
    files.run("read", "a.txt", offset=second)
    refused("have not read it", thread="other")
    files.run("write", "a.txt", content="last", append=True)
    files.run("write", "a.txt", content="draft")
    files.run("write", "a.txt", content="final")
    file.write_text("draft")
    files.run("write", "a.txt", content="more", append=True)
    refused("has changed since")


def test_an_action_says_what_it_would_overwrite(files, file):
    actions = [
        files.assess("write", "b.txt", content="x"),
        files.assess("write", "a.txt", content="x"),
        files.assess("write", "a.txt", content="x", append=True),
        files.assess("edit", "a.txt", old="one", new="x"),
    ]
    assert [(each.overwrites, each.replaces) for each in actions] == [
        (False, False),
        (True, True),
        *[(True, False)] * 2,
    ]


def test_an_edit_leaves_mixed_line_ends_alone(files, file):
    file.write_bytes(b"a\r\nb\nc\r\nd\re")
    files.run("edit", "a.txt", old="b\r\nc", new="B\r\nC")
    assert file.read_bytes() == b"a\r\nB\nC\r\nd\re"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("", "x", "empty"), ("aaa", "x", "lines 2, 2"), ("Grüsse aus M", "x", "closest.*Grüße"), ("aus", "从", "cp1252")],
)
def test_an_edit_that_cannot_be_made(files, file, old, new, message):
    file.write_bytes("Grüße aus München\r\naaaa".encode("cp1252"))
    assert re.search(message, files.assess("edit", "a.txt", old=old, new=new).preview)
    with pytest.raises(NothingDone, match=message):
        files.run("edit", "a.txt", old=old, new=new)
    assert file.read_bytes() == "Grüße aus München\r\naaaa".encode("cp1252")


def test_the_diff_of_a_large_file_is_small_and_rightly_numbered(files, file):
    file.write_text("same\n" * 100_000 + "old\n" + "same\n" * 100_000)
    context = " same\n" * 3
    preview = files.assess("edit", "a.txt", old="old", new="new").preview
    assert preview == f"--- {file}\n+++ {file}\n@@ -99998,7 +99998,7 @@\n{context}-old\n+new\n{context}"
    assert files.assess("write", "a.txt", content="x").preview.endswith("of this diff are not shown.]\n")


def test_a_link_is_followed_but_not_once_it_has_moved(files, file, tmp_path):
    link, twin = tmp_path / "link", tmp_path / "twin"
    link.symlink_to(file)
    files.approve("write", "link", content="new")()
    assert link.is_symlink() and file.read_text() == "new"
    calls = [files.approve("write", "link", content="newer"), files.approve("read", "link")]
    twin.write_text("new")
    link.unlink()
    link.symlink_to(twin)
    for call in calls:
        with pytest.raises(NothingDone, match="approved"):
            call()


def test_a_file_that_appeared_since_approval_is_kept(files, tmp_path):
    write = files.approve("write", "b.txt", content="model")
    (tmp_path / "b.txt").touch()
    with pytest.raises(NothingDone, match="has changed"):
        write()


def test_concurrent_edits_sealed_on_the_same_content_all_land(files, file):
    file.write_text("".join(f"<{n}>\n" for n in range(20)))
    edits = [files.approve("edit", "a.txt", old=f"<{n}>", new=f"[{n}]") for n in range(20)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda edit: edit(), edits))
    assert file.read_text() == "".join(f"[{n}]\n" for n in range(20))


@pytest.mark.parametrize("other", ["user", "another thread", "whole write"])
def test_edits_do_not_build_on_any_other_change(files, file, other):
    first, second = (files.approve("edit", "a.txt", old=old, new="x") for old in ("one", "two"))
    first()
    {
        "user": lambda: file.write_text("x\ntwo\n3\n"),
        "another thread": lambda: files.run("edit", "a.txt", thread="other", old="three", new="3"),
        "whole write": lambda: files.approve("write", "a.txt", content="x\ntwo\n3\n")(),
    }[other]()
    with pytest.raises(NothingDone, match="has changed"):
        second()
    assert file.read_text() == "x\ntwo\n3\n"


def test_a_sibling_edit_is_neither_overwritten_nor_lets_an_unseen_change_through(files, file):
    calls = [files.approve("write", "a.txt", content="all"), files.approve("edit", "a.txt", old="uno", new="1")]
    files.approve("edit", "a.txt", old="one", new="uno")()
    for call in calls:
        with pytest.raises(NothingDone, match="has changed"):
            call()
    assert file.read_text() == "uno\ntwo\nthree\n"


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [("一\r\n", "2", "一\r\n2\r\n"), ("一", "2\n", "一\n2\n"), ("一", "\n2", "一\n2"), ("", "2", "2")],
)
def test_appended_text_gets_a_line_of_its_own(files, file, before, content, after):
    file.write_bytes(before.encode("gbk"))
    files.approve("write", "a.txt", content=content, append=True)()
    assert file.read_bytes() == after.encode("gbk")


def test_a_write_says_what_it_replaced(files, file):
    files.run("read", "a.txt")
    assert files.run("write", "a.txt", content="four", append=True) == "Added 5 bytes to a.txt."
    assert files.run("write", "a.txt", content="x") == "Wrote 1 bytes to a.txt, replacing the 19 that it held."


def test_a_missing_file_is_looked_for_elsewhere(files, tmp_path):
    files.run("write", "src/Cart.py", content="x")
    for name, args in [("read", {}), ("edit", {"old": "x", "new": "y"})]:
        with pytest.raises(NothingDone, match=r"Did you mean src/Cart\.py"):
            files.run(name, "cart.py", **args)


def test_office_files_are_never_written_as_text(files, tmp_path):
    with pytest.raises(NothingDone, match="only plain text"):
        files.run("write", "letter.DOCX", content="Dear Li")
    assert not list(tmp_path.iterdir())


def test_approved_additions_to_one_file_all_land(files, file):
    for add in [files.approve("write", "a.txt", content=line, append=True) for line in ("four", "five")]:
        add()
    assert file.read_text() == "one\ntwo\nthree\nfour\nfive\n"


def test_an_edit_that_would_respell_other_lines_is_refused(files, file):
    file.write_bytes(before := "名前,年齢\n田中,28\n".encode("cp932") + b"\xfb\xfc\x8b\xb4,31\n")
    with pytest.raises(NothingDone, match="other lines"):
        files.run("edit", "a.txt", old="28", new="29")
    assert file.read_bytes() == before
