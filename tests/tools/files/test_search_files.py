import os
import random
import re
import shutil
import subprocess
import tracemalloc

import pytest

from pawl.tools.files.search import Finder
from pawl.tools.files.tools import file_tools
from pawl.tools.files.walk import walk_files
from pawl.tools.traits import NothingDone

PAGE = 400
NO_MATCHES = "[No matches. Ignored and secret files were skipped.]"


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def walked(root, **options):
    return sorted(path.relative_to(root).as_posix() for path in walk_files(root, **options))


@pytest.fixture
def tools(workspace):
    return {tool.name: tool for tool in file_tools(workspace, page_chars=PAGE, protected=[workspace / "data"])}


@pytest.fixture
def ls(tools):
    return lambda **args: tools["list_files"].invoke(args)


@pytest.fixture
def search(tools):
    return lambda pattern, **args: tools["search_files"].invoke({"pattern": pattern, **args})


def test_a_listing_shows_shallow_names_first(workspace, ls):
    assert "No files" in ls()
    make(workspace, dict.fromkeys(["a/deep/x.py", "a/y.py", "z.txt", ".env", ".git/HEAD", "data/threads.db"], ""))
    assert ls().split() == [".env", "a/", "z.txt", "a/deep/", "a/y.py", "a/deep/x.py"]
    assert ls(path="a/deep") == "a/deep/x.py"


def test_both_are_assessed_as_reads(workspace, tools):
    for name, args in [("list_files", {}), ("search_files", {"pattern": "x"})]:
        assert tools[name].assess(**args) == tools["read_file"].assess(path=".")
        assert tools[name].assess(path="..", **args).target == str(workspace.parent)


def test_pages_fit_and_add_up(workspace, ls, search):
    names = [f"file-{number:03}.txt" for number in range(100)]
    make(workspace, dict.fromkeys(names, "hit hit\n"))
    for fetch, expected in [(ls, names), (lambda **args: search("hit", **args), [f"{n}:1: hit hit" for n in names])]:
        pages = [fetch()]
        while more := re.search(r"offset=(\d+)", pages[-1]):
            pages.append(fetch(offset=int(more[1])))
        assert max(map(len, pages)) <= PAGE
        assert [line for page in pages for line in page.split("\n") if not line.startswith("[")] == expected


NAMES = "a.log b.py keep.log #x !x x[ x- 报销.txt build/a doc/build doc/a.log doc/x/b.py doc/x/y/c sub/a.log sub/b.py"


@pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")
@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("*.log\n!keep.log", "!a.log"),
        ("\ufeff*.log\r\nbuild/\r\n", "/b.py"),
        ("*\n!*/\n!*.py", ""),
        ("doc/\n!doc/a.log\n/b.py", "*"),
        ("doc/**\n!doc/a.log\n!doc/x/b.py", ""),
        ("doc/*\n!doc/x\n**/y", "sub/b.py"),
        ("doc/**/b.py\ndoc/**/\nd**c", ""),
        ("#x\n\\!x\nbuild  \n/\n!", "\\#x"),
        ("[a-b].*\n报销.*\ndoc[!a]build\nx[!-]", "![[:alpha:]].p?"),
        ("*a*a*a*a*a*a*a*a*a*a*a*a*b\n{a,b}.log\n[z-a]", ""),
        ("//b.py\nx[\na.log\\", ""),
    ],
    ids=range(11),
)
def test_ignore_files_mean_what_they_do_to_git(workspace, outer, inner):
    make(workspace, {**dict.fromkeys([*NAMES.split(), "a" * 200], ""), ".gitignore": outer, "sub/.gitignore": inner})
    outside_a_repository = walked(workspace)
    subprocess.run(["git", "init", "-q"], check=True)
    by_git = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-per-directory=.gitignore"], text=True)
    assert walked(workspace) == outside_a_repository == sorted(by_git.split("\0")[:-1])


def test_rules_from_above_hold_unless_they_hide_the_folder_asked_for(workspace, ls):
    make(workspace, {".gitignore": "*.log\ndist/", "src/a.log": "", "src/a.py": "", "dist/b.log": ""})
    assert (ls(path="src"), ls(path="dist")) == ("src/a.py", "dist/b.log")
    assert walked(workspace / "src") == ["a.log", "a.py"]
    (workspace / ".git").mkdir()
    assert walked(workspace / "src") == ["a.py"]


