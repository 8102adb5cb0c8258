"""Reads settings files, however they were saved."""

import io
import re
import tomllib
from collections.abc import Callable
from pathlib import Path

from ...common.errors import UsageError
from ...common.events import notice
from ...common.text import NotText, decode

MAX_BYTES = 1_000_000


def read_text(path: Path) -> str:
    """The file's text, or "" if there is no such file."""

    def warn(codec: str) -> None:
        notice(f"{path} is not UTF-8. Its encoding was guessed as {codec}; save it as UTF-8.")

    try:
        if not path.is_file():
            return ""
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than {MAX_BYTES:,} bytes. Shorten it.")
        return decode(path.read_bytes(), warn).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except NotText as error:
        raise UsageError(f"{path}: {error}") from error


def read_toml(path: Path) -> dict[str, object]:
    try:
        return {key.lower().replace("-", "_"): value for key, value in tomllib.loads(read_text(path)).items()}
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{path} is not valid TOML: {error}. A line looks like: model = "deepseek:deepseek-flash"'
        ) from error


def read_dotenv(path: Path, is_ours: Callable[[str], bool]) -> dict[str, str]:
    """The file may serve other programs too, so only our own variables are read or warned about."""
    if not (text := read_text(path)):
        return {}
    from dotenv.parser import parse_stream

    # No `${…}` is expanded: a workspace's file must not be able to pull the user's other secrets into a setting.
    lines = list(parse_stream(io.StringIO(text)))
    for line in lines:
        named = re.match(r"\s*(?:(?:export|set)\s+)?(\w+)", line.original.string, re.IGNORECASE)
        is_read = line.value is not None and named and line.key == named[1]
        if named and is_ours(named[1].upper()) and not is_read:
            notice(f'Cannot read {named[1]} in {path}. Write it as {named[1]}="value".')
    return {line.key.upper(): line.value for line in lines if line.key and line.value and is_ours(line.key.upper())}
