"""The state of a chat, and the commands that act on it. Each one's docstring is its help."""

import difflib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from ...agent.result import Result
from ...agent.settings.endpoint import LOCAL, choose_endpoint
from ...agent.settings.home import data_folder, stored_threads
from ...agent.settings.load import load_settings
from ...checkpoints.threads import Status, Thread
from ...common.errors import UsageError
from ...common.events import Event, Listener
from ...tools.shell.jobs import all_jobs
from ..terminal.listings import describe_undone, job_line, print_threads
from ..terminal.progress import has_terminal, say
from ..terminal.text import counted, one_line
from .asking import AgentCall
from .session import Session, resuming, say_what_next

if TYPE_CHECKING:
    from ...agent.agent import Agent

_ALIASES = {"/quit": "/exit", "/clear": "/new"}
_BARE_WORDS = ("exit", "quit")
_KEYS = {
    "Alt-Enter": "Begin a new line; so does \\ then Enter.",
    "@": "Complete a file's name.",
    "Ctrl-R": "Search earlier messages; Up recalls them.",
    "Ctrl-C": "Stop the turn, and keep the chat.",
}


class Chat:
    def __init__(self, session: Session, thread: str | None) -> None:
        self.session, self.thread = session, thread
        self.threads = stored_threads(data_folder())
        self.status: Status = "done"
        self.is_over = False

    def stored(self) -> Thread | None:
        return None if self.thread is None else self.threads.get_unless_new(self.thread)

    def begun(self) -> Thread:
        if thread := self.stored():
            return thread
        raise UsageError("This chat has no message yet.")

    def workspace(self) -> Path:
        thread = self.stored()
        return Path(thread.workspace) if thread and thread.workspace else Path.cwd().resolve()

    def model_name(self) -> str:
        thread, settings = self.stored(), load_settings(data_folder(), self.workspace(), self.session.options)
        endpoint = choose_endpoint(settings, thread and thread.options.get("last_used"))
        return "the embedded model" if not endpoint or endpoint.model == LOCAL else endpoint.model

    def run(self, call: AgentCall) -> None:
        result = self.session.run(call)
        self.thread, self.status = result.thread_id or self.thread, result.status
        say_what_next(result, in_chat=has_terminal())

    def say_where(self) -> None:
        if thread := self.stored():
            unfinished = (
                "" if thread.status in ("done", "waiting") else " Its last task is unfinished: /resume goes on."
            )
            say(f"Continuing “{one_line(thread.title, 60)}”.{unfinished}", "dim")

    def say_farewell(self) -> None:
        if self.session.usage.model_calls:
            _tokens(self)
        if thread := self.stored():
            say(f"To continue: pawl {'-t' if thread.status in ('done', 'waiting') else 'resume'} {thread.id}")


def _help(chat: Chat) -> None:
    """List the commands and keys."""
    for name, does in describe_commands().items():
        argument = "".join(f" [{each.upper()}]" for each in _arguments(name))
        say(f"{name + argument:<18}{does}", "none")
    say("\n".join(["", *(f"{key:<18}{does}" for key, does in _KEYS.items())]), "none")


def _threads(chat: Chat, text: str = "") -> None:
    """List the stored threads, or search them."""
    # Only answers go to stdout.
    with redirect_stdout(sys.stderr):
        print_threads(chat.threads, text)


def _new(chat: Chat) -> None:
    """Start a new thread."""
    left, chat.thread = chat.stored(), None
    say("A new thread begins." + (f" To go back: /resume {left.id[:8]}" if left else ""), "dim")


def _resume(chat: Chat, thread: str = "") -> None:
    """Go on with a stopped task, or move to another thread."""
    if thread:
        chat.thread = chat.threads.get(thread).id
        chat.say_where()
    if (known := chat.begun()).status == "waiting" or (not thread and known.status != "done"):
        chat.run(resuming(known.id))
    elif not thread:
        say("The last task is finished.", "dim")


def _model(chat: Chat, name: str = "") -> None:
    """Show the model, or switch to another for this chat."""
    if name:
        agent = chat.session.agent()
        agent.use_model(name)
        chat.session.options = dict(agent.options)
    say(f"Model: {chat.model_name()}", "dim")


def _compact(chat: Chat) -> None:
    """Shorten what the model sees of this thread."""
    thread = chat.begun()
    heard: set[str] = set()

    def compact(agent: "Agent", listener: Listener) -> Result:
        def hear(event: Event) -> None:
            heard.add(event["type"])
            listener(event)

        return agent.compact(thread.id, on_event=hear)

    chat.run(compact)
    if chat.status == "done" and "compacted" not in heard:
        say("The thread is too short to compact.", "dim")


def _undo(chat: Chat) -> None:
    """Put back the files that the last task changed."""
    thread = chat.begun()
    say(describe_undone(chat.session.agent().undo(thread.id)), "none")


def _jobs(chat: Chat) -> None:
    """List this thread's background jobs."""
    jobs = all_jobs(data_folder(), thread.id) if (thread := chat.stored()) else []
    say("\n".join(map(job_line, jobs)) or "No jobs.", "none")


def _tokens(chat: Chat) -> None:
    """Show the tokens used since Pawl started."""
    usage = chat.session.usage
    calls = counted(usage.model_calls, "model call")
    say(
        f"Tokens: {usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out, {calls}.",
        "dim",
    )


def _exit(chat: Chat) -> None:
    """Leave; so does Ctrl-D."""
    chat.is_over = True


COMMANDS: dict[str, Callable[..., None]] = {
    each.__name__.replace("_", "/"): each
    for each in (_help, _threads, _new, _resume, _model, _compact, _undo, _jobs, _tokens, _exit)
}


def describe_commands() -> dict[str, str]:
    return {name: command.__doc__ or "" for name, command in COMMANDS.items()}


def is_command(line: str) -> bool:
    """`/etc/hosts is broken` is a message, and so is a comment that was pasted with its code."""
    return bool(re.fullmatch(r"[/／][^/\s]*(\s.*)?", line.strip())) or line.strip() in _BARE_WORDS


def run_command(chat: Chat, line: str) -> None:
    name, *argument = line.split(maxsplit=1)
    name = f"/{name.lstrip('/／')}"
    name = _ALIASES.get(name, name)
    if name not in COMMANDS:
        near = difflib.get_close_matches(name.lower(), COMMANDS, 1)
        raise UsageError(f"There is no command {name}. {f'Did you mean {near[0]}?' if near else '/help lists them.'}")
    if argument and not _arguments(name):
        raise UsageError(f"{name} takes nothing after it.")
    COMMANDS[name](chat, *argument)


def _arguments(name: str) -> list[str]:
    return list(inspect.signature(COMMANDS[name]).parameters)[1:]
