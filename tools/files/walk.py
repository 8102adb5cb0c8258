"""The files in a folder, as git would see them: without `.git`, and without what a `.gitignore` names."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ...common.text import NotText, decode
from .walk_patterns import IgnoreRules, ignore_rules

MAX_IGNORE_BYTES = 200_000

Skip = Callable[[Path], bool]
# Each ignore file in force, innermost first, with the length of its folder's path.
_InForce = tuple[tuple[int, IgnoreRules], ...]


def walk_files(root: Path, *, workspace: Path | None = None, skip: Skip = lambda path: False) -> Iterator[Path]:
    """The regular files that `walk` finds, and links to such files inside `root`. `root` may be a file."""
    root = root.resolve()
    if root.is_file() and not skip(root):
        yield root
    for path, entry in walk(root, workspace=workspace, skip=skip):
        if entry.is_symlink():
            real = Path(os.path.realpath(path))
            if os.path.isfile(path) and real.is_relative_to(root) and not skip(real):
                yield path
        elif entry.is_file():
            yield path


def walk(root: Path, *, workspace: Path | None, skip: Skip) -> Iterator[tuple[Path, os.DirEntry[str]]]:
    """Everything under `root`: shallow before deep, then by name. Links and unreadable folders are not entered."""
    folders = deque([(root, _inherited(root, workspace))])
    while folders:
        folder, rules = folders.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError:
            continue
        rules = _with_rules_of(folder, rules)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or _is_ignored(entry.path, is_folder, rules) or skip(path := folder / entry.name):
                continue
            yield path, entry
            if is_folder:
                folders.append((path, rules))


def _inherited(root: Path, workspace: Path | None) -> _InForce:
    """The rules from above: from the top of the repository or, outside one, of the workspace."""
    line = [root, *root.parents]
    top = next((folder for folder in line if os.path.lexists(folder / ".git")), workspace)
    rules: _InForce = ()
    for at in range(line.index(top) if top in line else 0, 0, -1):
        rules = _with_rules_of(line[at], rules)
        # Whoever asks for an ignored folder wants to see inside it.
        if _is_ignored(str(line[at - 1]), True, rules):
            rules = ()
    return rules


def _with_rules_of(folder: Path, outer: _InForce) -> _InForce:
    file = folder / ".gitignore"
    with suppress(OSError, NotText):
        if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_IGNORE_BYTES:
            return ((len(os.path.join(folder, "")), ignore_rules(decode(file.read_bytes()))), *outer)
    return outer


def _is_ignored(path: str, is_folder: bool, in_force: _InForce) -> bool:
    for start, rules in in_force:
        if (verdict := rules(path[start:].replace(os.sep, "/"), is_folder)) is not None:
            return verdict
    return False
