"""The one retry loop, for blocking and async callers."""

import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from .sync_async import Mode

T = TypeVar("T")
_LONGEST_BACKOFF = 30


class TryAgain(Exception):
    """The same request may work later: after `seconds`, if the server said how long to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


async def retry(
    mode: Mode,
    attempt: Callable[[], Awaitable[T]],
    *,
    retries: int,
    on: tuple[type[Exception], ...] = (TryAgain,),
    first_wait: float = 0.5,
    longest_wait: float = 120,
    before_wait: Callable[[Exception, float], None] | None = None,
) -> T:
    """Call `attempt`, and up to `retries` more times while it raises one of `on`. The last error is raised as it is.

    The wait, in seconds, doubles each time, unless the server names one. If that is over `longest_wait`, the error is
    raised at once, so that the user can decide.
    """
    backoff = first_wait
    for _ in range(retries):
        try:
            return await attempt()
        except on as error:
            seconds = error.seconds if isinstance(error, TryAgain) else None
            if seconds is None:
                # Jitter keeps callers that failed together from coming back together.
                seconds = min(backoff, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
            elif seconds > longest_wait:
                raise
            if before_wait:
                before_wait(error, seconds)
        await mode.sleep(seconds)
        backoff *= 2
    return await attempt()


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or as a date."""
    from email.utils import parsedate_to_datetime

    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
