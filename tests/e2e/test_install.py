"""What pyproject.toml declares, and what works with no extra. `.ci/plain` makes the environment for the latter."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from contextlib import closing
from importlib.metadata import packages_distributions

import command
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from paths import ROOT
from pdfs import pdf
from scripted import Provider, call, say

from pawl import KnowledgeBase
from pawl.common.extras import MODULES

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PROJECT["project"]["optional-dependencies"]
PLAIN_VENV = os.environ.get("PLAIN_VENV")
# Packages that the source uses without importing them.
NOT_IMPORTED = {
    "cryptography": "only bounded",
    "langgraph-cli": "run as a program",
    "secretscreen": "holds gitleaks' rules",
    "tzdata": "read by zoneinfo",
}
KEY = "dp.pt." + "q7Zx3Kv9Lm2Wc8Rt5Yb1Nd6Hs4Jf0Gp7Ue3Ai9Ox2Tk"


def declared(*extras):
    lines = [*PROJECT["project"]["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    names = set()
    for each in map(Requirement, lines):
        names |= declared(*each.extras) if each.name == "pawl-agent" else {canonicalize_name(each.name)}
    return names


def imported():
    folders = [ROOT.joinpath(*name.split(".")[1:]) for name in PROJECT["tool"]["setuptools"]["packages"]]
    for file in (file for folder in folders for file in folder.glob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_what_is_imported_is_declared_and_what_is_declared_is_used():
    known, names = packages_distributions(), declared(*MODULES)
    modules = set(imported()) - sys.stdlib_module_names - {"pawl"}
    providers = {module: set(map(canonicalize_name, known.get(module, [module]))) for module in modules}
    assert not [module for module, packages in providers.items() if not packages & names]
    assert names - set().union(*providers.values()) == set(NOT_IMPORTED)


def test_all_holds_every_extra_but_the_cluster():
    assert set(MODULES) == set(EXTRAS) - {"all", "bench", "lint", "test"}
    assert declared("all") == declared(*set(MODULES) - {"cluster"})


class PlainCommand(command.Command):
    def __call__(self, *arguments, **options):
        # A warm process would be a fork of this environment, which has every extra.
        return super().__call__(*arguments, cold=True, timeout=60, **options)


@pytest.fixture
def plain(tmp_path, monkeypatch):
    if not PLAIN_VENV:
        pytest.skip("run .ci/plain")
    # With an extra, these tests would start real servers and searches.
    assert python("from pawl.common.extras import *; print(any(map(is_installed, MODULES)))").stdout == "False\n"
    monkeypatch.setattr(command, "PAWL", f"{PLAIN_VENV}/bin/pawl")
    (tmp_path / "work").mkdir()
    return PlainCommand(tmp_path / "work")


def run(plain, *calls, env=None):
    """What the command printed to stderr, and the results of the calls."""
    with Provider(*calls, say("Done.")) as provider:
        done = plain("run", "Do it", "-t", "t", "--yes", "--model", "m", "--base-url", provider.url, env=env)
        assert done.stdout.strip() == "Done."
        return done.stderr, command.results_sent(provider)


def python(code):
    return subprocess.run([f"{PLAIN_VENV}/bin/python", "-I", "-c", code], capture_output=True, text=True)


def names_the_command(text, extra):
    return len([line for line in text.splitlines() if f"pawl-agent[{extra}] @ git+file://" in line]) == 1


def test_files_commands_and_masking_need_no_extra(plain):
    (plain.folder / "notes.txt").write_text(f"Use {KEY} to deploy.\n")
    progress, (read, _, ran, found, product) = run(
        plain,
        call("read_file", path="notes.txt"),
        call("write_file", path="new.txt", content="hello\n"),
        call("run_command", command="cat new.txt; touch ../outside"),
        call("search_files", pattern="hel+o"),
        call("calculate", expression="6 * 7"),
    )
    assert "to deploy" in read and KEY not in read
    assert "hello" in ran and not (plain.folder.parent / "outside").exists()
    assert "new.txt" in found and "42" in product
    assert "install" not in progress and "Warning" not in progress
    for arguments in (["--help"], ["threads"], ["show", "t"], ["trace", "t"], ["export", "t"], ["kb", "add", "."]):
        assert "install" not in plain(*arguments).stderr
    assert "to deploy" in plain("kb", "search", "deploy").stdout


def test_a_tool_names_the_extra_that_it_lacks(plain):
    for name in ("a.pdf", "b.pdf"):
        (plain.folder / name).write_bytes(pdf(["Hello"]))
    _, (read, found, fetched, searched) = run(
        plain,
        call("read_file", path="a.pdf"),
        call("search_files", pattern="Hello"),
        call("fetch_url", url=f"http://127.0.0.1:{command.free_port()}/"),
        call("search_web", query="pawl"),
        env={"PAWL_SEARCH_SERVICE": "ddgs"},
    )
    assert names_the_command(read, "documents") and names_the_command(found, "documents")
    assert names_the_command(fetched, "web") and names_the_command(searched, "web")


def test_a_run_goes_on_without_mcp_servers_and_the_collector(plain):
    (plain.folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"mine": {"command": "true"}}}))
    plain("trust")
    progress, _ = run(plain, env={"OTEL_TRACES_EXPORTER": "console"})
    assert names_the_command(progress, "mcp") and names_the_command(progress, "otel")


@pytest.mark.parametrize(
    ("arguments", "env", "extra"),
    [
        (["serve", "--port", "0"], {}, "server"),
        (["studio", "--no-browser"], {}, "studio"),
        (["run", "Hello"], {}, "local"),
        (["kb", "add", "a.pdf"], {}, "documents"),
        (["kb", "add", "a.html"], {}, "web"),
        (["kb", "add", "a.txt"], {"PAWL_EMBEDDING_MODEL": "local"}, "embeddings"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(plain, arguments, env, extra):
    for name, content in {"a.pdf": pdf(["Hello"]), "a.html": b"<p>Hello", "a.txt": b"Hello"}.items():
        (plain.folder / name).write_bytes(content)
    done = plain(*arguments, code=None, env=env)
    assert done.returncode and names_the_command(done.stderr, extra) and done.stderr.count("\n") == 1, done.stderr


def test_documents_stay_indexed_while_their_reader_is_missing(plain):
    (file := plain.folder / "a.pdf").write_bytes(pdf(["Quarterly figures"]))
    with closing(KnowledgeBase(f"{os.environ['PAWL_HOME']}/knowledge.db")) as base:
        base.add(file)
    file.write_bytes(pdf(["Other figures"]))
    assert names_the_command(plain("kb", "add", code=1).stderr, "documents")
    assert "Quarterly" in plain("kb", "search", "quarterly").stdout


def test_worker_and_doctor_name_their_extras(plain):
    assert "[cluster]" in plain("worker", code=2).stderr
    assert names_the_command(plain("doctor", code=None).stdout, "local")
    assert set(plain.json("doctor", code=None)["missing_extras"]) == set(MODULES) - {"cluster"}


def test_the_library_loads_and_names_what_it_lacks(plain):
    assert python("import pawl; [getattr(pawl, name) for name in pawl.__all__]").stderr == ""
    assert names_the_command(python("import pawl; pawl.local_model()").stderr, "local")
    priced = python(
        "from pawl.common.events import listening; from pawl.models.prices import cost\n"
        "with listening(print): assert cost('https://api.openai.com/v1', 'gpt-4o', {'input': 1}, 0) is None"
    )
    assert priced.returncode == 0 and names_the_command(priced.stdout, "prices")
