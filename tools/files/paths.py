"""Where a path leads, and what to tell the model when it leads to no usable file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...common.text import NotText
from ..traits import NothingDone


def locate(workspace: Path, path: str) -> Path:
    """The absolute path, with `~` expanded and links resolved."""
    try:
        target = os.path.realpath(workspace / os.path.expanduser(path))
    except (OSError, ValueError) as error:
        raise NothingDone(f"{path!r} is not a valid path. Check it for stray characters.") from error
    # At a loop of links realpath gives up, and leaves any later link unresolved.
    if os.path.realpath(target) != target:
        raise NothingDone(f"{path} goes through a loop of links. Give the file's own path.")
    return Path(target)


def regular_file(target: Path) -> os.stat_result:
    """The file's status. Check this before opening anything: a pipe or a device may block for ever."""
    status = target.stat()
    if stat.S_ISDIR(status.st_mode):
        raise NothingDone(f"{target} is a folder. Give the path of a file.")
    if not stat.S_ISREG(status.st_mode):
        raise NothingDone(f"{target} is a pipe, socket or device. Give the path of a regular file.")
    return status


@contextmanager
def explaining_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except NotText as error:
        raise NothingDone(f"{target}: {error}") from error
    except OSError as error:
        raise NothingDone(f"{target}: {error.strerror or error}. Check the path, or use another.") from error
