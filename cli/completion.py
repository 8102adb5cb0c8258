"""Shell completion of thread and request ids, for every command that takes one."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

from ..common.errors import PawlError
from .terminal.text import call_line, one_line

if TYPE_CHECKING:
    from ..checkpoints.threads import Threads

_Choices = Iterator[tuple[str, str]]


def _threads(stored: "Threads") -> _Choices:
    for thread in stored.recent(waiting_first=True):
        yield from ((word, one_line(thread.title, 60)) for word in (thread.name, thread.id) if word)


def _requests(stored: "Threads") -> _Choices:
    for thread in stored.recent():
        yield from ((each.id, call_line(each.tool, each.args, 50)) for each in stored.pending(thread))


class _Stored(click.types.StringParamType):
    def __init__(self, choices: Callable[["Threads"], _Choices]) -> None:
        self._choices = choices

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from ..agent.settings.home import data_folder, stored_threads

        try:
            choices = list(self._choices(stored_threads(data_folder())))
        except PawlError:
            return []
        return [CompletionItem(word, help=about) for word, about in choices if word.startswith(incomplete)]


_TYPES = {"thread": _Stored(_threads), "request": _Stored(_requests)}


def with_completion(command: click.Command) -> click.Command:
    for parameter in command.params:
        parameter.type = _TYPES.get(parameter.name or "", parameter.type)
    return command
