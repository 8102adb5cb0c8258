"""The graph's state, and the questions that nodes and routers ask of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from secrets import token_urlsafe
from typing import Annotated, Any, Literal, NotRequired, cast
from uuid import uuid4

from langchain.agents.middleware.types import JumpTo, OmitFromInput, PrivateStateAttr
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    InvalidToolCall,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
    message_chunk_to_message,
)
from langgraph.channels import DeltaChannel, EphemeralValue
from typing_extensions import TypedDict

from ..checkpoints.calls import CallState, state_of
from ..checkpoints.records import CALL, HANDED_OVER, NOTE, OWN_ID, STOPPED, UNTRUSTED, Edit, call_key
from ..checkpoints.transcript import Transcript, merge
from ..common.events import Outcome
from ..models.chat.history import all_calls

_STORED_KINDS = {AIMessage, HumanMessage, ToolMessage}


def as_messages(update: Any) -> list[AnyMessage]:
    listed = update if isinstance(update, list) else [update]
    if _STORED_KINDS.issuperset(map(type, listed)):
        return listed
    return cast(list[AnyMessage], [message_chunk_to_message(message) for message in convert_to_messages(listed)])


def with_ids(update: Any) -> list[AnyMessage]:
    return [
        message if message.id else message.model_copy(update={"id": str(uuid4())}) for message in as_messages(update)
    ]


def with_own_id(reply: AIMessage) -> AIMessage:
    """Its calls are named by this. The id that it came with may come again, from a provider or a cache."""
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, OWN_ID: token_urlsafe(12)}})


def add_to_history(history: list[AnyMessage], updates: Sequence[Any]) -> list[AnyMessage]:
    arrivals = (message for update in updates for message in as_messages(update))
    return merge(history, (message if message.id else message.model_copy() for message in arrivals))


class History(DeltaChannel):
    """Stores only what each step added, so that a thread grows linearly."""

    # The stock channel publishes a bare list, and Studio's chat mode needs to see messages.
    ValueType = UpdateType = list[AnyMessage]  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]


class Window(TypedDict, total=False):
    """Which part of a long history the model sees, by position."""

    # Before this, only the pinned messages and the summary are seen.
    start: int
    pinned: list[int]
    summary: str
    # Before this, results are dropped.
    cleared: int
    # The history's length and last message when this window was made.
    end: int
    last_id: str | None
    # Nothing more could be dropped.
    spent: bool


def _latest(_: Any, updates: Sequence[Any]) -> Any:
    return updates[-1]


class State(TypedDict):
    messages: Annotated[list[AnyMessage], History(add_to_history, snapshot_frequency=1_000_000)]
    # Where a middleware's hook sends the run.
    jump_to: NotRequired[Annotated[JumpTo | None, EphemeralValue, PrivateStateAttr]]
    structured_response: NotRequired[Annotated[Any, OmitFromInput]]
    # Set by a round's first node when it is not the model's turn. `overflow` is a compaction that the provider forces.
    next_node: NotRequired[
        Annotated[Literal["approval", "overtaken", "compact", "overflow", "__end__"], EphemeralValue, PrivateStateAttr]
    ]
    # Stored once a change, and not again in every checkpoint.
    window: NotRequired[Annotated[Window, DeltaChannel(_latest, snapshot_frequency=1_000_000), PrivateStateAttr]]


# The same fields for a saver that keeps only its last checkpoint, and so cannot replay changes.
STORED_WHOLE = {
    "messages": Annotated[list[AnyMessage], lambda history, update: add_to_history(history, [update])],
    "window": NotRequired[Annotated[Window, PrivateStateAttr]],
}


@dataclass(frozen=True)
class Turn:
    """The model's latest reply, and what has become of its calls."""

    reply: AIMessage
    results: list[ToolMessage]
    open_calls: list[ToolCall]
    # The user has written since, or the reply is another agent's.
    superseded: bool

    def key(self, call: ToolCall) -> str:
        return call_key(self.reply, [made["id"] for made in self.reply.tool_calls].index(call["id"]))


