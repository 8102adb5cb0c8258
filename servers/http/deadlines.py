"""Declines each request when its deadline passes, whichever process asked it. Also retries notices."""

import asyncio
import logging
import time
from math import inf

from fastapi import HTTPException

from ...checkpoints.runs import RunRecord
from ...common.errors import PawlError
from ...common.sync_async import ASYNC
from .supervisor import Supervisor

_TICK_SECONDS, _LONGEST_DELAY = 0.5, 600
# The first changes when another connection writes, the second when this one does.
_VERSION = "SELECT data_version, total_changes() FROM pragma_data_version"
_log = logging.getLogger(__name__)


class Deadlines:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._threads = supervisor, supervisor.threads
        self._version: object = None
        # By thread id: its earliest deadline, and after a try, when the next is due and how long that wait is.
        self._deadlines: dict[str, float] = {}
        self._retries: dict[str, tuple[float, float]] = {}

    async def keep(self) -> None:
        """Runs until it is cancelled. While nothing is written or due, a tick reads no thread."""
        while True:
            try:
                if (version := self._threads.database.rows(_VERSION)) != self._version:
                    self._deadlines, self._version = await ASYNC.offload(self._read), version
                await self._decline_due()
                self._supervisor.agent.retry_notices()
            except PawlError as error:
                _log.warning("Cannot read the requests that wait: %s", error)
                await asyncio.sleep(60)
            await asyncio.sleep(_TICK_SECONDS)

    def _read(self) -> dict[str, float]:
        deadlines: dict[str, float] = {}
        # In this order, a request that expires between the two reads is not missed.
        for each in [*self._threads.waiting(), *self._threads.waiting(expired=True)]:
            # A thread with no workspace belongs to a program's own graph, which only that program can run.
            if each.request.deadline and each.thread.workspace and each.thread.status == "waiting":
                deadlines[each.thread.id] = min(each.request.deadline, deadlines.get(each.thread.id, inf))
        return deadlines

    async def _decline_due(self) -> None:
        now = time.time()
        due = [thread_id for thread_id, deadline in self._deadlines.items() if deadline <= now]
        self._retries = {thread_id: self._retries.get(thread_id, (now, _TICK_SECONDS)) for thread_id in due}
        ready = [each for each in due if self._retries[each][0] <= now and each not in self._supervisor.live]
        await asyncio.gather(*map(self._decline, ready[: self._supervisor.room]))

    async def _decline(self, thread_id: str) -> None:
        delay = min(2 * self._retries[thread_id][1], _LONGEST_DELAY)
        self._retries[thread_id] = (time.time() + delay, delay)
        try:
            await self._supervisor.start(RunRecord(thread_id, ["values"], {}), None, shows_pause=False)
        except HTTPException:
            # The server is full or stopping, which is no fault of this thread.
            del self._retries[thread_id]
        except Exception as error:
            _log.warning("Cannot decline the expired request of thread %s yet: %s", thread_id, error)
