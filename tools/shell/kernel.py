"""Asks the kernel to confine this process: Landlock on Linux, Seatbelt on macOS.

nono-py can do both, but would add 47 MB to an install on Linux.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

# The first version of Landlock that governs `truncate`.
_LANDLOCK_VERSION = 3


@cache
def lack_of_support() -> str:
    """Why commands cannot be confined on this machine, or "" if they can."""
    if sys.platform == "darwin":
        return ""
    if sys.platform != "linux":
        return "only Linux and macOS have one"
    from landlockpy import abi_version

    try:
        return "" if abi_version() >= _LANDLOCK_VERSION else "it takes Linux 6.2 or later, with Landlock turned on"
    except OSError as error:
        return f"Landlock is blocked: {error.strerror}"


def confine(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """From now on, this process and its children reach only these files and folders. One that is gone is skipped."""
    (_seatbelt if sys.platform == "darwin" else _landlock)(readable, writable)


def _landlock(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    read = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
    # The kernel refuses a rule that gives a file any right but these.
    of_files = AccessFS.READ_FILE | AccessFS.EXECUTE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
    # The network and named sockets stay open. Signals and abstract sockets reach only the command's own processes.
    governed, scopes = ~AccessFS.RESOLVE_UNIX, Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
    with Ruleset(handled_fs=governed, handled_net=AccessNet.NONE, scoped=scopes) as rules:
        for paths, rights in ((readable, read), (writable, governed)):
            for path in paths:
                with suppress(OSError):
                    rules.allow_path(path, rights if path.is_dir() else rights & of_files)
        rules.restrict()


def _seatbelt(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    # Its audit log goes unused, and would load Pydantic for every command.
    sys.modules["nono_py.audit"] = ModuleType("audit")
    from nono_py import AccessMode, CapabilitySet, apply  # pyright: ignore[reportMissingImports]

    grants = CapabilitySet()
    for paths, mode in ((readable, AccessMode.READ), (writable, AccessMode.READ_WRITE)):
        for path in paths:
            with suppress(OSError, ValueError):
                (grants.allow_path if path.is_dir() else grants.allow_file)(str(path), mode)
    # Seatbelt, unlike Landlock, also governs `stat` and the following of links.
    grants.platform_rule("(allow file-read-metadata)")
    apply(grants)