def test_links_do_not_lead_out_and_pipes_are_not_opened(workspace, tmp_path_factory, search):
    outside = tmp_path_factory.mktemp("outside")
    make(outside, {"far.txt": "hit"})
    make(workspace, {"a.txt": "hit"})
    links = {"in": "a.txt", "folder": outside, "file": outside / "far.txt", "loop": "loop", "up": ".", "lost": "no"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    os.mkfifo(workspace / ".gitignore")
    assert search("hit") == "a.txt:1: hit\nin:1: hit"


def test_secret_and_protected_files_are_never_searched(workspace, search):
    make(workspace, dict.fromkeys([".env", ".ssh/config", "data/x/y.txt", "database.txt"], "hit"))
    for name, target in {"settings": ".env", "stored": "data/x/y.txt", "store": "data"}.items():
        (workspace / name).symlink_to(target)
    assert search("hit") == "database.txt:1: hit"
    assert search("hit", glob=".env") == NO_MATCHES
    for path in [".env", "settings", ".ssh", ".ssh/config", "data", "data/x/y.txt", "stored", "store/x"]:
        with pytest.raises(NothingDone, match="search skips"):
            search("hit", path=path)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_text_is_found_in_each_encoding(workspace, search, codec, end):
    make(workspace, {"a.txt": f"标题{end}{end}报销流程{end}".encode(codec), "b.bin": "\0\0\0报销流程"})
    note = {"gbk": "gb18030, a guess", "utf-16": "utf-16-le"}.get(codec, "")
    note = note and f"\n[Encodings other than UTF-8: a.txt is {note}.]"
    assert search("^报销.+程$") == f"a.txt:3: 报销流程{note}"
    assert search(r"^[\u4e00-\u9fff]{2}$", path="a.txt") == f"a.txt:1: 标题{note}"
    assert search("^$") == f"a.txt:2: {note}"
    assert search(r"题\s+报") == NO_MATCHES + note


def test_a_plan_gets_the_lines_alone_or_nothing(workspace, tools):
    def output(name, **args):
        return tools[name].invoke({"type": "tool_call", "id": "1", "name": name, "args": args}).artifact

    assert output("list_files").value() == ""
    make(workspace, {"a.txt": "one\n" + "two\n" * 200, "b.txt": "Grüße aus München".encode("cp1252")})
    assert (output("list_files").value(), output("search_files", pattern="one").value()) == (
        "a.txt\nb.txt",
        "a.txt:1: one",
    )
    for page in (output("search_files", pattern="two"), output("list_files", offset=1)):
        assert (page.is_partial, page.value) == (True, None)
    with pytest.raises(NothingDone, match=r"b\.txt is cp1252, a guess"):
        output("search_files", pattern="aus").value()


@pytest.mark.parametrize(
    ("args", "found"),
    [
        ({"glob": "*.py"}, "a.py src/b.py"),
        ({"glob": "./src/**/*.{ts,tsx}"}, "src/c.ts src/ui/d.tsx"),
        ({"glob": "ui/*", "path": "src"}, "src/ui/d.tsx"),
        ({"glob": "src/*.py", "path": "src"}, "src/b.py"),
        ({"glob": "./*.py"}, "a.py"),
    ],
)
def test_globs(workspace, search, args, found):
    make(workspace, dict.fromkeys(["a.py", "src/b.py", "src/c.ts", "src/ui/d.tsx"], "Hit"))
    assert search("(?i)hit", **args) == "\n".join(f"{name}:1: Hit" for name in found.split())


@pytest.mark.parametrize(
    ("pattern", "args", "cause"),
    [
        ("print(", {}, r"missing \)"),
        (r"(a)\1", {}, "backreferences"),
        ("((a{1000}){1000}){1000}", {}, "repetition"),
        ("(" * 40 + "a" + "+)" * 40, {}, "too large"),
        ("(?x)((a{1 000}) {1 000}) {1 000}", {}, "not supported"),
        ("(?R)", {}, "not supported"),
        ("x", {"glob": "{a,b}" * 30}, "glob"),
        ("", {}, "1 to 1000"),
        ("x", {"glob": "*.{py"}, "glob"),
        ("x", {"path": "absent"}, "No such file"),
        ("x", {"offset": -1}, "offset must"),
        ("x", {"offset": 5}, "end before"),
    ],
)
def test_bad_arguments_name_their_cause(search, pattern, args, cause):
    with pytest.raises(NothingDone, match=cause):
        search(pattern, **args)


def test_a_file_on_which_the_pattern_is_too_slow_is_named_and_the_search_goes_on(workspace, search):
    make(workspace, {"a.txt": "a" * 100_000 + "!", "b.txt": "aaab"})
    slow, found = search("^(a|aa+)+b$").split("\n")
    assert slow.startswith("a.txt: [The pattern backtracks") and found == "b.txt:1: aaab"


@pytest.mark.parametrize("pattern", [r"a\s*b", "a[^c]*b$", "^$", r"^\s*b", r"\s$", ".*ab", r"\bc\b", r"(?s)a.+c"])
def test_a_search_finds_the_lines_that_match_one_by_one(workspace, pattern):
    text = "".join(random.Random(0).choices("abc \n", k=9000))
    make(workspace, {"f": text + "\n"})
    found = Finder(workspace, 10**6, [], lambda text: []).matches(workspace, pattern, "", 0).text
    expected = [number for number, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)]
    assert [int(line.split(":")[1]) for line in found.split("\n")] == expected


def test_matches_are_found_wherever_a_long_file_is_cut(workspace, search):
    starts = [2**17 - 3, 2**17 - 500, 2**18 - 3]
    make(workspace, {f"{n}": "x" * start + "needle" + "y" * 2**18 + "\nneedle" for n, start in enumerate(starts)})
    for name in "012":
        first, second = search("needle", path=name).split("\n")
        assert re.fullmatch(rf"{name}:1: …x+needley+…", first)
        assert second == f"{name}:2: needle"


def test_a_100_mb_file_takes_little_memory(workspace, search):
    with (workspace / "big.log").open("wb") as stream:
        stream.writelines([*[b"123456789\n" * 100_000] * 50, *[b"0123456789" * 100_000] * 50, b"\nneedle"])
    tracemalloc.start()
    try:
        assert search("ne+dle") == "big.log:5000002: needle"
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()
        (workspace / "big.log").unlink()
