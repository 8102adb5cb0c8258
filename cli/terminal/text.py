"""Text from a model, a file or a tool stays text in the terminal."""

import json
import os
import re

# Control characters other than tab and newline, direction overrides, and invisible tags.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Escapes the characters that a terminal would obey or hide."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: 4 * width].split())
    return visible(line if len(line) <= width and len(text) <= 4 * width else f"{line[: width - 1]}…")


def as_json(value: object) -> str:
    """JSON that is safe in a terminal too: it parses to the same value."""
    return _UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1], json.dumps(value, ensure_ascii=False, default=str))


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
