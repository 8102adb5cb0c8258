"""Files that no broad permission reaches, and the globs that rules name files with."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .secret_files import is_secret_file

# Pawl, Git, an editor or a login shell acts on these by itself, outside any sandbox.
_ACTED_ON = """
    pawl.toml .mcp.json .git .gitconfig .config/git .githooks .husky .pre-commit-config.yaml .hg
    .vscode/tasks.json .vscode/settings.json .profile .bashrc .bash_profile .bash_login .zshrc .zshenv .zprofile
    .config/fish .config/autostart .config/systemd library/launchagents
"""


def absolute(path: str, workspace: Path) -> Path:
    return Path(os.path.normpath(workspace / os.path.expanduser(path)))


def concerns(path: Path, workspace: Path, protected: Sequence[Path], *, writing: bool) -> list[str]:
    """What is special about a path, gravest first. Each reads on from its name."""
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


def glob_fits(glob: str, path: Path, workspace: Path, *, loosely: bool = False) -> bool:
    """`*` stays within a name and `**` crosses folders. Loosely, case is ignored and a folder stands for its files."""
    whole = absolute(glob, workspace)
    # A star in the workspace's own name is no wildcard.
    base = workspace if whole.is_relative_to(workspace) else Path(whole.anchor)
    pattern = re.escape(base.as_posix().rstrip("/")) + "".join(
        "(?:/[^/]+)*" if part == "**" else "/" + re.sub(r"(?:\\\*)+", "[^/]*", re.escape(part))
        for part in whole.relative_to(base).parts
    )
    if loosely or glob.endswith("/"):
        pattern += "(?:/[^/]+)*"
    return bool(re.fullmatch(pattern, path.as_posix().rstrip("/"), re.IGNORECASE if loosely else 0))


def _folded(path: Path) -> str:
    """As the most forgiving file system sees it: Windows drops the dots and spaces that end a name."""
    return "".join(f"/{part.rstrip('. ')}" for part in path.parts).casefold() + "/"
