"""A thread's trace as it is stored: one span for each model call, tool call and decision."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from .database import Database

Kind = Literal["model", "tool", "decision"]

_LAST_OWN_CALL = """
    SELECT number FROM spans WHERE thread_id = ?1 AND kind = 'model' AND json_extract(details, '$.purpose') IS NULL
    ORDER BY number DESC LIMIT 1
"""


@dataclass
class Span:
    number: int
    kind: Kind
    name: str
    start: float
    # None until it ends, and so for good if its process was killed.
    seconds: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Spans:
    def __init__(self, database: Database, thread_id: str) -> None:
        self._database, self._thread_id = database, thread_id

    def put(self, span: Span) -> None:
        details = json.dumps(span.details, separators=(",", ":"))
        values = (self._thread_id, span.number, span.kind, span.name, span.start, span.seconds, details)
        self._database.change("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", *values)

    def remove(self, span: Span) -> None:
        self._database.change("DELETE FROM spans WHERE thread_id = ? AND number = ?", self._thread_id, span.number)

    def all(self) -> list[Span]:
        return self._from("0")

    def of_last_turn(self) -> list[Span]:
        """From the agent's latest model call on."""
        return self._from(f"coalesce(({_LAST_OWN_CALL}), 0)")

    def _from(self, first: str) -> list[Span]:
        rows = self._database.rows(
            f"SELECT number, kind, name, start, seconds, details FROM spans "
            f"WHERE thread_id = ?1 AND number >= {first} ORDER BY number",
            self._thread_id,
        )
        with self._database.decoding():
            return [Span(*row[:-1], details=json.loads(row[-1])) for row in rows]
