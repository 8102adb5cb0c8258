"""Each user's memory and documents. Both are in Postgres, in the part of the store that the API shows to that user."""

import asyncio
import shutil
from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from langgraph.store.base import BaseStore, Op, Result, SearchOp

from ...agent.knowledge import open_knowledge
from ...agent.settings.load import Settings
from ...checkpoints.database import MEMORY
from ...common.errors import PawlError, UsageError
from ...common.events import notice
from ...common.sync_async import ASYNC
from ...policy.redaction.secret_files import is_secret_file
from ...tools.files.saving import write_atomically
from ...tools.knowledge.base import Hit, KnowledgeBase
from ...tools.memory import MAX_FACT_CHARS
from . import aegra

MEMORY_NAMESPACE, KNOWLEDGE_NAMESPACE = "memory", "knowledge"
_NAME_BYTES, _INDEXES_KEPT = 200, 32


def _namespace(user: str, name: str) -> tuple[str, ...]:
    return ("users", user, name)


def check_item(namespace: list[str], user: str, key: str, value: dict[str, Any]) -> None:
    """What a user stores must be something that their runs can read."""
    name = ".".join(namespace).removeprefix(f"users.{user}.")
    if name not in (MEMORY_NAMESPACE, KNOWLEDGE_NAMESPACE):
        raise UsageError(f'The namespace must be ["{MEMORY_NAMESPACE}"] or ["{KNOWLEDGE_NAMESPACE}"].')
    if not (key.isprintable() and 0 < len(key.encode()) <= _NAME_BYTES) or key.startswith(".") or {*key} & {*"/\\"}:
        raise UsageError(f"The key must be a plain name of at most {_NAME_BYTES} bytes, such as handbook.md.")
    if not all(isinstance(text, str) and "\0" not in text for text in value.values()):
        raise UsageError("The value must hold only text, with no NUL in it.")
    if name == MEMORY_NAMESPACE and not (value.keys() == {"fact"} and 0 < len(value["fact"]) <= MAX_FACT_CHARS):
        raise UsageError(f'A memory is {{"fact": TEXT}}, of at most {MAX_FACT_CHARS} characters.')
    if name == KNOWLEDGE_NAMESPACE:
        if is_secret_file(Path(key)):
            raise UsageError(f"The name {key} marks it as secret.")
        _content(value)


def _content(document: dict[str, Any]) -> bytes:
    try:
        [(kind, text)] = document.items()
        return {"text": str.encode, "base64": lambda text: b64decode(text, validate=True)}[kind](text)
    except (KeyError, ValueError):
        raise UsageError('A document is {"text": TEXT} or {"base64": ITS BYTES}.') from None


class UserMemory(BaseStore):
    """The store as a run sees it: whatever namespace it names, it gets its user's memory."""

    def __init__(self, user: str) -> None:
        self._where = _namespace(user, MEMORY_NAMESPACE)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return aegra.store().batch(self._moved(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await aegra.store().abatch(self._moved(ops))

    def _moved(self, ops: Iterable[Any]) -> list[Op]:
        return [op._replace(**{"namespace_prefix" if type(op) is SearchOp else "namespace": self._where}) for op in ops]


class UserKnowledge(KnowledgeBase):
    """Searches the documents of the run's user. A worker indexes its own copy of them, as the terminal would."""

    def __init__(self, folder: Path) -> None:
        super().__init__(MEMORY)
        self._folder, self._open = folder, lru_cache(_INDEXES_KEPT)(open_knowledge)
        self._current: ContextVar[KnowledgeBase] = ContextVar("pawl_user_knowledge")
        self._indexed: dict[str, dict[Path, str]] = {}
        self._indexing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open_for(self, user: str, settings: Settings) -> bool:
        """Bring the user's index up to date, and search it for the rest of this run. False if they have no document."""
        where, home = _namespace(user, KNOWLEDGE_NAMESPACE), self._folder / _label(user)
        async with self._indexing[user]:
            # The store's own listing would fetch every document whole.
            listed = await aegra.rows("SELECT key, updated_at FROM store WHERE prefix = %s", ".".join(where))
            if not listed and not home.exists():
                return False
            (copies := home / "copies").mkdir(parents=True, exist_ok=True)
            base = await ASYNC.offload(self._open, replace(settings, home=home))
            self._current.set(base)
            names = {copies / _label(f"{row['key']} {row['updated_at']}"): row["key"] for row in listed}
            if names != self._indexed.get(user):
                for folder, name in names.items():
                    if not (folder / name).exists() and (item := await aegra.store().aget(where, name)):
                        await ASYNC.offload(_write, folder / name, item.value)
                if await ASYNC.offload(_index, base, copies, names):
                    self._indexed[user] = names
        return bool(names)

    def search(self, text: str, limit: int = 5) -> list[Hit]:
        return [replace(hit, path=Path(hit.path).name) for hit in self._current.get().search(text, limit)]


def _label(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _write(copy: Path, document: dict[str, Any]) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(copy, _content(document))


def _index(base: KnowledgeBase, copies: Path, current: Collection[Path]) -> bool:
    for old in {*copies.iterdir()}.difference(current):
        shutil.rmtree(old)
    try:
        for path, why in base.add(copies).skipped.items():
            notice(f"Not searching {Path(path).name}: {why}")
    except PawlError as error:
        notice(str(error))
        return False
    return True
