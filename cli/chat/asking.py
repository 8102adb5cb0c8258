"""Asks about a request in place. A decision is a letter and Enter, typed after the request was shown."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...agent.result import Result
from ...checkpoints.records import Request
from ..terminal.progress import has_screen, say
from ..terminal.requests import HEADINGS, arguments_to_show, describe
from ..terminal.text import as_json, visible
from .keyboard import can_edit, forget_typed, read

if TYPE_CHECKING:
    from ...agent.agent import Agent
    from ...common.events import Listener

AgentCall = Callable[["Agent", "Listener"], Result]

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}


def ask(request: Request) -> AgentCall | None:
    """The decision, ready to be carried out; or None for later."""
    try:
        _show(request)
        return _answer(request) if request.kind == "question" else _decide(request)
    except (EOFError, KeyboardInterrupt):
        return None


def _answer(request: Request) -> AgentCall | None:
    say("Enter alone leaves it for later.", "dim")
    text = read("Answer: ").strip()
    return (lambda agent, listener: agent.answer(request.id, text, on_event=listener)) if text else None


def _decide(request: Request) -> AgentCall | None:
    edit: dict[str, Any] = {}
    while True:
        # The rule was made for the call as the model wrote it.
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


def _edited(original: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """The arguments that now differ from the model's."""
    say("Enter keeps a value." + (" Alt-Enter adds a line, and Ctrl-C goes back." if can_edit() else ""), "dim")
    try:
        values = {name: _edited_value(name, value) for name, value in (original | earlier).items()}
    except KeyboardInterrupt:
        return earlier
    return {name: value for name, value in values.items() if as_json(value) != as_json(original[name])}


def _edited_value(name: str, value: Any) -> Any:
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

    from ..terminal.draw import beside, encoded, plain

    margin = Text("│ ", "yellow")
    heading = HEADINGS[request.kind] + ("" if request.kind == "question" else f": {request.tool}")
    rows = [plain(heading, "bold yellow"), *beside(margin, plain(_nearer(request.description)))]
    for name, value in arguments_to_show(request).items():
        rows += beside(margin, Text.assemble(plain(f"{name}: ", "dim"), as_json(value)), exact=True)
    is_diff = request.is_diff
    for number, line in enumerate(request.preview.removesuffix("\n").split("\n") if request.preview else ()):
        if is_diff and number < 2:
            text = plain(_nearer(line), "dim")
        else:
            text = plain(line, _DIFF_STYLES.get(line[:1], "") if is_diff else "bold")
        rows += beside(margin, text, exact=True)
    return "\n" + encoded(rows).removesuffix("\n")


def _nearer(sentence: str) -> str:
    """With its path given from the current folder, if it lies there."""
    return re.sub(f"^([^/]* )?{re.escape(str(Path.cwd()))}/", r"\1", sentence, count=1)
