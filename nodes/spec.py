"""Everything that makes one agent differ from another. The graph itself is always the same."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRequest
from langchain.agents.middleware.human_in_the_loop import DecisionType
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, SystemMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime

from ..checkpoints.ledger import Ledger
from ..common.sync_async import Mode
from .calls.toolbox import Toolbox
from .context.compaction import Compaction
from .context.structured_output import StructuredOutput
from .state import State, Turn


@dataclass(frozen=True)
class NodeContext:
    """One visit to a node."""

    mode: Mode
    config: RunnableConfig
    runtime: Runtime[Any]
    ledger: Ledger


@dataclass(frozen=True)
class Ask:
    """This call waits for a person."""

    description: str
    kind: Literal["approval", "question", "uncertain"] = "approval"
    allowed: Sequence[DecisionType] = ("approve", "edit", "reject", "respond")
    preview: str = ""
    seal: str = ""
    # The standing rule that an answer of "always" would add.
    rule: str | None = None
    is_diff: bool = False
    # Names what it would overwrite, and how. The person's edit may overwrite only what they were shown.
    overwrites: str = ""


@dataclass(frozen=True)
class Forbid:
    """This call must not run; the model is told why."""

    reason: str
    outcome: Literal["failed", "declined"] = "failed"


@dataclass(frozen=True)
class Allow:
    """This call needs no person, unless `check` finds that it does. It passes the approval node for its seal."""

    seal: str = ""
    check: Callable[[NodeContext], Awaitable[Ask | None]] | None = None


# None lets a call run straight away.
Gate = Callable[[ToolCall, State, Runtime[Any]], Ask | Forbid | Allow | None]
Handler = Callable[[Any], Awaitable[Any]]
# Stands around a model or tool call, as LangChain's `wrap_*` middleware does, for both blocking and async runs.
Wrapper = Callable[[NodeContext, Any, Handler], Awaitable[Any]]


class MissingHook(NotImplementedError):
    """A wrapper serves only blocking runs, or only async ones. That is for the programmer to fix, not the model."""


def wrapped(step: NodeContext, wrappers: Sequence[Wrapper], innermost: Handler) -> Handler:
    handler = innermost
    for wrapper in reversed(wrappers):
        handler = partial(_through, wrapper, step, handler)
    return handler


def _through(wrapper: Wrapper, step: NodeContext, inner: Handler, request: Any) -> Awaitable[Any]:
    return wrapper(step, request, inner)


@dataclass(frozen=True)
class AgentSpec:
    model: BaseChatModel
    toolbox: Toolbox
    system_message: SystemMessage | None = None
    gate: Gate | None = None
    around_model: Sequence[Wrapper] = ()
    around_tool: Sequence[Wrapper] = ()
    formats: StructuredOutput = field(default_factory=StructuredOutput)
    name: str | None = None
    max_steps: int | Literal["auto"] | None = None
    compaction: Compaction | None = None
    loop_guard: bool = True
    # At a limit, ask the model for a last answer instead of raising.
    wrap_up: bool = False
    tool_timeout: float | None = None
    tool_retries: int = 0
    # A longer result is cut to its head and tail.
    result_chars: int | None = None
    # Applied to the text of every result, before it is stored or sent.
    mask: Callable[[str], str] | None = None
    # A pause gives each request's id, reason and preview, besides what LangChain's holds.
    detailed_pauses: bool = False
    # Words the notice on the result of an edited call.
    reviewer: HumanInTheLoopMiddleware = field(default_factory=lambda: HumanInTheLoopMiddleware({}))
    # The model with its tools bound, by what was bound: converting schemas is too slow to do every round.
    bound: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def can_end_in_tools(self) -> bool:
        return bool(self.toolbox.direct or self.formats.tools)

    def is_final(self, turn: Turn, state: State) -> bool:
        """Whether the turn's results are themselves the answer."""
        if turn.open_calls or turn.superseded or not turn.reply.tool_calls:
            return False
        if state.get("structured_response") is not None:
            return any(result.name in self.formats.tools for result in turn.results)
        return all(result.name in self.toolbox.direct and result.status != "error" for result in turn.results)


async def judge(setup: AgentSpec, step: NodeContext, call: ToolCall, state: State) -> Ask | Forbid | Allow | None:
    return (await judge_all(setup, step, [(call, state)]))[0]


async def judge_all(
    setup: AgentSpec, step: NodeContext, cases: Sequence[tuple[ToolCall, State]]
) -> Sequence[Ask | Forbid | Allow | None]:
    """In one thread, since starting one costs more than a verdict does."""
    if not (gate := setup.gate):
        return [None] * len(cases)
    return await step.mode.offload(lambda: [gate(call, state, step.runtime) for call, state in cases])


async def with_notes(inner: Handler, request: ModelRequest[Any], notes: Sequence[AnyMessage]) -> Any:
    """For a wrapper around the model: send these after the history, and store them before the reply."""
    if not notes:
        return await inner(request)
    response = await inner(request.override(messages=[*request.messages, *notes]))
    return replace(response, result=[*notes, *response.result])
