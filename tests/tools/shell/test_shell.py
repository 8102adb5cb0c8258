import asyncio
import json
import os
import re
import subprocess
import sys
import tracemalloc

import psutil
import pytest
from click.testing import CliRunner
from command import wait_until

from pawl.cli.commands.jobs import jobs
from pawl.common.errors import UsageError
from pawl.common.events import listening
from pawl.tools.shell import jobs_log
from pawl.tools.shell.jobs import MAX_RUNNING, all_jobs, forget_jobs, running_jobs, stop_job
from pawl.tools.shell.tools import shell_tools
from pawl.tools.traits import NothingDone, RunningCall, running_call

pytestmark = pytest.mark.slow
# A plain child, a daemon in a session of its own with no environment, and a shell that ignores being asked to stop.
FAMILY = (
    f"trap '' TERM; sleep 60 & echo $! > pids; "
    f"(env -i {sys.executable} -c 'import os, time; os.setsid(); time.sleep(60)' & echo $! >> pids); "
    "echo $$ >> pids; mv pids ready"
)
IN_ANOTHER_PROCESS = """
import sys
from pathlib import Path
from pawl.tools.shell.tools import shell_tools
shell_tools(Path.cwd(), Path(sys.argv[1]))[0].invoke({"command": sys.argv[2], "background": len(sys.argv) > 3})
"""


class Shell:
    def __init__(self, workspace, home):
        self.workspace, self.home = workspace, home
        self.tool, self.job_tool = shell_tools(workspace, home)

    def __call__(self, command, **options):
        return self.tool.invoke({"command": command, **options})

    def job(self, action, **options):
        return self.job_tool.invoke({"action": action, **options})

    def start(self, command):
        return re.search(r"\[job (\w+):", self(command, background=True))[1]

    def family(self):
        ready = self.workspace / "ready"
        wait_until(ready.exists)
        return [int(pid) for pid in ready.read_text().split()]


@pytest.fixture
def shell(workspace, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("PAWL_HOME", str(home))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("temp")))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    yield Shell(workspace, home)
    running_call.set(None)
    for job in running_jobs(home):
        stop_job(job)


def gone(pids):
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, pids))


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo out; echo 错误 >&2; exit 3", "out\n错误\n[exit code 3]"),
        ("cat; read line || echo closed", "closed\n[exit code 0]"),
        (r"printf 'a\377\0b'", "a\ufffd\ufffdb\n[exit code 0]"),
        ("kill -9 $$", "[exit code 137]"),
        ("exec >&- 2>&-; sleep 0.1; exit 4", "[exit code 4]"),
    ],
)
def test_a_result_has_the_output_and_then_the_exit_code(shell, command, result):
    assert shell(command) == result


def test_a_command_runs_in_the_workspace_and_leaves_no_files_of_pawls(shell):
    folder, temp, _ = shell("pwd; echo $TMPDIR; touch $TMPDIR/scrap").splitlines()
    assert folder == str(shell.workspace)
    assert not os.path.exists(temp)
    wait_until(lambda: not any((shell.home / "jobs").iterdir()), 10)


def test_the_workspace_cannot_plant_code_in_the_keeper(shell):
    (shell.workspace / "psutil.py").write_text("raise SystemExit")
    assert shell("true") == "[exit code 0]"


def test_a_missing_workspace_is_named(shell):
    result = Shell(shell.workspace / "gone", shell.home)("true")
    assert "No such file" in result and "gone" in result


@pytest.mark.parametrize(
    "arguments", [{"timeout": 0}, {"timeout": 1e9}, {"command": " "}, {"command": "a\0"}, {"command": "x" * 200_000}]
)
def test_arguments_past_the_limits_are_refused(shell, arguments):
    with pytest.raises(NothingDone, match="must"):
        shell(**{"command": "true", **arguments})


def test_a_timeout_keeps_the_output_and_ends_every_process(shell):
    result = shell(f"echo so far; {FAMILY}; wait", timeout=1.5)
    assert result == "so far\n[timed out after 1.5 seconds, and was stopped]"
    assert gone(shell.family())


def test_processes_left_behind_are_stopped_and_reported(shell):
    assert "Stopped 2 process" in shell(FAMILY)
    assert gone(shell.family())


async def test_cancelling_ends_every_process_at_once(shell):
    task = asyncio.create_task(shell.tool.ainvoke({"command": f"{FAMILY}; wait"}))
    family = await asyncio.to_thread(shell.family)
    task.cancel()
    await asyncio.wait([task])
    wait_until(lambda: gone(family), 1.5)
    assert running_jobs(shell.home) == []


def test_killing_pawl_ends_a_foreground_command(shell):
    with subprocess.Popen([sys.executable, "-c", IN_ANOTHER_PROCESS, shell.home, f"{FAMILY}; wait"]) as pawl:
        family = shell.family()
        pawl.kill()
    wait_until(lambda: gone(family), 1.5)
    wait_until(lambda: not any((shell.home / "jobs").iterdir()), 10)


async def test_output_is_live_and_the_event_loop_stays_free(shell):
    events = []
    with listening(events.append):
        command = "echo first; until test -e go; do sleep 0.02; done; echo second"
        task = asyncio.create_task(shell.tool.ainvoke({"command": command, "timeout": 20}))
    while not events and not task.done():
        await asyncio.sleep(0.01)
    assert events == [{"type": "tool_output", "id": "", "text": "first\n"}]
    (shell.workspace / "go").touch()
    assert await task == "first\nsecond\n[exit code 0]"


