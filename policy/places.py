"""Special files, which `--yes` and broad rules do not allow; and how a rule's glob matches a path."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

from ..common.globs import escape, expand_braces, glob_matcher
from .redaction.secret_files import is_secret_file

# Pawl, Git, an editor or a login shell acts on these by itself, outside any sandbox.
_ACTED_ON = """
    pawl.toml .mcp.json .git .gitconfig .config/git .githooks .husky .pre-commit-config.yaml .hg
    .vscode/tasks.json .vscode/settings.json .profile .bashrc .bash_profile .bash_login .zshrc .zshenv .zprofile
    .config/fish .config/autostart .config/systemd library/launchagents
"""


def absolute(path: str, workspace: Path) -> Path:
    return Path(os.path.normpath(workspace / os.path.expanduser(path)))


def concerns(path: Path, workspace: Path, protected: Sequence[Path], *, writing: bool) -> list[str]:
    """What is special about a path, gravest first. Each completes a sentence that begins with the path."""
    inside = path.is_relative_to(workspace)
    own_part = _folded(path.relative_to(workspace) if inside else path)
    found = {
        "may hold secrets": is_secret_file(path),
        "is one of Pawl's own files": any(_folded(path).startswith(_folded(each)) for each in protected),
        "can change settings or run code outside the sandbox": writing
        and any(f"/{name}/" in own_part for name in _ACTED_ON.split()),
        "is outside the workspace": not inside,
    }
    return [concern for concern, holds in found.items() if holds]


def glob_covers(glob: str, path: Path, workspace: Path) -> bool:
    """The narrow reading, for a rule that allows: only `*` and `**` are wild, and a glob starts at the workspace."""
    base, parts = _split(absolute(glob, workspace), workspace)
    names = [part if part == "**" else escape(re.sub(r"\*+", "*", part), keep="*") for part in parts]
    pattern = "/".join([base, *names, "**" if glob.endswith("/") else ""])
    # With the last slash, `src/**` fits the folder itself.
    return glob_matcher([pattern])(path.as_posix().rstrip("/") + "/")


def glob_touches(glob: str, workspace: Path) -> Callable[[Path], bool]:
    """The wide reading, for a rule that asks or forbids: whatever the glob could mean, under any spelling."""
    tied, anywhere = [], []
    for each in {glob, *expand_braces(glob), *expand_braces(re.sub(r",\s+", ",", glob))} - {""}:
        whole = absolute(each, workspace)
        tied += _readings(*_split(whole, workspace))
        # A call's target has its links resolved, so the links that the glob names must be too.
        with suppress(ValueError):  # No file can have that name.
            tied += _readings(*_split(Path(os.path.realpath(whole)), workspace))
        if each.startswith("**") or not (
            "/" in each.rstrip("/") or each.startswith(("/", "~")) or each.rstrip("/") == "."
        ):
            anywhere += _readings("/**", Path(each).parts)
    fits, fits_anywhere = _forgiving_matcher(tuple(tied)), _forgiving_matcher(tuple(anywhere))

    def touches(path: Path) -> bool:
        # The names of the folders above the workspace say nothing about the files in it.
        own_part = path.relative_to(workspace if path.is_relative_to(workspace) else path.anchor)
        return fits(f"{path.as_posix()}/") or fits_anywhere(f"/{own_part.as_posix()}/")

    return touches


def _split(whole: Path, workspace: Path) -> tuple[str, tuple[str, ...]]:
    """The folder that a glob starts at, escaped since a star in its name is no wildcard, and the rest."""
    base = workspace if whole.is_relative_to(workspace) else Path(whole.anchor)
    return escape(base.as_posix().rstrip("/")), whole.relative_to(base).parts


def _readings(base: str, parts: Sequence[str]) -> Iterator[str]:
    """`[id]` may be a class or a name, `**.py` may cross folders, and a folder stands for its files."""
    choices = [{part, escape(part, keep="*?")} for part in parts]
    for names in product(*choices):
        yield "/".join([base, *(f"**/{name}" if name.startswith("**") else name for name in names), "**"])


@lru_cache(maxsize=256)
def _forgiving_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """macOS reaches a file under any letter case, and with its accents composed or not."""
    # `[!a]` fits `A` only where case counts.
    exact = glob_matcher(globs)
    loose = glob_matcher((unicodedata.normalize("NFC", glob) for glob in globs), ignore_case=True)
    return lambda path: exact(path) or loose(unicodedata.normalize("NFC", path))


def _folded(path: Path) -> str:
    """As the most forgiving file system sees it: Windows drops the dots and spaces that end a name."""
    return "".join(f"/{part.rstrip('. ')}" for part in path.parts).casefold() + "/"
