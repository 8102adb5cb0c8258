"""Runs LangChain's own agent tests with Pawl's `create_agent` in place of theirs: `python benchmarks/drop_in.py`.

The tests are fetched with the source distribution of the installed LangChain. A test counts if it builds an agent and
does not compare a picture of the graph. The exit code is 1 if too few pass, or if one fails that no row of the table in
docs/create-agent.md explains. This file is also the pytest plugin that makes the swap.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest

AT_LEAST = 0.97
# By the first cell of a row of the table: the tests that fail because of it.
EXPLAINED = {
    "A side effect would run again": r"test_tool_retry\.py|retried_tool_is_not_reviewed",
    "A call is cut off, is not JSON, or breaks its schema": r"test_invalid_tool_calls\.py",
    "Calls and results do not pair up": r"per_call_(needs_a_tool_call_id|same_tool_twice)",
    "An answer is malformed, stale, or meets no pause": r"edit-with-an-undeclared-arg",
    "A reply has calls": r"test_create_agent_invoke\[",
}

_built: set[str] = set()
_passed: dict[str, bool] = {}


def pytest_configure() -> None:
    import langchain.agents.factory

    import pawl

    def noting(*arguments: Any, **options: Any) -> Any:
        _built.add(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0])
        return theirs(*arguments, **options)

    theirs = langchain.agents.create_agent
    chosen = pawl.create_agent if os.environ["SUBJECT"] == "pawl" else noting
    langchain.agents.create_agent = langchain.agents.factory.create_agent = chosen


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if "snapshot" not in getattr(item, "fixturenames", ())]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if not report.skipped:
        _passed[report.nodeid] = _passed.get(report.nodeid, True) and report.passed


def pytest_sessionfinish() -> None:
    Path("outcomes.json").write_text(json.dumps({"built": [*_built], "passed": _passed}))


def fetch_suite(folder: Path) -> Path:
    wanted = f"langchain=={version('langchain')}"
    fetch = ["pip", "download", "-q", "--no-deps", "--no-binary", "langchain", "-d", folder, wanted]
    subprocess.run([sys.executable, "-m", *fetch], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        # Without its own copy of the package, so that the installed one is tested.
        archive.extractall(folder, [each for each in archive if "/langchain/" not in each.name], filter="data")
    return next(each for each in folder.iterdir() if each.is_dir())


def run_suite(source: Path, subject: str, tests: list[str]) -> dict[str, Any]:
    here = Path(__file__).resolve()
    environment = {**os.environ, "PYTHONPATH": str(here.parent), "LANGSMITH_TRACING": "false", "SUBJECT": subject}
    command = [sys.executable, "-m", "pytest", "-p", here.stem, "-o", "addopts=", "-q", "--tb=no", *tests]
    ran = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
    if ran.returncode > 1:
        sys.exit(f"The suite did not run:\n{ran.stdout}{ran.stderr}")
    return json.loads((source / "outcomes.json").read_text())


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        source = fetch_suite(Path(folder))
        # A first run, on LangChain's own agent, finds the tests that build one.
        built = run_suite(source, "langchain", ["tests/unit_tests/agents"])["built"]
        passed = run_suite(source, "pawl", sorted({test.partition("::")[0] for test in built if test}))["passed"]
    outcomes = {test: passed[test] for test in passed if test in built}
    table = (Path(__file__).resolve().parents[1] / "docs" / "create-agent.md").read_text()
    rows = {row: pattern for row, pattern in EXPLAINED.items() if f"| {row} |" in table}
    failed = [test for test, passed in outcomes.items() if not passed]
    causes = {test: next((row for row, pattern in rows.items() if re.search(pattern, test)), None) for test in failed}
    for test, row in causes.items():
        print(f"{row or 'UNEXPLAINED'}: {test.removeprefix('tests/unit_tests/agents/')}")
    share = 1 - len(failed) / len(outcomes)
    print(f"LangChain {version('langchain')}: {len(outcomes) - len(failed)} of {len(outcomes)} pass ({share:.1%}).")
    return int(share < AT_LEAST or not all(causes.values()))


if __name__ == "__main__":
    sys.exit(main())
