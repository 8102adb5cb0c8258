"""Agents within agents: the log of what ran inside a tool call, or inside a node of someone's graph.

With it a parent that starts again finds its children, which go on from where they stopped (`graph/nested.py`).
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self
from uuid import uuid4

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from ...checkpoints import records
from ...checkpoints.calls import attempts_at
from ...checkpoints.ledger import Ledger, ledger_for
from ...checkpoints.records import ChildEvent
from ...common.compat import KEY_PREFIX
from ...common.sync_async import Mode
from ...common.text import head_and_tail

# A `configurable` key: the `Parent` that this run is inside.
PARENT = f"{KEY_PREFIX}pawl_parent"
_SHOWN_CHARS = 300


class ChildPause(GraphInterrupt):
    """A sub-agent's approval node waits for a person."""


@dataclass(eq=False)
class Parent:
    """One attempt of a call or a node. Earlier attempts wrote to the same log."""

    log: str
    # That of the call or node.
    config: RunnableConfig
    attempt: str = field(default_factory=lambda: uuid4().hex)
    # What a child of this attempt raised.
    failure: BaseException | None = None
    # A child of this attempt waits for a person.
    is_paused: bool = False
    _known: dict[int, ChildEvent] = field(default_factory=dict)

    @classmethod
    def around(cls, config: RunnableConfig) -> Self | None:
        return config.get("configurable", {}).get(PARENT)

    def _with_ancestors(self) -> Iterator["Parent"]:
        yield self
        if outer := Parent.around(self.config):
            yield from outer._with_ancestors()

    async def events(self, mode: Mode) -> list[ChildEvent]:
        ledger, number = ledger_for(self.config, mode), 0
        while event := self._known.get(number) or await ledger.get(records.child_event(self.log, number)):
            self._known[number] = event
            number += 1
        return [self._known[each] for each in range(number)]

    async def add(self, mode: Mode, event: ChildEvent) -> None:
        """To this log and to those of the calls around it."""
        for parent in self._with_ancestors():
            ledger, number = ledger_for(parent.config, mode), 0 if not parent._known else max(parent._known) + 1
            while not await ledger.add(records.child_event(parent.log, number), event):
                number += 1
            parent._known[number] = event
            event = replace(event, agent="", input="")

    async def add_effect(self, mode: Mode, ledger: Ledger, key: str, call: ToolCall, identity: str) -> None:
        text = f"{call['name']} {json.dumps(call['args'], ensure_ascii=False, default=str)}"
        kind = "effect" if ledger.durable else "unrecorded"
        await self.add(mode, ChildEvent(kind, key, text=head_and_tail(text, _SHOWN_CHARS, ""), call=identity))

    def note_failure(self, error: BaseException) -> None:
        for parent in self._with_ancestors():
            parent.failure = error

    def note_pause(self) -> None:
        for parent in self._with_ancestors():
            parent.is_paused = True

    def is_failure(self, error: object) -> bool:
        """Whether the error is a child's, or was raised because of it."""
        while isinstance(error, BaseException) and error is not self.failure:
            error = error.__cause__ or error.__context__
        return self.failure is not None and error is self.failure

    async def can_go_on(self, mode: Mode) -> bool:
        """Whether all that its children did is on record, so that none of it would be repeated."""
        return all(event.kind != "unrecorded" for event in await self.events(mode))

    async def was_in_child(self, mode: Mode) -> bool:
        """Whether an earlier attempt died in a child with side effects, and so is taken to have none of its own."""
        latest = {event.subject: event for event in await self.events(mode)}
        return any(event.can_act for event in latest.values()) and await self.can_go_on(mode)

    async def has_effects(self, mode: Mode) -> bool:
        return any(event.text for event in await self.events(mode))

    async def what_ran(self, mode: Mode, apart_from: str) -> str:
        ledger, lines = ledger_for(self.config, mode), {}
        for event in await self.events(mode):
            if event.text and event.subject != apart_from:
                attempts = await attempts_at(ledger, event.subject)
                lines[event.subject] = f"- {event.text}{'' if attempts.outputs else ' (outcome unknown)'}"
        return "\n".join(["Already ran:", *lines.values()]) if lines else ""
