"""A history is stored as the changes of many checkpoints. This keeps it whole when old checkpoints go."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Overwrite

from ..common import compat
from ..common.sync_async import Mode
from .database import Database
from .locks import hold_thread
from .replay import PRUNED, broken_history

_FIRST_STEP = -1
_OTHERS = "DELETE FROM {} WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id < ?"


def is_shallow(saver: object) -> bool:
    """Whether it keeps only the last checkpoint. No saver says so, but those of Postgres and Redis are so named."""
    return any("Shallow" in kind.__name__ for kind in type(saver).__mro__)


async def check_whole(mode: Mode, saver: BaseCheckpointSaver, saved: CheckpointTuple) -> None:
    """LangGraph replays what is left of a history without a word, so the model would forget the rest."""
    updates, steps = _counters(saved).get("messages", (0, 0))
    if not steps or "messages" not in saved.checkpoint["channel_versions"]:
        return
    # Rows are deleted oldest first. While the oldest that is needed stands, the others are not read twice.
    oldest, where = saved.metadata.get("step", 0) - steps, saved.config.get("configurable", {})
    place: RunnableConfig = {"configurable": {name: where[name] for name in ("thread_id", "checkpoint_ns")}}
    query: dict[str, Any] = {"filter": {"step": max(oldest, _FIRST_STEP)}, "limit": 1}
    found = [each async for each in saver.alist(place, **query)] if mode.is_async else [*saver.list(place, **query)]
    if found and found[0].pending_writes:
        return
    history = await mode.call(saver, "get_delta_channel_history", config=saved.config, channels=["messages"])
    has_lost_snapshot = not found and oldest >= _FIRST_STEP and "seed" not in history["messages"]
    if has_lost_snapshot or len(history["messages"]["writes"]) < updates:
        raise broken_history(where["thread_id"])


def keep_latest(saver: BaseCheckpointSaver, database: Database, thread_id: str) -> None:
    """Leave one checkpoint in each namespace, and the writes that its channels are made of."""
    with hold_thread(database.place, thread_id), database.transaction():
        for (namespace,) in database.rows(
            "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = ?", thread_id
        ):
            where = {"thread_id": thread_id, "checkpoint_ns": namespace}
            latest = saver.get_tuple({"configurable": where})
            assert latest
            writes = []
            histories = saver.get_delta_channel_history(config=latest.config, channels=[*_counters(latest)])
            for channel, history in histories.items():
                if "seed" in history:
                    writes.append((channel, Overwrite(compat.snapshot_value(history["seed"]))))
                writes += [(channel, value) for _, _, value in history["writes"]]
            kept = (thread_id, namespace, latest.checkpoint["id"])
            for table in ("checkpoints", "writes"):
                database.change(_OTHERS.format(table), *kept)
            database.change(
                "UPDATE checkpoints SET parent_checkpoint_id = NULL WHERE thread_id = ? AND checkpoint_ns = ?",
                *kept[:2],
            )
            for position, (channel, value) in enumerate(writes):
                database.change(
                    "INSERT INTO writes (thread_id, checkpoint_ns, checkpoint_id, task_id, idx, channel, type, value) "
                    "VALUES (?, ?, ?, '', ?, ?, ?, ?)",
                    *(thread_id, namespace, PRUNED, position, channel, *saver.serde.dumps_typed(value)),
                )


def _counters(saved: CheckpointTuple) -> dict[str, tuple[int, int]]:
    return saved.metadata.get(compat.DELTA_COUNTERS) or {}
