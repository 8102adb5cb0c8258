"""Which pause an answer without an interrupt id is for. Agent Chat UI, among others, sends no id.

Such an answer is taken only for a pause that a client has been shown. The reply to such an answer does not count as
showing the next pause: if that reply is lost, the client's retry is byte for byte what its next answer would be.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import orjson
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Interrupt
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..checkpoints import records
from ..checkpoints.ledger import REAL_SAVER, ledger_for
from ..common import compat
from ..common.decider import Interface
from ..common.errors import RefusedAnswer, StorageError
from ..common.sync_async import ASYNC

_SHOWING_ROUTES = re.compile(
    r"/threads/(?!search$)(?P<thread_id>[^/]+)(/state.*|/history|/runs/(.+/)?(wait|stream|join))?"
)
_UNSEEN = (
    "This answer names no pause, and the one that waits has not been read, so it may be a repeat of an earlier answer. "
    "Nothing was changed. Read the thread's state, and key the answer by the id of the interrupt that it is for: "
    '{"resume": {interrupt_id: {"decisions": [...]}}}.'
)


def keys_its_answers(headers: Headers) -> bool:
    """Pawl's page says so. What it reads must not let another client's retry through."""
    return "x-pawl-keyed" in headers


def interface_of(headers: Headers) -> Interface:
    return "page" if keys_its_answers(headers) else "http"


class ShownPauses:
    """Kept in the thread's ledger, so that it outlasts a restart and is the same for every server process."""

    def __init__(self, saver: BaseCheckpointSaver, thread_id: str) -> None:
        self._ledger = ledger_for({"configurable": {"thread_id": thread_id, REAL_SAVER: saver}}, ASYNC)

    async def add(self, interrupt_ids: Iterable[str]) -> None:
        # A full disk must not keep a client from reading. Its answer then needs a key.
        with suppress(StorageError):
            for key in map(records.shown, interrupt_ids):
                if not await self._ledger.get(key):
                    await self._ledger.add(key, True)

    async def key_for(self, waiting: Sequence[Interrupt]) -> str:
        """The id to key an unkeyed answer by, so that it cannot reach a later pause however the thread moves on."""
        if not waiting:
            raise RefusedAnswer("Nothing is waiting for an answer on this thread. It may be answered already.")
        if len(waiting) > 1 or not await self._ledger.get(records.shown(waiting[0].id)):
            raise RefusedAnswer(_UNSEEN)
        return waiting[0].id


class ShowingMiddleware:
    """For a third-party server, whose routes we cannot change: notes each pause in a reply, just before it is sent.

    Whoever takes an unkeyed answer sets `request.state.is_unkeyed`.
    """

    def __init__(self, app: ASGIApp, saver: Callable[[], BaseCheckpointSaver]) -> None:
        self._app, self._saver = app, saver

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope["type"] == "http" and _SHOWING_ROUTES.fullmatch(scope["path"])
        if not route or keys_its_answers(Headers(scope=scope)):
            return await self._app(scope, receive, send)
        state = scope.setdefault("state", {})

        async def noting(message: Message) -> None:
            if not state.get("is_unkeyed") and (ids := [*_interrupt_ids(message.get("body", b""))]):
                await ShownPauses(self._saver(), route["thread_id"]).add(ids)
            await send(message)

        return await self._app(scope, receive, noting)


def _interrupt_ids(chunk: bytes) -> Iterator[str]:
    """Of the pauses in a thread, a state, the newest state of a history, a run's output or a streamed event."""
    for line in chunk.splitlines() if b"interrupt" in chunk else ():
        try:
            data = orjson.loads(line.removeprefix(b"data:"))
        except orjson.JSONDecodeError:
            continue
        match data:
            case {compat.INTERRUPT_KEY: [*pauses]} | {"interrupts": [*pauses]} | [{"interrupts": [*pauses]}, *_]:
                yield from (pause["id"] for pause in pauses)
            case {"interrupts": {**by_task}}:
                yield from (pause["id"] for pauses in by_task.values() for pause in pauses)
