"""Real processes that start in milliseconds: each is forked from one that has done the imports."""

import atexit
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pawl.cli.main", "pawl.cli.chat.session", "pawl.cli.commands.threads"),
        *("pawl.agent.agent", "pawl.graph.create", "pytest"),
        *("openai.resources.chat.chat", "httpcore2", "anyio._backends._asyncio", "http.server"),
    ]
)
# Starting one process polls all the others, and of two threads that poll at once, one reads the exit code as 255.
_polling = threading.Lock()


class Process:
    """Runs `function(*arguments)`, which must be importable. What it returns is printed as JSON."""

    def __init__(self, function, *arguments, cwd=None, env=None):
        self._outputs = tempfile.TemporaryDirectory()
        self._files = [Path(self._outputs.name, name) for name in ("stdout", "stderr")]
        for file in self._files:
            file.touch()
        setting = (cwd or os.getcwd(), {**os.environ, **(env or {})}, self._files)
        self._process = _CONTEXT.Process(target=_enter, args=(*setting, function, arguments))
        with _polling:
            self._process.start()

    stdout = property(lambda self: self._files[0].read_bytes().decode())
    stderr = property(lambda self: self._files[1].read_bytes().decode())

    @property
    def code(self):
        with _polling:
            return self._process.exitcode

    def signal(self, number):
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)
        return self

    def wait(self, seconds=180):
        multiprocessing.connection.wait([self._process.sentinel], seconds)
        if self.code is None:
            self.signal(signal.SIGKILL)
            raise TimeoutError(f"the process hangs: {self.stderr}")
        return self

    def kill(self):
        return self.signal(signal.SIGKILL).wait()

    def ended(self, code=0):
        assert self.wait().code == code, (self.code, self.stdout, self.stderr)
        assert "Traceback" not in self.stderr, self.stderr
        return self

    def json(self, code=0):
        return json.loads(self.ended(code).stdout)


def command(*arguments):
    """The entry point of `pawl`."""
    from pawl.cli.main import main

    sys.argv = ["pawl", *map(str, arguments)]
    try:
        main()
    finally:
        # A forked process would end without them, and so differ from the real command.
        atexit._run_exitfuncs()


def start(*arguments, **options):
    return Process(command, *arguments, "--json", **options)


def pawl_json(*arguments, code=0, **options):
    return start(*arguments, **options).json(code)


def _enter(cwd, env, files, function, arguments):
    # Collecting the inherited objects would copy every page of them.
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # A new interpreter would read TZ and TMPDIR afresh.
    time.tzset()
    tempfile.tempdir = None
    for number, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY), number)
    print(json.dumps(function(*arguments)), flush=True)
