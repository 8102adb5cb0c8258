"""Command rules, and the shell reader held against real shells."""

import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.policy.action import Action
from pawl.policy.decide import Policy, decide
from pawl.policy.shell import WILD, plain_line, spelt


def outcome(command, *, yes=False, **patterns):
    rules = {name: tuple(f"run_command({each})" for each in texts) for name, texts in patterns.items()}
    return decide(Policy(Path("/app"), yes=yes, **rules), "run_command", Action("command", command)).outcome


@pytest.mark.parametrize(
    "command",
    [
        "echo",
        "echo 'a; rm x' \"b \\$c\" d\\ e 你好 HEAD~1 a@^1.2 --x=y",
        "'ec'ho hi",
        "echo a && echo b || echo c | echo d; echo e &",
        "echo a\necho b\n",
        "echo a >/dev/null 2>&1",
        "echo a 2> /dev/null | echo b",
    ],
)
def test_covered(command):
    assert outcome(command, allow=["echo *"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo hi{joint}rm x" for joint in (";", "&&", "||", "|", "&", "\n", "\r", "\n\\", " &>/dev/null ", " #\n")),
        *(f"echo {word}" for word in ("$(rm x)", "`rm x`", '"$(rm x)"', "$X", "<(rm x)", "$((1))", "$'a'", "*", "~")),
        *(f"echo a {rest}" for rest in ("> f", ">>f", "<f", ">&f", ">/dev/null/../f", "<<E\nb\nE", "<<< b", "{b,c}")),
        *("", "echoes", "./echo", "X=1 echo", "(echo)", "{ echo; }", "echo() { rm x; }", "echo 'a", "echo &&"),
        "echo a\\\n#; rm x",
        pytest.param("echo " + "$(" * 5000, id="deep"),
        pytest.param("echo|" * 3000, id="slow to parse"),
    ],
)
def test_not_covered(command):
    assert outcome(command, allow=["echo *"]) == "ask"


def test_every_command_needs_a_rule():
    assert outcome("cd app && npm install", allow=["npm *"]) == "ask"
    assert outcome("cd app && npm install", allow=["npm *", "cd *"]) == "allow"
    assert outcome("cd app && npm install", allow=["cd app && npm *"]) == "allow"
    assert outcome("cd app || npm install", allow=["cd app && npm *"]) == "ask"


def test_only_a_last_bare_star_stands_for_more_words():
    assert outcome("npm test x", allow=["npm test"]) == "ask"
    assert outcome("npm run test:a", allow=["npm run test:*"]) == "allow"
    assert outcome("npm run test:a x", allow=["npm run test:*"]) == "ask"
    assert outcome("grep ab", allow=["grep 'a*'"]) == "ask"


@pytest.mark.parametrize(
    ("expected", "commands"),
    [
        (
            "forbid",
            ["ls; rm x", "echo $(rm x)", "(rm x)", "X=1 rm x > f", "/bin/rm x", "\\rm x", "if a; then rm x; fi"],
        ),
        ("forbid", ["sudo -u a rm x", "ls | xargs rm", "env bash -lc 'ls; rm x'", "find . -exec rm {} +", "time rm x"]),
        ("forbid", ["git push", "git -C a push -f", "git >/dev/null push", "cat <<E\n$(rm x)\nE"]),
        (
            "ask",
            [
                "$X x",
                "env $X x",
                "r\\\nm x",
                "git $X",
                "echo 'a",
                "echo x | sh",
                'sh -c "$X"',
                "/bin/r? x",
                "ls;\rrm x",
            ],
        ),
        ("allow", ["echo rm x", "git status", "rmdir x", "echo $X > f", "ls *.py", "[ -f x ] && ls", "sh build.sh"]),
    ],
)
def test_a_forbidden_command_is_found_anywhere_and_doubt_asks(expected, commands):
    found = {command: outcome(command, yes=True, forbid=["rm *", "git push"]) for command in commands}
    assert found == dict.fromkeys(commands, expected)


# The only programs are the functions p and q, and no piece can spell a path.
PIECES = [*"pq'\"\\\n\t #$;&|(){}=~!*é%-,12", " ", " ", "; p ", " && q ", "\\\n", "'a b'", '"\\a\\""', " 2>&1", " >&2"]
LINES = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "p " + "".join(pieces))
RECORD = """PATH=; p() { s=; for a; do s="$s<$a>"; done; printf '%s\\0' "$s" >> ran; }; q() { p "$@"; }\n"""


@pytest.mark.parametrize("shell", list(filter(None, map(shutil.which, ["bash", "dash"]))))
@settings(max_examples=300)
@given(text=LINES)
def test_a_plain_line_runs_as_it_was_read(shell, tmp_path_factory, text):
    line = plain_line(text)
    if not line or "||" in line.operators or any(c[0] not in ("p", "q") or WILD in "".join(c) for c in line.commands):
        return
    # Bash writes a line at a time, so the records of commands that run side by side could mingle.
    if {"|", "&"} & {*line.operators} and any("\n" in word for words in line.commands for word in words):
        return
    folder = tmp_path_factory.mktemp("shell")
    subprocess.run([shell, "-c", RECORD + text], cwd=folder, env={}, capture_output=True, timeout=10)
    ran = (folder / "ran").read_text().split("\0")[:-1]
    assert sorted(ran) == sorted("".join(f"<{word}>" for word in words[1:]) for words in line.commands)
    assert plain_line(spelt(line)).commands == line.commands
