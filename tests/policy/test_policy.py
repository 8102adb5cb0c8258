"""What runs, what asks and what is forbidden. The policy is pure, so none of these paths or hosts is touched."""

import os
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.common.errors import UsageError
from pawl.policy.action import Action
from pawl.policy.decide import Facts, Policy, decide, suggest_rule
from pawl.policy.places import glob_covers, glob_touches
from pawl.policy.redaction.secret_files import is_secret_file
from pawl.policy.rules import parse_rule

ROOT = Path("/home/ann/app")
BASE = Policy(ROOT, protected=(Path("/home/ann/.local/share/pawl"), ROOT / "lib/tools.py"))
TOOLS = {"read": "read_file", "write": "write_file", "command": "run_command", "unconfined": "run_command"}
TOOLS |= {"fetch": "fetch_url", "remember": "remember", "own": "pay", "mcp": "github_merge", "harmless": "calculate"}


def call(kind, target):
    return TOOLS[kind], Action(kind, str(ROOT / target) if kind in ("read", "write") else target)


def verdict(kind, target="", *, quoted=False, private=False, untrusted=False, **policy):
    return decide(replace(BASE, **policy), *call(kind, target), facts=Facts(quoted, private, untrusted))


def outcome(*args, **options):
    return verdict(*args, **options).outcome


@pytest.mark.parametrize(
    ("kind", "target", "outcomes"),
    [
        ("harmless", "", "allow allow allow"),
        ("read", "a.py", "allow allow allow"),
        ("read", ".git/config", "allow allow allow"),
        ("write", ".gitignore", "ask allow forbid"),
        ("command", "ls", "ask allow forbid"),
        ("own", "", "ask allow forbid"),
        ("mcp", "", "ask allow forbid"),
        ("unconfined", "ls", "ask ask forbid"),
        ("fetch", "https://example.com", "ask ask ask"),
        ("remember", "", "allow allow forbid"),
    ],
)
def test_by_default_with_yes_and_read_only(kind, target, outcomes):
    modes = [{}, {"yes": True}, {"yes": True, "read_only": True}]
    assert [outcome(kind, target, **mode) for mode in modes] == outcomes.split()
    assert outcome(kind, target, yes=True, allow=("*",), ask=("*",)) == "ask"
    assert outcome(kind, target, yes=True, allow=("*",), ask=("*",), forbid=("*",)) == "forbid"


def test_the_standing_rule_is_named_only_where_it_was_needed():
    assert verdict("own", yes=True).rule == "--yes"
    assert verdict("mcp", allow=("pay", "github_*")).rule == "github_*"
    assert verdict("read", "a.py", yes=True, allow=("read_file",)).rule is None


def test_nothing_covers_an_unconfined_command():
    assert outcome("unconfined", "ls", allow=("run_command", "run_command(ls)")) == "ask"
    assert outcome("unconfined", "ls", forbid=("run_command(ls)",)) == "forbid"


def test_remembering_asks_once_untrusted_text_is_in_the_thread():
    assert outcome("remember", untrusted=True, yes=True, allow=("*",)) == "ask"
    assert verdict("remember", untrusted=True, allow=("remember",)).rule == "remember"


PRIVATE = [
    ".env",
    "a/.ENV.local",
    "a/site.pem",
    "../other/x",
    "../app2/x",
    "/etc/hosts",
    "lib/tools.py",
    "Lib/Tools.py",
]
SETTINGS = [".git/hooks/pre-commit", "a/.GIT/config", ".git", ".git./config", "Pawl.toml", ".mcp.json", ".husky/x"]


