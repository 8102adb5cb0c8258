"""Puts a process into the sandbox that `sandbox.py` planned. Only a job's keeper imports this."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .kernel import confine

_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
# Python's multiprocessing keeps its locks in /dev/shm. On Linux, /dev/fd is a link into /proc.
_DEVICES += ["/dev/shm" if sys.platform == "linux" else "/dev/fd"]
# Commands get their own caches, since code in the user's runs unconfined: npx starts it, and uv links to it.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "NPM_CONFIG_CACHE": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "GOCACHE": "go-build",
    "GRADLE_USER_HOME": "gradle",
}
_NPM_LOGIN = re.compile(rb"_auth|_password|token|secret|key\s*(\[\])?=|://[^/\s]*@", re.IGNORECASE)
_CAPABILITY_VERSION = 0x20080522
# CHOWN, DAC_OVERRIDE and FOWNER: root in a container often works in another user's folder.
_FILE_CAPABILITIES = 0b1011
_ATTEMPTS = 5


def private_environment(cache: Path, temp: Path) -> dict[str, str]:
    """Points programs at the places where they may write."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = {name: str(cache / folder) for name, folder in _CACHES.items()}
    own |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp)) | {"UV_LINK_MODE": "copy"}
    # ~/.npmrc is hidden for its tokens, but it also names the user's mirror.
    with suppress(OSError):
        lines = (Path.home() / ".npmrc").read_bytes().splitlines(keepends=True)
        (temp / ".npmrc").write_bytes(b"".join(line for line in lines if not _NPM_LOGIN.search(line)))
        if "npm_config_userconfig" not in map(str.lower, os.environ):
            own["NPM_CONFIG_USERCONFIG"] = str(temp / ".npmrc")
    return own


def enter(writable: list[str], hidden: list[str], read_only: list[str]) -> None:
    """Confine this process for good, or end it."""
    try:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                _confine(writable, set(map(Path, hidden)), set(map(Path, read_only)))
                break
            except (RuntimeError, OSError):
                # A file that was granted may have gone since, as those in /tmp do.
                if not attempts_left:
                    raise
        if sys.platform == "linux" and os.geteuid() == 0:
            _drop_privileges()
    except BaseException as error:
        os.write(2, f"The sandbox could not be set up, so nothing ran: {error}\n".encode(errors="replace"))
        os._exit(126)


def _confine(writable: list[str], hidden: set[Path], read_only: set[Path]) -> None:
    def parts(roots: list[str], barred: set[Path]) -> list[Path]:
        above_barred = {folder for path in barred for folder in path.parents}
        return [part for root in roots for part in _around(Path(root), barred, above_barred)]

    confine(parts(["/"], hidden), parts([*writable, *_DEVICES], hidden | read_only))


def _around(path: Path, barred: set[Path], above_barred: set[Path]) -> Iterator[Path]:
    """The largest parts of `path` that hold nothing barred. Links are skipped: access depends on their targets."""
    if path in barred or os.path.islink(path):
        return
    if path not in above_barred:
        yield path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            yield from _around(entry, barred, above_barred)


def _drop_privileges() -> None:
    """With all of root's capabilities, a process can read the environment of others in spite of Landlock."""
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    kept = sets[1] & _FILE_CAPABILITIES
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError("root's privileges could not be dropped")
