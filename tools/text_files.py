"""Opens a file as text, whatever its encoding."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..common.text import BOM, codec_of
from .documents import DOCUMENT_MARKS, stored_document_text

# A multiple of every character width, so that unbroken text of one width is cut between characters.
SAMPLE_BYTES = 12 * 2**18
_MAY_BE_INSIDE_A_CHARACTER = bytes(range(0x30, 0x100))


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A regular file's text as a stream, with `\\n` line ends and no BOM. Raises `NotText` or `OSError`."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        if sample.startswith(DOCUMENT_MARKS):
            yield io.StringIO(stored_document_text(path))
            return
        codec = codec_of(_whole_characters(sample) if file.read(1) else sample)
        bom = BOM.encode(codec, "ignore")
        file.seek(len(bom) if sample.startswith(bom) else 0)
        with io.TextIOWrapper(file, codec, errors="replace") as stream:
            yield stream


def _whole_characters(sample: bytes) -> bytes:
    end = len(sample.rstrip(_MAY_BE_INSIDE_A_CHARACTER))
    return sample[: end - end % 2] or sample