def test_a_gigabyte_of_output_is_cut_to_its_head_and_tail(shell):
    events = []
    tracemalloc.start()
    with listening(events.append):
        result = shell("echo first; yes | head -c 1000000000; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.startswith("first\ny\n") and result.endswith("y\nlast\n[exit code 0]")
    assert "[999,000,011 bytes left out]" in result
    assert peak < 20e6 and sum(len(event["text"]) for event in events) < 3e6


def test_the_log_is_a_ring_that_never_splits_a_character(tmp_path):
    path, whole = tmp_path / "log", "".join(f"{number}\n" for number in range(400_000)).encode()
    with path.open("wb+") as file:
        for at in range(0, len(whole), 65_521):
            jobs_log.append(file.fileno(), whole[at : at + 65_521])
        head, _, tail = re.split(r"\n\[(.*) bytes left out\]\n", jobs_log.read(path)[0])
        assert (head.encode(), tail.encode()) == (whole[: jobs_log.HEAD_BYTES], whole[-jobs_log.TAIL_BYTES :])
        assert path.stat().st_size < 1.01e6
        jobs_log.append(file.fileno(), "好".encode()[:2])
        assert jobs_log.read(path, len(whole), ended=False) == ("", len(whole))
        jobs_log.append(file.fileno(), "好".encode()[2:])
        assert jobs_log.read(path, len(whole), ended=False) == ("好", len(whole) + 3)


def test_a_job_is_listed_and_each_reading_has_only_what_is_new(shell):
    job = shell.start("until test -e go; do sleep 0.02; done; echo later; exit 2")
    assert shell.job("list").startswith(f"{job} (running): until")
    (shell.workspace / "go").touch()
    assert shell.job("read", id=job, wait=30) == f"later\n[job {job}: exit code 2]"
    assert shell.job("read", id=job) == f"[job {job}: exit code 2]"


def test_a_job_outlives_pawl_and_its_own_shell_until_it_is_stopped(shell):
    subprocess.run([sys.executable, "-c", IN_ANOTHER_PROCESS, shell.home, FAMILY, "background"], check=True)
    family = shell.family()
    [job] = running_jobs(shell.home)
    assert not gone(family[:1]) and not gone(family[1:2])
    assert shell.job("stop", id=job.id) == f"[job {job.id}: stopped]"
    assert gone(family) and running_jobs(shell.home) == []


def test_a_job_whose_keeper_was_killed_is_still_seen_and_stopped(shell):
    shell.start("echo $PPID $$ > pids; mv pids ready; exec sleep 60")
    keeper, sleeper = shell.family()
    psutil.Process(keeper).kill()
    wait_until(lambda: gone([keeper]))
    [job] = running_jobs(shell.home)
    stop_job(job)
    wait_until(lambda: gone([sleeper]), 5)
    assert [job.status for job in all_jobs(shell.home)] == ["stopped"]


def test_a_thread_has_only_its_own_jobs_and_forgetting_leaves_no_trace(shell):
    running_call.set(RunningCall("key", "one"))
    job = shell.start("echo $$ > pids; mv pids ready; exec sleep 60")
    running_call.set(RunningCall("key", "two"))
    assert shell.job("list") == "No jobs."
    for other in (job, "../jobs", ""):
        with pytest.raises(NothingDone, match="no job"):
            shell.job("stop", id=other)
    forget_jobs(shell.home, "two")
    assert [each.id for each in running_jobs(shell.home, "one")] == [job]
    forget_jobs(shell.home, "one")
    assert gone(shell.family()) and not any((shell.home / "jobs").iterdir())


async def test_a_thread_can_run_only_so_many_jobs(shell):
    call = {"command": "sleep 60", "background": True}
    await asyncio.gather(*(shell.tool.ainvoke(call) for _ in range(MAX_RUNNING)))
    with pytest.raises(NothingDone, match="limit"):
        await shell.tool.ainvoke(call)


def test_the_jobs_command_lists_reads_and_stops(shell):
    def pawl_jobs(*arguments):
        return CliRunner().invoke(jobs, arguments, catch_exceptions=False)

    job = shell.start("printf '\033[2Jhello'; sleep 60")
    assert wait_until(lambda: pawl_jobs("log", job).stdout) == r"\x1b[2Jhello"
    assert json.loads(pawl_jobs("--json", "log", job).stdout)["output"] == "\033[2Jhello"
    listing = pawl_jobs().stdout
    assert listing.startswith(f"{job}  running") and "\033" not in listing
    assert pawl_jobs("stop").exit_code == 2
    with pytest.raises(UsageError, match="no job"):
        pawl_jobs("log", "nothing")
    assert [each["status"] for each in json.loads(pawl_jobs("stop", "--all", "--json").stdout)] == ["stopped"]
    assert [each["running"] for each in json.loads(pawl_jobs("--json").stdout)] == [False]


def test_listing_jobs_loads_no_heavy_library():
    code = "import sys, pawl.cli.commands.jobs; print(*{'langchain_core', 'psutil', 'nono_py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
