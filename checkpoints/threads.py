"""The index of threads, and what can be read about one without starting LangGraph."""

import json
import os
import re
import time
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar
from uuid import uuid4

from ..common.compat import REMOVE_ALL
from ..common.errors import RefusedAnswer, StorageError, UsageError
from ..common.text import moment, well_formed
from . import records
from .database import Database
from .packing import expanded, unpack
from .records import NOTE, Key, Request, Resolution, StoppedAnswer
from .replay import replay_of
from .transcript import merge, text_of

T = TypeVar("T")
# A live run's thread is stored as interrupted, which is what it is if the process dies.
Status = Literal["done", "waiting", "limit", "failed", "interrupted"]

MAX_NAME_LENGTH = 200
# A word that begins like a thread id is never taken for the name of a new thread.
_LOOKS_LIKE_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f-]*|(?=.*[a-f])[0-9a-f]{8,32}", re.IGNORECASE)
_SHORTEST_PREFIX_BESIDE_NAMES = 4
_SHORT_ID_CHARS = 8
# Of a longer message, such as a piped file, only the start is searched.
_SEARCHED_CHARS = 50_000
_SEARCHED_WORDS = 16
_FIRST_FEW = 200
_WAITING_FIRST = "status = 'waiting' DESC, "


class TaskOptions(TypedDict, total=False):
    """What a thread remembers of its task, so that anyone can take it up."""

    # The settings that were given for it; and those of the task before, with `updated` as it stood when that ended.
    given: dict[str, Any]
    earlier: tuple[float, dict[str, Any]] | None
    # The rules that answers of "always" have added.
    always: list[str]
    # The fingerprints of its tool files, by path.
    tool_files: dict[str, str]
    last_used: dict[str, str | None] | None
    # How it treats personal data, wherever that was set. Another process may announce its requests.
    pii: str
    # The run of `pawl serve` that had the thread last. Whoever takes it next leaves this out.
    served_run: str


class Thread(NamedTuple):
    id: str
    name: str | None
    title: str
    workspace: str | None
    options: TaskOptions
    status: Status
    # The LangGraph task that waits for an answer; or that was answered last, while the thread is unfinished.
    pause: str | None
    created: float
    updated: float
    # Tells the workspace from another folder at the same path.
    folder_id: str | None


class Waiting(NamedTuple):
    """A request in the inbox."""

    request: Request
    thread: Thread

    @property
    def created(self) -> float:
        # A request from 0.1.0 has no time of its own.
        return self.request.created or self.thread.updated

    def as_json(self) -> dict[str, object]:
        return self.request.as_json() | {"thread_id": self.thread.id, "created": moment(self.created)}


_COLUMNS = ", ".join(Thread._fields)


