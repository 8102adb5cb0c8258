"""Which of a workspace's own settings files the user has accepted, exactly as they stood then."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ..common.errors import StorageError


def fingerprint(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "missing"
    except OSError:
        return "unreadable"


def is_trusted(home: Path, path: Path) -> bool:
    return _record(home, path).exists()


def trust(home: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        record = _record(home, path)
        try:
            record.parent.mkdir(mode=0o700, exist_ok=True)
            record.touch(mode=0o600)
        except OSError as error:
            raise StorageError(f"Cannot write in the data folder {home}: {error.strerror}.") from error


def _record(home: Path, path: Path) -> Path:
    """An empty file whose name stands for this content at this path."""
    return home / "trusted" / hashlib.sha256(json.dumps([str(path), fingerprint(path)]).encode()).hexdigest()