@pytest.mark.parametrize(
    ("kind", "path"), [*(("read", path) for path in PRIVATE), *(("write", path) for path in PRIVATE + SETTINGS)]
)
def test_only_a_rule_that_names_a_special_file_covers_it(kind, path):
    tool = TOOLS[kind]
    broad = ("*", tool, f"{tool}(**)", f"{tool}(*)", f"{tool}(a/**)", f"{tool}(lib/*.py)")
    assert outcome(kind, path, yes=True, allow=broad) == "ask"
    assert outcome(kind, path, allow=(f"{tool}({path})",)) == "allow"


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("src/**", "src/a/b.py", "allow"),
        ("src/", "src/a/b.py", "allow"),
        ("src/*", "src/a/b.py", "ask"),
        ("src/**", "src2/b.py", "ask"),
        ("src/**", "src/../b.py", "ask"),
        ("**/*.md", "a.md", "allow"),
        ("app/(x)/[id].tsx", "app/(x)/[id].tsx", "allow"),
        (".git/hooks/*", ".git/hooks/pre-push", "allow"),
        ("/srv/**", "/srv/a", "allow"),
        ("/srv/**", "/srv/.env", "ask"),
        ("/**", "/home/ann/.local/share/pawl/threads.db", "ask"),
        ("/**", "/home/ann/.bashrc", "ask"),
    ],
)
def test_path_globs(glob, path, expected):
    assert outcome("write", path, allow=(f"write_file({glob})",)) == expected


def test_a_path_rule_holds_for_the_lesser_tools_of_its_kind():
    edit = Action("write", str(ROOT / "src/a.py"))
    assert decide(replace(BASE, allow=("write_file(src/**)",)), "edit_file", edit).outcome == "allow"
    assert outcome("write", "src/a.py", allow=("edit_file(src/**)", "read_file(src/**)")) == "ask"
    assert outcome("read", "/srv/a", allow=("list_files(/srv/**)",)) == "ask"
    assert outcome("write", "SRC/a.py", forbid=("edit_file(src)",)) == "forbid"


@pytest.mark.parametrize(
    ("glob", "held", "free"),
    [
        ("*.py", "a.py src/a.py SRC/A.PY .hidden/.a.py /srv/a.py", "a.pyc"),
        ("*.{js, ts}", "a.js src/a.ts", "a.json"),
        ("{~/notes,/srv}/*", "/srv/a", "srv/a"),
        ("log[0-9]?.txt", "log1a.txt x/log[0-9]a.txt", "logxa.txt"),
        ("[!a-z]*.md", "README.md", ""),
        ("app/[id]/[ab].{ts,tsx}", "app/[id]/a.ts app/i/b.tsx", "app/x/a.ts"),
        ("{a,b}.txt", "a.txt {a,b}.txt", "c.txt"),
        ("secrets/", "secrets secrets/a/b lib/secrets/a", "secrets2/a"),
        ("./a.py", "a.py", "src/a.py"),
        ("src/**.py", "src/a.py src/a/b.py", "lib/a.py"),
        ("**/*.pem", "a.pem /srv/a.pem", "a.txt"),
        ("ann", "x/ann/a", "a.py"),
        ("caf\u00e9", "cafe\u0301/a", "cafe/a"),
    ],
)
def test_a_ban_errs_on_the_wide_side(glob, held, free):
    rule = (f"write_file({glob})",)
    for path in held.split():
        assert outcome("write", path, yes=True, forbid=rule) == "forbid"
        assert "Your rule" in verdict("write", path, yes=True, ask=rule).reason
    assert all(outcome("write", path, yes=True, forbid=rule) == "allow" for path in free.split())


def test_a_ban_follows_the_links_that_it_names(workspace):
    (workspace / "docs").symlink_to("site")
    assert outcome("write", workspace / "site/a.md", workspace=workspace, forbid=("write_file(docs/*.md)",)) == "forbid"


def test_a_ban_with_too_many_alternatives_is_refused():
    with pytest.raises(UsageError, match="alternatives"):
        Policy(ROOT, forbid=("write_file({1..99999})",))


