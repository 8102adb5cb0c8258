"""Runs the real `pawl` command, each time in a new process."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import warm

PAWL = str(Path(sys.executable).with_name("pawl"))


class Command:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, input=b"", cwd=None, env=None, timeout=240, cold=False):
        """Forks a warm process, which is ten times cheaper, unless the call needs an interpreter of its own.

        It does if `cold` says so, if it has input, or if it sets a variable that Python or a library reads on import.
        """
        cwd, env = cwd or self.folder, env or {}
        if cold or input or not all(name.startswith("PAWL_") for name in env):
            done = subprocess.run(
                [PAWL, *map(str, arguments)],
                input=input.encode() if isinstance(input, str) else input,
                capture_output=True,
                cwd=cwd,
                env={**os.environ, **env},
                timeout=timeout,
            )
            done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        else:
            process = warm.Process(warm.command, *arguments, cwd=cwd, env=env).wait(timeout)
            done = subprocess.CompletedProcess(arguments, process.code, process.stdout, process.stderr)
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, (done.returncode, done.stdout, done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([PAWL, *map(str, arguments)], cwd=self.folder, text=True, **pipes | options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def results_sent(provider):
    """The tool results in the provider's latest request."""
    return [message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "tool"]
