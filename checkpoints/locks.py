"""One live run a thread. The operating system drops the locks of a dead process."""

import hashlib
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.errors import StorageError, ThreadBusy

# The threads of stores without a file, which only this process can be kept off.
_held: dict[Hashable, ExitStack] = {}


@contextmanager
def exclusively(database: Path | None, name: str, wait_seconds: float = 0) -> Iterator[None]:
    """Hold `name` against every other process that uses `database`; without a file there are none."""
    if database is None:
        yield
        return
    lock = FileLock(_lock_file(database, name), timeout=wait_seconds, mode=0o600, thread_local=False)
    try:
        Path(lock.lock_file).parent.mkdir(mode=0o700, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise
    except OSError as error:
        raise StorageError(
            f"Cannot write beside the database {database}: {error.strerror}. "
            "Its folder may be read-only, or the disk full."
        ) from error
    try:
        yield
    finally:
        lock.release()


def thread_busy(thread_id: str) -> ThreadBusy:
    return ThreadBusy(f"Thread {thread_id} is busy: another run is working on it. Wait for that run, or stop it.")


def hold_thread(store: Path | Hashable, thread_id: str) -> ExitStack:
    """Hold a thread until the result is closed. `store` is a database file, or any token for a store with none."""
    held = ExitStack()
    if isinstance(store, Path):
        try:
            # The short wait outlasts a listing that is only looking whether the thread is live.
            held.enter_context(exclusively(store, thread_id, 0.01))
        except Timeout:
            raise thread_busy(thread_id) from None
    elif _held.setdefault((store, thread_id), held) is held:
        held.callback(_held.pop, (store, thread_id))
    else:
        raise thread_busy(thread_id)
    return held


def is_live(database: Path, thread_id: str) -> bool:
    try:
        # Where no lock can be made, no run can have made one.
        with suppress(StorageError), exclusively(database, thread_id):
            pass
    except Timeout:
        return True
    return False


def remove_lock(database: Path, thread_id: str) -> None:
    # Windows refuses to remove a file that is held; an empty file may stay there.
    with suppress(OSError):
        _lock_file(database, thread_id).unlink()


def _lock_file(database: Path, name: str) -> Path:
    return database.with_name(f"{database.name}-locks") / hashlib.sha256(name.encode()).hexdigest()[:32]
