"""`run_command` and `job`. A command runs in the sandbox, unless a person approved that very command outside it."""

import hashlib
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ...common.errors import UsageError
from ...common.events import report
from ...common.sync_async import Mode
from ...policy.action import Action
from ..traits import Builtin, NothingDone, Output, current_call, safe_to_repeat
from .jobs import (
    MAX_RUNNING,
    MAX_STDOUT_BYTES,
    Job,
    JobRecord,
    SandboxPlan,
    all_jobs,
    find_job,
    look_up,
    running_jobs,
    start_job,
    stop_job,
)
from .sandbox import NoSandbox, command_environment, own_code_in, plan_sandbox

MAX_TIMEOUT, MAX_WAIT = 3600, 60
# Linux takes 128 KB in one argument.
MAX_COMMAND_BYTES = 100_000
_TICK_SECONDS, _LIVE_BYTES = 0.1, 4000
# How long a new background job is watched, so that one which fails at once says so.
_FIRST_SECONDS = 1.5
# The keeper enforces the timeout. This much later, it is taken to be stuck.
_SPARE_SECONDS = 15
_DENIED = re.compile("permission denied|operation not permitted|EACCES|权限不够", re.IGNORECASE)
_SANDBOX_HINT = (
    "[The sandbox allows writes only in the workspace and $TMPDIR. unconfined=true asks the user to lift it.]"
)
_OWN_CODE_HINT = (
    "[Pawl is installed in this workspace, so a command that no person approved cannot change it, or add to the "
    "folders above it. Work in another subfolder, or ask the user with unconfined=true.]"
)
# The fingerprint of a sandboxed command that a person approved, knowing that it could change Pawl.
_WHOLE_WORKSPACE = "whole workspace"
_LEFTOVERS = "[Stopped {} process(es) that it left running. To keep one, use background=true.]"


def shell_tools(
    workspace: Path, home: Path, *, protected: Sequence[Path] = (), writable: Sequence[Path] = ()
) -> list[Builtin]:
    """Commands can reach neither `home` nor `protected`, and may also write to `writable`. Windows gets no tools."""
    if os.name != "posix":
        return []
    hidden, granted = ([path.expanduser().absolute() for path in paths] for paths in ((home, *protected), writable))
    shell = _Shell(workspace.absolute(), hidden[0], hidden, granted, own_code_in(workspace))
    return [
        Builtin.in_both_modes(
            shell.run_command, assess=shell.assess, effect_argument="command", metadata={"timeout": 0}
        ),
        safe_to_repeat(
            Builtin.in_both_modes(
                shell.job, assess=lambda **_: Action("harmless"), metadata={"timeout": 0, "advanced": True}
            )
        ),
    ]


