"""The `undo` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from ..options import json_option, open_agent
from ..terminal.text import as_json, call_line, visible

if TYPE_CHECKING:
    from ...agent.threads.undo import Undone


@click.command()
@click.argument("thread")
@json_option
def undo(thread: str, json: bool) -> None:
    """Put back the files that a thread's last task changed."""
    undone = open_agent({}).undo(thread)
    print(as_json(asdict(undone)) if json else describe_undone(undone))


def describe_undone(undone: "Undone") -> str:
    lines = [*(f"Restored {path}" for path in undone.restored), *(f"Removed {path}" for path in undone.removed)]
    if undone.not_covered:
        if not lines:
            lines.append("Nothing was undone: the last task changed no file with write_file or edit_file.")
        lines.append("Undo does not cover these calls. Whatever they changed is still changed:")
        lines += (f"  {call_line(call.tool, call.args)}" for call in undone.not_covered)
    nothing = "Nothing to undo: this thread has changed nothing, or nothing since the last undo."
    return visible("\n".join(lines)) or nothing
