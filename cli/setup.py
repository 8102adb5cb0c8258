"""The commands about the set-up."""

from pathlib import Path

import click

from ..app import trust as trusting
from ..app.home import data_folder
from .options import json_option
from .text import as_json, visible


@click.command()
@json_option
def trust(json: bool) -> None:
    """Accept this workspace's own settings files, as they are now."""
    accepted = trust_workspace(data_folder(), Path.cwd().resolve())
    lines = [f"Trusted {visible(str(path))}" for path in accepted] or ["Nothing here needs trusting."]
    print(as_json({"trusted": accepted}) if json else "\n".join(lines))


def trust_workspace(home: Path, workspace: Path) -> list[Path]:
    from ..app.settings import load_settings

    accepted: list[Path] = []
    # A settings file that has just been trusted may name tool files.
    while waiting := load_settings(home, workspace, {}).untrusted:
        trusting.trust(home, waiting)
        accepted += waiting
    return accepted
