"""The commands that run the agent."""

import os
import select
import stat
import sys
from typing import TYPE_CHECKING, Unpack

import click

from ...common.errors import UsageError
from ...common.text import NotText, decode
from ...tools.documents.read import DOCUMENT_MARKS, document_text
from ..options import EXIT_CODES, RunOptions, chosen_thread, continue_option, run_options, thread_option
from ..terminal.progress import has_terminal, say

if TYPE_CHECKING:
    from ..chat.asking import AgentCall

MAX_PIPED_BYTES = 20_000_000
_QUIET_PIPE_SECONDS = 2


def finish(options: RunOptions, call: "AgentCall") -> int:
    """Runs to the next stop, reports it, and returns the exit code."""
    from ..chat.session import Session, say_what_next

    session = Session(options)
    result = session.run(call)
    say_what_next(result)
    if result.status == "done" and session.form == "text":
        say(f"Thread {result.thread_id}", "dim")
    return EXIT_CODES[result.status]


@click.command()
@click.argument("task", nargs=-1)
@thread_option
@continue_option
@run_options
def run(task: tuple[str, ...], thread: str | None, latest: bool, **options: Unpack[RunOptions]) -> int:
    """Do one task. Piped input is appended to it."""
    from ..chat.asking import offer_trust

    text = "\n\n".join(filter(str.strip, [" ".join(task), _piped_input()]))
    thread = chosen_thread(thread, latest)
    offer_trust()
    return finish(options, lambda agent, listener: agent.run(text, thread, on_event=listener))


@click.command()
@click.argument("thread")
@run_options
def resume(thread: str, **options: Unpack[RunOptions]) -> int:
    """Go on after a crash, Ctrl-C, error or step limit."""
    return finish(options, lambda agent, listener: agent.resume(thread, on_event=listener))


def _piped_input() -> str:
    if sys.stdin is None or has_terminal():
        return ""
    kind = os.fstat(sys.stdin.fileno()).st_mode
    # A socket is what a parent program left open, not something that the user piped in.
    if stat.S_ISSOCK(kind) and not select.select([sys.stdin], [], [], 0.2)[0]:
        return ""
    if os.name == "posix" and not select.select([sys.stdin], [], [], _QUIET_PIPE_SECONDS)[0]:
        say("Waiting for piped input. If there is none, run again with </dev/null.")
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise UsageError(f"The piped input is over {MAX_PIPED_BYTES:,} bytes. Save it to a file, and name the file.")
    try:
        if data.startswith(DOCUMENT_MARKS):
            return document_text(data)
        notice = "The piped input is not UTF-8. It was read as {}, a guess: if that is wrong, convert it to UTF-8."
        return decode(data, on_guess=lambda codec: say(notice.format(codec))).replace("\r\n", "\n")
    except NotText as error:
        raise UsageError(f"The piped input: {error}") from None
