"""`pawl worker`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Unpack

import click

from ..options import SettingOptions, given, task_options
from ..terminal.text import as_json


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=7296, show_default=True, help="0 takes any free one.")
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder that all workers and users share. Without it there are no file or command tools.",
)
@task_options
def worker(port: int, host: str, workspace: Path | None, json: bool, **options: Unpack[SettingOptions]) -> None:
    """Start one worker of a cluster, on Postgres (DATABASE_URL) and Redis (REDIS_URL), for the users in PAWL_USERS."""
    from ...servers.cluster.launch import launch

    stdout = sys.stdout

    def announce(url: str) -> None:
        print(as_json({"url": url}) if json else url, file=stdout, flush=True)

    # Aegra logs to stdout.
    with redirect_stdout(sys.stderr):
        launch(host, port, workspace, given(options), announce)
