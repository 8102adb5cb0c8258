"""Everything that Pawl stores besides LangGraph's checkpoints: its marks on messages, and the records of the ledger.

The names and fields here are the stored format. Add to them, but never change one that was released.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar

from ..common.events import Arguments
from ..common.text import moment

T = TypeVar("T")

# Marks, in a message's `response_metadata`.

# Pawl wrote this message; the value says why.
NOTE = "pawl_note"
# This answer was given at a limit.
STOPPED = "pawl_stopped"
# Our own id for a reply that has calls.
OWN_ID = "pawl_id"
# This reply came as input with calls unanswered. They are another agent's, which may have run them.
HANDED_OVER = "pawl_handed_over"
# This result holds text from the web or an MCP server.
UNTRUSTED = "pawl_untrusted"
# This result was cut: the id of its whole text, and that text itself where there is no ledger.
WHOLE_ID, WHOLE_TEXT = "pawl_whole", "pawl_whole_text"
# The `CallState` of a result whose status is not the whole story.
CALL = "pawl_call"
# On the result of a plan's step: its plain value, if that is not its text; or why it has none.
VALUE, NO_VALUE = "pawl_value", "pawl_no_value"

DecisionType = Literal["approve", "edit", "reject", "respond"]
# What a tool gave back: its result message, and any LangGraph commands.
Outputs = list[Any]


class Edit(TypedDict):
    """The call that a person wants in place of the model's."""

    name: str
    args: Arguments


class Record:
    """A dataclass that is stored as a plain dict. A fingerprint is stored under the name `seal`."""

    def dump(self) -> dict[str, Any]:
        return {"seal" if name == "fingerprint" else name: dump(value) for name, value in vars(self).items()}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return cls(**{"fingerprint" if name == "seal" else name: value for name, value in stored.items()})


def dump(value: object) -> object:
    if isinstance(value, list):
        return [*map(dump, value)]
    return value.dump() if isinstance(value, Record) else value


# The fingerprint of a call whose preview said that it would fail. It matches no file, so the call does fail.
WILL_FAIL = "never"


