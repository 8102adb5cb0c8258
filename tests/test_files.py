import os
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from pawl.common.text import NotText, decode
from pawl.tools.files import file_tools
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

    def run(self, name, path, seal="", thread="t", **args):
        token = running_call.set(RunningCall("key", thread, seal))
        try:
            return self.tools[name].invoke({"path": path, **args})
        finally:
            running_call.reset(token)

    def approve(self, name, path, **args):
        """Assess a call now, and return a function that runs it later."""
        seal = self.assess(name, path, **args).seal
        return lambda: self.run(name, path, seal, **args)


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
    assert files.run("read", "a.txt") == text.replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("", "utf-8"),
        ("£5 at 25°C", "utf-8"),
        ("name=能\n", "utf-8"),
        ("# 何", "gbk"),
        ("镕基·测试——完", "gbk"),
        ("# 测试\n" + "the rest of this file is plain English\n" * 200, "gbk"),
        ("id,name\n" + "1,Bob\n" * 300 + "2,王喆,研发部\n", "gbk"),
        ("Grüße aus München", "cp1252"),
        ("It’s 20°C", "cp1252"),
        ("姓名,年齡\n王小明,28\n", "big5"),
        ("名前,年齢\n田中,28\n", "cp932"),
        ("José,£5", "cp1252"),
        ("\x1b[31mé\x1b[0m", "utf-8"),
        ("12:00 \x1b[32mINFO\x1b[0m café opened\n" * 50, "cp1252"),
    ],
    ids=range(14),
)
def test_text_with_few_clues_to_its_encoding(text, codec):
    assert decode(text.encode(codec)) == text


def test_binary_data_is_not_decoded():
    with pytest.raises(NotText):
        decode(b"\x7fELF\0\0\0\0")


@pytest.mark.parametrize(
    "text", ["第一行 text\n" * 200, "长" * 2000, "x" * PAGE], ids=["lines", "one line", "one page"]
)
def test_pages_fit_and_add_up_to_the_file(files, file, text):
    file.write_bytes(text.replace("\n", "\r\n").encode("gbk"))
    pages = [files.run("read", "a.txt")]
    while note := NOTE.search(pages[-1]):
        pages.append(files.run("read", "a.txt", offset=int(note[1])))
    assert max(map(len, pages)) <= PAGE
    assert "".join(NOTE.sub("", page) for page in pages) == text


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
    assert files.run("read", "a.txt", line=200_000) == "数据很多 正在处理中。\n"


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
    files.run("write", "new/deep/b.txt", action.seal, content="你好")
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
    files.approve("write", "a.txt", content="再见\r\n朋友\n")()
    assert file.read_bytes() == stored("再见\n朋友\n")
    assert file.stat().st_mode & 0o777 == 0o750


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
        "whole write": lambda: files.run("write", "a.txt", content="x\ntwo\n3\n"),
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
