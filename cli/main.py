"""The `pawl` command. Every failure ends here, as one message and an exit code."""

import atexit
import io
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any, NoReturn

import click

from ..app.result import Result, Status
from ..common.errors import PawlError, UsageError
from . import jobs, kb, memory, run, setup, threads, undo
from .options import given, task_options
from .progress import say
from .session import EXIT_CODES
from .text import as_json, visible


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-t", "--thread", metavar="THREAD", help="Continue this thread, or start one of this name.")
@click.option("-c", "--continue", "latest", is_flag=True, help="Continue the latest thread.")
@task_options
@click.version_option(package_name="pawl-agent")
@click.pass_context
def pawl(context: click.Context, **options: Any) -> int | None:
    """An agent that asks before it acts, and never repeats a side effect on its own. With no command, it chats."""
    if command := context.invoked_subcommand:
        # Options may stand before the command too.
        context.default_map = {command: given(options)}
        return None
    from .chat import chat

    return chat(run.chosen_thread(options.pop("thread"), options.pop("latest")), options.pop("json"), options)


for _module in (run, threads, undo, setup):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            pawl.add_command(_command)
for _group in (jobs.jobs, kb.kb, memory.memory):
    pawl.add_command(_group)


def main() -> NoReturn:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = _run()
    if code == EXIT_CODES["interrupted"]:
        # A tool that ignores the stop must not hold the process. Its call is on record as uncertain.
        atexit._run_exitfuncs()
        os._exit(code)
    sys.exit(code)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    if any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame)):
        # A library that is being imported may swallow the exception, or turn it into another.
        os._exit(_fail("interrupted", "Interrupted while starting.", EXIT_CODES["interrupted"]))
    if number == signal.SIGTERM:
        # After Ctrl-C a chat reads its next line. Now there is to be none.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    raise KeyboardInterrupt


def _run() -> int:
    try:
        code = pawl.main(prog_name="pawl", standalone_mode=False) or 0
        sys.stdout.flush()
        return code
    except click.ClickException as error:
        return _fail("failed", f"{error.format_message()} See `pawl --help`.", 2)
    except PawlError as error:
        return _fail("failed", str(error), 2 if isinstance(error, UsageError) else 1)
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted", "Interrupted.", EXIT_CODES["interrupted"])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail("failed", str(error), 1)


def _fail(status: Status, message: str, code: int) -> int:
    say(visible(message if status == "interrupted" else f"Error: {message}"))
    if "--json" in sys.argv:
        print(as_json(Result(status=status, error=message).as_json()), flush=True)
    return code