@dataclass(frozen=True, kw_only=True)
class Ask(Record):
    """What a person is shown about a call that waits for them."""

    # Why it waits; or the question.
    description: str
    kind: Literal["approval", "question", "uncertain"] = "approval"
    allowed: Sequence[DecisionType] = ("approve", "edit", "reject", "respond")
    # What will happen, such as a diff; and the arguments that it spells out in full.
    preview: str = ""
    is_diff: bool = False
    in_preview: Sequence[str] = ()
    # Of what the preview was made from. The tool refuses if that has changed.
    fingerprint: str = ""
    # Names what the call would overwrite, and how. A person's edit may overwrite only what they were shown.
    overwrites: str = ""
    # The standing rule that an answer of "always" would add.
    rule: str | None = None
    # The description as data, for a front end that words it in another language.
    cause: str = ""
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Request(Ask):
    """One call that waits for a person. Its id names that call for good."""

    id: str
    call_id: str
    tool: str
    args: Arguments
    # The attempt that an approval would start, and an earlier edit that `args` come from.
    attempt: int = 0
    edited: Edit | None = None
    # The attempt before had left a result by the time that the person was asked.
    had_result: bool = False
    # When it was first asked, and when it is declined if nobody has answered. Seconds since 1970.
    created: float = 0
    deadline: float | None = None

    @property
    def is_expired(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline

    @property
    def commands(self) -> list[str]:
        """The ways to answer it from a shell."""
        first = f"pawl answer {self.id} TEXT" if self.kind == "question" else f"pawl approve {self.id}"
        return [first, f"pawl reject {self.id} -m WHY"]

    def as_json(self) -> dict[str, object]:
        shown = {name: getattr(self, name) for name in ("id", "kind", "tool", "args", "description", "preview", "rule")}
        return {**shown, **({"deadline": moment(self.deadline)} if self.deadline else {})}


@dataclass(frozen=True, kw_only=True)
class Resolution(Record):
    """What became of a request, for the record."""

    request_id: str
    call_id: str
    # A request is *overtaken* by a new message.
    decision: DecisionType | Literal["expire", "overtake"]
    # The call as it was decided: for an edit, as edited. The preview is the one that was shown.
    tool: str
    args: Arguments
    preview: str
    message: str | None
    # Both are empty for a request that expired.
    user: str
    interface: str
    time: float


@dataclass(frozen=True)
class Grant(Record):
    """How a call may go on after its review: run in this way, or take `result` without running."""

    attempt: int = 0
    edited: Edit | None = None
    fingerprint: str = ""
    # A person saw its preview.
    approved: bool = False
    result: Any = None
    # For a plan: the grants of its steps, by call id.
    steps: dict[str, "Grant"] = field(default_factory=dict)

    def dump(self) -> dict[str, Any]:
        stored = super().dump() | {"steps": _dump_grants(self.steps)}
        return {name: value for name, value in stored.items() if value}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return super().load({**stored, "steps": _load_grants(stored.get("steps", {}))})


@dataclass(frozen=True)
class Review(Record):
    """The open calls, sorted: those that the policy has settled, by call id, and those that need a person."""

    settled: dict[str, Grant]
    requests: list[Request]

    def dump(self) -> dict[str, Any]:
        return {"settled": _dump_grants(self.settled), "requests": [each.dump() for each in self.requests]}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return cls(_load_grants(stored["settled"]), [*map(Request.load, stored["requests"])])


def _dump_grants(grants: dict[str, Grant]) -> dict[str, object]:
    return {call_id: grant.dump() for call_id, grant in grants.items()}


def _load_grants(stored: dict[str, Any]) -> dict[str, Grant]:
    return {call_id: Grant.load(grant) for call_id, grant in stored.items()}


@dataclass(frozen=True)
class Claim(Record):
    """An attempt at a side effect is about to start."""

    # A digest of the tool's name and arguments.
    of: str
    edited: Edit | None


@dataclass(frozen=True)
class Ending(Record):
    """How an attempt, or a plan's step, ended."""

    outputs: Outputs | None = None
    edited: Edit | None = None
    # The tool may start again: it never started, it called `interrupt()` itself, or an agent in it stopped.
    paused: bool = False


@dataclass(frozen=True)
class PlanStep(Record):
    id: str
    tool: str
    args: Arguments
    # The ids of the steps in its `after`, and of those whose results its arguments use.
    needs: Sequence[str]


@dataclass(frozen=True)
class ChildEvent(Record):
    """A line in the log of what the agents inside a call, or inside a node of someone's graph, have done."""

    # An `unrecorded` effect was made by an agent without a checkpointer, which cannot go on from where it stopped.
    kind: Literal["started", "paused", "stopped", "effect", "unrecorded"]
    # A run's checkpoint namespace, or a call's key.
    subject: str
    # For a run that was started directly: digests of the agent and of its input.
    agent: str = ""
    input: str = ""
    # For a run: whether the agent has tools with side effects.
    can_act: bool = False
    # For an effect: the call, for a person to read; and a digest that identical calls share.
    text: str = ""
    call: str = ""


@dataclass(frozen=True)
class StoppedAnswer(Record):
    """What the model had written when its run was stopped. People see it; the model does not."""

    # The id of the message that it follows.
    after: str
    text: str
    time: float


def _as_stored(stored: Any) -> Any:
    return stored


@dataclass(frozen=True)
class Key(Generic[T]):
    """Where a record stands in a thread's ledger, and how it is read."""

    name: str
    load: Callable[[Any], T] = _as_stored
    # For what is seldom read, because the history has a copy.
    is_compressed: bool = False
    # For what must outlast a power cut.
    is_flushed: bool = False


def call_key(reply: Any, position: int) -> str:
    """Names a call for good. Providers reuse or omit their ids, so it is our message id and the position."""
    return f"{reply.response_metadata.get(OWN_ID, reply.id)}/{position}"


def step_key(plan_key: str, step_id: str) -> str:
    """Names a plan's step, which is a call like any other."""
    return f"{plan_key}/step-{step_id}"


# Where an argument is left out, the key's name is the prefix of all keys of its kind under the rest.


def claim(call: str, attempt: int | str = "") -> Key[Claim]:
    return Key(f"claim/{call}/{attempt}", Claim.load, is_flushed=True)


def repeatable_start(call: str) -> Key[Claim]:
    """A side effect that is safe to repeat has started. It needs no claim, but `undo` must know of it."""
    return Key(f"started/{call}", Claim.load)


def outcome(call: str, attempt: int | str = "") -> Key[Ending]:
    return Key(f"outcome/{call}/{attempt}", Ending.load, is_compressed=True, is_flushed=True)


def state_writes(call: str) -> Key[list[Any]]:
    """What the call wrote to the graph's state directly, as pairs of a channel and a value."""
    return Key(f"writes/{call}")


def plan(call: str) -> Key[list[PlanStep]]:
    """The steps that a plan began with."""
    return Key(f"plan/{call}", lambda stored: [*map(PlanStep.load, stored)])


def step_ending(call: str = "") -> Key[Ending]:
    return Key(f"step/{call}", Ending.load)


def pause(task_id: str) -> Key[Review]:
    """What one visit to the approval node asks."""
    return Key(f"pause/{task_id}", Review.load)


def interrupt_id(task_id: str) -> Key[str]:
    """LangGraph's id for that pause. Kept only for a sub-agent, since several may wait at once."""
    return Key(f"interrupt/{task_id}")


def shown(interrupt_id: str) -> Key[bool]:
    """A client of a server has read this pause, so an answer that names no pause may be for it."""
    return Key(f"shown/{interrupt_id}")


def request(request_id: str) -> Key[Request]:
    return Key(f"request/{request_id}", Request.load)


def resolution(request_id: str = "", number: int | str = "") -> Key[Resolution]:
    """A request has a second one if the process died before the first took effect."""
    return Key(f"resolution/{request_id}/{number}" if request_id else "resolution/", Resolution.load)


def announced(request_id: str, service_id: str = "all") -> Key[float]:
    """When a notice of the request reached this service; or reached them all, or a person was asked at the terminal."""
    return Key(f"announced/{request_id}/{service_id}")


def stopped_answer(name: str = "") -> Key[StoppedAnswer]:
    return Key(f"stopped/{name}", StoppedAnswer.load)


def later_edit(request_id: str) -> Key[Edit]:
    """An answer to this request that the person must confirm, since it overwrites what they have not seen."""
    return Key(f"edit/{request_id}")


def failed_intent_check(request_id: str) -> Key[Ask]:
    return Key(f"doubt/{request_id}", Ask.load)


def lost_reply(task: str, about: str) -> Key[str]:
    """In this task, such a call may have taken effect though the model was not told so. The value says how."""
    return Key(f"lost/{task}/{about}")


def first_try(node: str, call: str) -> Key[str]:
    """Which try of a node of someone's graph first made such a call."""
    return Key(f"try/{node}/{call}")


def child_event(parent: str, number: int) -> Key[ChildEvent]:
    return Key(f"child/{parent}/{number}", ChildEvent.load)


def child_owner(namespace: str, attempt: str = "") -> Key[str]:
    """Whose run has this namespace: for good, or in one attempt of its parent."""
    return Key(f"owner/{namespace}/{attempt}")


def failed_child(request: str, number: int) -> Key[str]:
    """The namespace of a run that raised on this request."""
    return Key(f"failed/{request}/{number}")


def finished_child(namespace: str) -> Key[bool]:
    return Key(f"finished/{namespace}")


def whole_result(result_id: str) -> Key[str]:
    """The text of a result that was cut."""
    return Key(f"result/{result_id}")


def first_reply(place: str) -> Key[dict[str, Any]]:
    """The state update of whichever racing run reached this place first."""
    return Key(f"reply/{place}")


def stop(message_id: str) -> Key[str]:
    """Why a run was stopped after this message."""
    return Key(f"stop/{message_id}")


# The file tools keep their journal under this prefix; see `tools/files/journal.py`.
FILE_JOURNAL = "files/"
FILE_CHANGE, FILE_ORIGINAL, FILE_SEEN = "files/change/", "files/original/", "files/seen/"

# The day on which the thread began, and the workspace's instructions as they were then.
SYSTEM_PROMPT: Key[list[str]] = Key("briefing")
# The remembered facts that joined its system prompt.
MEMORY: Key[str] = Key("memory")