@pytest.mark.parametrize("pattern", ["", "(src)"])
@pytest.mark.parametrize(
    ("banned", "held"),
    [
        ("read_file", "read_file list_files search_files"),
        ("list_files", "list_files search_files"),
        ("search_files", "search_files"),
        ("write_file", "write_file edit_file"),
        ("edit_file", "write_file edit_file"),
    ],
)
def test_a_ban_holds_for_the_tools_that_could_do_the_same(banned, held, pattern):
    kinds = dict.fromkeys(["read_file", "list_files", "search_files"], "read")
    kinds |= dict.fromkeys(["write_file", "edit_file"], "write")
    policy = replace(BASE, forbid=(banned + pattern,))
    outcomes = {tool: decide(policy, tool, Action(kind, str(ROOT / "src"))).outcome for tool, kind in kinds.items()}
    assert [tool for tool in kinds if outcomes[tool] == "forbid"] == held.split()


def fitted_in_0_1(glob, path, workspace, *, is_ban):
    """What a glob meant in version 0.1.0, whose rules users have in their settings."""
    whole = Path(os.path.normpath(workspace / os.path.expanduser(glob)))
    base = workspace if whole.is_relative_to(workspace) else Path(whole.anchor)
    pattern = re.escape(str(base).rstrip("/"))
    for part in whole.relative_to(base).parts:
        pattern += "(/[^/]+)*" if part == "**" else "/" + "[^/]*".join(map(re.escape, part.split("*")))
    pattern += "(/[^/]+)*" if is_ban or glob.endswith("/") else ""
    return bool(re.fullmatch(pattern, str(path).rstrip("/"), re.IGNORECASE if is_ban else 0))


def test_a_released_rule_allows_the_same_and_bans_no_less():
    chance, allowed = random.Random(0), 0
    pieces = [*"aab.A?!-|~\\ \n///***", "**", "/**/", "..", "[ab]", "[", "{a,b}", "@(a)", "e\u0301"]
    meanings = {"*": ["", "a", ".b", "a/b"], "**": ["", "a", "a/b"], "/**/": ["/", "/a/", "/.a/b/"], "a": "aaaA"}
    meanings |= {piece: [piece, piece, "a"] for piece in ["?", "[ab]", "{a,b}", "@(a)"]}
    for _ in range(500):
        workspace, parts = chance.choice([ROOT, Path("/w/[a]*{a,b}")]), chance.choices(pieces, k=chance.randint(1, 5))
        glob = "".join(parts)
        touches = glob_touches(glob, workspace)
        for _ in range(6):
            name = "".join(chance.choice(meanings.get(part, [part])) for part in parts)
            name = chance.choice(["", "", "", "b/"]) + name + chance.choice(["", "", "", "/b"])
            path = Path(os.path.normpath(re.sub("/+", "/", str(workspace / name))))
            was_allowed = fitted_in_0_1(glob, path, workspace, is_ban=False)
            assert glob_covers(glob, path, workspace) == was_allowed, (glob, path)
            assert touches(path) or not fitted_in_0_1(glob, path, workspace, is_ban=True), (glob, path)
            allowed += was_allowed
    assert 500 < allowed < 2500


def test_a_quoted_address_runs_only_if_public():
    assert outcome("fetch", "https://example.com/a", quoted=True) == "allow"
    assert (
        outcome("fetch", "http://localhost/", quoted=True, private=True, allow=("fetch_url", "fetch_url(*)")) == "ask"
    )
    assert outcome("fetch", "http://localhost:5173/", private=True, allow=("fetch_url(localhost:5173)",)) == "allow"


