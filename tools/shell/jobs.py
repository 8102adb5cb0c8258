"""Every command is a job: a folder in the data folder, served by a keeper process that can outlive Pawl.

No process id is stored, since the system reuses them. A keeper is reached through a named pipe. If it was killed, its
job's processes are found by the variable PAWL_JOB in their environment.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from ...common.errors import UsageError
from . import jobs_log

if TYPE_CHECKING:
    from psutil import Process

MARK = "PAWL_JOB"
RECORD, LOG, CONTROL, ENDING, SEEN = "job.json", "log", "control", "ending.json", "seen"
STDOUT, MAX_STDOUT_BYTES = "stdout", 10_000_000
MAX_RUNNING = 16
KEPT_ENDED = 50
_STOP_SECONDS = 10


class SandboxPlan(TypedDict):
    """Made by `sandbox.py`, and enforced by `sandbox_entry.py`. All paths are absolute."""

    # Where package managers keep their caches.
    cache: str
    writable: list[str]
    hidden: list[str]
    # Exceptions to `writable`.
    read_only: list[str]


class JobRecord(TypedDict):
    """What a keeper is to run: the content of `job.json`."""

    thread_id: str
    command: str
    workspace: str
    started: float
    background: bool
    timeout: float
    sandbox: SandboxPlan | None
    # A plan uses the command's output as a value, so stdout is also kept apart from stderr.
    keeps_stdout: bool


class JobEnding(TypedDict):
    """The content of `ending.json`. `Job` explains the fields."""

    status: str
    exit_code: NotRequired[int]
    leftovers: NotRequired[int]


@dataclass(frozen=True)
class Job:
    """A job as it was when it was looked up."""

    folder: Path
    thread_id: str
    command: str
    workspace: str
    started: float
    background: bool
    running: bool
    # Such as "running", "exit code 0" or "stopped".
    status: str
    exit_code: int | None = None
    # How many processes a foreground command left behind, for its keeper to end.
    leftovers: int = 0

    @property
    def id(self) -> str:
        return self.folder.name

    def output(self, start: int = 0, latest: int | None = None) -> tuple[str, int]:
        return jobs_log.read(self.folder / LOG, start, latest=latest, ended=not self.running)

    def unread_output(self) -> str:
        """The output since this was last called."""
        seen = self.folder / SEEN
        text, end = self.output(int(seen.read_text() or 0))
        seen.write_text(str(end))
        return text

    def stdout(self) -> bytes:
        """Without what it wrote to stderr. Empty unless the job was started with `keeps_stdout`."""
        return (self.folder / STDOUT).read_bytes()

    def as_json(self) -> dict[str, object]:
        shown = ("id", "thread_id", "command", "workspace", "started", "running", "status", "exit_code")
        return {name: getattr(self, name) for name in shown}


def start_job(home: Path, record: JobRecord, environment: dict[str, str], lifeline: int) -> Job:
    """A foreground job is killed and removed once the other end of the pipe `lifeline` closes."""
    from ...common.sync_async import in_thread

    for old in [job for job in all_jobs(home) if not job.running][:-KEPT_ENDED]:
        shutil.rmtree(old.folder, ignore_errors=True)
    folder = home.absolute() / "jobs" / os.urandom(4).hex()
    folder.mkdir(mode=0o700, parents=True)
    os.mkfifo(folder / CONTROL)
    # Open before the record exists, so that nobody takes a job that is starting for one that is lost.
    with open(os.open(folder / CONTROL, os.O_RDWR), "rb") as control:
        for name in (LOG, SEEN, STDOUT):
            (folder / name).touch()
        write_json(folder / RECORD, record)
        keeper = subprocess.Popen(
            # The keeper is not confined, so it must import nothing from the folder that it is started in.
            [sys.executable, "-P", "-m", f"{__name__}_keeper", folder, str(control.fileno())],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[control.fileno()],
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    in_thread(keeper.wait)
    return look_up(folder)


def look_up(folder: Path) -> Job:
    record = json.loads((folder / RECORD).read_bytes())
    facts = {name: record[name] for name in ("thread_id", "command", "workspace", "started", "background")}
    # In this order, because a keeper writes the ending before it leaves.
    kept = _tell_keeper(folder, b"")
    if (folder / ENDING).exists():
        return Job(folder, **facts, running=False, **json.loads((folder / ENDING).read_bytes()))
    running = kept or bool(marked_processes(folder.name))
    return Job(folder, **facts, running=running, status="running" if running else "ended, exit code unknown")


def all_jobs(home: Path, thread_id: str | None = None) -> list[Job]:
    """Oldest first. A foreground command is among them only if it has lost its keeper."""
    found = []
    for record in home.glob(f"jobs/*/{RECORD}"):
        # A job may be removed meanwhile, and a power cut may leave its files empty.
        with suppress(FileNotFoundError, json.JSONDecodeError):
            job = look_up(record.parent)
            if thread_id in (None, job.thread_id) and (job.background or not _tell_keeper(job.folder, b"")):
                found.append(job)
    return sorted(found, key=lambda job: job.started)


def running_jobs(home: Path, thread_id: str | None = None) -> list[Job]:
    return [job for job in all_jobs(home, thread_id) if job.running]


def find_job(home: Path, job_id: str, thread_id: str | None = None) -> Job:
    for job in all_jobs(home, thread_id):
        if job.id == job_id:
            return job
    raise UsageError(f"There is no job {job_id!r}. List the jobs to see their ids.")


def stop_job(job: Job) -> Job:
    """End all its processes, and return the job as it is then."""
    _tell_keeper(job.folder, b"stop")
    deadline = time.monotonic() + _STOP_SECONDS
    while not (job.folder / ENDING).exists() and _tell_keeper(job.folder, b"") and time.monotonic() < deadline:
        time.sleep(0.02)
    if not (job.folder / ENDING).exists() and (orphans := marked_processes(job.id)):
        kill(orphans)
        write_json(job.folder / ENDING, {"status": "stopped"})
    return look_up(job.folder)


def forget_jobs(home: Path, thread_id: str) -> None:
    """Stop a thread's jobs, and remove their commands and logs."""
    for job in all_jobs(home, thread_id):
        shutil.rmtree(stop_job(job).folder)


def marked_processes(job_id: str) -> list["Process"]:
    import psutil

    found = []
    # Not `process_iter`, whose cache is shared between threads.
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(MARK) == job_id:
                found.append(process)
    return found


def kill(processes: list["Process"], *, gently: bool = False) -> None:
    """psutil sends nothing to a process id that has since been reused."""
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            (process.terminate if gently else process.kill)()


def write_json(path: Path, value: JobRecord | JobEnding) -> None:
    """Atomically: a reader never sees half a file."""
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def _tell_keeper(folder: Path, message: bytes) -> bool:
    """False if the keeper is gone: a named pipe with no reader refuses to open."""
    try:
        with open(os.open(folder / CONTROL, os.O_WRONLY | os.O_NONBLOCK), "wb") as control:
            control.write(message)
    except OSError:
        return False
    return True
