"""Starts one worker: Aegra's API and its run executor, in this process."""

import json
import os
import socket
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from ...agent.settings.home import data_folder
from ...agent.settings.load import parse
from ...common.errors import UsageError
from ...common.extras import require
from ..sockets import listen, url_of
from . import SETUP_VARIABLE
from .users import users

_FIXED = {
    "AEGRA_CONFIG": str(Path(__file__).with_name("aegra.json")),
    "REDIS_BROKER_ENABLED": "true",
    "CRON_ENABLED": "false",
}
_DEFAULTS = {"LOG_LEVEL": "WARNING", "ENV_MODE": "PRODUCTION"}


def launch(
    host: str, port: int, workspace: Path | None, options: Mapping[str, object], announce: Callable[[str], None]
) -> None:
    if sys.version_info < (3, 12):
        raise UsageError("A worker needs Python 3.12 or later. With that, in the clone, run: pip install '.[cluster]'")
    require("cluster", "`pawl worker`")
    if unset := [name for name in ("DATABASE_URL", "REDIS_URL") if not os.environ.get(name)]:
        raise UsageError(f"Set {' and '.join(unset)}, to the Postgres and Redis that all workers share.")
    users()
    listener = listen(host, port)
    port = listener.getsockname()[1]
    # By port, since several workers on one machine may share the data folder.
    setup = {"folder": str(data_folder() / f"worker-{port}"), "workspace": workspace and str(workspace)}
    setup_json = json.dumps({**setup, "options": parse(options, "option", Path.cwd)})
    os.environ.update({**_DEFAULTS, **os.environ, **_FIXED, SETUP_VARIABLE: setup_json})

    import uvicorn

    from . import aegra
    from .graph import worker

    # Report a bad setting now, and not to the first client.
    worker().build()

    class WorkerServer(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            async with aegra.starting_alone():
                await super().startup(sockets)
            if self.started:
                announce(url_of(host, listener))

    quiet = {"log_config": None, "access_log": False, "server_header": False}
    config = uvicorn.Config(aegra.application(), lifespan="on", ws="none", timeout_graceful_shutdown=2, **quiet)
    WorkerServer(config).run([listener])
