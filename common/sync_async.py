"""Logic is written once, as a coroutine, and serves both blocking and async callers.

In blocking mode every `await` finishes at once, so `run_sync` can run the coroutine without an event loop.
"""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
# Starting a thread for every call would slow a round by about 6%, so a few idle ones are kept.
_IDLE_WORKERS = 8


@dataclass(frozen=True)
class Mode:
    """Whether the caller blocks or is async. Each method does the same thing in the way that suits that caller."""

    is_async: bool

    async def call(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call `target.method`, or its async twin `target.amethod`."""
        if self.is_async:
            return await getattr(target, f"a{method}")(*args, **kwargs)
        return getattr(target, method)(*args, **kwargs)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call a function that may block, without holding up an event loop."""
        if self.is_async:
            return await asyncio.wrap_future(in_thread(function, *args))
        return function(*args)

    def start(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Begin `work` beside the caller, as a task or in a thread, and return its future."""
        return asyncio.create_task(work) if self.is_async else in_thread(run_sync, work)

    async def first_done(self, futures: Collection[Any], seconds: float | None = None) -> set[Any]:
        """Those that are done, as soon as any is; none if `seconds` pass first."""
        if self.is_async:
            return (await asyncio.wait(futures, timeout=seconds, return_when=FIRST_COMPLETED))[0]
        return wait(futures, seconds, FIRST_COMPLETED).done

    async def sleep(self, seconds: float) -> None:
        if self.is_async:
            await asyncio.sleep(seconds)
        else:
            time.sleep(seconds)


BLOCKING, ASYNC = Mode(is_async=False), Mode(is_async=True)


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that was given `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    coroutine.close()
    raise RuntimeError("a coroutine in blocking mode waited for an event loop")


@contextmanager
def entered(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """`async with`, for a manager that was given `BLOCKING`."""
    value = run_sync(manager.__aenter__())
    try:
        yield value
    except BaseException as error:
        if not run_sync(manager.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        run_sync(manager.__aexit__(None, None, None))


def in_thread(function: Callable[..., T], /, *args: Any) -> Future[T]:
    """Run in a daemon thread, at once.

    `ThreadPoolExecutor` will not do: Python joins its threads at exit, so a stuck tool would keep the process alive.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    idle = _idle_workers(os.getpid())
    try:
        inbox = idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), daemon=True).start()
    context = copy_context()

    def job() -> bool:
        """Returns whether the thread stays. It is listed as idle first, so that the caller's next call finds it."""
        try:
            settle = partial(future.set_result, context.run(function, *args))
        except BaseException as error:
            settle = partial(future.set_exception, error)
        if stays := len(idle) < _IDLE_WORKERS:
            idle.append(inbox)
        settle()
        return stays

    inbox.put(job)
    return future


def _work(inbox: SimpleQueue[Callable[[], bool]]) -> None:
    while inbox.get()():
        pass


@cache
def _idle_workers(process: int) -> list[SimpleQueue[Callable[[], bool]]]:
    """By process id, since a forked child has none of its parent's threads."""
    return []


_starting = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    """The one event loop on which blocking callers run async work, so that connections outlive a call."""
    with _starting:
        return _loop_of(os.getpid())


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run async work on the background loop, for a caller that blocks."""
    future = asyncio.run_coroutine_threadsafe(work, background_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # Ctrl-C ends the work as well as the wait.


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="pawl", daemon=True).start()
    return loop