@dataclass(frozen=True)
class OpenCall:
    """A call that has no result yet: one of the model's, or a step of a plan."""

    call: ToolCall
    # Its name in the ledger.
    key: str
    state: State
    # For a step: its plan, whether it takes the values of earlier steps, and whether a later one takes its own.
    plan: ToolCall | None = None
    has_inputs: bool = False
    is_used: bool = False

    @property
    def id(self) -> str:
        return self.call["id"] or ""

    def edited(self, edit: Edit | None) -> ToolCall:
        return cast(ToolCall, {**self.call, **(edit or {})})


_NO_REPLY = AIMessage("")


def last_turn(messages: Sequence[AnyMessage]) -> Turn:
    at = len(messages) - 1
    while at >= 0 and messages[at].type != "ai":
        at -= 1
    reply = cast(AIMessage, messages[at]) if at >= 0 else _NO_REPLY
    since = messages[at + 1 :]
    results = [message for message in since if message.type == "tool"]
    answered = {result.tool_call_id for result in results}
    open_calls = [call for call in reply.tool_calls if call["id"] not in answered]
    is_handed_over = HANDED_OVER in reply.response_metadata
    return Turn(reply, results, open_calls, superseded=is_handed_over or any(map(is_from_user, since)))


def messages_in(state: Any, key: str = "messages") -> list[AnyMessage]:
    """Of any graph's state, which may be a dict, an object, or the list itself."""
    found = (
        state if isinstance(state, list) else state.get(key) if isinstance(state, dict) else getattr(state, key, None)
    )
    if isinstance(found, Transcript):
        return found
    return [message for message in (found if isinstance(found, Sequence) else ()) if isinstance(message, BaseMessage)]  # pyright: ignore[reportReturnType]


def note(kind: str, text: str) -> HumanMessage:
    """Pawl's own word to the model. It is a user message, since providers allow a system message only at the start."""
    return HumanMessage(text, id=str(uuid4()), response_metadata={NOTE: kind})


# The same object each round, which the model client has encoded already.
@lru_cache(256)
def system_message(*parts: str) -> SystemMessage:
    return SystemMessage("\n\n".join(filter(None, parts)))


def is_from_user(message: AnyMessage) -> bool:
    return message.type == "human" and NOTE not in message.response_metadata


@dataclass(frozen=True)
class HistoryStats:
    """What a whole history adds up to."""

    # The user's latest message.
    task: AnyMessage | None = None
    # Model calls since then, or since the last answer given at a limit.
    steps: int = 0
    has_untrusted_text: bool = False
    # Shared with later histories, so it may hold their ids too.
    call_ids: set[str] = field(default_factory=set)


def history_stats(messages: Sequence[AnyMessage]) -> HistoryStats:
    """Reads only the messages that are new since it was last asked."""
    messages = Transcript.of(messages)
    read, known = messages.digest
    task, steps, untrusted, ids = vars(known or HistoryStats()).values()
    for message in messages[read:]:
        if is_from_user(message):
            task, steps = message, 0
        elif message.type == "ai":
            steps += 1
            ids.update(call["id"] for call in all_calls(message))
        if STOPPED in message.response_metadata:
            steps = 0
        untrusted = untrusted or UNTRUSTED in message.response_metadata
    total = HistoryStats(task, steps, untrusted, ids)
    messages.digest = (len(messages), total)
    return total


def error_result(call: ToolCall | InvalidToolCall, text: str, outcome: Outcome = "failed") -> ToolMessage:
    result = ToolMessage(text, id=str(uuid4()), name=call["name"], tool_call_id=call["id"], status="error")
    return result if outcome == "failed" else marked(result, outcome=outcome)


def marked(result: ToolMessage, /, **facts: object) -> ToolMessage:
    """The result, with more known of its call. `facts` are fields of `CallState`."""
    state = cast(CallState, {**state_of(result), **facts})
    return result.model_copy(update={"response_metadata": {**result.response_metadata, CALL: state}})
