"""A cluster's traces, in Postgres beside their threads."""

import json

from ...checkpoints.spans import Span
from . import aegra

# A number alone is no key: a run may take one that the run before it, on another worker, has yet to write.
TABLE = """
    CREATE TABLE IF NOT EXISTS pawl_spans (
        thread_id TEXT NOT NULL REFERENCES thread ON DELETE CASCADE,
        start DOUBLE PRECISION NOT NULL, number INTEGER NOT NULL, span TEXT NOT NULL,
        PRIMARY KEY (thread_id, start, number)
    )
"""
_PUT = """
    INSERT INTO pawl_spans VALUES (%s, %s, %s, %s)
    ON CONFLICT (thread_id, start, number) DO UPDATE SET span = excluded.span
"""


class PostgresSpans:
    is_slow = True

    def __init__(self, thread_id: str) -> None:
        self._thread_id, self._rows = thread_id, aegra.rows_from_threads()

    def put(self, *spans: Span) -> None:
        for span in spans:
            self._rows(_PUT, self._thread_id, span.start, span.number, json.dumps(vars(span)))

    def remove(self, span: Span) -> None:
        query = "DELETE FROM pawl_spans WHERE thread_id = %s AND start = %s AND number = %s"
        self._rows(query, self._thread_id, span.start, span.number)

    def all(self) -> list[Span]:
        return self._latest(None)

    def of_last_turn(self) -> list[Span]:
        """Or a little more, which does no harm: a turn has a few spans for each of its calls."""
        return self._latest(1000)

    def _latest(self, limit: int | None) -> list[Span]:
        query = "SELECT span FROM pawl_spans WHERE thread_id = %s ORDER BY start DESC, number DESC LIMIT %s"
        return [Span(**json.loads(row["span"])) for row in reversed(self._rows(query, self._thread_id, limit))]
