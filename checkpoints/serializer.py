"""Values to bytes and back, as data only."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

from ..common import compat
from .database import Database
from .packing import BIG_INTEGER, unpack, with_checksum

_MSGPACK_INTEGERS = range(-(2**63), 2**64)
_MESSAGES = {
    (kind.__module__, kind.__name__): (kind, set(kind.model_fields)) for kind in (AIMessage, HumanMessage, ToolMessage)
}


class DataOnly(JsonPlusSerializer):
    """The stock serializer imports and calls whatever a stored value names. This one builds listed types only."""

    def __init__(self, database: Database, types: Iterable[type]) -> None:
        super().__init__(allowed_msgpack_modules=[*types, int])
        self._database = database

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            kind, packed = super().dumps_typed(obj)
        except ormsgpack.MsgpackEncodeError:
            kind, packed = super().dumps_typed(_packable(obj))
        return kind, with_checksum(packed) if kind == "msgpack" else packed

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        try:
            if data[0] == "msgpack":
                return unpack(data[1], self._build)
            if data[0] not in {"null", "bytes", "bytearray"}:
                raise ValueError(f"a value is stored as {data[0]!r}")
            return super().loads_typed(data)
        except Exception:
            # Entered only now, since it would cost as much as the loading itself.
            with self._database.decoding():
                raise

    def _build(self, code: int, packed: bytes) -> Any:
        """A message that was stored whole is restored as a copy would be. Validating it again takes most of a load."""
        if code == compat.EXT_PYDANTIC and packed.startswith(b"langchain_core.messages.", 2):
            module, name, fields, *_ = unpack(packed, self._build)
            kind, names = _MESSAGES.get((module, name), (None, None))
            if kind and fields.keys() == names and isinstance(fields["content"], str | list):
                message = kind.__new__(kind)
                message.__setstate__(
                    {"__dict__": fields, "__pydantic_fields_set__": set(fields), "__pydantic_private__": None}
                )
                return message
        return compat.load_extension(self, code, packed)


def _packable(value: Any) -> Any:
    """A copy without the two things that JSON can hold and msgpack cannot: huge integers, and surrogates in keys."""
    match value:
        case int() if int(value) not in _MSGPACK_INTEGERS:
            return ormsgpack.Ext(compat.EXT_CONSTRUCTOR, ormsgpack.packb([*BIG_INTEGER, str(value)]))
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
