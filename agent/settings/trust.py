"""Which of a workspace's own settings files the user has accepted, exactly as they stood then."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ...common.errors import StorageError

_ANY_VERSION = "any"


def fingerprint(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "missing"
    except OSError:
        return "unreadable"


def is_trusted(home: Path, path: Path) -> bool:
    return _record(home, path, fingerprint(path)).exists()


def was_trusted(home: Path, path: Path) -> bool:
    """Whether the user has ever trusted a file at this path, whatever it held then."""
    return _record(home, path, _ANY_VERSION).exists()


def trust(home: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        record = _record(home, path, fingerprint(path))
        try:
            record.parent.mkdir(mode=0o700, exist_ok=True)
            record.touch(mode=0o600)
            _record(home, path, _ANY_VERSION).touch(mode=0o600)
        except OSError as error:
            raise StorageError(f"Cannot write in the data folder {home}: {error.strerror}.") from error


def _record(home: Path, path: Path, version: str) -> Path:
    """An empty file whose name stands for this content at this path."""
    return home / "trusted" / hashlib.sha256(json.dumps([str(path), version]).encode()).hexdigest()
