"""Notices for `create_agent`, on any checkpointer."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Interrupt

from ..checkpoints.ledger import REAL_SAVER, Ledger, ledger_for
from ..checkpoints.records import Key, Request, announced
from ..checkpoints.saver import SqliteCheckpointer
from ..checkpoints.threads import Threads
from ..common.errors import UsageError
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from ..policy.redaction.masking import mask_secrets
from ..policy.redaction.own_secrets import own_secrets
from .delivery import Announcer, Round
from .inbox import Audience, announce_waiting
from .services import addresses_in, services_at
from .text import Message, message_for

T = TypeVar("T")
_HOW_TO_ANSWER = "To answer, resume this thread in the program that runs it."
_SECONDS_FOR_SAVER = 2


@dataclass
class _Paused:
    """A thread on someone else's saver. The program may have closed that by now, which must not cost the notice."""

    saver: BaseCheckpointSaver
    thread_id: str
    requests: list[Request]
    # An async saver works only on the loop of its run.
    loop: asyncio.AbstractEventLoop | None
    added: set[str] = field(default_factory=set)

    def has(self, key: Key[float]) -> bool:
        return key.name in self.added or self._ask(lambda ledger: ledger.get(key)) is not None

    def add(self, key: Key[float]) -> None:
        self.added.add(key.name)
        self._ask(lambda ledger: ledger.add(key, time.time()))

    def _ask(self, step: Callable[[Ledger], Coroutine[Any, Any, T]]) -> T | None:
        loop = self.loop if self.loop and self.loop.is_running() else None
        where = {"thread_id": self.thread_id, REAL_SAVER: self.saver}
        with suppress(Exception):
            work = step(ledger_for({"configurable": where}, ASYNC if loop else BLOCKING))
            return asyncio.run_coroutine_threadsafe(work, loop).result(_SECONDS_FOR_SAVER) if loop else run_sync(work)
        return None


class AfterRunNotices:
    """The graph's `after_run`."""

    def __init__(self, notify: str | Sequence[str]) -> None:
        try:
            addresses = addresses_in(notify)
        except ValueError as error:
            raise UsageError(f"notify must be {error}.") from None
        self._services, self._secrets = services_at(addresses), own_secrets(addresses)
        self._announcer = Announcer(self._announce_due)
        # Both are taken by the next round. Only our own saver can list what waits; for others we remember it.
        self._inboxes: set[Threads] = set()
        self._paused: dict[tuple[int, str], _Paused] = {}

    def __call__(self, saver: BaseCheckpointSaver, thread_id: str, pauses: Sequence[Interrupt]) -> None:
        if isinstance(saver, SqliteCheckpointer):
            self._inboxes.add(saver.threads)
        elif requests := [*_requests_in(pauses)]:
            self._paused[id(saver), thread_id] = _Paused(saver, thread_id, requests, _running_loop())
        else:
            self._paused.pop((id(saver), thread_id), None)
        if self._inboxes or self._paused:
            self._announcer.start()

    def _announce_due(self, this_round: Round) -> None:
        audience = Audience(self._services, lambda waiting: self._message(waiting.request, waiting.thread.id))
        while self._inboxes:
            announce_waiting(self._inboxes.pop(), lambda _: audience, this_round)
        for place, paused in reversed([*self._paused.items()]):
            if this_round.has_given_up(self._services):
                return
            sent = [
                this_round.announce(each.id, self._message(each, paused.thread_id), self._services, paused)
                for each in paused.requests
                if not each.is_expired and not paused.has(announced(each.id))
            ]
            if all(sent) and self._paused.get(place) is paused:
                self._paused.pop(place, None)

    def _message(self, request: Request, thread_id: str) -> Message:
        return message_for(
            request, f"Thread {thread_id}", _HOW_TO_ANSWER, lambda text: mask_secrets(text, self._secrets)
        )


def _requests_in(pauses: Sequence[Interrupt]) -> Iterator[Request]:
    """A tool's own `interrupt()` holds no requests."""
    for pause in pauses:
        for at, action in enumerate(pause.value.get("action_requests", ()) if isinstance(pause.value, dict) else ()):
            yield Request(
                id=f"{pause.id}-{at}",
                call_id="",
                tool=action.get("name", ""),
                args=action.get("args", {}),
                description=action.get("description", ""),
                kind=action.get("kind", "approval"),
                deadline=datetime.fromisoformat(action["deadline"]).timestamp() if "deadline" in action else None,
            )


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None
