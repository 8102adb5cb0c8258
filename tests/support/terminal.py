"""The real `pawl` in a pseudo-terminal, and what an emulated screen makes of it."""

import os
from contextlib import suppress

import pexpect
import pyte
from command import PAWL, wait_until

UP, TAB, ALT_ENTER, CTRL_C, CTRL_D, CTRL_U = "\x1b[A", "\t", "\x1b\r", "\x03", "\x04", "\x15"
_SETTINGS = ("NO_COLOR", "FORCE_COLOR", "COLORTERM", "COLUMNS", "LINES")


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    patience = 120

    def __init__(self, *arguments, program=PAWL, columns=80, rows=24, env=None, cwd=None):
        inherited = {name: value for name, value in os.environ.items() if name not in _SETTINGS}
        env = inherited | {"TERM": "xterm-256color"} | (env or {})
        self.process = pexpect.spawn(
            program, [*arguments], env=env, cwd=cwd, dimensions=(rows, columns), encoding="utf-8"
        )
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.Stream(self.screen)
        self.raw = ""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cells()
        self.process.close(force=True)
        assert "Traceback" not in self.raw, self.text

    def cells(self):
        """Every row, with those that have scrolled away."""
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while not self.process.closed and (data := self.process.read_nonblocking(65536, 0)):
                self.raw += data
                self._stream.feed(data)
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
        return [[row[x] for x in range(self.screen.columns)] for row in rows]

    @property
    def lines(self):
        return ["".join(cell.data for cell in row).rstrip() for row in self.cells()]

    @property
    def text(self):
        return "\n".join(self.lines).rstrip()

    @property
    def recent(self):
        """From the row on which something was last entered."""
        return "\n".join(self.lines[self._seen :]).rstrip()

    def colour_of(self, text):
        row = self.cells()[max(number for number, line in enumerate(self.lines) if text in line)]
        return row["".join(cell.data or " " for cell in row).index(text)].fg

    def until(self, condition):
        try:
            wait_until(condition, self.patience)
        except AssertionError:
            raise AssertionError(f"it never happened:\n{self.text}") from None
        return self

    def sees(self, *texts):
        return self.until(lambda: all(text in self.recent for text in texts))

    def asks(self, prompt=">"):
        """Wait for a new prompt that is ready for keys."""
        return self.until(lambda: "\n" in (recent := self.recent) and recent.split("\n")[-1].endswith(prompt))

    def press(self, keys):
        self.process.send(keys)
        return self

    def enter(self, keys=""):
        self.cells()
        self._seen = len(self.screen.history.top) + self.screen.cursor.y
        return self.press(f"{keys}\r")

    def exit_code(self):
        self.until(lambda: self.cells() and not self.process.isalive())
        return self.process.exitstatus
