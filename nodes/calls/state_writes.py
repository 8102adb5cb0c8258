"""A tool may write to the graph's state directly, as deepagents' file tools do. That is a part of its outcome."""

from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.serde.types import RESUME

from ...checkpoints import records
from ...common import compat
from ..spec import NodeContext


class StateWrites:
    def __init__(self, context: NodeContext, key: str) -> None:
        self._ledger, self._key = context.ledger, records.state_writes(key)
        self._send = context.config.get("configurable", {})[compat.SEND]
        self._sent: list[Any] = []
        self.is_recorded = False

    def send(self, writes: Sequence[tuple[str, Any]]) -> None:
        self._sent += [write for write in writes if write[0] != RESUME]
        self._send(writes)

    async def record(self) -> None:
        self.is_recorded = True
        if self._sent:
            await self._ledger.add(self._key, self._sent)

    async def replay(self) -> None:
        """For a call whose result is taken from the ledger."""
        self._send([(channel, value) for channel, value in await self._ledger.get(self._key) or ()])
