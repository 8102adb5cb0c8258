"""`pawl serve`."""

import os
import secrets
from typing import Unpack
from urllib.parse import quote

import click

from ...common.errors import UsageError
from ...common.extras import require
from ..options import SettingOptions, open_agent, task_options
from ..terminal.progress import has_screen, say
from ..terminal.text import as_json, visible


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=7295, show_default=True, help="0 takes any free one.")
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="A loopback address.")
@click.option("--allow-origin", metavar="URL", multiple=True, help="Let pages of this origin use the API.")
@click.option("--max-runs", type=click.IntRange(1), default=256, show_default=True, help="Runs that are live at once.")
@task_options
def serve(
    port: int, host: str, allow_origin: tuple[str, ...], max_runs: int, json: bool, **options: Unpack[SettingOptions]
) -> None:
    """Serve the web page and the HTTP API, over the same threads as the terminal."""
    require("server", "`pawl serve`")
    from ...servers.http.server import HttpServer, listen_locally
    from ...servers.sockets import url_of

    token = os.environ.get("PAWL_TOKEN", "").strip() or secrets.token_urlsafe(32)
    if not (token.isascii() and token.isprintable()):
        raise UsageError("PAWL_TOKEN must be printable ASCII, since it is sent in a header.")
    origins = [origin.rstrip("/") for origin in allow_origin]
    if not all(origin.startswith(("http://", "https://")) for origin in origins):
        raise UsageError("--allow-origin takes one site, such as http://localhost:3000.")
    with listen_locally(host, port) as listener, open_agent(options) as agent:
        url = url_of(host, listener)
        link = f"{url}/#token={quote(token, safe='')}"
        line = as_json({"url": url, "link": link}) if json else link

        def announce() -> None:
            print(line, flush=True)
            if has_screen():
                say(visible(f"Open that link. New threads work in {agent.workspace}. Ctrl-C stops."), "dim")

        HttpServer(agent, token, origins, max_runs, announce).run([listener])