class Threads:
    def __init__(self, database: Database) -> None:
        self.database = database
        database.connection.create_function("folded", 1, _folded, deterministic=True)

    def recent(self, limit: int = -1, *, waiting_first: bool = False) -> list[Thread]:
        return self._select(f"ORDER BY {_WAITING_FIRST if waiting_first else ''}updated DESC LIMIT ?", limit)

    def in_order(self, field: str, *, descending: bool) -> Iterator[Thread]:
        """The first few are read apart, since a page that polls wants no more."""
        order = f"ORDER BY {Thread._fields.index(field) + 1} {'DESC' if descending else 'ASC'}, updated DESC, id"
        yield from self._select(f"{order} LIMIT ?", _FIRST_FEW)
        yield from self._select(f"{order} LIMIT -1 OFFSET ?", _FIRST_FEW)

    def of_folder(self, workspace: str, folder_id: str | None) -> list[Thread]:
        """Those with either that path or that id, newest first."""
        return self._select(
            "WHERE workspace = ? OR folder_id = ? ORDER BY updated DESC", os.fsencode(workspace), folder_id
        )

    def search(self, text: str, limit: int = -1) -> list[Thread]:
        """Those with every word of `text` in their name, title or what was said; waiting ones first, then the newest.

        A word is any run of characters, with no operators, so Chinese needs no spaces.
        """
        words = list(dict.fromkeys(_folded(text).split()))[:_SEARCHED_WORDS]
        has_word = (
            " AND (id IN (SELECT thread_id FROM said WHERE instr(text, ?{0}))"
            " OR instr(folded(title || ' ' || coalesce(name, '')), ?{0}))"
        )
        conditions = "".join(has_word.format(number) for number, _ in enumerate(words, 2))
        return self._select(f"WHERE true{conditions} ORDER BY {_WAITING_FIRST}updated DESC LIMIT ?1", limit, *words)

    def add_said(self, thread_id: str, write: Any) -> None:
        """Make searchable what the user and the model say in a write of messages."""
        for message in write if isinstance(write, list) else [write]:
            is_speech = getattr(message, "type", None) in ("human", "ai")
            if is_speech and NOTE not in message.response_metadata and (text := text_of(message)):
                self.database.change("INSERT INTO said VALUES (?, ?)", thread_id, _folded(text[:_SEARCHED_CHARS]))

    def short_ids(self, threads: list[Thread]) -> list[str]:
        """For each thread, a short prefix of its id that means no other thread."""
        rows = self.database.rows("SELECT id FROM threads UNION SELECT name FROM threads WHERE name NOT NULL")
        known = sorted(str(word) for (word,) in rows)
        return [_short_id(thread.id, known) for thread in threads]

    def get(self, reference: str) -> Thread:
        """The thread with this id, name or unambiguous id prefix."""
        if thread := self._find(well_formed(reference), shortest_prefix=1):
            return thread
        raise UsageError(f"There is no thread {reference!r}. `pawl threads` lists them.")

    def by_id(self, thread_id: str) -> Thread | None:
        return next(iter(self._select("WHERE id = ?", well_formed(thread_id))), None)

    def get_unless_new(self, reference: str) -> Thread | None:
        """As `get`, but None for a word that can name a new thread."""
        if _LOOKS_LIKE_ID.fullmatch(reference):
            return self.get(reference)
        if not reference.strip() or len(reference) > MAX_NAME_LENGTH or not reference.isprintable():
            raise UsageError(f"A thread's name must have 1 to {MAX_NAME_LENGTH} printable characters.")
        return self._find(reference, _SHORTEST_PREFIX_BESIDE_NAMES)

    def create(
        self, workspace: str | None, name: str | None = None, thread_id: str | None = None, folder_id: str | None = None
    ) -> Thread:
        """A new thread; or the one of that name or id, if there is one."""
        thread_id, now = thread_id or str(uuid4()), time.time()
        query = (
            "INSERT OR IGNORE INTO threads (id, name, workspace, created, updated, folder_id) VALUES (?, ?, ?, ?, ?, ?)"
        )
        # As bytes, since a folder's name need not be valid text.
        self.database.rows(query, thread_id, name, workspace and os.fsencode(workspace), now, now, folder_id)
        return self.get(name or thread_id)

    def begin_task(self, thread_id: str, title: str, options: TaskOptions) -> None:
        query = "UPDATE threads SET options = ?, title = coalesce(nullif(title, ''), ?) WHERE id = ?"
        self.database.rows(query, json.dumps(options), title, thread_id)

    def set_workspace(self, thread_id: str, workspace: str, folder_id: str | None, options: TaskOptions) -> None:
        query = "UPDATE threads SET workspace = ?, folder_id = ?, options = ? WHERE id = ?"
        self.database.rows(query, os.fsencode(workspace), folder_id, json.dumps(options), thread_id)

    def rename(self, thread_id: str, title: str) -> None:
        if not 0 < len(title := " ".join(well_formed(title).split())) <= MAX_NAME_LENGTH:
            raise UsageError(f"A title must have 1 to {MAX_NAME_LENGTH} characters.")
        self.set_title(thread_id, title)

    def set_title(self, thread_id: str, title: str) -> None:
        self.database.rows("UPDATE threads SET title = ? WHERE id = ?", title, thread_id)

    def set_status(self, thread_id: str, status: Status, pause: str | None = None) -> None:
        self.database.rows(
            "INSERT INTO threads (id, status, pause, created, updated) VALUES (?1, ?2, ?3, ?4, ?4) "
            "ON CONFLICT (id) DO UPDATE SET status = ?2, updated = ?4, "
            "pause = CASE WHEN ?2 IN ('interrupted', 'failed') AND status != 'waiting' THEN pause ELSE ?3 END",
            *(thread_id, status, pause, time.time()),
        )

    def set_waiting(self, thread_id: str, task_id: str) -> None:
        """A sub-agent's pause reaches us again as that of each task around it, which holds no requests."""
        row = self.by_id(thread_id)
        is_passed_on = row and row.status == "waiting" and not self.record(thread_id, records.pause(task_id))
        self.set_status(thread_id, "waiting", row.pause if row and is_passed_on else task_id)

    def set_answered(self, thread_id: str, task_id: str) -> None:
        query = "UPDATE threads SET status = 'interrupted', updated = ? WHERE id = ? AND pause = ?"
        self.database.rows(query, time.time(), thread_id, task_id)

    def interrupt_id(self, thread_id: str) -> str | None:
        """LangGraph's id for the thread's pause, if that is a sub-agent's."""
        row = self.by_id(thread_id)
        return (
            self.record(thread_id, records.interrupt_id(row.pause))
            if row and row.pause and row.status == "waiting"
            else None
        )

    def delete(self, *thread_ids: str) -> None:
        """Remove every trace of these threads. Refused for one that runs."""
        from .locks import hold_thread

        with self.deleting(many=len(thread_ids) > 1) as delete:
            for thread_id in thread_ids:
                with hold_thread(self.database.place, thread_id):
                    delete(thread_id)

    @contextmanager
    def deleting(self, *, many: bool) -> Iterator[Callable[[str], None]]:
        """Gives a function that deletes a thread which the caller holds. The file is scrubbed once, at the end."""
        from .locks import remove_lock

        deleted: list[str] = []

        def delete(thread_id: str) -> None:
            with self.database.transaction() as connection:
                connection.execute("DELETE FROM threads WHERE id = ?", (thread_id,))
                for table in ("checkpoints", "writes", "ledger", "said", "spans"):
                    connection.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
            deleted.append(thread_id)
            if self.database.path:
                remove_lock(self.database.path, thread_id)

        # These tables have no index by thread, so each of many threads would cost a full scan.
        unindexed = ("ledger", "said") if many else ()
        try:
            for table in unindexed:
                self.database.rows(f"CREATE INDEX IF NOT EXISTS pruning_{table} ON {table} (thread_id)")
            yield delete
        finally:
            for table in unindexed:
                self.database.rows(f"DROP INDEX IF EXISTS pruning_{table}")
            try:
                if deleted:
                    self.database.scrub()
            except StorageError as error:
                what = f"{len(deleted):,} threads are deleted, but their" if many else "The thread is deleted, but its"
                raise StorageError(f"{what} bytes stay until the next delete. {error}") from error

    def pending(self, thread: Thread) -> list[Request]:
        """The requests that wait for a person."""
        review = thread.status == "waiting" and thread.pause and self.record(thread.id, records.pause(thread.pause))
        return review.requests if review else []

    def waiting(self, *, expired: bool = False) -> list[Waiting]:
        """The requests of all threads that can still be answered, oldest first; or else those past their deadline.

        The first kind include those that were put off, and are asked again once the approved calls have run.
        """
        query = (
            f"SELECT type, value, {_COLUMNS} FROM threads "
            "CROSS JOIN ledger ON key = ? || pause AND thread_id = id WHERE pause NOT NULL"
        )
        rows = self.database.rows(query, (pauses := records.pause("")).name)
        reviews = self._loaded(pauses, [row[:2] for row in rows])
        with self.database.decoding():
            threads = [_thread(*row[2:]) for row in rows]
        found = (
            Waiting(each, thread)
            for thread, review in zip(threads, reviews, strict=True)
            for each in review.requests
            if thread.status == "waiting" or not (expired or self.record(thread.id, records.resolution(each.id, 0)))
        )
        return sorted((each for each in found if each.request.is_expired == expired), key=attrgetter("created"))

    def resolutions(self, thread_id: str) -> list[Resolution]:
        return sorted(self.records(thread_id, records.resolution()), key=attrgetter("time"))

    def stopped_answers(self, thread_id: str) -> list[StoppedAnswer]:
        return sorted(self.records(thread_id, records.stopped_answer()), key=attrgetter("time"))

    def of_request(self, request_id: str) -> Thread:
        request_id = well_formed(request_id)
        if rows := self.database.rows("SELECT thread_id FROM ledger WHERE key = ?", records.request(request_id).name):
            return self.get(rows[0][0])
        way_out = "`pawl requests` lists those that wait."
        with suppress(UsageError):
            if waiting := ", ".join(request.id for request in self.pending(self.get(request_id))):
                way_out = f"That is a thread, which waits on {waiting}."
        raise RefusedAnswer(f"There is no request {request_id!r}. {way_out}")

    def record(self, thread_id: str, key: Key[T]) -> T | None:
        """One record of the thread's ledger. Messages in it are plain objects, so that LangChain is not imported."""
        query = "SELECT type, value FROM ledger WHERE key = ? AND thread_id = ?"
        return next(iter(self._loaded(key, self.database.rows(query, key.name, thread_id))), None)

    def records(self, thread_id: str, prefix: Key[T]) -> list[T]:
        query = "SELECT type, value FROM ledger WHERE key >= ?1 AND key < ?1 || '~' AND thread_id = ?2"
        return self._loaded(prefix, self.database.rows(query, prefix.name, thread_id))

    def _loaded(self, key: Key[T], rows: list[tuple]) -> list[T]:
        with self.database.decoding():
            return [key.load(unpack(expanded(*row)[1])) for row in rows]

    def copy_records(self, source_id: str, target_id: str, prefixes: Sequence[Key[Any]]) -> None:
        query = (
            "INSERT OR IGNORE INTO ledger SELECT key, ?1, type, value FROM ledger "
            "WHERE key >= ?2 AND key < ?2 || '~' AND thread_id = ?3"
        )
        with self.database.transaction() as connection:
            connection.executemany(query, [(target_id, prefix.name, source_id) for prefix in prefixes])

    def messages(self, thread_id: str) -> list[Any]:
        """The thread's history, with the attributes of LangChain's messages."""
        replay = replay_of(self.database, thread_id, "messages")
        with self.database.decoding():
            start = unpack(replay.snapshot)["channel_values"]["messages"] if replay.snapshot else []
            return merge(start, (message for *_, write in replay.writes for message in _as_messages(unpack(write))))

    def _find(self, reference: str, shortest_prefix: int) -> Thread | None:
        if exact := self._select("WHERE id = ?1 OR name = ?1", reference):
            return exact[0]
        if len(reference) < shortest_prefix:
            return None
        found = self._select("WHERE id >= ?1 AND id < ?1 || '~' LIMIT 4", reference.lower())
        if len(found) > 1:
            ids = ", ".join(thread.id for thread in found)
            raise UsageError(f"Several thread ids begin with {reference!r} ({ids}). Type more of it.")
        return found[0] if found else None

    def _select(self, clauses: str, *parameters: object) -> list[Thread]:
        rows = self.database.rows(f"SELECT {_COLUMNS} FROM threads {clauses}", *parameters)
        with self.database.decoding():
            return [_thread(*row) for row in rows]


