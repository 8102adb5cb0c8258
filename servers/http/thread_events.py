"""A thread's runs as the events of LangGraph's streaming protocol, which `@langchain/react` reads.

LangGraph can make these itself, but from a tool's output before it is masked. See `stream_modes.py`.
"""

import time
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessageChunk
from langgraph.types import Interrupt

from ...checkpoints.runs import RunRecord
from ...common import compat
from ..serialize import GRAPH_ID
from .event_log import EventLog

_TOOL_EVENTS = {
    "on_tool_start": ("tool-started", "input", "input"),
    "on_tool_end": ("tool-finished", "output", "output"),
    "on_tool_error": ("tool-error", "error", "message"),
}


class ThreadEvents:
    """One log for all the thread's runs. A new reader begins at the latest run, and stays for later ones."""

    # The stream modes that it is made from.
    MODES = ("values", "updates", "messages")

    def __init__(self, folder: Path) -> None:
        self._log = EventLog(folder, ())
        # From the clock, since clients that outlive the server drop an event whose number is not a new one.
        self.seq = self._first = self._replay_after = time.time_ns() // 1000
        self._message_id: str | None = None
        self._pieces: list[str] = []

    def read(self, channels: Collection[str], since: int) -> AsyncIterator[bytes]:
        return self._read(self._log.id_of(max(since, self._replay_after) - self._first), channels)

    async def _read(self, last_id: str, channels: Collection[str]) -> AsyncIterator[bytes]:
        # A generator of its own, so that a reader keeps this object alive.
        async for block in self._log.read(last_id, channels):
            yield block

    def forget(self) -> None:
        self._replay_after = self.seq

    def close(self) -> None:
        self._log.close()

    def begin_run(self) -> None:
        self.forget()
        self._add("lifecycle", {"event": "running", "graph_name": GRAPH_ID})

    def publish(self, mode: str, chunk: Any) -> None:
        if mode == "values" and compat.INTERRUPT_KEY not in chunk:
            self._finish_message()
            self._add("values", chunk)
        elif mode == "updates" and compat.INTERRUPT_KEY not in chunk:
            for node, values in chunk.items():
                self._add("updates", {"node": node, "values": values or {}})
        elif mode == "messages" and isinstance(chunk[0], AIMessageChunk) and chunk[0].text:
            self._add_text(chunk[0])
        elif mode == "tools":
            event, source, field = _TOOL_EVENTS[chunk["event"]]
            call = {"tool_call_id": chunk["toolCallId"], "tool_name": chunk["name"]}
            self._add("tools", {"event": event, **call, field: chunk[source]})
        elif mode == "custom":
            self._add("custom", {"payload": chunk})

    def end_run(self, run: RunRecord, pauses: Sequence[Interrupt]) -> None:
        self._finish_message()
        for pause in pauses:
            self._add("input.requested", {"interrupt_id": pause.id, "payload": pause.value})
        ending = "failed" if run.error else "interrupted" if pauses or run.status == "interrupted" else "completed"
        self._add("lifecycle", {"event": ending, "graph_name": GRAPH_ID, **({"error": run.error} if run.error else {})})

    def _add_text(self, piece: AIMessageChunk) -> None:
        """Only text is streamed. A reply's calls come whole, with the next `values`."""
        if piece.id != self._message_id:
            self._finish_message()
            self._message_id = piece.id
            self._add("messages", {"event": "message-start", "role": "ai", "id": piece.id})
            self._add_block("start", content={"type": "text", "text": ""})
        self._pieces.append(piece.text)
        self._add_block("delta", delta={"type": "text-delta", "text": piece.text})

    def _finish_message(self) -> None:
        if self._pieces:
            self._add_block("finish", content={"type": "text", "text": "".join(self._pieces)})
            self._add("messages", {"event": "message-finish"})
            self._message_id, self._pieces = None, []

    def _add_block(self, stage: str, **fields: object) -> None:
        self._add("messages", {"event": f"content-block-{stage}", "index": 0, **fields})

    def _add(self, method: str, data: object) -> None:
        self.seq += 1
        params = {"namespace": [], "timestamp": time.time_ns() // 10**6, "data": data}
        event = {"type": "event", "seq": self.seq, "event_id": str(self.seq), "method": method, "params": params}
        self._log.add(method, event, method.partition(".")[0])
