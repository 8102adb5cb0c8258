"""A thread belongs to a folder, not to its path: folders are renamed, and other folders take their place."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...checkpoints.threads import Thread, Threads
from ...common.errors import UsageError
from ...common.events import notice
from ...tools.files.journal import Journal

_FS_IOC_GETVERSION = 0x80087601


def folder_id(folder: Path) -> str | None:
    """The same after a rename, and different for a new folder. None if there is no such folder."""
    if not folder.is_dir():
        return None
    status = folder.stat()
    # A deleted folder's inode is soon given to another, which its generation or birth time tells apart.
    generation = getattr(status, "st_birthtime", "")
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                generation = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()
            finally:
                os.close(descriptor)
    return f"{status.st_ino}/{generation}"


def is_in_place(thread: Thread) -> bool:
    """Whether the thread's path still leads to the folder that it began in."""
    found = folder_id(Path(thread.workspace or "."))
    return found is not None and thread.folder_id in (None, found)


def latest_in(threads: Threads, folder: Path) -> Thread | None:
    """The folder's latest thread, also from before it was renamed."""
    own_id = folder_id(folder)
    for thread in threads.of_folder(str(folder), own_id):
        # Inode numbers are reused, so an id with no generation is too weak to pick a thread by.
        has_moved_here = thread.folder_id == own_id and not str(own_id).endswith("/") and not is_in_place(thread)
        if has_moved_here or (thread.workspace == str(folder) and is_in_place(thread)):
            return thread
    return None


def located(threads: Threads, thread: Thread, current: Path) -> Thread:
    """The thread, with its workspace updated if that folder was renamed to `current`, the user's working folder."""
    if thread.workspace and not is_in_place(thread):
        if thread.folder_id != folder_id(current):
            what = "is now another folder" if os.path.isdir(thread.workspace) else "is gone"
            raise UsageError(
                f"This thread's workspace, {thread.workspace}, {what}. If it was renamed, run this from its new "
                f"place. To go on in any other folder, run `pawl move {thread.id} FOLDER`."
            )
        notice(f"This thread's folder was {thread.workspace}. It goes on in {current}.")
    elif thread.folder_id or not thread.workspace:
        return thread
    else:
        current = Path(thread.workspace)
    return _move(threads, thread, current)


def move_thread(threads: Threads, thread_id: str, folder: Path) -> Thread:
    from ...checkpoints.locks import hold_thread

    if not (folder := folder.expanduser().resolve()).is_dir():
        raise UsageError(f"The workspace {folder} is not a folder.")
    with hold_thread(threads.database.place, thread_id):
        return _move(threads, threads.get(thread_id), folder)


def _move(threads: Threads, thread: Thread, folder: Path) -> Thread:
    def moved(value: Any) -> Any:
        """A thread's options hold absolute paths of tool files and writable folders, which must move too."""
        if isinstance(value, dict):
            return {moved(key): moved(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(moved, value)]
        is_inside = isinstance(value, str) and thread.workspace and Path(value).is_relative_to(thread.workspace)
        return str(folder / Path(value).relative_to(thread.workspace or "")) if is_inside else value

    with threads.database.transaction():
        threads.set_workspace(thread.id, str(folder), folder_id(folder), moved(thread.options))
        if thread.workspace and thread.workspace != str(folder):
            Journal(threads.database, thread.id).relocate(Path(thread.workspace), folder)
    return threads.get(thread.id)
