"""Text from a model, a file or a tool stays text in the terminal."""

import json
import os

from ...common.text import UNSAFE, visible


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: 4 * width].split())
    return visible(line if len(line) <= width and len(text) <= 4 * width else f"{line[: width - 1]}…")


def as_json(value: object) -> str:
    """JSON that is safe in a terminal too: it parses to the same value."""
    return UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False, default=str))


def call_line(tool: str | None, args: object, width: int = 100) -> str:
    return f"{one_line(str(tool), 64)}({arguments_line(args, width)})"


def arguments_line(args: object, width: int) -> str:
    if not isinstance(args, dict):
        return one_line(str(args), width)
    return one_line(", ".join(f"{name}={as_json(value)}" for name, value in args.items()), width)


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"


def from_home(folder: str | None) -> str:
    """With `~` for the home folder."""
    folder, home = folder or "", os.path.expanduser("~")
    return f"~{folder.removeprefix(home)}" if (folder + os.sep).startswith(home + os.sep) else folder
