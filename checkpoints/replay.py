"""Finds what a channel that stores only its changes is made of, without building the objects in each checkpoint."""

import json
from dataclasses import dataclass, field

from ..common.compat import DELTA_COUNTERS
from ..common.errors import StorageError
from .database import Database
from .packing import unpack

# Stands for the checkpoints that `prune` took away, and holds their writes. It sorts before every real id.
PRUNED = ""

# A checkpoint's metadata counts the steps since a channel was last stored whole. With a count, it need not be read.
_ANCESTORS = """
    WITH RECURSIVE line(id, parent, packed) AS (
        SELECT * FROM (
            SELECT checkpoint_id, parent_checkpoint_id, checkpoint FROM checkpoints
            WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id <= coalesce(?3, '~')
            ORDER BY checkpoint_id DESC LIMIT 1
        )
        UNION ALL
        SELECT checkpoint_id, parent_checkpoint_id, CASE WHEN NOT instr(metadata, ?4) THEN checkpoint END
        FROM line CROSS JOIN checkpoints
        WHERE thread_id = ?1 AND checkpoint_ns = ?2 AND checkpoint_id = line.parent
    )
    SELECT id, parent, packed FROM line
"""
_WRITES = """
    SELECT checkpoint_id, task_path, task_id, idx, type, value FROM writes
    WHERE thread_id = ? AND checkpoint_ns = ? AND channel = ? AND checkpoint_id BETWEEN ? AND ?
"""
_ANY_WRITE = "SELECT 1 FROM writes WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_METADATA = "SELECT metadata FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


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
    replay, line, count = Replay(), {}, f"{json.dumps(channel, ensure_ascii=False)}: [".encode()
    with database.transaction() as connection, database.decoding():
        parent = None
        for checkpoint_id, parent, packed in connection.execute(_ANCESTORS, (thread_id, namespace, before, count)):  # noqa: B007
            if checkpoint_id in line:
                raise ValueError("a checkpoint is its own ancestor")
            if checkpoint_id != before or line:
                line[checkpoint_id] = -len(line)
                if packed and channel in unpack(packed, _skipped)["channel_values"]:
                    replay.snapshot = packed
                    break
        else:
            if parent:
                raise broken_history(thread_id)
            line[PRUNED] = -len(line)
        span = (min(line, default=""), max(line, default=""))
        writes = connection.execute(_WRITES, (thread_id, namespace, channel, *span))
        in_order = sorted((line[write[0]], write) for write in writes if write[0] in line)
        # With no writes of any kind at the oldest checkpoint, they may have been deleted. The newest one counts them.
        if (
            len(line) > 1
            and not connection.execute(_ANY_WRITE, (thread_id, namespace, min(filter(None, line)))).fetchone()
        ):
            (metadata,) = connection.execute(_METADATA, (thread_id, namespace, before or span[1])).fetchone()
            if len(in_order) < json.loads(metadata).get(DELTA_COUNTERS, {}).get(channel, [0])[0]:
                raise broken_history(thread_id)
    replay.writes = [(task, kind, value) for _, (_, _, task, _, kind, value) in in_order]
    return replay


def broken_history(thread_id: str) -> StorageError:
    return StorageError(
        f"The history of thread {thread_id} is broken: each checkpoint holds only its new messages, and earlier ones "
        "are gone. Restore them, or begin a new thread. Free space with the saver's prune(), not by deleting rows; "
        "a saver that keeps only its last checkpoint must have Shallow in its class name and be given to create_agent."
    )


def _skipped(code: int, packed: bytes) -> None:
    return None
