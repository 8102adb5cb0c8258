"""Asks the person at the terminal about a request, or about trust. Keys typed before a request is shown never count."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...agent.result import Result
from ...agent.settings.home import data_folder
from ...agent.settings.trust import trust
from ...checkpoints.records import Request
from ...common.events import Arguments, Listener
from ..terminal.progress import has_screen, has_terminal, ring_bell, say
from ..terminal.requests import HEADINGS, arguments_to_show, deadline_of, describe
from ..terminal.text import as_json, visible
from .keyboard import can_edit, forget_typed, read

if TYPE_CHECKING:
    from ...agent.agent import Agent

# A call of one of `Agent`'s methods, to be made once the agent has loaded.
AgentCall = Callable[["Agent", Listener], Result]

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}


def offer_trust() -> None:
    """At a terminal, asks about the workspace's settings files. Elsewhere a run ignores them and names `pawl trust`."""
    if not has_terminal():
        return
    from ...agent.settings.load import load_settings

    home = data_folder()
    while waiting := load_settings(home, Path.cwd().resolve(), {}).untrusted:
        say("These files can run code, loosen the policy or change the model's address:")
        say("\n".join(f"  {visible(str(path))}" for path in waiting))
        if not click.confirm("Do you trust them as they are now?", err=True):
            return
        trust(home, waiting)


def ask(request: Request) -> AgentCall | None:
    """The call that carries out the person's decision, or None if they put it off."""
    try:
        _show(request)
        ring_bell()
        return _answer(request) if request.kind == "question" else _decide(request)
    except (EOFError, KeyboardInterrupt):
        return None


def _answer(request: Request) -> AgentCall | None:
    say("Enter alone leaves it for later.", "dim")
    text = read("Answer: ").strip()
    return (lambda agent, listener: agent.answer(request.id, text, on_event=listener)) if text else None


def _decide(request: Request) -> AgentCall | None:
    edit: Arguments = {}
    while True:
        # The suggested rule fits the model's call, and perhaps not the edited one.
        rule = None if edit else request.rule
        if rule:
            say(f"“Always” adds the rule {visible(rule)} for the rest of this thread.", "dim")
        choices = f"[y]es [n]o [e]dit {'[a]lways ' if rule else ''}[l]ater: "
        while not (choice := read(choices, takes_paste=False).strip().lower()):
            pass
        if choice in ("y", "yes") or (rule and choice in ("a", "always")):
            always = choice.startswith("a")
            return lambda agent, listener: agent.approve(request.id, edit or None, always=always, on_event=listener)
        if choice in ("n", "no"):
            why = read("Why not? (optional) ").strip() or None
            return lambda agent, listener: agent.reject(request.id, why, on_event=listener)
        if choice in ("l", "later"):
            return None
        if choice in ("e", "edit"):
            edit = _edited(request.args, edit)
            changed = replace(
                request, args=request.args | edit, description="With your changes:", preview="", in_preview=()
            )
            _show(changed if edit else request)
        else:
            say("Type one of the letters in brackets, then Enter.", "yellow")


def _edited(original: Arguments, earlier: Arguments) -> Arguments:
    """The arguments that now differ from the model's."""
    say("Enter keeps a value." + (" Alt-Enter adds a line, and Ctrl-C goes back." if can_edit() else ""), "dim")
    try:
        values = {name: _edited_value(name, value) for name, value in (original | earlier).items()}
    except KeyboardInterrupt:
        return earlier
    return {name: value for name, value in values.items() if as_json(value) != as_json(original[name])}


def _edited_value(name: str, value: object) -> object:
    if isinstance(value, str) and visible(value) == value and not value.endswith("\\"):
        return read(f"{visible(name)}: ", value)
    text = as_json(value)
    while True:
        try:
            return json.loads(text := read(f"{visible(name)} (JSON): ", text))
        except (ValueError, RecursionError) as error:
            say(f"That is not JSON: {error}.", "yellow")


def _show(request: Request) -> None:
    text = _drawn(request) if has_screen() else describe(request)
    forget_typed()
    say(text)
    # A long diff takes time to scroll by.
    forget_typed()


def _drawn(request: Request) -> str:
    """Every row has a margin, so nothing in a file or a command can pass for Pawl's own words."""
    from rich.text import Text

    from ..terminal.draw import beside, encoded, paragraph, plain

    margin = Text("│ ", "yellow")
    heading = HEADINGS[request.kind] + ("" if request.kind == "question" else f": {request.tool}")
    rows = [plain(heading, "bold yellow"), *beside(margin, plain(_with_short_path(request.description, request)))]
    for name, value in arguments_to_show(request).items():
        rows += beside(margin, Text.assemble(plain(f"{name}: ", "dim"), as_json(value)), exact=True)
    is_diff = request.is_diff
    for number, line in enumerate(request.preview.removesuffix("\n").split("\n") if request.preview else ()):
        if is_diff and number < 2:
            text = plain(_with_short_path(line, request), "dim")
        else:
            text = plain(line, _DIFF_STYLES.get(line[:1], "") if is_diff else "bold")
        rows += beside(margin, text, exact=True)
    rows += paragraph(deadline_of(request), "yellow") if request.deadline else []
    return "\n" + encoded(rows).removesuffix("\n")


def _with_short_path(text: str, request: Request) -> str:
    """Shows the file that the request is about relative to the current folder, if it lies there."""
    return text.replace(request.subject, request.subject.removeprefix(f"{Path.cwd()}/"), 1)
