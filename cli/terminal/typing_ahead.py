"""Keys that are pressed while Pawl is busy: they may wait for the chat's prompt, but never answer a request."""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

_PAUSE_SECONDS = 0.5


@contextmanager
def muted_keyboard(terminal: TextIO) -> Iterator[None]:
    """Keys are kept, but not echoed."""
    with ExitStack() as stack:
        if sys.platform != "win32" and terminal.isatty() and not _is_in_background(terminal):
            import termios

            usual, muted = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
            muted[3] &= ~(termios.ECHO | termios.ICANON)
            stack.callback(os.close, copy := os.dup(terminal.fileno()))
            stack.enter_context(suppress(termios.error))  # The window may have been closed since.
            stack.callback(termios.tcsetattr, copy, termios.TCSANOW, usual)
            termios.tcsetattr(copy, termios.TCSANOW, muted)
        yield


def _is_in_background(terminal: TextIO) -> bool:
    """The system suspends a background job that changes the terminal's mode."""
    try:
        return os.tcgetpgrp(terminal.fileno()) != os.getpgrp()
    except OSError:
        return False


def discard_keys() -> None:
    """Drop what was typed. If anything was, wait for a pause, since the rest of that sentence is no answer either."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
        return
    with muted_keyboard(sys.stdin):
        seconds = 0.0
        while select.select([sys.stdin], [], [], seconds)[0] and os.read(sys.stdin.fileno(), 65536):
            seconds = _PAUSE_SECONDS
