"""Sends notices in the background. One is recorded only after it was sent, so a kill or a failure loses none."""

import atexit
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Protocol

from ..checkpoints.records import Key, announced
from ..common.errors import PawlError
from ..common.sync_async import in_thread
from .services import Service
from .text import Message

SECONDS_AT_EXIT = 8
# A round gives up on a service after failures that took this long in all. Each counts as a second at least.
_SECONDS_OF_FAILURE = 3
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 60
# What retries may use, since a round reads every waiting request.
_SHARE_OF_A_CORE = 0.05

_log = logging.getLogger("pawl")
_under_way: set[Future[None]] = set()


class Records(Protocol):
    """The ledger of one thread."""

    def has(self, key: Key[float]) -> bool: ...
    def add(self, key: Key[float]) -> None: ...


class Round:
    """One try at all that is due."""

    def __init__(self) -> None:
        self.failing: defaultdict[Service, float] = defaultdict(float)

    def has_given_up(self, services: Iterable[Service]) -> bool:
        return all(self.failing.get(each, 0) >= _SECONDS_OF_FAILURE for each in services)

    def announce(self, request_id: str, message: Message, services: Sequence[Service], records: Records) -> bool:
        """Tell each service that has not been told, all at once, so that a dead one delays no other."""

        def tell(service: Service) -> bool:
            if records.has(key := announced(request_id, service.id)):
                return True
            if self.has_given_up([service]):
                return False
            start = time.monotonic()
            if is_sent := service.send(message):
                records.add(key)
            else:
                self.failing[service] += max(time.monotonic() - start, 1)
            return is_sent

        sending = [in_thread(tell, service) for service in services]
        wait(sending)
        if is_announced := all(each.result() for each in sending):
            records.add(announced(request_id))
        return is_announced


class Announcer:
    """Runs `announce_due` in a thread, one round at a time. No method blocks."""

    def __init__(self, announce_due: Callable[[Round], None]) -> None:
        self._announce_due = announce_due
        self._lock = threading.Lock()
        self._is_running = self._is_wanted = False
        self._pause, self._next_retry = _FIRST_PAUSE_SECONDS, 0.0
        self._problems: set[str] = set()

    def start(self) -> None:
        """A request may have begun to wait."""
        with self._lock:
            self._is_wanted = True
            if not self._is_running:
                self._is_running = True
                _under_way.add(work := in_thread(self._work))
                work.add_done_callback(_under_way.discard)
                atexit.unregister(finish_sending)
                atexit.register(finish_sending)

    def retry(self) -> None:
        """For a loop, which may call it as often as it likes: the pause between rounds grows while they fail."""
        if not self._is_running and time.monotonic() >= self._next_retry:
            self.start()

    def _work(self) -> None:
        while self._takes_turn():
            start = time.thread_time()
            problems = self._problems_of_round()
            for problem in sorted(problems - self._problems):
                _log.warning("A notice was not sent, and will be tried again later. %s", problem)
            self._problems = problems
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS) if problems else _FIRST_PAUSE_SECONDS
            rest = min((time.thread_time() - start) / _SHARE_OF_A_CORE, _LONGEST_PAUSE_SECONDS)
            self._next_retry = time.monotonic() + max(self._pause, rest)

    def _takes_turn(self) -> bool:
        with self._lock:
            self._is_running, self._is_wanted = self._is_wanted, False
            return self._is_running

    def _problems_of_round(self) -> set[str]:
        this_round = Round()
        try:
            self._announce_due(this_round)
        except Exception as error:
            # Another library's message might quote an address.
            return {str(error) if isinstance(error, PawlError) else f"The cause: {type(error).__name__}."}
        return {f"The service at {service.label} did not take it." for service in this_round.failing}


def finish_sending(seconds: float = SECONDS_AT_EXIT) -> None:
    """Give the notices that are on their way some time before the process ends, once."""
    waited_for = [*_under_way]
    _under_way.clear()
    with suppress(KeyboardInterrupt):
        if wait(waited_for, seconds).not_done and seconds:
            _log.warning("A notice is taking too long to send. It will be tried again later.")
