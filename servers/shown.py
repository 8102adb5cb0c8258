"""Which pause an answer without an interrupt id is for. Agent Chat UI, among others, sends no id.

Such an answer is taken only for a pause that a client has been shown. The reply to such an answer does not count as
showing the next pause: if that reply is lost, the client's retry is byte for byte what its next answer would be.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Interrupt
from starlette.datastructures import Headers

from ..checkpoints.ledger import REAL_SAVER, ledger_for
from ..checkpoints.records import Key
from ..common.errors import RefusedAnswer, StorageError
from ..common.sync_async import ASYNC
from .schemas import PauseAnswer

_UNSEEN = (
    "This answer names no pause, and the one that waits has not been read, so it may be a repeat of an earlier answer. "
    "Nothing was changed. Read the thread's state, and key the answer by the id of the interrupt that it is for: "
    '{"resume": {interrupt_id: {"decisions": [...]}}}.'
)


def keys_its_answers(headers: Headers) -> bool:
    """Pawl's page says so. What it reads must not let another client's retry through."""
    return "x-pawl-keyed" in headers


class ShownPauses:
    """Kept in the thread's ledger, so that it outlasts a restart and is the same for every server process."""

    def __init__(self, saver: BaseCheckpointSaver, thread_id: str) -> None:
        self._ledger = ledger_for({"configurable": {"thread_id": thread_id, REAL_SAVER: saver}}, ASYNC)

    async def add(self, pauses: Sequence[Interrupt]) -> None:
        # A full disk must not keep a client from reading. Its answer then needs a key.
        with suppress(StorageError):
            for pause in pauses:
                if not await self._ledger.get(_shown(pause)):
                    await self._ledger.add(_shown(pause), True)

    async def keyed(self, answer: PauseAnswer, waiting: Sequence[Interrupt]) -> PauseAnswer:
        """The answer with the id of its pause, so that it cannot reach a later one however the thread moves on."""
        if answer.interrupt_id:
            return answer
        if not waiting:
            raise RefusedAnswer("Nothing is waiting for an answer on this thread. It may be answered already.")
        if len(waiting) > 1 or not await self._ledger.get(_shown(waiting[0])):
            raise RefusedAnswer(_UNSEEN)
        return replace(answer, interrupt_id=waiting[0].id)


def _shown(pause: Interrupt) -> Key[bool]:
    return Key(f"shown/{pause.id}")
