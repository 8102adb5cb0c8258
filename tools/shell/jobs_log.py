"""A command's output in a file of bounded size: a count of all bytes, the first ones, and a ring of the latest."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HEAD_BYTES, TAIL_BYTES = 250_000, 750_000
_COUNT_BYTES = 8


def append(log: int, data: bytes) -> None:
    with _held(log) as total:
        for offset, place, size in _spans(total, total + len(data)):
            os.pwrite(log, data[offset : offset + size], place)
        os.pwrite(log, (total + len(data)).to_bytes(_COUNT_BYTES), 0)


def read(path: Path, start: int = 0, *, latest: int | None = None, ended: bool = True) -> tuple[str, int]:
    """The output from byte `start` on, or only its `latest` bytes, and where the next reading starts."""
    with path.open("rb") as file, _held(log := file.fileno()) as total:

        def between(first: int, end: int) -> bytes:
            return b"".join(os.pread(log, size, place) for _, place, size in _spans(first, end))

        head_end = max(start, min(total, HEAD_BYTES)) if latest is None else start
        tail_start = max(head_end, total - (latest or TAIL_BYTES))
        gap = f"\n[{tail_start - head_end:,} bytes left out]\n" if tail_start > head_end else ""
        data = between(start, head_end) + gap.encode() + between(tail_start, total)
    # Half a character waits for its other half.
    text, used = codecs.utf_8_decode(data, "replace", ended)
    return text.replace("\0", "\ufffd"), total - (len(data) - used)


@contextmanager
def _held(log: int) -> Iterator[int]:
    """Locks the file, and yields how many bytes the command has written in all."""
    import fcntl

    fcntl.flock(log, fcntl.LOCK_EX)
    try:
        yield int.from_bytes(os.pread(log, _COUNT_BYTES, 0))
    finally:
        fcntl.flock(log, fcntl.LOCK_UN)


def _spans(first: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Where these bytes of the output lie: each run's distance from `first`, place in the file and size."""
    at = first
    while at < end:
        place = at if at < HEAD_BYTES else HEAD_BYTES + (at - HEAD_BYTES) % TAIL_BYTES
        size = min(end - at, HEAD_BYTES + TAIL_BYTES - place)
        yield at - first, _COUNT_BYTES + place, size
        at += size
