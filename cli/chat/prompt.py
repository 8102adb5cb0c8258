"""The chat's input line: history from the stored threads, and completion of commands and files."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import History
from prompt_toolkit.patch_stdout import patch_stdout

from ...agent.threads.views import whole
from ...checkpoints.threads import Threads
from ...common.errors import PawlError
from ...tools.files.walk import walk_files
from ..terminal.text import visible
from .keyboard import new_editor, read_with

_THREADS_RECALLED, _LONGEST_RECALLED = 10, 10_000
_FILES_SEARCHED, _FILES_OFFERED = 20_000, 50
# An @file mention. It needs no space before it, as Chinese has none, but an email address does not match.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@([^\s@]*)\Z")
_COMMAND = re.compile(r"/\w*")


class Prompt:
    def __init__(self, threads: Threads, workspace: Callable[[], Path], commands: Mapping[str, str]) -> None:
        self._editor = new_editor(
            history=_StoredMessages(threads, str(workspace())),
            completer=_Names(workspace, commands),
            complete_in_thread=True,
            complete_while_typing=Condition(_is_naming),
            reserve_space_for_menu=6,
        )

    def read(self) -> str:
        print(file=sys.stderr)
        # The model may be loading meanwhile. What that prints goes above the line, and to stderr.
        with redirect_stdout(sys.stderr), patch_stdout(raw=True):
            return read_with(self._editor, "> ")


def _is_naming() -> bool:
    typed = get_app().current_buffer.document.text_before_cursor
    return bool(_COMMAND.fullmatch(typed) or _MENTION.search(typed))


class _StoredMessages(History):
    """There is no history file, so deleting a thread deletes what was typed in it."""

    def __init__(self, threads: Threads, workspace: str) -> None:
        super().__init__()
        self._threads, self._workspace = threads, workspace

    def load_history_strings(self) -> Iterator[str]:
        here = (thread for thread in self._threads.recent(200) if thread.workspace == self._workspace)
        for thread in islice(here, _THREADS_RECALLED):
            with suppress(PawlError):
                for message in reversed(whole(self._threads, thread)["steps"]):
                    if message["role"] == "user" and len(message["content"]) <= _LONGEST_RECALLED:
                        yield visible(message["content"])

    def store_string(self, string: str) -> None:
        """The thread stores it."""


class _Names(Completer):
    def __init__(self, workspace: Callable[[], Path], commands: Mapping[str, str]) -> None:
        self._workspace, self._commands = workspace, commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if _COMMAND.fullmatch(typed):
            for name, does in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=does)
        elif mention := _MENTION.search(typed):
            root, part = self._workspace(), mention[1].lower()
            names = (path.relative_to(root).as_posix() for path in islice(walk_files(root), _FILES_SEARCHED))
            # The completion replaces the @ too, or a model would take it for part of the name.
            for name in islice((name for name in names if part in name.lower()), _FILES_OFFERED):
                yield Completion(visible(name), -len(mention[0]))
