"""The commands of the knowledge base."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...agent.settings.home import data_folder
from ...common.errors import UsageError
from ...common.events import listening
from ..options import json_option
from ..terminal.progress import PlainView, say
from ..terminal.text import as_json, visible

if TYPE_CHECKING:
    from ...tools.knowledge.base import KnowledgeBase, OnProgress

_EMPTY = "The knowledge base is empty. Fill it with `pawl kb add PATH`."


@click.group()
def kb() -> None:
    """Index your documents, so that the agent can search them."""


@kb.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@json_option
def add(paths: tuple[str, ...], json: bool) -> int:
    """Index files and folders, or bring them up to date. With no path, update all that were added."""
    with _opened() as base, _bar() as on_progress:
        if not paths and not base.list():
            raise UsageError(_EMPTY)
        changes = base.add(paths, on_progress)
    for path, reason in changes.skipped.items():
        say(visible(f"Skipped {path}: {reason}"))
    summary = (
        f"Files: {changes.added} added, {changes.updated} updated, {changes.unchanged} unchanged, "
        f"{changes.removed} removed, {len(changes.skipped)} skipped."
    )
    embedded = f" Passages embedded: {changes.embedded}." if changes.embedded else ""
    print(as_json(asdict(changes)) if json else summary + embedded)
    return 1 if changes.skipped and not (changes.added or changes.updated or changes.unchanged) else 0


@kb.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("text", nargs=-1, required=True)
@click.option("--limit", type=int, default=5, metavar="N", help="How many passages to show (5).")
@json_option
def search(text: tuple[str, ...], limit: int, json: bool) -> None:
    """Show the passages that best match some text."""
    with _opened() as base:
        hits = base.search(" ".join(text), limit)
        if json:
            print(as_json([asdict(hit) for hit in hits]))
        elif hits:
            print(visible("\n\n".join(f"[{hit.source}]\n{hit.text}" for hit in hits)))
        else:
            say(_EMPTY if base.is_empty() else "No passage matches.")


@kb.command("list")
@json_option
def list_files(json: bool) -> None:
    """List the indexed files, with their numbers of passages."""
    with _opened() as base:
        files = base.list()
    if json:
        print(as_json([{"path": path, "passages": passages} for path, passages in files.items()]))
    elif files:
        print(visible("\n".join(f"{passages:>6}  {path}" for path, passages in files.items())))
    else:
        say(_EMPTY)


@kb.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@json_option
def remove(paths: tuple[str, ...], json: bool) -> None:
    """Erase files and folders from the index. The files themselves stay."""
    with _opened() as base:
        removed = base.remove(*paths)
    print(as_json({"removed": removed}) if json else f"Files: {removed} removed.")


@contextmanager
def _opened() -> Iterator["KnowledgeBase"]:
    from ...agent.knowledge import open_knowledge
    from ...agent.settings.load import load_settings

    with listening(PlainView(None)), closing(open_knowledge(load_settings(data_folder(), Path.cwd(), {}))) as base:
        yield base


@contextmanager
def _bar() -> Iterator["OnProgress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Looking for files", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage.capitalize(), completed=done, total=total)
