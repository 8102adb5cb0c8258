"""What a client may send. Anything that would steer the agent, other than a user's words or decisions, is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar
from uuid import UUID

import orjson
from langchain_core.messages import HumanMessage
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails
from starlette.requests import Request as HttpRequest

from ..checkpoints.records import Request
from ..common.errors import RefusedAnswer, UsageError
from ..common.events import Arguments
from .serialize import ApiStatus, encode

MAX_DEPTH, MAX_METADATA_BYTES = 32, 16 * 1024
_RESOLVED = {"type": "reject", "message": "The user marked the task as resolved. Do nothing more for it."}
Body = TypeVar("Body", bound=BaseModel)


class LateAnswer(RefusedAnswer):
    def __init__(self, request_id: str) -> None:
        super().__init__(f"Request {request_id} is past its deadline, so it is declined and cannot be approved.")


@dataclass(frozen=True)
class PauseAnswer:
    decisions: list[dict[str, Any]]
    interrupt_id: str | None
    # Agent Chat UI's "Mark resolved": reject all that waits, and end the task.
    ends_task: bool = False

    def as_resume(self, waiting: list[Request]) -> Mapping[str, object]:
        for request, decision in zip(waiting, self.decisions, strict=False):
            if decision.get("edited_action", {}).get("name", request.tool) != request.tool:
                raise RefusedAnswer(f"An edit can change the arguments of {request.tool}, but not the tool.")
        answer = {"decisions": [_RESOLVED] * len(waiting) if self.ends_task else self.decisions}
        return {self.interrupt_id: answer} if self.interrupt_id else answer


# New messages, the answer to a pause, or None to go on.
RunInput = list[HumanMessage] | PauseAnswer | None


async def read(request: HttpRequest, shape: type[Body]) -> Body:
    try:
        data = orjson.loads(await request.body() or b"{}")
    except orjson.JSONDecodeError as error:
        raise UsageError(f"The body is not valid JSON: {error}.") from None
    level = [data]
    for _ in range(MAX_DEPTH):
        nests = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [inner for nest in nests for inner in nest]
    if level:
        raise UsageError(f"The body is nested more than {MAX_DEPTH} deep.")
    return checked(data, shape)


def checked(data: object, shape: type[Body]) -> Body:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise UsageError(explain(error.errors())) from None


def explain(faults: Sequence[ErrorDetails]) -> str:
    """Says where and why, without repeating the input."""
    lines = (
        f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in faults[:5]
    )
    return "; ".join(lines)[:2000] + "."


def _refused(why: str) -> AfterValidator:
    def check(value: object) -> None:
        if value:
            raise ValueError(why)

    return AfterValidator(check)


def small(metadata: dict[str, Any] | None) -> dict[str, Any]:
    if len(encode(metadata)) > MAX_METADATA_BYTES:
        raise UsageError(f"metadata must be under {MAX_METADATA_BYTES:,} bytes")
    if not isinstance((metadata or {}).get("title", ""), str):
        raise UsageError("a title must be text")
    return metadata or {}


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _without_placeholders(messages: object) -> list[object]:
    """Agent Chat UI makes up a result for each open call. They are dropped: the agent gives the true ones."""

    def is_placeholder(each: object) -> bool:
        return (
            isinstance(each, dict) and each.get("type") == "tool" and str(each.get("id")).startswith("do-not-render-")
        )

    return [each for each in _listed(messages) if not is_placeholder(each)]


ChatMode = Literal["values", "updates", "messages-tuple", "messages", "custom"]
StreamMode = Literal[ChatMode, "tools", "tasks", "checkpoints", "debug", "events"]
Metadata = Annotated[dict[str, Any], BeforeValidator(lambda value: value or {}), AfterValidator(small)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Unsupported = Annotated[object, _refused("this server does not support it")]
ServersChoice = Annotated[
    object, _refused("the workspace, model, tools and policy are set where the server is started")
]
Forged = Annotated[object, _refused("a client can send only a user's text, or decisions about waiting calls")]


class _Exact(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Message(_Exact):
    role: Literal["user", "human"] = "user"
    type: Literal["user", "human"] = "human"
    content: Annotated[list[_Text], BeforeValidator(lambda v: [{"type": "text", "text": v}] if type(v) is str else v)]
    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")] | None = None
    name: Forged = None
    additional_kwargs: Forged = None
    response_metadata: Forged = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: object) -> object:
        if isinstance(value, list) and len(value) == 2:
            return {"role": value[0], "content": value[1]}
        return {"content": value} if isinstance(value, str) else value


class _Input(_Exact):
    messages: Annotated[list[_Message], BeforeValidator(_without_placeholders), Field(min_length=1, max_length=100)]
    context: ServersChoice = None


class _Edit(_Exact):
    name: str
    args: Arguments


class _Decision(_Exact):
    type: str
    message: str | None = None
    edited_action: _Edit | None = None
    # The JavaScript SDK sends an edit under both names.
    edit_again: _Edit | None = Field(None, alias="editedAction", exclude=True)


class _Decisions(_Exact):
    decisions: list[_Decision]


class _Command(_Exact):
    update: Forged = None
    goto: Literal["__end__"] | None = None
    # By interrupt id, or under "" for whichever pause is open.
    resume: Annotated[
        dict[Annotated[str, Field(pattern="^([0-9a-f]{32})?$")], _Decisions],
        BeforeValidator(lambda value: {"": value} if isinstance(value, dict) and "decisions" in value else value),
        Field(min_length=1, max_length=1),
    ] = {}

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if bool(self.resume) == bool(self.goto):
            raise ValueError('send either resume, or goto "__end__" to reject all that waits')
        return self


class _Config(BaseModel):
    configurable: ServersChoice = None


class Checkpoint(BaseModel):
    checkpoint_id: str | None = None


class NewRun(Checkpoint):
    """Fields that are not named here, such as `durability` or `multitask_strategy`, have no effect."""

    assistant_id: str
    # Agent Chat UI sends {} beside a command.
    input: Annotated[_Input | None, BeforeValidator(lambda value: None if value == {} else value)] = None
    command: _Command | None = None
    stream_mode: Annotated[list[StreamMode], BeforeValidator(lambda value: _listed(value or "values"))] = ["values"]
    metadata: Metadata = {}
    checkpoint: Checkpoint | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    config: _Config | None = None
    context: ServersChoice = None
    webhook: Unsupported = None
    interrupt_before: Unsupported = None
    interrupt_after: Unsupported = None
    after_seconds: Unsupported = None

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if self.input and self.command:
            raise ValueError("send input or a command, not both")
        return self

    def run_input(self) -> RunInput:
        if self.command and self.command.goto:
            return PauseAnswer([], None, ends_task=True)
        if self.command:
            [(interrupt_id, answer)] = self.command.resume.items()
            return PauseAnswer([each.model_dump(exclude_none=True) for each in answer.decisions], interrupt_id)
        return self.input and [
            HumanMessage("\n".join(block.text for block in each.content), id=each.id) for each in self.input.messages
        ]


class Labels(BaseModel):
    metadata: Metadata = {}
    ttl: Unsupported = None


class NewThread(Labels):
    thread_id: UUID | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: Forged = None


class Search(BaseModel):
    metadata: Metadata = {}
    limit: Limit = 10
    offset: Offset = 0
    select: list[str] | None = None


class AssistantSearch(Search):
    graph_id: str | None = None


class ThreadSearch(Search):
    ids: list[str] | None = None
    status: ApiStatus | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] | None = None
    sort_order: Literal["asc", "desc"] | None = None
    values: Unsupported = None


class History(Search):
    before: Annotated[
        Checkpoint | None,
        BeforeValidator(lambda v: v.get("configurable", v) if isinstance(v, dict) else v and {"checkpoint_id": v}),
    ] = None


class StateAt(BaseModel):
    checkpoint: Checkpoint
