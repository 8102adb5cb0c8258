"""The `memory` command."""

import click

from ...agent.settings.home import MEMORY_FILE, data_folder
from ...checkpoints.facts import StoredFacts
from ...common.errors import UsageError
from ..options import json_option
from ..terminal.text import as_json, visible


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def memory(context: click.Context, json: bool) -> None:
    """List the remembered facts."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"json": json}}
    else:
        context.invoke(list_facts, json=json)


@memory.command("list", hidden=True)
@json_option
def list_facts(json: bool) -> None:
    """List the remembered facts."""
    facts = StoredFacts(data_folder() / MEMORY_FILE).all()
    lines = [f"{key}  {visible(fact)}" for key, fact in facts.items()] or ["Nothing is remembered yet."]
    print(as_json([{"id": key, "fact": fact} for key, fact in facts.items()]) if json else "\n".join(lines))


@memory.command()
@click.argument("ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Forget every fact.")
@json_option
def remove(ids: tuple[str, ...], everything: bool, json: bool) -> None:
    """Forget facts, by id."""
    stored = StoredFacts(data_folder() / MEMORY_FILE)
    known = stored.all()
    if unknown := [key for key in ids if key not in known]:
        raise UsageError(f"There is no fact {unknown[0]!r}. `pawl memory` lists them.")
    if not ids and not everything:
        raise UsageError("Name the facts by id, or give --all.")
    removed = list(known if everything else ids)
    stored.remove(removed)
    print(as_json({"removed": removed}) if json else f"Forgot {len(removed)} of {len(known)}.")
