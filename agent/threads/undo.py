"""Undo: put back the files that a task's file tools changed, and tell the model."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig

from ...checkpoints.database import Database
from ...checkpoints.locks import hold_thread
from ...checkpoints.records import STOPPED
from ...checkpoints.saver import SqliteCheckpointer
from ...checkpoints.threads import Thread
from ...common.errors import PawlError, UsageError
from ...common.text import well_formed
from ...nodes.state import note
from ...tools.files.changes import current_fingerprint
from ...tools.files.journal import Journal, JournalEntry
from ...tools.files.saving import changing_files, save
from .side_effects import UNDO_NOTE, SideEffect, latest_side_effects
from .workspaces import located

_NAMED_FILES = 50


@dataclass(frozen=True)
class Undone:
    """Files are given by absolute path. All lists are empty if there was nothing to undo."""

    thread_id: str
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    # The task's other calls that ran. Whatever they changed stays.
    not_covered: list[SideEffect] = field(default_factory=list)


@dataclass(frozen=True)
class _File:
    path: Path
    # The journal's number for the first of `changes`.
    number: int
    changes: list[JournalEntry]

    def fingerprint(self) -> str | None:
        return current_fingerprint(self.path, Path(os.fsdecode(self.changes[0].path)))


def undo_last_task(saver: SqliteCheckpointer, thread: Thread, current: Path | None = None) -> Undone:
    """Undo the latest task that changed anything. It never goes further back, so it is safe to run again."""
    with hold_thread(saver.database.place, thread.id), changing_files(saver.database):
        located(saver.threads, thread, current or Path.cwd().resolve())
        journal = Journal(saver.database, thread.id)
        files = _last_changed(journal.entries())
        files_task = files[0].changes[0].task if files else None
        task, not_covered = latest_side_effects(saver.threads, thread.id, back_to=files_task)
        undone = Undone(thread.id, not_covered=not_covered)
        if not files or task != files_task:
            return undone
        # Skip files that are already as they were: an interrupted undo restored them, or the change never happened.
        to_restore = [file for file in files if file.fingerprint() != file.changes[0].before]
        _refuse_unless_safe(to_restore)
        for file in to_restore:
            _restore(file, journal.original(file.number), saver.database)
        folders = {folder for file in files for change in file.changes for folder in change.new_folders}
        for folder in sorted(folders, reverse=True):
            if os.path.realpath(folder) == folder:
                with suppress(OSError):  # One that holds anything else stays.
                    os.rmdir(folder)
        for file in files:
            (undone.removed if file.changes[0].mode is None else undone.restored).append(str(file.path))
        _tell_model(saver, undone)
        journal.clear()
        return undone


def _last_changed(entries: dict[int, JournalEntry]) -> list[_File]:
    files: dict[bytes, _File] = {}
    last = max(entries, default=0)
    for number, entry in entries.items():
        if entry.task == entries[last].task:
            path = entry.moved_to or entry.path
            files.setdefault(path, _File(Path(os.fsdecode(path)), number, [])).changes.append(entry)
    return sorted(files.values(), key=lambda file: file.path)


def _is_ours(file: _File) -> bool:
    """Whether only the file tools have changed it, both during the task and since."""
    # A crash may have come between journalling a change and making it, so accept the content from before or after.
    possible = {file.changes[0].before}
    for change in file.changes:
        if change.before not in possible:
            return False
        possible = {change.before, change.after}
    return file.fingerprint() in possible


def _refuse_unless_safe(files: list[_File]) -> None:
    if changed := [str(file.path) for file in files if not _is_ours(file)]:
        raise UsageError(
            f"Nothing was undone: it would lose changes that you, a command or another thread made to "
            f"{_some_of(changed)}. Take those changes back first, as by undoing that thread."
        )
    if locked := sorted({str(place) for file in files if not os.access(place := _written_to(file), os.W_OK)}):
        raise UsageError(f"Nothing was undone: {_some_of(locked)} cannot be written. Fix that, and undo again.")


def _written_to(file: _File) -> Path:
    """What must be writable to restore the file."""
    return file.path.parent if file.changes[0].mode is None else file.path


def _restore(file: _File, original: bytes | None, database: Database) -> None:
    try:
        if original is None:
            file.path.unlink()
        else:
            save(file.path, original, database)
    except OSError as error:
        raise PawlError(f"Cannot restore {file.path}: {error.strerror}. Fix that, and undo again to finish.") from error


def _some_of(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED_FILES} more" if len(paths) > _NAMED_FILES else ""
    return well_formed(", ".join(paths[:_NAMED_FILES])) + more


def _tell_model(saver: SqliteCheckpointer, undone: Undone) -> None:
    outcomes = {"Back as they were": undone.restored, "Removed": undone.removed}
    lists = "".join(f" {outcome}: {_some_of(paths)}." for outcome, paths in outcomes.items() if paths)
    if undone.not_covered:
        lists += " What your commands and other tools did was not undone."
    message = note(UNDO_NOTE, f"The user undid your latest file changes.{lists} Do not redo them unless asked.")
    history = saver.threads.messages(undone.thread_id)
    if history and history[-1].content == message.content:
        return  # Told already, by an undo that was cut short.
    # A thread that stopped at its limit is known by the mark on its last message.
    if history and STOPPED in history[-1].response_metadata:
        message.response_metadata[STOPPED] = history[-1].response_metadata[STOPPED]
    _append(saver, undone.thread_id, message)


def _append(saver: SqliteCheckpointer, thread_id: str, message: HumanMessage) -> None:
    """Add to the history without a new checkpoint, which would drop pending requests and half-finished steps."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    latest = saver.get_tuple(config)
    if latest and latest.parent_config and "messages" not in latest.checkpoint["channel_values"]:
        # The history is rebuilt by replaying stored writes in the order of their task paths. "~~" sorts last.
        saver.put_writes(latest.parent_config, [("messages", [message])], str(message.id), "~~undo")
        return
    from ..spec import modelless_graph

    # This checkpoint holds the whole history, so nothing is replayed. `resume` asks any pending request again.
    status = saver.threads.get(thread_id).status
    has_ended = status in ("done", "limit")
    modelless_graph(saver).update_state(config, {"messages": [message]}, as_node="model" if has_ended else "tools")
    saver.threads.set_status(thread_id, "interrupted" if status == "waiting" else status)
