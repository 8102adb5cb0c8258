"""Remembered facts as they lie in the SQLite store, for the command that lists them without starting LangGraph."""

import json
from pathlib import Path

from .database import Database

# The stock store makes and versions its own tables.
STORE_MIGRATIONS = {"LangGraph's store": ""}
LOCAL_USER = "local"


def namespace(user: str = LOCAL_USER) -> tuple[str, ...]:
    # The store forbids dots in a label, and matches prefixes with LIKE; hex is safe from both.
    return ("pawl", "memory", user.encode().hex(), "facts")


class StoredFacts:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, STORE_MIGRATIONS, long_rows=False)
        self._prefix = ".".join(namespace())

    def all(self) -> dict[str, str]:
        """By id, oldest first."""
        if not self._database.rows("SELECT 1 FROM sqlite_master WHERE name = 'store'"):
            return {}
        rows = self._database.rows("SELECT key, value FROM store WHERE prefix = ? ORDER BY rowid", self._prefix)
        with self._database.decoding():
            return {key: json.loads(value)["fact"] for key, value in rows}

    def remove(self, fact_ids: list[str]) -> None:
        with self._database.transaction():
            for fact_id in fact_ids:
                self._database.rows("DELETE FROM store WHERE prefix = ? AND key = ?", self._prefix, fact_id)
        self._database.scrub()
