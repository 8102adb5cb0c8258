"""Which calls of a task really ran and may have changed something, apart from the file tools' own."""

from collections.abc import Iterator
from dataclasses import dataclass

from langchain_core.messages import AIMessage

from ...checkpoints import records
from ...checkpoints.records import NOTE, Edit
from ...checkpoints.threads import Threads
from ...common.events import Arguments
from ...nodes.state import is_from_user

UNDO_NOTE = "undo"
_JOURNALLED = ("write_file", "edit_file")


@dataclass(frozen=True)
class SideEffect:
    tool: str
    args: Arguments


def latest_side_effects(
    threads: Threads, thread_id: str, *, back_to: str | None
) -> tuple[str | None, list[SideEffect]]:
    """The id of the latest task that had side effects, and those calls in order.

    The search goes back as far as the task `back_to` or, if that is None, the last undo.
    """
    found: list[SideEffect] = []
    for message in reversed(threads.messages(thread_id)):
        if message.type == "ai":
            found += reversed([each for each in _started(threads, thread_id, message) if each.tool not in _JOURNALLED])
        elif is_from_user(message) and (found or message.id == back_to):
            return message.id, found[::-1]
        elif back_to is None and message.response_metadata.get(NOTE) == UNDO_NOTE:
            break
    return back_to, found[::-1]


def _started(threads: Threads, thread_id: str, reply: AIMessage) -> Iterator[SideEffect]:
    """A side effect is claimed in the ledger just before it starts, so one that was refused has no claim."""
    for position, call in enumerate(reply.tool_calls):
        key = records.call_key(reply, position)
        steps = threads.record(thread_id, records.plan(key)) or ()
        planned = {records.step_key(key, step.id): Edit(name=step.tool, args=step.args) for step in steps}
        for each_key, made in (planned or {key: call}).items():
            claims = threads.records(thread_id, records.claim(each_key))
            if claim := claims[-1] if claims else threads.record(thread_id, records.repeatable_start(each_key)):
                ran = claim.edited or made
                yield SideEffect(ran["name"], ran["args"])
