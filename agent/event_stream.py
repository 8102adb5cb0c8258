"""A run's events, for `for` or `async for`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Literal, TypedDict

from ..common.events import Event, Listener
from ..common.sync_async import wait_for
from .result import Result


class Ended(TypedDict):
    type: Literal["result"]
    result: Result


class EventStream:
    """The run starts with the loop over it. Leaving the loop early stops the run, which stays resumable."""

    def __init__(self, start: Callable[[Listener], Awaitable[Result]]) -> None:
        self._events = self._run(start)
        self.result: Result | None = None

    def __aiter__(self) -> AsyncIterator[Event | Ended]:
        return self._events

    def __iter__(self) -> Iterator[Event | Ended]:
        async def following() -> Event | Ended | None:
            return await anext(self._events, None)

        try:
            while event := wait_for(following()):
                yield event
        finally:
            # After Ctrl-C the wait is being cancelled, and that ends the run by itself.
            with suppress(RuntimeError):
                wait_for(self.aclose())

    async def aclose(self) -> None:
        await self._events.aclose()

    async def _run(self, start: Callable[[Listener], Awaitable[Result]]) -> AsyncGenerator[Event | Ended]:
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

        def hear(event: Event | None) -> None:
            # Tools report from their own threads.
            loop.call_soon_threadsafe(queue.put_nowait, event)

        run = asyncio.ensure_future(start(hear))
        run.add_done_callback(lambda _: hear(None))
        try:
            while event := await queue.get():
                yield event
            self.result = run.result()
            yield Ended(type="result", result=self.result)
        finally:
            if run.cancel():
                await asyncio.wait([run])