@dataclass(frozen=True)
class _Shell:
    workspace: Path
    home: Path
    protected: Sequence[Path]
    writable: Sequence[Path]
    own_code: Sequence[Path]

    async def run_command(
        self, mode: Mode, command: str, timeout: float = 120, background: bool = False, unconfined: bool = False
    ) -> Output:
        """Run a bash command in the workspace, sandboxed. Servers need background."""
        if not background and not 0 < timeout <= MAX_TIMEOUT:
            raise NothingDone(f"timeout must be above 0 and at most {MAX_TIMEOUT} seconds. For longer, use background.")
        if not command.strip() or "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise NothingDone(f"command must have 1 to {MAX_COMMAND_BYTES} bytes and no NUL. Put a long one in a file.")
        sandbox = await mode.offload(self._sandbox_if_needed, command, background, unconfined)
        record = JobRecord(
            thread_id=current_call().thread_id,
            command=command,
            workspace=str(self.workspace),
            started=time.time(),
            background=background,
            timeout=timeout,
            sandbox=sandbox,
            keeps_stdout=current_call().is_used and not background,
        )
        # However this call or Pawl ends, our end of the pipe closes, and the keeper kills a foreground command.
        theirs, ours = os.pipe()
        try:
            job = await mode.offload(self._start, record, theirs)
            job = await _follow(mode, job, _FIRST_SECONDS if background else timeout + _SPARE_SECONDS)
            if not background:
                job = await mode.offload(stop_job, job)
            return await mode.offload(_result, job, sandbox)
        finally:
            os.close(ours)

    async def job(
        self, mode: Mode, action: Literal["list", "read", "stop"], id: str = "", wait: float = 0
    ) -> str | Output:
        """List background jobs, read one's new output after wait seconds, or stop one."""
        if action == "list":
            jobs = await mode.offload(all_jobs, self.home, current_call().thread_id)
            return "\n".join(f"{job.id} ({job.status}): {job.command[:200]}" for job in jobs) or "No jobs."
        if not 0 <= wait <= MAX_WAIT:
            raise NothingDone(f"wait must be from 0 to {MAX_WAIT} seconds.")
        try:
            job = await mode.offload(find_job, self.home, id, current_call().thread_id)
        except UsageError as error:
            raise NothingDone(str(error)) from None
        job = await (mode.offload(stop_job, job) if action == "stop" else _follow(mode, job, wait, live=False))
        return await mode.offload(_result, job)

    def assess(self, command: str, background: bool = False, unconfined: bool = False, **_: object) -> Action:
        preview = f"$ {command}\nin {self.workspace}{', as a background job' if background else ''}"
        action = partial(Action, in_preview=("command",))
        try:
            self._sandbox(unconfined)
        except NoSandbox as why:
            warning = f"It runs with all your rights, because {why}."
            return action("unconfined", command, f"{preview}\n{warning}", self._fingerprint(command))
        if self.own_code:
            warning = "It is sandboxed, but can change Pawl, which is installed in this workspace."
            return action("command", command, f"{preview}\n{warning}", _WHOLE_WORKSPACE)
        return action("command", command, preview)

    def _sandbox(self, unconfined: bool) -> SandboxPlan:
        if unconfined:
            raise NoSandbox("the model asked to leave the sandbox")
        read_only = () if current_call().fingerprint == _WHOLE_WORKSPACE else self.own_code
        return plan_sandbox(self.workspace, self.protected, self.writable, read_only)

    def _fingerprint(self, command: str) -> str:
        return hashlib.sha256(ascii((str(self.workspace), command)).encode()).hexdigest()

    def _sandbox_if_needed(self, command: str, background: bool, unconfined: bool) -> SandboxPlan | None:
        """The sandbox to run in, or None where a person has approved doing without."""
        if background and len(running_jobs(self.home, current_call().thread_id)) >= MAX_RUNNING:
            raise NothingDone(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")
        try:
            return self._sandbox(unconfined)
        except NoSandbox as why:
            if current_call().fingerprint != self._fingerprint(command):
                raise NothingDone(f"Nothing ran. This command needs a person's approval, because {why}.") from None
            return None

    def _start(self, record: JobRecord, lifeline: int) -> Job:
        try:
            environment = command_environment(confined=record["sandbox"] is not None)
            return start_job(self.home, record, environment, lifeline)
        finally:
            os.close(lifeline)


async def _follow(mode: Mode, job: Job, seconds: float, *, live: bool = True) -> Job:
    """Wait until the job ends or the time is up."""
    deadline, shown, pause = time.monotonic() + seconds, 0, 0.01
    while job.running and time.monotonic() < deadline:
        await mode.sleep(pause)
        pause = min(pause * 1.3, _TICK_SECONDS)
        job = await mode.offload(look_up, job.folder)
        if live:
            text, shown = await mode.offload(job.output, shown, _LIVE_BYTES)
            if text:
                report({"type": "tool_output", "id": current_call().id, "text": text})
    return job


def _result(job: Job, sandbox: SandboxPlan | None = None) -> Output:
    """The status comes last, where it survives the cutting of a long result."""
    output = job.unread_output().rstrip("\n")
    hint = _OWN_CODE_HINT if sandbox and sandbox["read_only"] else _SANDBOX_HINT
    lines = [
        output,
        hint if sandbox and job.exit_code and _DENIED.search(output[-_LIVE_BYTES:]) else "",
        _LEFTOVERS.format(job.leftovers) if job.leftovers else "",
        f"[job {job.id}: {job.status}]" if job.background else f"[{job.status}]",
    ]
    text = "\n".join(filter(None, lines))
    failed = not job.running and job.exit_code != 0
    if job.background:
        return Output(text, lambda: job.id, failed=failed)
    # Read now, since the job's folder goes when the call ends.
    return Output(text, partial(_value_of, job.stdout()), failed=failed, timed_out=job.exit_code is None)


def _value_of(stdout: bytes) -> str:
    if len(stdout) > MAX_STDOUT_BYTES:
        raise NothingDone(f"Its output is over {MAX_STDOUT_BYTES // 10**6} MB.")
    try:
        text = stdout.decode()
    except UnicodeDecodeError:
        raise NothingDone("Its output is not UTF-8 text.") from None
    # One line is a word, such as a path or an id. Several are a text, whose last line end belongs to it.
    return text.removesuffix("\n") if text.count("\n") == 1 else text
