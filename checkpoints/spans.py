"""A thread's trace as it is stored: one span for each model call, tool call and decision."""

import json
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypedDict

from ..common.events import Tokens
from .database import Database

Kind = Literal["model", "tool", "decision"]

_LAST_OWN_CALL = """
    SELECT number FROM spans WHERE thread_id = ?1 AND kind = 'model' AND json_extract(details, '$.purpose') IS NULL
    ORDER BY number DESC LIMIT 1
"""


class RetryDetails(TypedDict):
    reason: str
    at: float
    wait_seconds: float


class SpanDetails(TypedDict, total=False):
    """docs/traces.md explains the fields."""

    status: str
    error: str
    # Of a model call.
    purpose: str
    server: str
    requested: str
    tokens: Tokens
    first_token_seconds: float
    retries: list[RetryDetails]
    # Of a tool call or a decision. The arguments are JSON text.
    call_id: str
    args: str
    args_start: str
    result: str
    result_start: str
    # Of a decision.
    decision: str
    by: str
    user: str
    interface: str
    request: str
    reason: str


@dataclass
class Span:
    number: int
    kind: Kind
    name: str
    start: float
    # None until it ends, and so for good if its process was killed.
    seconds: float | None = None
    details: SpanDetails = field(default_factory=SpanDetails)


class SpanStore(Protocol):
    """Where one thread's spans are kept."""

    # Whether it must not be called on an event loop.
    is_slow: bool

    def put(self, *spans: Span) -> None: ...

    def remove(self, span: Span) -> None: ...

    def of_last_turn(self) -> list[Span]: ...


class Spans:
    def __init__(self, database: Database, thread_id: str, *, is_slow: bool = False) -> None:
        self._database, self._thread_id, self.is_slow = database, thread_id, is_slow

    def put(self, *spans: Span) -> None:
        with self._database.transaction() as connection:
            for span in spans:
                details = json.dumps(span.details, separators=(",", ":"))
                values = (self._thread_id, span.number, span.kind, span.name, span.start, span.seconds, details)
                connection.execute("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", values)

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
