"""Reads a line from the person: with editing on a terminal that can draw, else as it comes."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from ..terminal.progress import has_screen, has_terminal
from ..terminal.typing_ahead import discard_keys

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input import Input


def can_edit() -> bool:
    return has_terminal() and has_screen()


def read(prompt: str, default: str = "", *, takes_paste: bool = True) -> str:
    if can_edit():
        return read_with(new_editor(takes_paste=takes_paste), prompt, default=default)
    if has_terminal():
        print(prompt, end="", file=sys.stderr, flush=True)
    return input() or default


def read_with(editor: "PromptSession[str]", prompt: str, **options: Any) -> str:
    # Pawl's own handlers stay in charge of signals.
    return editor.prompt([("bold ansicyan", prompt)], handle_sigint=False, set_exception_handler=False, **options)


def forget_typed() -> None:
    if can_edit():
        from prompt_toolkit.input.typeahead import clear_typeahead

        clear_typeahead(_input())
    discard_keys()


def new_editor(*, takes_paste: bool = True, **options: Any) -> "PromptSession[str]":
    """Enter sends. Alt-Enter, or Enter after a backslash, begins a new line."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
    from prompt_toolkit.keys import Keys
    from prompt_toolkit.output import create_output

    keys = KeyBindings()

    @keys.add("enter")
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion and not buffer.text.startswith("/"):
            buffer.complete_state = None
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
    keys.add(Keys.BracketedPaste, filter=not takes_paste)(lambda event: None)
    output: Any = create_output(sys.__stderr__)
    # Nothing here needs the cursor's position, and a terminal that does not report it would cost two seconds.
    output.enable_cpr = False
    return PromptSession(
        multiline=True, prompt_continuation="  ", key_bindings=keys, input=_input(), output=output, **options
    )


@cache
def _input() -> "Input":
    from prompt_toolkit.input import create_input

    # A duplicate of stdin, so that the terminal's mode can be restored even after SIGTERM has closed stdin.
    return create_input(os.fdopen(os.dup(sys.stdin.fileno()), encoding=sys.stdin.encoding))
