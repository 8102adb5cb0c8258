"""Logic is written once, as a coroutine, and serves both blocking and async callers.

In blocking mode every `await` finishes at once, so `finish` can run the coroutine without an event loop.
"""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Mode:
    is_async: bool

    async def call(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call `target.method`, or its async twin `target.amethod`."""
        if self.is_async:
            return await getattr(target, f"a{method}")(*args, **kwargs)
        return getattr(target, method)(*args, **kwargs)

    async def sleep(self, seconds: float) -> None:
        if self.is_async:
            await asyncio.sleep(seconds)
        else:
            time.sleep(seconds)


BLOCKING, ASYNC = Mode(is_async=False), Mode(is_async=True)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that was given `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    coroutine.close()
    raise RuntimeError("a coroutine in blocking mode waited for an event loop")
