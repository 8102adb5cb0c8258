"""Shows a waiting request, and asks about it in place."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ..app.result import Request, Result
from .progress import say
from .text import as_json, visible

if TYPE_CHECKING:
    from ..app.agent import Agent

_HEADINGS = {"approval": "Approval needed", "question": "Question", "uncertain": "Uncertain"}


def describe(request: Request) -> str:
    if request.kind == "question":
        return f"Question: {visible(request.description)}"
    arguments = [f"  {visible(name)}: {as_json(value)}" for name, value in request.args.items()]
    heading = f"{_HEADINGS[request.kind]}: {visible(request.tool)}. {visible(request.description)}"
    details = [visible(request.preview.rstrip("\n"))] if request.preview else arguments
    return "\n".join([heading, *details])


def commands_for(request: Request) -> str:
    first = f"pawl answer {request.id} TEXT" if request.kind == "question" else f"pawl approve {request.id}"
    return f"  {first}\n  pawl reject {request.id} -m WHY"


def ask(agent: "Agent", request: Request) -> Callable[..., Result] | None:
    """The decision, ready to be carried out; or None for later. Enter alone decides nothing."""
    say(describe(request))
    try:
        if request.kind == "question":
            text = _read("Your answer (Enter to leave it for later): ")
            return partial(agent.answer, request.id, text) if text else None
        while True:
            match _read("[y]es, [n]o, [e]dit, [l]ater: ").lower():
                case "y" | "yes":
                    return partial(agent.approve, request.id)
                case "n" | "no":
                    return partial(agent.reject, request.id, _read("Why not? (optional) ") or None)
                case "e" | "edit":
                    try:
                        return partial(agent.approve, request.id, json.loads(_read("Arguments to change, as JSON: ")))
                    except ValueError as error:
                        say(f"That is not JSON: {error}.")
                case "l" | "later":
                    return None
    except (EOFError, KeyboardInterrupt):
        say("")
        return None


def _read(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return input().strip()
