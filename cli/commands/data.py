"""The commands about the data folder as a whole."""

import math
import os
import time
from dataclasses import asdict
from pathlib import Path

import click

from ...agent.backup import back_up
from ...agent.settings.home import data_folder, stored_threads
from ..options import json_option
from ..terminal.text import as_json, visible

_SECONDS_A_DAY = 24 * 60 * 60
_REASONS = {
    "waiting": "waiting for an answer",
    "live": "running, or with a running job",
    "uncertain": "with a call whose outcome is unknown",
}


def _days(text: str) -> float:
    try:
        days = float(text)
    except ValueError:
        days = math.nan
    if not 0 <= days < math.inf:
        raise ValueError(f"{text!r} is not a number of days. Give 0 or more, such as 30 or 0.5")
    return days


@click.command()
@click.option("--older-than", "days", type=_days, required=True, metavar="DAYS", help="Since its last update.")
@json_option
def prune(days: float, json: bool) -> None:
    """Delete old threads, except waiting, live and uncertain ones."""
    from ...agent.threads.prune import prune_threads

    home = data_folder()
    pruned = prune_threads(home, stored_threads(home), time.time() - days * _SECONDS_A_DAY)
    if json:
        return print(as_json(asdict(pruned)))
    deleted, spared = len(pruned.deleted), sum(map(len, pruned.spared.values()))
    print(f"Deleted {deleted:,} thread{'' if deleted == 1 else 's'}, and spared {spared:,}.")
    for reason, ids in pruned.spared.items():
        if ids:
            print(f"  {len(ids):,} {_REASONS[reason]}")
    return print("With --json, their ids are listed.") if spared else None


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, readable=False))
@json_option
def backup(folder: Path, json: bool) -> None:
    """Copy all stored data to a new or empty folder."""
    folder = Path(os.path.realpath(folder))
    names = back_up(data_folder(), folder)
    said = f"Copied {', '.join(names) or 'nothing'} to {folder}. To use the copy, set PAWL_HOME to that folder."
    print(as_json({"folder": str(folder), "files": names}) if json else visible(said))
