"""Carries a task to its next stop, asking in place when there is a terminal, and says how it ended."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from ..app.result import Interrupted, Result, Usage
from ..common.errors import RefusedAnswer
from ..tools.jobs import running_jobs
from . import requests
from .jobs import job_line
from .progress import Progress, say
from .text import as_json, visible

if TYPE_CHECKING:
    from ..app.agent import Agent

EXIT_CODES = {"done": 0, "failed": 1, "waiting": 3, "limit": 4, "interrupted": 130}


def carry(agent: "Agent", action: Callable[..., Result], *, json: bool) -> Result:
    out = sys.stdout
    progress = Progress(out if out.isatty() and not json else None)
    # Whatever the user's tools print must not mix with the answer.
    with redirect_stdout(sys.stderr):
        result = _until_stopped(agent, action, progress)
    progress.end_text()
    if json:
        print(as_json(result.as_json()))
    elif result.answer is not None and result.answer != progress.last_streamed:
        print(visible(result.answer) if out.isatty() else result.answer)
    for job in running_jobs(agent.home, result.thread_id) if result.thread_id else ():
        say(f"Still running: {job_line(job)}\n  pawl jobs stop {job.id}")
    _say_what_next(result)
    return result


def _until_stopped(agent: "Agent", action: Callable[..., Result] | None, progress: Progress) -> Result:
    result, usage = None, Usage()
    while action:
        try:
            result = action(on_event=progress)
            usage.add(result.usage)
        except Interrupted as stop:
            result = stop.result
            usage.add(result.usage)
        except RefusedAnswer as refusal:
            if result is None or result.thread_id is None:
                raise
            say(visible(str(refusal)))
            result = agent.resume(result.thread_id, on_event=progress)
        action = requests.ask(agent, result.pending[0]) if result.pending and has_terminal() else None
    assert result is not None
    result.usage = usage
    return result


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _say_what_next(result: Result) -> None:
    for number, request in enumerate(result.pending):
        already_shown = number == 0 and has_terminal()
        say(
            requests.commands_for(request)
            if already_shown
            else f"{requests.describe(request)}\n{requests.commands_for(request)}"
        )
    why = {"failed": f"Error: {result.error}", "limit": "The task is unfinished.", "interrupted": "Interrupted."}
    if result.status in why:
        say(visible(why[result.status]) + (f"\nTo go on: pawl resume {result.thread_id}" if result.thread_id else ""))
