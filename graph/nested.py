"""An agent that runs inside a tool call, or inside a node of someone's graph.

LangGraph finds such a child's checkpoints by the id of the task around it, and by how many graphs that task has run.
Both change when the parent is tried again, and the child would start from nothing. Here it finds its earlier run.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from ..checkpoints import records
from ..checkpoints.ledger import Ledger, ledger_for
from ..checkpoints.records import ChildEvent
from ..common import compat
from ..common.errors import StorageError
from ..common.sync_async import Mode
from ..nodes.calls.children import PARENT, Parent
from ..nodes.calls.effects import digest

# A `configurable` key: the namespaces of the graphs around this run whose checkpoints need no waiting for.
STORED = "__pawl_stored"
_STORING_SECONDS = 60
_POLL_SECONDS = 0.002


@asynccontextmanager
async def as_child(
    mode: Mode, saver: BaseCheckpointSaver, config: RunnableConfig, agent: str, input: Any
) -> AsyncIterator[dict[str, Any]]:
    """The block runs the child, with this `configurable`."""
    where, ledger = config.get("configurable", {}), ledger_for(config, mode)
    usual = compat.next_namespace(where)
    parent = _parent_of(config)
    await wait_until_stored(mode, saver, where)
    messages = input.get("messages") if isinstance(input, dict) else None
    asked = digest([(each.type, each.content) for each in messages] if isinstance(messages, list) else input)[:16]
    request = digest(parent.task or usual.partition(compat.NAMESPACE_SEPARATOR)[0], agent, asked)[:32]

    failures, failed = await _failed_run(ledger, request)
    earlier = await _run_of_earlier_attempt(mode, ledger, parent, agent, asked) or failed
    namespace = earlier or usual
    # The steps of a plan share a task, so after a stop the usual namespace may be another step's.
    while not earlier and await ledger.keep(records.child_owner(namespace), parent.attempt) != parent.attempt:
        namespace = compat.next_namespace(where)
    await ledger.add(records.child_owner(namespace, parent.attempt), parent.log)

    await parent.add(mode, ChildEvent("started", namespace, agent, asked))
    place = compat.in_namespace(where, namespace, resuming=bool(earlier) and earlier != usual)
    try:
        yield {**place, PARENT: parent, STORED: {namespace, *where.get("checkpoint_map", ())}}
    except GraphInterrupt:
        raise
    except Exception as error:
        if not isinstance(error, GraphBubbleUp):
            parent.note_failure(error)
            await ledger.add(records.failed_child(request, failures), namespace)
        await parent.add(mode, ChildEvent("stopped", namespace))
        raise
    if earlier:
        await ledger.add(records.finished_child(namespace), True)
    await parent.add(mode, ChildEvent("stopped", namespace))


def _parent_of(config: RunnableConfig) -> Parent:
    """The tool call that runs this child, or else the node that does."""
    where, outer = config.get("configurable", {}), Parent.around(config)
    if outer and outer.config.get("configurable", {}).get(compat.TASK_ID) == where[compat.TASK_ID]:
        return outer
    task = where[compat.RUNTIME].execution_info
    attempt = f"{task.node_first_attempt_time}/{task.node_attempt}"
    return Parent(where["checkpoint_ns"], config, outer.task if outer else "", attempt)


async def _run_of_earlier_attempt(mode: Mode, ledger: Ledger, parent: Parent, agent: str, asked: str) -> str | None:
    """One with the same input; or else the next in order, as LangGraph matches them."""
    runs = [event for event in await parent.events(mode) if event.kind == "started" and event.agent == agent]
    for run in sorted(runs, key=lambda run: run.input != asked):
        if await ledger.add(records.child_owner(run.subject, parent.attempt), parent.log):
            return run.subject
    return None


async def _failed_run(ledger: Ledger, request: str) -> tuple[int, str | None]:
    """The run that raised on this very request and is unfinished, whoever tries it again; and its number."""
    number = 0
    while namespace := await ledger.get(records.failed_child(request, number)):
        if not await ledger.get(records.finished_child(namespace)):
            break
        number += 1
    return number, namespace


async def wait_until_stored(mode: Mode, saver: BaseCheckpointSaver, where: dict[str, Any]) -> None:
    """By default a graph stores a step while the next one runs. If that step were lost, so would be the way to us."""
    if where.get(compat.DURABILITY) == "exit":
        return
    deadline, pause = time.monotonic() + _STORING_SECONDS, _POLL_SECONDS
    for namespace, checkpoint_id in where.get("checkpoint_map", {}).items():
        place = {"thread_id": str(where["thread_id"]), "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
        while namespace not in where.get(STORED, ()):
            saved = await mode.call(saver, "get_tuple", {"configurable": place})
            if saved and saved.checkpoint["id"] >= checkpoint_id:
                break
            if time.monotonic() > deadline:
                raise StorageError('The graph around this call has not stored its step. Run it with durability="sync".')
            await mode.sleep(pause := min(2 * pause, 0.5))
