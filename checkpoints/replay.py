"""Finds what a channel that stores only its changes is made of, without building the objects in each checkpoint."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import ormsgpack

from .database import Database

_ANCESTORS = """
    WITH RECURSIVE line(id, parent, checkpoint) AS (
        SELECT * FROM (
            SELECT checkpoint_id, parent_checkpoint_id, checkpoint FROM checkpoints
            WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id <= coalesce(?3, '~')
            ORDER BY checkpoint_id DESC LIMIT 1
        )
        UNION ALL
        SELECT checkpoint_id, parent_checkpoint_id, checkpoints.checkpoint FROM line CROSS JOIN checkpoints
        WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id = line.parent
    )
    SELECT id, checkpoint FROM line
"""
_WRITES = """
    SELECT checkpoint_id, task_path, task_id, idx, type, value FROM writes
    WHERE thread_id = ? AND checkpoint_ns = ? AND channel = ? AND checkpoint_id BETWEEN ? AND ?
"""


@dataclass
class Replay:
    # The nearest checkpoint that holds the whole value, still packed.
    snapshot: bytes | None = None
    # The writes since, oldest first, as (task id, type, packed value).
    writes: list[tuple[str, str, bytes]] = field(default_factory=list)


def replay_of(
    database: Database, thread_id: str, channel: str, namespace: str = "", before: str | None = None
) -> Replay:
    """Up to the checkpoint `before`, leaving out its own value and writes; or else everything that is stored."""
    replay, line = Replay(), {}
    with database.transaction() as connection, database.decoding():
        for checkpoint_id, packed in connection.execute(_ANCESTORS, (thread_id, namespace, before)):
            if checkpoint_id in line:
                raise ValueError("a checkpoint is its own ancestor")
            if checkpoint_id != before or line:
                line[checkpoint_id] = None
                if (
                    channel
                    in ormsgpack.unpackb(packed, ext_hook=_skipped, option=ormsgpack.OPT_NON_STR_KEYS)["channel_values"]
                ):
                    replay.snapshot = packed
                    break
        by_checkpoint: dict[str, list[Any]] = defaultdict(list)
        span = (min(line, default=""), max(line, default=""))
        for checkpoint_id, *write in connection.execute(_WRITES, (thread_id, namespace, channel, *span)):
            by_checkpoint[checkpoint_id].append(write)
    for checkpoint_id in reversed(line):
        replay.writes += [(task, kind, value) for _, task, _, kind, value in sorted(by_checkpoint[checkpoint_id])]
    return replay


def _skipped(code: int, packed: bytes) -> None:
    return None
