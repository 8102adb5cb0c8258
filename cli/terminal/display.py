"""Chooses how a run is drawn, and draws it in a thread of its own, so that no slow terminal holds the run up."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from queue import SimpleQueue
from typing import Literal, Protocol, TextIO

from ...common.events import Event, Listener
from ...common.sync_async import in_thread
from .progress import PlainView, has_screen
from .text import as_json
from .typing_ahead import muted_keyboard

Format = Literal["text", "json", "json-lines"]
_FRAME_SECONDS = 0.08


class View(Protocol):
    # The latest text that was drawn on stdout, and so needs no printing as the answer.
    last_streamed: str

    def __call__(self, event: Event) -> None: ...
    def refresh(self) -> None: ...
    def close(self) -> None: ...


class JsonLines(PlainView):
    def __init__(self, out: TextIO) -> None:
        super().__init__(None)
        self._out = out

    def __call__(self, event: Event) -> None:
        print(as_json(event), file=self._out, flush=True)


def choose_view(form: Format) -> View:
    if form == "json-lines":
        return JsonLines(sys.stdout)
    streams = form == "text" and sys.stdout.isatty()
    if not has_screen() or (streams and not os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())):
        return PlainView(sys.stdout if streams else None)
    from .screen import Screen

    return Screen(sys.stderr, shows_answer=streams)


@contextmanager
def drawing(view: View) -> Iterator[Listener]:
    """Yields a listener that draws in a thread. When the block ends, every event has been drawn."""
    events: SimpleQueue[Event] = SimpleQueue()
    ended = threading.Event()

    def draw() -> None:
        # A closed pipe must not stop the run, which may be between a side effect and recording it.
        with suppress(BrokenPipeError):
            is_last = False
            while not is_last:
                view.refresh()
                is_last = ended.wait(_FRAME_SECONDS)
                for _ in range(events.qsize()):
                    view(events.get())
            view.close()

    with ExitStack() as stack:
        if not isinstance(view, PlainView):
            # Only if stdout is the terminal: in `pawl run … | less`, the pager needs the keyboard.
            stack.enter_context(muted_keyboard(sys.stdout))
            stack.enter_context(redirect_stderr(_Printed(events.put)))  # pyright: ignore[reportArgumentType]
        # Whatever the user's tools print must not mix with the answer.
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(in_thread(draw).result)
        stack.callback(ended.set)
        yield events.put


class _Printed(io.TextIOWrapper):
    """Stands in for stderr, so that a tool's `print` lands above the live rows."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(io.FileIO(sys.stderr.fileno(), "w", closefd=False), sys.stderr.encoding)
        self._listener = listener

    def write(self, text: str, /) -> int:
        self._listener({"type": "printed", "text": text})
        return len(text)

    def isatty(self) -> bool:
        return False
