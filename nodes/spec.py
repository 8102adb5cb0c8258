"""What the nodes are given: the `AgentSpec`, which makes one agent differ from another, and a `NodeContext`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Protocol, TypeVar

from langchain.agents.middleware import ExtendedModelResponse, HumanInTheLoopMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolCall
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from ..checkpoints.ledger import Ledger
from ..checkpoints.records import Ask
from ..common.sync_async import Mode
from .calls.toolbox import Toolbox
from .context.compaction import Compaction
from .context.structured_output import StructuredOutput
from .hooks import Hooks
from .state import State, Turn


@dataclass(frozen=True)
class NodeContext:
    """One visit to a node."""

    mode: Mode
    config: RunnableConfig
    runtime: Runtime[Any]
    ledger: Ledger


@dataclass(frozen=True)
class Allow:
    """The call runs without asking."""

    # The standing rule that lets it through, if it needs one.
    rule: str | None = None
    # Of the file that the rule was matched against, so that the tool can refuse if it changes.
    fingerprint: str = ""
    # A further check, which costs a model call. If it returns an `Ask`, a person decides after all.
    intent_check: Callable[[NodeContext], Awaitable[Ask | None]] | None = None


@dataclass(frozen=True)
class Forbid:
    """The call must not run, or could not. The model is told why."""

    reason: str
    outcome: Literal["failed", "declined"] = "failed"


Verdict = Allow | Ask | Forbid


class PolicyCheck(Protocol):
    def covers(self, tool: str) -> bool:
        """False if every call to this tool is allowed. Routers ask this, so it does no I/O."""
        ...

    def judge(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Verdict: ...


WrappedRequest = TypeVar("WrappedRequest", ModelRequest[Any], ToolCallRequest)
Handler = Callable[[Any], Awaitable[Any]]
# Stands around a model or tool call, as LangChain's `wrap_*` middleware does, in both sync and async runs.
Wrapper = Callable[[NodeContext, WrappedRequest, Handler], Awaitable[Any]]


class MissingHook(NotImplementedError):
    """A wrapper serves only sync runs, or only async ones. That is for the programmer to fix, not the model."""


@dataclass(frozen=True)
class AgentSpec:
    model: BaseChatModel
    toolbox: Toolbox
    system_message: SystemMessage | None = None
    policy: PolicyCheck | None = None
    around_model: Sequence[Wrapper[ModelRequest[Any]]] = ()
    around_tool: Sequence[Wrapper[ToolCallRequest]] = ()
    hooks: Hooks = field(default_factory=Hooks)
    structured_output: StructuredOutput = field(default_factory=StructuredOutput)
    name: str | None = None
    max_steps: int | Literal["auto"] | None = None
    compaction: Compaction | None = None
    loop_guard: bool = False
    # What an exception in a tool does: it ends the run, or the model is told of it.
    on_tool_error: Literal["raise", "tell"] = "raise"
    # At a limit, ask the model for a last answer instead of raising.
    wrap_up: bool = False
    # Seconds after which a request that nobody has answered is declined.
    approval_timeout: float | None = None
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
    # Holds the model once it is bound to its usual tools: converting their schemas is too slow to do every round.
    bound_model: list[Runnable[Any, AIMessage]] = field(default_factory=list, init=False)

    def needs_review(self, call: ToolCall) -> bool:
        return self.policy is not None and self.policy.covers(call["name"])

    @property
    def can_end_in_tools(self) -> bool:
        return bool(self.toolbox.direct or self.structured_output.tools)

    def is_final(self, turn: Turn, state: State) -> bool:
        """Whether the turn's results are themselves the answer."""
        if turn.open_calls or turn.superseded or not turn.reply.tool_calls:
            return False
        if state.get("structured_response") is not None:
            return any(result.name in self.structured_output.tools for result in turn.results)
        return all(result.name in self.toolbox.direct and result.status != "error" for result in turn.results)


def wrapped(context: NodeContext, wrappers: Sequence[Wrapper[Any]], innermost: Handler) -> Handler:
    handler = innermost
    for wrapper in reversed(wrappers):
        handler = partial(_through, wrapper, context, handler)
    return handler


def _through(wrapper: Wrapper[Any], context: NodeContext, inner: Handler, request: object) -> Awaitable[Any]:
    return wrapper(context, request, inner)


async def with_notes(inner: Handler, request: ModelRequest[Any], notes: Sequence[AnyMessage]) -> Any:
    """For a wrapper around the model: send these after the history, and store them before the reply."""
    if not notes:
        return await inner(request)
    response = await inner(request.override(messages=[*request.messages, *notes]))
    return _after(notes, response)


def _after(notes: Sequence[AnyMessage], response: Any) -> Any:
    if isinstance(response, ExtendedModelResponse):
        return replace(response, model_response=_after(notes, response.model_response))
    return replace(response, result=[*notes, *response.result])
