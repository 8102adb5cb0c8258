"""A cluster's traces, in Postgres beside their threads."""

import json

from ...checkpoints.spans import Span
from . import aegra

TABLE = """
    CREATE TABLE IF NOT EXISTS pawl_spans (
        thread_id TEXT NOT NULL REFERENCES thread ON DELETE CASCADE, number INTEGER NOT NULL, span TEXT NOT NULL,
        PRIMARY KEY (thread_id, number)
    )
"""


class PostgresSpans:
    is_slow = True

    def __init__(self, thread_id: str) -> None:
        self._thread_id, self._rows = thread_id, aegra.rows_from_threads()

    def put(self, *spans: Span) -> None:
        query = "INSERT INTO pawl_spans VALUES (%s, %s, %s) ON CONFLICT (thread_id, number) DO UPDATE SET span = %s"
        for span in spans:
            self._rows(query, self._thread_id, span.number, text := json.dumps(vars(span)), text)

    def remove(self, span: Span) -> None:
        self._rows("DELETE FROM pawl_spans WHERE thread_id = %s AND number = %s", self._thread_id, span.number)

    def all(self) -> list[Span]:
        return self._latest(None)

    def of_last_turn(self) -> list[Span]:
        """Or a little more, which does no harm: a turn has a few spans for each of its calls."""
        return self._latest(1000)

    def _latest(self, limit: int | None) -> list[Span]:
        query = "SELECT span FROM pawl_spans WHERE thread_id = %s ORDER BY number DESC LIMIT %s"
        return [Span(**json.loads(row["span"])) for row in reversed(self._rows(query, self._thread_id, limit))]
