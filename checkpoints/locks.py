"""One live run a thread. The operating system drops the locks of a dead process."""

import hashlib
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.errors import StorageError, ThreadBusy

_held: set[Hashable] = set()
_held_guard = threading.Lock()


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


def hold_thread(store: Path | Hashable, thread_id: str) -> ExitStack:
    """Hold a thread until the result is closed. `store` is a database file, or any token for a store with none."""
    busy = ThreadBusy(f"Thread {thread_id} is busy: another run is working on it. Wait for that run, or stop it.")
    with ExitStack() as stack:
        with _held_guard:
            if (store, thread_id) in _held:
                raise busy
            _held.add((store, thread_id))
        stack.callback(_held.discard, (store, thread_id))
        try:
            # The short wait outlasts a listing that is only looking whether the thread is live.
            stack.enter_context(exclusively(store if isinstance(store, Path) else None, thread_id, 0.01))
        except Timeout:
            raise busy from None
        return stack.pop_all()


def is_live(database: Path, thread_id: str) -> bool:
    with suppress(Timeout), exclusively(database, thread_id):
        return False
    return True


def remove_lock(database: Path, thread_id: str) -> None:
    # Windows refuses to remove a file that is held; an empty file may stay there.
    with suppress(OSError):
        _lock_file(database, thread_id).unlink()


def _lock_file(database: Path, name: str) -> Path:
    return database.with_name(f"{database.name}-locks") / hashlib.sha256(name.encode()).hexdigest()[:32]
