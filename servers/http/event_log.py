"""A run's events, encoded once, for any number of readers at any speed.

Readers share one log that spills to a temporary file, so neither a long run nor a slow reader grows memory.
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Collection
from itertools import groupby
from pathlib import Path
from secrets import token_hex
from tempfile import SpooledTemporaryFile
from typing import Any

from langchain_core.messages import AIMessageChunk

from ..serialize import encode

_BYTES_IN_MEMORY, _BLOCK_BYTES = 256 * 1024, 64 * 1024
HEARTBEAT_SECONDS = 10


class EventLog:
    def __init__(self, folder: Path, modes: Collection[str]) -> None:
        self._modes = modes
        self._log = SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self._log.close)
        # Event n lies between offsets n and n + 1. Its mode is None if every reader gets it.
        self._offsets, self._mode_of = [0], list[str | None]()
        # An id from before a restart must not be taken for one of this log.
        self._epoch = token_hex(3)
        self._grown = asyncio.Event()
        self._partial: AIMessageChunk | None = None
        self._closed = False

    def publish(self, mode: str, chunk: Any) -> None:
        """Add a chunk of one of the graph's stream modes, if the run was asked for it."""
        if mode != "messages":
            if mode in self._modes:
                self.add(mode, chunk, mode)
        else:
            if "messages-tuple" in self._modes:
                self.add("messages", chunk, "messages-tuple")
            if "messages" in self._modes:
                self._add_so_far(*chunk)

    def add(self, event: str, data: object, mode: str | None = None) -> None:
        if self._closed:
            return
        head = f"event: {event}\nid: {self.id_of(len(self._offsets))}\ndata: ".encode()
        self._log.seek(self._offsets[-1])
        self._offsets.append(self._offsets[-1] + self._log.write(b"%s%s\n\n" % (head, encode(data))))
        self._mode_of.append(mode)
        self._grown.set()

    def id_of(self, number: int) -> str:
        return f"{self._epoch}-{number}"

    def close(self) -> None:
        self._closed = True
        self._grown.set()

    async def read(self, last_id: str = "", modes: Collection[str] = ()) -> AsyncIterator[bytes]:
        """The events after `last_id`, or all of them if it is not one of this log, until the log is closed."""
        epoch, _, number = last_id.partition("-")
        at = min(int(number[:12]), len(self._mode_of)) if epoch == self._epoch and number.isdecimal() else 0
        while at < len(self._mode_of) or not self._closed:
            if at == len(self._mode_of):
                self._grown.clear()
                try:
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._grown.wait()
                except TimeoutError:
                    yield b": heartbeat\n\n"
            unread = self._mode_of[at : at + 1000]
            for is_wanted, events in groupby(unread, lambda mode: not modes or not mode or mode in modes):
                start, at = self._offsets[at], at + len([*events])
                for offset in range(start, self._offsets[at], _BLOCK_BYTES) if is_wanted else ():
                    self._log.seek(offset)
                    yield self._log.read(min(_BLOCK_BYTES, self._offsets[at] - offset))

    def _add_so_far(self, message: Any, metadata: dict[str, Any]) -> None:
        """The older `messages` mode, in which each event holds the whole message up to then."""
        is_piece = isinstance(message, AIMessageChunk)
        if is_piece and self._partial and self._partial.id == message.id:
            message = self._partial + message
        else:
            self.add("messages/metadata", {message.id: {"metadata": metadata}}, "messages")
        if is_piece:
            self._partial, message = message, {**vars(message), "type": "ai"}
        self.add("messages/partial" if is_piece else "messages/complete", [message], "messages")
