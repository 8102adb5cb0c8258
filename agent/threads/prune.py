"""Deletes old threads, except those that still need a person or a run."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from langgraph.checkpoint.serde.types import RESUME

from ...checkpoints import records
from ...checkpoints.locks import hold_thread
from ...checkpoints.packing import unpack
from ...checkpoints.records import Request
from ...checkpoints.runs import RUNS_FILE, RunStore
from ...checkpoints.threads import Thread, Threads
from ...common.errors import ThreadBusy
from ...nodes.calls.effects import claim_of
from ...tools.shell.jobs import all_jobs, forget_jobs

Reason = Literal["waiting", "live", "uncertain"]


@dataclass
class Pruned:
    """Thread ids."""

    deleted: list[str] = field(default_factory=list)
    spared: dict[Reason, list[str]] = field(default_factory=lambda: {"waiting": [], "live": [], "uncertain": []})


def prune_threads(home: Path, threads: Threads, before: float) -> Pruned:
    """Remove every trace of the threads that were last updated before this time."""
    pruned = Pruned()
    if not (old := [thread.id for thread in threads.recent() if thread.updated < before]):
        return pruned
    jobs = all_jobs(home)
    with_jobs, working = {job.thread_id for job in jobs}, {job.thread_id for job in jobs if job.running}
    try:
        with threads.deleting(many=len(old) > 1) as delete:
            for thread_id in old:
                try:
                    with hold_thread(threads.database.place, thread_id):
                        # Read again, now that no run can change it.
                        if not (thread := threads.by_id(thread_id)) or thread.updated >= before:
                            continue
                        if reason := "live" if thread_id in working else _reason_to_spare(threads, thread):
                            pruned.spared[reason].append(thread_id)
                            continue
                        if thread_id in with_jobs:
                            forget_jobs(home, thread_id)
                        delete(thread_id)
                        pruned.deleted.append(thread_id)
                except ThreadBusy:
                    pruned.spared["live"].append(thread_id)
    finally:
        # Also after Ctrl-C: a later prune would no longer know of these threads.
        if pruned.deleted and (home / RUNS_FILE).exists():
            with closing(RunStore(home)) as run_store:
                run_store.forget(*pruned.deleted)
    return pruned


def _reason_to_spare(threads: Threads, thread: Thread) -> Reason | None:
    if thread.status == "waiting":
        return "waiting"
    with threads.database.decoding():
        return "uncertain" if _is_uncertain(threads, thread.id) else None


def _is_uncertain(threads: Threads, thread_id: str) -> bool:
    """Whether an effect began, left no outcome, and a person has neither run it again nor chosen not to.

    Sub-agents enter their calls in the same ledger.
    """
    names = {name for (name,) in threads.database.rows("SELECT key FROM ledger WHERE thread_id = ?", thread_id)}
    # By what was called, and the attempt that would come next.
    unknown = Counter[tuple[str, int]]()
    for name in names:
        kind, _, rest = name.partition("/")
        if kind == "claim":
            call, _, attempt = rest.rpartition("/")
            following = int(attempt) + 1
            if not {records.outcome(call, attempt).name, records.claim(call, following).name} & names:
                claim = threads.record(thread_id, records.claim(call, attempt))
                unknown[claim.of if claim else "", following] += 1
    if not unknown:
        return False
    settled = Counter(
        (claim_of({"name": each.tool, "args": each.args, "id": each.call_id}, None).of, each.attempt)
        for each in _not_run_again(threads, thread_id)
        if each.kind == "uncertain" and not each.had_result
    )
    return bool(unknown - settled)


def _not_run_again(threads: Threads, thread_id: str) -> list[Request]:
    """The requests that a person rejected, or answered in the tool's place. A new message settles none."""
    found: dict[str, Request] = {}
    query = "SELECT task_id, value FROM writes WHERE thread_id = ? AND channel = ?"
    for task_id, answers in threads.database.rows(query, thread_id, RESUME):
        if review := threads.record(thread_id, records.pause(task_id)):
            for answer in unpack(answers)[-1:]:
                decided = zip(review.requests, answer["decisions"], strict=False)
                found |= {each.id: each for each, decision in decided if decision["type"] in ("reject", "respond")}
    return [*found.values()]
