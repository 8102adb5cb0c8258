"""Everything private that Pawl uses of its dependencies, so that an upgrade is checked in one place.

This file holds the formats, and imports nothing heavy: `pawl threads` and `pawl show` need it. `agents.py` holds the
names from LangChain's agents and LangGraph, which can be read from here too; `chat.py` those from langchain-openai.
`pyproject.toml` bounds each package, and `tests/common/test_compat.py` names whatever an upgrade has changed.

Three uses cannot be moved here, and that test guards them too: `checkpoints/store.py` overrides the stock store's
`_cursor`, some queries read the stock SQLite tables, and `servers/studio/threads.py` fills Studio's list of threads.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agents import *  # noqa: F403

# LangGraph leaves the `configurable` keys that begin like its own out of the configs that it streams. So ours do too.
KEY_PREFIX = "__pregel_"
# With a node's name after it, the channel that makes that node run next.
TRIGGER_PREFIX = "branch:to:"
# Parts the levels of a subgraph's `checkpoint_ns`.
NAMESPACE_SEPARATOR = "|"
# Where a run's output holds its pauses, and where LangGraph's SDK looks for its error.
INTERRUPT_KEY, ERROR_KEY = "__interrupt__", "__error__"
# The id of a `RemoveMessage` that clears the history.
REMOVE_ALL = "__remove_all__"
# Keys in a run's metadata, by which LangChain's streams tell agents and their calls apart.
INTEGRATION_KEY, AGENT_NAME_KEY, TOOL_CALL_ID_KEY = "ls_integration", "lc_agent_name", "lc_tool_call_id"
# In a checkpoint's metadata: by channel, its updates and the steps since it was last stored whole.
DELTA_COUNTERS = "counters_since_delta_snapshot"
# The stock serializer's msgpack extensions. The first two hold (module, class, argument or fields).
EXT_CONSTRUCTOR, EXT_PYDANTIC, EXT_SNAPSHOT = 0, 5, 7


def load_extension(serializer: Any, code: int, packed: bytes) -> Any:
    """Build the object in a msgpack extension, if the `JsonPlusSerializer` allows its type."""
    return serializer._unpack_ext_hook(code, packed)


def interval_ends(interval: Any) -> tuple[tuple[int, int, int, int], ...]:
    """Both ends of an mpmath interval, exactly, as (sign, mantissa, exponent, bits)."""
    return interval._mpi_


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        globals()[name] = value = getattr(import_module(".agents", __name__), name)
        return value
