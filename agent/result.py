"""How a run ended."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Status = Literal["done", "waiting", "limit", "failed", "interrupted"]


@dataclass(frozen=True)
class Request:
    """One call that waits for a person. Its id names that call for good."""

    id: str
    kind: Literal["approval", "question", "uncertain"]
    tool: str
    args: dict[str, Any]
    # Why it waits; or the question.
    description: str
    # What will happen, such as a diff.
    preview: str
    # The standing rule that "always" would add, if one can cover this call.
    rule: str | None = None

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Request":
        return cls(**{name: record[name] for name in cls.__dataclass_fields__})


@dataclass
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    total_tokens: int = 0

    def add(self, other: "Usage") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass
class Result:
    thread_id: str | None = None
    status: Status = "interrupted"
    answer: str | None = None
    pending: list[Request] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. What had finished is stored, and `result` says where."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
