"""Values to bytes and back, as data only."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

from .database import Database
from .threads import BIG_INTEGER

_MSGPACK_INTEGERS = range(-(2**63), 2**64)


class DataOnly(JsonPlusSerializer):
    """The stock serializer imports and calls whatever a stored value names. This one builds listed types only."""

    def __init__(self, database: Database, types: Iterable[type]) -> None:
        super().__init__(allowed_msgpack_modules=[*types, int])
        self._database = database

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return super().dumps_typed(obj)
        except ormsgpack.MsgpackEncodeError:
            return super().dumps_typed(_packable(obj))

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        try:
            if data[0] not in {"msgpack", "null", "bytes", "bytearray"}:
                raise ValueError(f"a value is stored as {data[0]!r}")
            return super().loads_typed(data)
        except Exception:
            # Entered only now, since it would cost as much as the loading itself.
            with self._database.decoding():
                raise


def _packable(value: Any) -> Any:
    """A copy without the two things that JSON can hold and msgpack cannot: huge integers, and surrogates in keys."""
    match value:
        case int() if int(value) not in _MSGPACK_INTEGERS:
            return ormsgpack.Ext(0, ormsgpack.packb([*BIG_INTEGER, str(value)]))
        case dict():
            return {_packable_key(key): _packable(each) for key, each in value.items()}
        case tuple() if hasattr(value, "_fields"):
            return type(value)(*map(_packable, value))
        case list() | tuple():
            return [*map(_packable, value)]
        case BaseModel():
            return value.model_copy(update=_packable(vars(value)))
        case Send():
            return Send(value.node, _packable(value.arg), timeout=value.timeout)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [field.name for field in dataclasses.fields(value) if field.init]
            return dataclasses.replace(value, **{name: _packable(getattr(value, name)) for name in fields})
    return value


def _packable_key(key: Any) -> Any:
    return key.encode(errors="replace").decode() if isinstance(key, str) else key
