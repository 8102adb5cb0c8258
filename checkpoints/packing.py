"""Stored values as plain data, for readers that must not wait for LangChain's import."""

import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import ormsgpack

from ..common import compat

BIG_INTEGER = ["builtins", "int"]
_COMPRESSED = "+zlib"
_WORTH_COMPRESSING_BYTES = 1000
_CHECKSUM = b"\xc1crc"


def compressed(kind: str, packed: bytes) -> tuple[str, bytes]:
    return (kind + _COMPRESSED, zlib.compress(packed, 1)) if len(packed) > _WORTH_COMPRESSING_BYTES else (kind, packed)


def expanded(kind: str, stored: bytes) -> tuple[str, bytes]:
    return (kind.removesuffix(_COMPRESSED), zlib.decompress(stored)) if kind.endswith(_COMPRESSED) else (kind, stored)


def _fields_only(code: int, packed: bytes) -> Any:
    """Stored objects are (module, class, fields): only the fields are taken, and nothing is imported."""
    value = unpack(packed)
    if code == compat.EXT_SNAPSHOT:
        return value
    if value[:2] == BIG_INTEGER:
        return int(value[2])
    return SimpleNamespace(**value[2]) if code == compat.EXT_PYDANTIC and "content" in value[2] else value[2]


def with_checksum(packed: bytes) -> bytes:
    """SQLite does not notice a changed byte in a value. The sum follows the value, where other readers ignore it."""
    return packed + _CHECKSUM + zlib.crc32(packed).to_bytes(4)


def unpack(packed: bytes, build: Callable[[int, bytes], Any] = _fields_only) -> Any:
    if packed[-8:-4] == _CHECKSUM and zlib.crc32(memoryview(packed)[:-8]).to_bytes(4) != packed[-4:]:
        raise ValueError("a stored value does not match its checksum")
    return ormsgpack.unpackb(packed, ext_hook=build, option=ormsgpack.OPT_NON_STR_KEYS)
