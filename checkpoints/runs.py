"""What only `pawl serve` keeps: its runs, and what clients noted about threads. Imports no LangChain."""

import json
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from .database import Database

RUNS_FILE = "runs.db"
RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]

_MIGRATIONS = {
    "runs and thread metadata": """
        CREATE TABLE runs (
            thread_id TEXT NOT NULL, modes TEXT NOT NULL, metadata TEXT NOT NULL, run_id TEXT PRIMARY KEY,
            status TEXT NOT NULL, error TEXT, created_at TEXT NOT NULL, updated_at TEXT NOT NULL
        );
        CREATE INDEX runs_of_thread ON runs (thread_id);
        CREATE TABLE labels (thread_id TEXT PRIMARY KEY, metadata TEXT NOT NULL);
    """,
}


def _now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass
class RunRecord:
    thread_id: str
    modes: list[str]
    metadata: dict[str, Any]
    run_id: str = field(default_factory=lambda: str(uuid4()))
    status: RunStatus = "running"
    error: str | None = None
    created_at: str = field(default_factory=_now)
    updated_at: str = field(default_factory=_now)


_COLUMNS = ", ".join(each.name for each in fields(RunRecord))


class RunStore:
    def __init__(self, home: Path) -> None:
        self.database = Database(home / RUNS_FILE, _MIGRATIONS)

    def add(self, run: RunRecord) -> None:
        row = vars(run) | {"modes": json.dumps(run.modes), "metadata": json.dumps(run.metadata)}
        self.database.rows(f"INSERT INTO runs ({_COLUMNS}) VALUES ({', '.join('?' * len(row))})", *row.values())

    def end(self, run: RunRecord, status: RunStatus, error: str | None = None) -> None:
        run.status, run.error, run.updated_at = status, error, _now()
        query = "UPDATE runs SET status = ?, error = ?, updated_at = ? WHERE run_id = ?"
        self.database.rows(query, status, error, run.updated_at, run.run_id)

    def runs(self, *, limit: int = -1, offset: int = 0, **equal: str | None) -> list[RunRecord]:
        """Newest first. A column that is given as None may hold anything."""
        wanted = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join(f"{column} = ?" for column in wanted)
        query = f"SELECT {_COLUMNS} FROM runs WHERE {where} ORDER BY rowid DESC LIMIT ? OFFSET ?"
        rows = self.database.rows(query, *wanted.values(), limit, offset)
        return [
            RunRecord(thread, json.loads(modes), json.loads(metadata), *rest) for thread, modes, metadata, *rest in rows
        ]

    def labels(self, thread_id: str) -> dict[str, Any]:
        rows = self.database.rows("SELECT metadata FROM labels WHERE thread_id = ?", thread_id)
        return json.loads(rows[0][0]) if rows else {}

    def label(self, thread_id: str, metadata: dict[str, Any]) -> None:
        self.database.rows("REPLACE INTO labels VALUES (?, ?)", thread_id, json.dumps(metadata))

    def thread_ids(self) -> set[str]:
        return {id for (id,) in self.database.rows("SELECT thread_id FROM runs UNION SELECT thread_id FROM labels")}

    def forget(self, *thread_ids: str) -> None:
        query = "DELETE FROM {} WHERE thread_id = ?"
        if sum(self.database.change(query.format(table), id) for table in ("runs", "labels") for id in thread_ids):
            self.database.scrub()

    def close(self) -> None:
        self.database.close()
