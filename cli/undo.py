"""The `undo` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from .options import json_option, open_agent
from .text import as_json, visible

if TYPE_CHECKING:
    from ..app.undo import Undone


@click.command()
@click.argument("thread")
@json_option
def undo(thread: str, json: bool) -> None:
    """Put back the files that a thread's last task changed."""
    undone = open_agent({}).undo(thread)
    print(as_json(asdict(undone)) if json else describe_undone(undone))


def describe_undone(undone: "Undone") -> str:
    lines = [*(f"Restored {path}" for path in undone.restored), *(f"Removed {path}" for path in undone.removed)]
    nothing = "Nothing to undo: this thread's file tools have changed no file, or none since the last undo."
    return visible("\n".join(lines)) or nothing
