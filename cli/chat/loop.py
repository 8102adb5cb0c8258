"""The interactive chat."""

from collections.abc import Callable, Iterator
from functools import partial

from ...checkpoints.threads import Thread
from ...common.errors import PawlError
from ..options import EXIT_CODES, RunOptions
from ..terminal.listings import title_of
from ..terminal.progress import has_terminal, say
from ..terminal.text import call_line, counted, from_home, one_line, visible
from .asking import offer_trust
from .keyboard import can_edit, read
from .session import Session
from .slash import COMMANDS, Chat, describe_commands, is_command, run_command

_REQUESTS_MENTIONED = 3


def chat(thread: str | None, options: RunOptions) -> int:
    offer_trust()
    state = Chat(Session(options), thread)
    known = state.stored()
    next_line: Callable[[], str] = partial(read, "> ")
    if can_edit():
        _greet(state)
        next_line = _editor(state)
        state.session.warm_up(known)
    _mention_requests(state, known)
    if known and known.status == "waiting":
        _attempt(partial(COMMANDS["/resume"], state))
    for line in _lines(next_line, state):
        _attempt(partial(run_command, state, line.strip()) if is_command(line) else partial(_send, state, line))
        # A piped line was written before the request was seen, so it must not answer or decline it.
        if state.is_over or (state.status != "done" and not has_terminal()):
            break
    state.say_farewell()
    return 0 if has_terminal() else EXIT_CODES[state.status]


def _greet(chat: Chat) -> None:
    say(f"Pawl · {chat.model_name()} · {from_home(str(chat.workspace()))}", "bold")
    say("/help lists the commands. Ctrl-D leaves.", "dim")
    chat.say_where()


def _mention_requests(chat: Chat, own: Thread | None) -> None:
    """Those of this folder's other threads. The chat's own are asked next."""
    folder = str(chat.workspace())
    waiting = [each for each in chat.threads.waiting() if each.thread.workspace == folder and each.thread != own]
    if waiting:
        say(f"{counted(len(waiting), 'request waits', 'requests wait')} in this folder. See `pawl requests`.", "yellow")
    for request, thread in waiting[:_REQUESTS_MENTIONED]:
        say(f"  {request.id}  {call_line(request.tool, request.args, 40)}  {one_line(title_of(thread), 30)}", "dim")


def _editor(chat: Chat) -> Callable[[], str]:
    from .prompt import Prompt

    return Prompt(chat.threads, chat.workspace, describe_commands()).read


def _lines(next_line: Callable[[], str], chat: Chat) -> Iterator[str]:
    while True:
        try:
            if (line := next_line()).strip():
                yield line
        except EOFError:
            return
        except KeyboardInterrupt:
            if not has_terminal():
                chat.status = "interrupted"
                return
            say("Ctrl-D or /exit leaves.", "dim")


def _send(chat: Chat, line: str) -> None:
    # A pasted first line keeps its indentation.
    task = line.strip("\n") if "\n" in line.strip() else line.strip()
    chat.run(lambda agent, listener: agent.run(task, chat.thread, on_event=listener))


def _attempt(work: Callable[[], None]) -> None:
    """At a terminal, neither a mistake nor Ctrl-C ends the chat."""
    try:
        work()
    except (PawlError, KeyboardInterrupt) as error:
        if not has_terminal():
            raise
        say(visible(f"Error: {error}") if isinstance(error, PawlError) else "Interrupted.", "red")
