"""The interactive chat."""

import sys
from functools import partial
from typing import Any

from ..common.errors import PawlError
from .options import open_agent
from .progress import say
from .session import EXIT_CODES, carry, has_terminal
from .setup import offer_trust
from .text import visible


def chat(thread: str | None, json: bool, options: dict[str, Any]) -> int:
    offer_trust()
    agent = open_agent(options)
    known = agent.threads.get_unless_new(thread) if thread is not None else None
    status = "done"
    if known and known.status == "waiting":
        status = carry(agent, partial(agent.resume, known.id), json=json).status
    while (line := _next_line()) is not None:
        if not line:
            continue
        try:
            result = carry(agent, partial(agent.run, line, thread), json=json)
        except PawlError as error:
            if not has_terminal():
                raise
            say(f"Error: {visible(str(error))}")
            continue
        thread, status = result.thread_id or thread, result.status
        # A piped line was written before the request was seen, so it must not answer or decline it.
        if status != "done" and not has_terminal():
            break
    if thread:
        say(f"To continue: pawl -t {thread}")
    return 0 if has_terminal() else EXIT_CODES[status]


def _next_line() -> str | None:
    if has_terminal():
        print("> ", end="", file=sys.stderr, flush=True)
    try:
        return input().strip()
    except (EOFError, KeyboardInterrupt):
        return None
