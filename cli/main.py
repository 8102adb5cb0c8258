"""The `pawl` command. Every failure ends here, as one message and an exit code."""

import atexit
import io
import os
import signal
import sys
import traceback
from collections import UserDict
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn, Unpack

import click

from ..agent.result import Result
from ..checkpoints.threads import Status
from ..common.decider import Decider, decider
from ..common.errors import PawlError
from .completion import with_completion
from .options import (
    EXIT_CODES,
    RunOptions,
    chosen_thread,
    continue_option,
    exit_code_of,
    given,
    run_options,
    thread_option,
)
from .terminal.progress import print_result, say, silence
from .terminal.text import visible

# Each command is the function of its name in this module, which is imported only when it is needed.
_MODULES = {
    **dict.fromkeys(["run", "resume"], "run"),
    **dict.fromkeys(["requests", "approve", "reject", "answer"], "requests"),
    **dict.fromkeys(["threads", "show", "fork", "export", "rename", "move", "delete"], "threads"),
    **dict.fromkeys(["prune", "backup"], "data"),
    "trace": "trace",
    "undo": "threads",
    **{name: name for name in ["jobs", "kb", "memory", "serve", "worker"]},
    **dict.fromkeys(["studio", "trust", "doctor"], "setup"),
}


class _Commands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> click.Command:
        return with_completion(getattr(import_module(f".commands.{self.data[name]}", __package__), name))


@with_completion
@click.group(
    commands=_Commands(_MODULES), invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@thread_option
@continue_option
@run_options
@click.version_option(package_name="pawl-agent")
@click.pass_context
def pawl(context: click.Context, thread: str | None, latest: bool, **options: Unpack[RunOptions]) -> int | None:
    """An agent that asks before it acts, and never repeats a side effect on its own. With no command, it chats."""
    before = decider.set(Decider("command" if context.invoked_subcommand else "chat"))
    context.call_on_close(lambda: decider.reset(before))
    if command := context.invoked_subcommand:
        # Options may stand before the command too.
        context.default_map = {command: given({"thread": thread, "latest": latest, **options})}
        return None
    from .chat.loop import chat

    return chat(chosen_thread(thread, latest), options)


def main() -> NoReturn:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = _run()
    if delivery := sys.modules.get("pawl.notices.delivery"):
        delivery.finish_sending(0 if code == EXIT_CODES["interrupted"] else delivery.SECONDS_AT_EXIT)
    if code == EXIT_CODES["interrupted"] or any(map(_is_importing, sys._current_frames().values())):
        # Neither a tool that ignores the stop nor a half-loaded agent may hold the process.
        atexit._run_exitfuncs()
        os._exit(code)
    sys.exit(code)


def _is_importing(frame: FrameType | None) -> bool:
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame))


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    if _is_importing(frame):
        # A library that is being imported may swallow the exception, or turn it into another.
        os._exit(_fail("interrupted", "Interrupted while starting.", EXIT_CODES["interrupted"]))
    if number == signal.SIGTERM:
        # A chat survives KeyboardInterrupt and reads its next line, so give it the end of its input.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    raise KeyboardInterrupt


def _run() -> int:
    try:
        code = pawl.main(prog_name="pawl", standalone_mode=False) or 0
        sys.stdout.flush()
        return code
    except click.exceptions.NoArgsIsHelpError as error:
        say(error.format_message())
        return 2
    except click.UsageError as error:
        return _fail("failed", _with_way_out(error), 2)
    except PawlError as error:
        return _fail("failed", str(error), exit_code_of(error))
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted", "Interrupted.", EXIT_CODES["interrupted"])
    except BrokenPipeError:
        silence(sys.stdout)
        return 1
    except OSError as error:
        return _fail("failed", str(error), 1)


def _with_way_out(error: click.UsageError) -> str:
    message, command = error.format_message(), error.ctx.command_path if error.ctx else "pawl"
    message += "" if message.endswith((".", "?", "?)")) else "."
    if command == "pawl" and message.startswith("No such command") and "Did you mean" not in message:
        message += " `pawl run TASK` does a task, and `pawl` alone chats."
    return f"{message} See `{command} --help`."


def _fail(status: Status, message: str, code: int) -> int:
    say(visible(message if status == "interrupted" else f"Error: {message}"))
    if {"--json", "--json-lines"} & {*sys.argv}:
        try:
            print_result(Result(status=status, error=message), as_event="--json-lines" in sys.argv)
        except BrokenPipeError:
            silence(sys.stdout)
    return code
