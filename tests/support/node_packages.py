"""Real npm packages for tests, installed once into the user's cache.

Import the fixture into a test module; `node_packages("name@1.2.3", …)` then gives their `node_modules` folder.
"""

import hashlib
import os
import shutil
import subprocess

import pytest
from filelock import FileLock
from platformdirs import user_cache_path

CACHE = user_cache_path("pawl-tests") / "npm"
MCP_SERVERS = [f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "everything")]


@pytest.fixture(scope="session")
def node_packages():
    if not (npm := shutil.which("npm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm is not installed")

    def install(*pinned):
        folder = CACHE / hashlib.sha256(repr(sorted(pinned)).encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / "complete").exists():
                command = [npm, "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *pinned]
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
                assert done.returncode == 0, done.stderr
                (folder / "complete").touch()
        return folder / "node_modules"

    return install
