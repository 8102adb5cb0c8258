"""The data folder, and what is kept where."""

import os
from contextlib import closing
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from ...checkpoints.database import Database
from ...checkpoints.threads import Threads
from ...common.errors import StorageError

THREADS_FILE, MEMORY_FILE = "threads.db", "memory.db"


def data_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """The folder, made if need be, and private to the user."""
    folder = Path(given or os.environ.get("PAWL_HOME") or user_data_path("pawl")).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (mode := folder.stat().st_mode) & 0o077:
            folder.chmod(mode & 0o700)
    except OSError as error:
        raise StorageError(
            f"The data folder {folder} cannot be used: {error.strerror}. Fix that, or set PAWL_HOME to another."
        ) from error
    return folder


def user_settings_file(home: Path) -> Path:
    """In the data folder if there is one there, so that `PAWL_HOME` can hold a whole set-up."""
    beside_data = home / "pawl.toml"
    return beside_data if beside_data.exists() else user_config_path("pawl") / "pawl.toml"


def protected_folders(home: Path) -> tuple[Path, ...]:
    """Pawl's data and settings folders. No tool may touch them without asking."""
    return home, user_settings_file(home).parent.resolve()


def stored_threads(home: Path) -> Threads:
    return Threads(Database(home / THREADS_FILE))


def delete_thread(home: Path, threads: Threads, thread_id: str) -> None:
    from ...checkpoints.runs import RUNS_FILE, RunStore
    from ...tools.shell.jobs import forget_jobs

    threads.delete(thread_id)
    forget_jobs(home, thread_id)
    if (home / RUNS_FILE).exists():
        with closing(RunStore(home)) as run_store:
            run_store.forget(thread_id)
