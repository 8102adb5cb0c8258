"""The `undo` command."""

from dataclasses import asdict

import click

from .options import json_option, open_agent
from .text import as_json, visible


@click.command()
@click.argument("thread")
@json_option
def undo(thread: str, json: bool) -> None:
    """Put back the files that a thread's last task changed."""
    undone = open_agent({}).undo(thread)
    lines = [*(f"Restored {path}" for path in undone.restored), *(f"Removed {path}" for path in undone.removed)]
    nothing = "Nothing to undo: this thread's file tools have changed no file, or none since the last undo."
    print(as_json(asdict(undone)) if json else visible("\n".join(lines)) or nothing)