def _thread(id: str, name: str | None, title: str, workspace: bytes | None, options: str, *rest: Any) -> Thread:
    return Thread(id, name, title, os.fsdecode(workspace) if workspace else None, json.loads(options), *rest)


def _folded(text: str) -> bytes:
    """Without differences of case or width."""
    return unicodedata.normalize("NFKC", text).casefold().encode(errors="replace")


def _short_id(thread_id: str, known: list[str]) -> str:
    if not (_LOOKS_LIKE_ID.fullmatch(thread_id) and thread_id == thread_id.lower()):
        return thread_id
    at = bisect_left(known, thread_id)
    length = _SHORT_ID_CHARS
    for neighbour in (*known[max(at - 1, 0) : at], *known[at + 1 : at + 2]):
        while length < len(thread_id) and neighbour.startswith(thread_id[:length]):
            length += 1
    return thread_id[:length]


def _as_messages(write: Any) -> list[Any]:
    if isinstance(write, dict) and "value" in write:
        # An `Overwrite`.
        return [SimpleNamespace(type="remove", id=REMOVE_ALL), *_as_messages(write["value"])]
    listed = write if isinstance(write, list) else [write]
    return [message if isinstance(message, SimpleNamespace) else _from_shorthand(message) for message in listed]


def _from_shorthand(message: Any) -> Any:
    """A tuple or dict that a program gave to `update_state`. Pawl itself never stores one."""
    from langchain_core.messages import convert_to_messages

    return convert_to_messages([message])[0]
