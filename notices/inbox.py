"""Announces the requests in a SQLite file. What is due is whatever waits and has no record, so there is no queue."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from random import random
from typing import NamedTuple

import ormsgpack

from ..checkpoints.database import Database
from ..checkpoints.locks import hold_thread, remove_lock
from ..checkpoints.records import Key, announced
from ..checkpoints.threads import Thread, Threads, Waiting
from ..common.errors import ThreadBusy
from .delivery import Round
from .services import Service
from .text import Message

_NEW_SECONDS = 5
# Called with the id of each new request of a run, before its pause is stored and so before anyone can announce it.
before_asking: ContextVar[Callable[[str], None]] = ContextVar("pawl_before_asking", default=lambda request_id: None)


class Audience(NamedTuple):
    """Who hears of a thread's requests, and in what words."""

    services: Sequence[Service]
    message_for: Callable[[Waiting], Message]


@dataclass(frozen=True)
class _Records:
    """Plain SQL, since the usual ledger would import LangChain into `pawl requests`."""

    threads: Threads
    thread_id: str

    def has(self, key: Key[float]) -> bool:
        return self.threads.record(self.thread_id, key) is not None

    def add(self, key: Key[float]) -> None:
        # A thread that was deleted meanwhile gets no record.
        query = "INSERT OR IGNORE INTO ledger SELECT ?, id, 'msgpack', ? FROM threads WHERE id = ?"
        self.threads.database.change(query, key.name, ormsgpack.packb(time.time()), self.thread_id)


def announce_waiting(threads: Threads, audience_of: Callable[[Thread], Audience | None], this_round: Round) -> None:
    """New ones first, so that a job which is about to exit gets its own notice out.

    Otherwise in any order, so that a few which a service refuses cannot hold up the rest for good.
    """
    with ExitStack() as stack:
        if path := threads.database.path:
            if not path.exists():
                return
            # The program may close its own connection while a notice is on its way.
            threads = Threads(stack.enter_context(closing(Database(path))))
        for waiting in sorted(
            unannounced(threads), key=lambda each: (time.time() - each.created > _NEW_SECONDS, random())
        ):
            if (audience := audience_of(waiting.thread)) and not this_round.has_given_up(audience.services):
                records = _Records(threads, waiting.thread.id)
                with suppress(ThreadBusy), _holding(records, waiting.request.id):
                    if _is_still_due(records, waiting.request.id):
                        message = audience.message_for(waiting)
                        this_round.announce(waiting.request.id, message, audience.services, records)


def unannounced(threads: Threads) -> list[Waiting]:
    waiting = threads.waiting()
    return [each for each in waiting if not _Records(threads, each.thread.id).has(announced(each.request.id))]


@contextmanager
def asking_in_person(threads: Threads, request_id: str) -> Iterator[None]:
    """No process announces the request during the block, nor after it. If this one dies first, the notice is due."""
    records = _Records(threads, threads.of_request(request_id).id)
    with ExitStack() as stack:
        with suppress(ThreadBusy):
            stack.enter_context(_holding(records, request_id))
        yield
        records.add(announced(request_id))


@contextmanager
def _holding(records: _Records, request_id: str) -> Iterator[None]:
    """Raises `ThreadBusy` if someone else is telling a person of this request."""
    database, key = records.threads.database, announced(request_id)
    with hold_thread(database.place, key.name):
        yield
        if database.path and records.has(key):
            remove_lock(database.path, key.name)


def _is_still_due(records: _Records, request_id: str) -> bool:
    thread = records.threads.by_id(records.thread_id)
    pending = records.threads.pending(thread) if thread else []
    is_waiting = any(each.id == request_id and not each.is_expired for each in pending)
    return is_waiting and not records.has(announced(request_id))
