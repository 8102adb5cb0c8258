"""Threads, jobs and undone files as text, for both the commands and the chat."""

import time
from functools import cache
from typing import TYPE_CHECKING

from ...agent.threads import views
from ...checkpoints.threads import Thread, Threads
from .progress import say
from .rows import cells, fitted, print_row, roughly, width
from .text import call_line, from_home, one_line, visible

if TYPE_CHECKING:
    from ...agent.threads.undo import Undone
    from ...tools.shell.jobs import Job

LISTED_AT_A_TERMINAL = 20
_LONGEST_ID = 36
_FEWEST_CELLS_FOR_WORKSPACES = 64
_STATUS_STYLES = {"waiting": "yellow", "running": "cyan", "failed": "red", "done": "dim"}


def print_threads(stored: Threads, search: str = "", limit: int | None = LISTED_AT_A_TERMINAL) -> None:
    """A table that fits the terminal. A narrow one drops the workspace column."""
    found = stored.search(search, limit + 1 if limit else -1)
    if not found:
        return say("No thread has all those words." if search else "No threads yet. Start one with `pawl run TASK`.")
    # Cached, since a pipe gets every thread and most cells repeat.
    listed, now, home_of, cell = found[:limit], time.time(), cache(from_home), cache(fitted)
    with stored.database.decoding():
        rows = [
            (short, title_of(each), views.status_of(stored, each), roughly(now - each.updated), home_of(each.workspace))
            for each, short in zip(listed, stored.short_ids(listed), strict=True)
        ]
    rows.insert(0, ("ID", "TITLE", "STATUS", "AGE", "WORKSPACE"))
    ids, titles, statuses, ages, folders = (max(map(cells, set(column))) for column in zip(*rows, strict=True))
    ids = min(ids, _LONGEST_ID)
    room = width() - ids - statuses - ages - 6
    folders = min(folders, max(room // 3, room - titles - 2)) if width() >= _FEWEST_CELLS_FOR_WORKSPACES else 0
    titles = max(min(titles, room - (folders and folders + 2)), 4)
    for number, (short, title, status, age, folder) in enumerate(rows):
        pieces = [
            (f"{fitted(short, ids)}  ", "cyan"),
            (f"{fitted(title, titles)}  ", ""),
            (f"{cell(status, statuses)}  ", _STATUS_STYLES.get(status, "")),
            (f"{age:>{ages}}  ", ""),
            (cell(folder, folders, keep_end=True) if folders else "", "dim"),
        ]
        print_row(*(pieces if number else [("".join(text for text, _ in pieces).rstrip(), "bold")]))
    return say("There are more: see `pawl threads --limit N` or `--search TEXT`.") if found != listed else None


def title_of(thread: Thread) -> str:
    return ": ".join(filter(None, [thread.name, thread.title])) or "(untitled)"


def job_line(job: "Job") -> str:
    return f"{job.id}  {one_line(job.status):<13} {one_line(job.thread_id)}  {one_line(job.command, 80)}"


def describe_undone(undone: "Undone") -> str:
    lines = [*(f"Restored {path}" for path in undone.restored), *(f"Removed {path}" for path in undone.removed)]
    if undone.not_covered:
        if not lines:
            lines.append("Nothing was undone: the last task changed no file with write_file or edit_file.")
        lines.append("Undo does not cover these calls. Whatever they changed is still changed:")
        lines += (f"  {call_line(call.tool, call.args)}" for call in undone.not_covered)
    nothing = "Nothing to undo: this thread has changed nothing, or nothing since the last undo."
    return visible("\n".join(lines)) or nothing
