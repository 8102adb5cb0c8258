"""Starts `langgraph dev` for Studio."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from ...agent.settings.home import data_folder
from ...agent.settings.load import load_settings, parse
from ...common import ROOT
from ...common.extras import require
from ..sockets import listen

STUDIO_ORIGIN = "https://smith.langchain.com"
OPTIONS_VARIABLE = "PAWL_STUDIO_OPTIONS"
_RUNS_AT_ONCE = 10


def launch(
    port: int, options: Mapping[str, object], announce: Callable[[dict[str, str]], None], *, open_browser: bool
) -> NoReturn:
    """This process becomes the server, so signals reach it and nothing is left behind."""
    require("studio", "`pawl studio`")
    home, workspace = data_folder(), Path.cwd().resolve()
    load_settings(home, workspace, options)
    listen("127.0.0.1", port).close()
    passed_on = {**parse(options, "option", Path.cwd), "home": str(home), "workspace": str(workspace)}
    environment = {**os.environ, OPTIONS_VARIABLE: json.dumps(passed_on), "LANGGRAPH_CLI_NO_ANALYTICS": "1"}
    environment.setdefault("LOG_LEVEL", "WARNING")
    # The server keeps files in its working folder, and imports from it: that must not be the workspace.
    (home / "studio").mkdir(mode=0o700, exist_ok=True)
    os.chdir(home / "studio")
    # Its saved copies of threads may include deleted ones. `SharedThreads` copies the current ones in again.
    shutil.rmtree(".langgraph_api", ignore_errors=True)
    address = f"http://127.0.0.1:{port}"
    announce({"url": address, "studio": f"{STUDIO_ORIGIN}/studio/?baseUrl={address}"})
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-reload", "--port", str(port)]
    command += ["--config", str(ROOT / "langgraph.json"), f"--n-jobs-per-worker={_RUNS_AT_ONCE}"]
    os.execve(sys.executable, command if open_browser else [*command, "--no-browser"], environment)
