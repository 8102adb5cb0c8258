"""Live events, from wherever they happen to whoever is listening. With no listener they cost nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Event = dict[str, Any]
Listener = Callable[[Event], None]

_listener: ContextVar[Listener | None] = ContextVar("pawl_listener", default=None)


def report(kind: str, /, **fields: Any) -> None:
    if listener := _listener.get():
        listener({"type": kind, **fields})


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send every event of this block, and of the threads and tasks that inherit its context, to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
