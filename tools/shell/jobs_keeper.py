"""The process that runs one command, logs its output, and exits only when all that the command started has ended."""

import ctypes
import json
import math
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from . import jobs_log
from .jobs import (
    ENDING,
    LOG,
    MARK,
    MAX_STDOUT_BYTES,
    RECORD,
    STDOUT,
    JobEnding,
    JobRecord,
    kill,
    marked_processes,
    write_json,
)
from .sandbox_entry import enter, private_environment

# The keeper's stdin: a pipe that closes when Pawl dies or stops waiting for a foreground command.
_LIFELINE = 0
_GRACE_SECONDS = 2
# Time for the likes of `> >(tee log)` to finish after their shell.
_SETTLE_SECONDS = 0.3
_PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self, folder: Path, record: JobRecord, log: int, control: int, temp: Path) -> None:
        self.id, self.log, self.control = folder.name, log, control
        self.stdout_file = folder / STDOUT
        self.lifelines = [] if record["background"] else [_LIFELINE]
        self.exit_code: int | None = None
        self.stopped = self.abandoned = False
        self.woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: os.write(control, b"stop"))
        if sys.platform == "linux":
            # Daemons then become our children, not init's.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        sandbox = record["sandbox"]
        own = private_environment(Path(sandbox["cache"]), temp) if sandbox else {}
        output, sink = os.pipe()
        # One pipe keeps the two streams in order, so stdout has its own only when a plan takes its value.
        self.stdout, stdout_sink = os.pipe() if record["keeps_stdout"] else (None, os.dup(sink))
        self.outputs = [output] if self.stdout is None else [output, self.stdout]
        self.shell = subprocess.Popen(
            [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", record["command"]],
            stdin=subprocess.DEVNULL,
            stdout=stdout_sink,
            stderr=sink,
            cwd=record["workspace"],
            env={**os.environ, **own, MARK: self.id},
            start_new_session=True,
            preexec_fn=partial(
                enter, [*sandbox["writable"], str(temp.resolve())], sandbox["hidden"], sandbox["read_only"]
            )
            if sandbox
            else None,
        )
        os.close(sink)
        os.close(stdout_sink)

    def run(self, timeout: float) -> JobEnding:
        deadline = time.monotonic() + timeout
        while self.exit_code is None and not self.stopped and time.monotonic() < deadline:
            self._serve(min(deadline - time.monotonic(), 60))
        if self.exit_code is None:
            status = "stopped" if self.stopped else f"timed out after {timeout:g} seconds, and was stopped"
            return {"status": status}
        left = self._outlast(_SETTLE_SECONDS if self.lifelines else math.inf)
        if left and not self.lifelines:
            return {"status": "stopped"}
        code = self.exit_code if self.exit_code >= 0 else 128 - self.exit_code
        return {"status": f"exit code {code}", "exit_code": code, "leftovers": len(left)}

    def clear(self) -> None:
        """End every process, at once if Pawl has gone or given up."""
        self.stopped = self.abandoned
        if not self.abandoned:
            kill(self._processes(), gently=True)
            self._outlast(_GRACE_SECONDS)
        # Safe only before the shell is reaped: afterwards its process group id could be reused.
        if self.exit_code is None:
            with suppress(OSError):
                os.killpg(self.shell.pid, signal.SIGKILL)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := self._processes()) and time.monotonic() < deadline:
            kill(left)
            self._serve(0.01)

    def drain(self) -> None:
        # A bounded number of times: a process that cannot be killed may write for ever.
        for _ in range(32):
            self._serve(0)

    def _outlast(self, seconds: float) -> list[psutil.Process]:
        """Wait for all processes to end, and return those that did not."""
        deadline, pause = time.monotonic() + seconds, 0.01
        while (left := self._processes()) and not self.stopped and time.monotonic() < deadline:
            # Looking for processes is costly, so it is done ever less often.
            again, pause = min(time.monotonic() + pause, deadline), min(pause * 2, 1)
            while not self.stopped and time.monotonic() < again:
                self._serve(again - time.monotonic())
        return left

    def _serve(self, seconds: float) -> None:
        """Wait for output, the end of a child, or a call to stop, and deal with it."""
        watched = [*self.outputs, *self.lifelines, self.control, self.woken]
        for ready in select.select(watched, [], [], max(seconds, 0))[0]:
            data = os.read(ready, 2**16)
            if ready == self.woken:
                self._reap()
            elif ready not in self.outputs:
                self.stopped = True
                self.abandoned |= ready == _LIFELINE
            elif data:
                jobs_log.append(self.log, data)
                if ready == self.stdout and self.stdout_file.stat().st_size <= MAX_STDOUT_BYTES:
                    with self.stdout_file.open("ab") as file:
                        file.write(data)
            else:
                self.outputs.remove(ready)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.shell.pid and self.exit_code is None:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])

    def _processes(self) -> list[psutil.Process]:
        self._reap()
        family = psutil.Process().children(recursive=True)
        # Only Linux hands us the orphans.
        return family if sys.platform == "linux" else list({*family, *marked_processes(self.id)})


def main(folder: Path, control: int) -> None:
    record: JobRecord = json.loads((folder / RECORD).read_bytes())
    log = os.open(folder / LOG, os.O_RDWR)
    try:
        with tempfile.TemporaryDirectory(prefix="pawl-", ignore_cleanup_errors=True) as temp:
            keeper = Keeper(folder, record, log, control, Path(temp))
            try:
                ending = keeper.run(math.inf if record["background"] else record["timeout"])
            finally:
                keeper.clear()
            keeper.drain()
    except (OSError, ValueError) as error:
        ending = JobEnding(status=f"failed: {error}")
    write_json(folder / ENDING, ending)
    if not record["background"]:
        # Wait for Pawl to close the pipe, which it does once it has read the log.
        os.read(_LIFELINE, 1)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
