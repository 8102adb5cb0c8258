"""The commands about the set-up."""

from pathlib import Path
from typing import Any

import click

from ..app import trust as trusting
from ..app.home import data_folder
from .options import given, json_option, task_options
from .text import as_json, visible


@click.command()
@json_option
def trust(json: bool) -> None:
    """Accept this workspace's own settings files, as they are now."""
    accepted = trust_workspace(data_folder(), Path.cwd().resolve())
    lines = [f"Trusted {visible(str(path))}" for path in accepted] or ["Nothing here needs trusting."]
    print(as_json({"trusted": accepted}) if json else "\n".join(lines))


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=2024, show_default=True)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@task_options
def studio(port: int, no_browser: bool, json: bool, **options: Any) -> None:
    """Open the graph, and your threads, in LangGraph Studio."""
    from ..app.studio_launch import launch

    def announce(addresses: dict[str, str]) -> None:
        print(as_json(addresses) if json else f"Studio: {addresses['studio']}", flush=True)

    launch(port, given(options), announce, open_browser=not no_browser)


def trust_workspace(home: Path, workspace: Path) -> list[Path]:
    from ..app.settings import load_settings

    accepted: list[Path] = []
    # A settings file that has just been trusted may name tool files.
    while waiting := load_settings(home, workspace, {}).untrusted:
        trusting.trust(home, waiting)
        accepted += waiting
    return accepted
