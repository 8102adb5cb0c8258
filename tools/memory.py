"""`remember`: facts that outlast a thread, in the LangGraph store."""

import hashlib
import math
from collections import Counter
from typing import Any

from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore, PutOp

from ..checkpoints.facts import LOCAL_USER, namespace
from ..common.sync_async import Mode
from ..common.text import well_formed
from ..policy.action import Action
from .knowledge.words import indexed, query_words
from .traits import Builtin, NothingDone, safe_to_repeat

MAX_FACT_CHARS, MAX_FACTS = 1000, 10_000
# Enough of a word for "allergy" to find "allergic".
_STEM_LETTERS = 5
# What `langgraph dev` calls whoever has Studio open: the machine's own user.
_STUDIO_USER = "langgraph-studio-user"
_DESCRIPTION = (
    "Keep a lasting fact about the user for later conversations. "
    "To correct one, give its id in replaces; to forget it, also leave fact empty."
)


def namespace_of(runtime: Runtime[Any] | ToolRuntime[Any, Any]) -> tuple[str, ...]:
    """Where facts are kept in the store. On a server with logins, each user has their own namespace."""
    user = runtime.server_info and runtime.server_info.user
    return namespace(user.identity if user and user.identity != _STUDIO_USER else LOCAL_USER)


async def all_facts(mode: Mode, store: BaseStore, where: tuple[str, ...]) -> dict[str, str]:
    """By id, oldest first."""
    items = await mode.call(store, "search", where, limit=MAX_FACTS)
    return {item.key: item.value["fact"] for item in sorted(items, key=lambda item: (item.updated_at, item.key))}


def most_relevant(facts: dict[str, str], text: str) -> list[str]:
    """The ids of the facts that share words with the text, best first. A rare word counts for more."""
    wanted = {word[:_STEM_LETTERS] for word in query_words(text)}
    shared = {
        key: wanted.intersection(word[:_STEM_LETTERS] for word in indexed(fact).split()) for key, fact in facts.items()
    }
    holders = Counter(word for words in shared.values() for word in words)
    scores = {
        key: sum(math.log(1 + len(facts) / holders[word]) for word in words) for key, words in shared.items() if words
    }
    return sorted(scores, key=scores.__getitem__)[::-1]


async def _remember(mode: Mode, fact: str, runtime: ToolRuntime[Any, Any], replaces: str = "") -> str:
    fact, replaces = " ".join(well_formed(fact).split()), replaces.strip("[] ")
    if runtime.store is None:
        raise NothingDone("This agent has no store, so it cannot remember.")
    if not (fact or replaces) or len(fact) > MAX_FACT_CHARS:
        raise NothingDone(f"Give one fact of at most {MAX_FACT_CHARS} characters.")
    where = namespace_of(runtime)
    if replaces and await mode.call(runtime.store, "get", where, replaces) is None:
        raise NothingDone(
            f"There is no fact {replaces!r}. Use an id in brackets, or leave replaces out for a new fact."
        )
    if not replaces and await mode.call(runtime.store, "search", where, limit=1, offset=MAX_FACTS - 1):
        raise NothingDone(f"Memory is full at {MAX_FACTS} facts. Forget some first.")
    # The id comes from the fact, so saying it twice keeps it once.
    fact_id = hashlib.sha256(fact.casefold().encode()).hexdigest()[:8]
    changes = {**({replaces: None} if replaces else {}), **({fact_id: {"fact": fact}} if fact else {})}
    await mode.call(runtime.store, "batch", [PutOp(where, key, value) for key, value in changes.items()])
    return f"Remembered as [{fact_id}]." if fact else "Forgotten."


remember = safe_to_repeat(
    Builtin.in_both_modes(_remember, name="remember", description=_DESCRIPTION, assess=lambda **_: Action("remember"))
)