@pytest.mark.parametrize(
    ("host", "url", "expected"),
    [
        ("example.com", "HTTPS://Example.COM.:443/a?b", "allow"),
        ("*.example.com", "https://a.b.example.com", "allow"),
        ("example.com:443", "https://example.com", "allow"),
        ("[::1]:*", "http://[::1]:8000/", "allow"),
        ("example.com", "https://example.com:8443", "ask"),
        ("example.com", "https://a.example.com", "ask"),
        ("*.example.com", "https://badexample.com", "ask"),
        ("example.com", "https://example.com.evil.test", "ask"),
        ("example.com", "https://example.com@evil.test", "ask"),
        ("example.com", "https://example.com:80@evil.test", "ask"),
        ("example.com", "https://evil.test\\@example.com", "ask"),
        ("*.example.com", "https://evil.test\\.example.com", "ask"),
        ("*.example.com", "https://evil.test#.example.com", "ask"),
        ("example.com", "ftp://example.com", "ask"),
    ],
)
def test_host_rules(host, url, expected):
    assert outcome("fetch", url, allow=(f"fetch_url({host})",)) == expected


@pytest.mark.parametrize("host", ["EVIL.test.", "a@evil.test:81", "evil.test\\@a.test", "ｅvil。test", "%65vil.test"])
def test_a_forbidden_host_is_found_in_any_spelling(host):
    assert outcome("fetch", f"http://{host}/", quoted=True, forbid=("fetch_url(evil.test)",)) == "forbid"


@pytest.mark.parametrize(
    "text",
    ["", "a b", "pay(1)", "write_file()", "write_file(a", "fetch_url(https://a.test/)", "run_command(echo $X)"],
)
def test_a_malformed_rule_is_refused_at_once(text):
    with pytest.raises(UsageError, match="cannot be used: "):
        Policy(ROOT, forbid=(text,))


@pytest.mark.parametrize(
    ("kind", "target", "rule"),
    [
        ("own", "", "pay"),
        ("write", "src/a.py", "write_file(src/**)"),
        ("write", "a.py", "write_file(a.py)"),
        ("write", "a*.py", None),
        ("read", "a/.env", "read_file(a/.env)"),
        ("read", "/etc/hosts", "read_file(/etc/hosts)"),
        ("command", "cd app && npm install react 2>&1", "run_command(cd app && npm install *)"),
        ("command", "npm run dev", "run_command(npm run dev)"),
        ("command", "grep 'a*' x", "run_command(grep 'a*' x)"),
        ("command", "rm *", None),
        ("command", "echo $(date)", None),
        ("unconfined", "ls", None),
        ("fetch", "http://localhost:5173/a", "fetch_url(localhost:5173)"),
        ("fetch", "http://a@example.com", None),
    ],
)
def test_suggested_rules(kind, target, rule):
    assert suggest_rule(BASE, *call(kind, target)) == rule


PIECES = [*"ab./*~ ()[]'\"\\:@;\n\0\ud800é", "..", ".env", ".git", "http://", "npm ", "&&", "sh -c "]
ODD_TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(st.sampled_from(list(TOOLS)), ODD_TEXT)
def test_a_suggested_rule_covers_its_call(kind, target):
    if rule := suggest_rule(BASE, *call(kind, target)):
        assert outcome(kind, target, allow=(rule,), private=True, untrusted=True) == "allow"


@given(st.sampled_from(["read", "write", "command", "fetch"]), ODD_TEXT, ODD_TEXT)
def test_what_a_rule_allows_it_also_forbids(kind, pattern, target):
    try:
        rule = parse_rule(f"{TOOLS[kind]}({pattern})").text
    except UsageError:
        return
    for each in (target, pattern):
        assert outcome(kind, each, forbid=(rule,)) == "forbid" or not verdict(kind, each, allow=(rule,)).rule


def test_secret_files():
    secret = [".env", ".Env.production", "prod.env", "a/.ssh", ".AWS/config", "id_rsa", "a.KEY", ".docker/config.json"]
    ordinary = [".env.example", ".env.local.sample", "id_rsa.pub", "env.py", "secrets.py", "config.json", ".env/a.py"]
    assert [name for name in secret + ordinary if is_secret_file(ROOT / name)] == secret
