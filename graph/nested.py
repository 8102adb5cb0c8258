"""An agent that runs inside a tool call, or inside a node of someone's graph.

LangGraph finds such a child's checkpoints by the id of the task around it, and by how many graphs that task has run.
Both change when the parent is tried again, and the child would start from nothing. Here it finds its earlier run.
"""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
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
from ..nodes.calls.lost_replies import TASK, task_in
from ..tools.traits import may_repeat

# A `configurable` key: the namespaces of the graphs around this run whose checkpoints need no waiting for.
STORED = f"{compat.KEY_PREFIX}pawl_stored"
_STORING_SECONDS = 60
_POLL_SECONDS = 0.002


@asynccontextmanager
async def as_child(
    mode: Mode, saver: BaseCheckpointSaver, config: RunnableConfig, name: str, tools: Mapping[str, BaseTool], input: Any
) -> AsyncIterator[dict[str, Any]]:
    """The block runs the child, with this `configurable`."""
    where, ledger = config.get("configurable", {}), ledger_for(config, mode)
    usual = compat.next_namespace(where)
    parent, task = _parent_of(config), task_around(where)
    agent, can_act = digest(name, [*tools])[:16], not all(map(may_repeat, tools.values()))
    await wait_until_stored(mode, saver, where)
    messages = input.get("messages") if isinstance(input, dict) else None
    asked = digest([(each.type, each.content) for each in messages] if isinstance(messages, list) else input)[:16]
    request = digest(task, agent, asked)[:32]

    failures, failed = await _failed_run(ledger, request)
    earlier = (
        await _run_of_earlier_attempt(mode, ledger, parent, ChildEvent("started", usual, agent, asked), task) or failed
    )
    namespace = earlier or usual
    # The steps of a plan share a task, so after a stop the usual namespace may be another step's.
    while not earlier and await ledger.keep(records.child_owner(namespace), parent.attempt) != parent.attempt:
        namespace = compat.next_namespace(where)
    await ledger.add(records.child_owner(namespace, parent.attempt), parent.log)

    await parent.add(mode, ChildEvent("started", namespace, agent, asked, can_act))
    place = compat.in_namespace(where, namespace, resuming=bool(earlier) and earlier != usual)
    try:
        yield {**place, PARENT: parent, TASK: task, STORED: {namespace, *where.get("checkpoint_map", ())}}
    except GraphInterrupt:
        await parent.add(mode, ChildEvent("paused", namespace, can_act=can_act))
        raise
    except Exception as error:
        if not isinstance(error, GraphBubbleUp):
            if can_act:
                parent.note_failure(error)
            await ledger.add(records.failed_child(request, failures), namespace)
        await parent.add(mode, ChildEvent("stopped", namespace))
        raise
    if earlier:
        await ledger.add(records.finished_child(namespace), True)
    await parent.add(mode, ChildEvent("stopped", namespace))


def task_around(where: dict[str, Any], messages_key: str = "messages") -> str:
    """The user's task that the outermost graph works on; or, if it has no messages, its node."""
    if task := where.get(TASK):
        return task
    with suppress(KeyError):
        task = task_in(where[compat.READ](messages_key))
    return task or where.get("checkpoint_ns", "").partition(compat.NAMESPACE_SEPARATOR)[0]


def _parent_of(config: RunnableConfig) -> Parent:
    """The tool call that runs this child, or else the node that does."""
    where, outer = config.get("configurable", {}), Parent.around(config)
    if outer and outer.config.get("configurable", {}).get(compat.TASK_ID) == where[compat.TASK_ID]:
        return outer
    task = where[compat.RUNTIME].execution_info
    attempt = f"{task.node_first_attempt_time}/{task.node_attempt}"
    return Parent(where["checkpoint_ns"], config, attempt)


async def _run_of_earlier_attempt(mode: Mode, ledger: Ledger, parent: Parent, new: ChildEvent, task: str) -> str | None:
    """One with the same input, or one that waits for an answer in the place where LangGraph would look."""
    events = await parent.events(mode)
    is_waiting = {event.subject: event.kind for event in events}.get(new.subject) == "paused"
    runs = [event for event in events if event.agent == new.agent]
    same = [run.subject for run in runs if run.input == new.input]
    for namespace in [*same, *[new.subject] * is_waiting]:
        if await ledger.add(records.child_owner(namespace, parent.attempt), parent.log):
            return namespace
    # This may be new work, or an earlier run's task in other words. So what those have done is not done again unasked.
    if not all([await ledger.get(records.child_owner(run.subject, parent.attempt)) for run in runs]):
        for call in {event.call for event in events if event.call}:
            await ledger.add(records.lost_reply(task, call), "tried before")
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
