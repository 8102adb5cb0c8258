"""Runs a tool's async work on the background loop, for callers that block."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from ..common.modes import background_loop

T = TypeVar("T")


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, background_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # Ctrl-C ends the work as well as the wait.
