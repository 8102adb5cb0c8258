"""How a run ended."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..checkpoints.records import Request
from ..checkpoints.threads import Status
from ..common.events import Usage


@dataclass
class Result:
    thread_id: str | None = None
    status: Status = "interrupted"
    answer: str | None = None
    pending: list[Request] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: str | None = None
    # The answer in the shape of the agent's `response_format`, if it has one.
    structured_response: Any = None
    # What the model had written of a reply when the run was stopped.
    stopped_answer: str = ""

    def as_json(self) -> dict[str, object]:
        shown = {
            name: value for name, value in vars(self).items() if name not in ("structured_response", "stopped_answer")
        }
        return shown | {"pending": [each.as_json() for each in self.pending], "usage": asdict(self.usage)}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. What had finished is stored, and `result` says where."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
