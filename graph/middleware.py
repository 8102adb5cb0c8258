"""LangChain's middleware, in our terms: wrappers around a call, or a policy for the approval node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    HumanInTheLoopMiddleware,
    ModelRequest,
    ModelResponse,
    PIIMiddleware,
    SummarizationMiddleware,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, HumanMessage, ToolCall
from langchain_core.runnables import RunnableLambda
from langgraph.constants import TAG_NOSTREAM
from langgraph.runtime import Runtime
from langgraph.types import Command

from ..checkpoints.records import Ask
from ..common import compat
from ..common.errors import UsageError
from ..common.sync_async import Mode, run_sync
from ..nodes.context.compaction import Compaction, NoSummary, window_of
from ..nodes.context.window import visible
from ..nodes.model import split_commands
from ..nodes.spec import Allow, Handler, MissingHook, NodeContext, Wrapper
from ..nodes.state import Window

Middleware = AgentMiddleware[Any, Any, Any]

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_TRANSLATED = (HumanInTheLoopMiddleware, PIIMiddleware, SummarizationMiddleware)
_WAYS_OUT = {
    "ModelCallLimitMiddleware": "Pass max_steps to create_agent instead.",
}
_GENERAL_WAY_OUT = (
    "Move that logic into wrap_model_call or wrap_tool_call, "
    "or make this agent a node of a StateGraph of your own, with that step beside it."
)


def _overrides(middleware: Middleware, hook: str, base: type = AgentMiddleware) -> bool:
    return any(getattr(type(middleware), name) is not getattr(base, name) for name in (hook, f"a{hook}"))


def sort_out(middleware: Sequence[Middleware]) -> tuple[list[Middleware], list[HumanInTheLoopMiddleware]]:
    """Those that wrap calls, and those that our approval node stands in for. Any that needs a node is refused."""
    wrapping, reviewers = [], []
    for one in middleware:
        is_reviewer = isinstance(one, HumanInTheLoopMiddleware)
        base = next(kind for kind in (*_TRANSLATED, AgentMiddleware) if isinstance(one, kind))
        if hooks := [hook for hook in _NODE_HOOKS if _overrides(one, hook, base)]:
            raise UsageError(
                f"{one.name} uses {' and '.join(hooks)}, which needs a node of its own, and Pawl's graph is fixed. "
                + _WAYS_OUT.get(type(one).__name__, _GENERAL_WAY_OUT)
            )
        # In its per-call mode a reviewer only wraps tool calls, and a subclass may do both.
        is_gate = is_reviewer and one.interrupt_mode == "batched"
        if is_gate:
            reviewers.append(one)
        if not is_gate or type(one) is not HumanInTheLoopMiddleware:
            wrapping.append(one)
    return wrapping, reviewers


@dataclass(frozen=True)
class ReviewersPolicy:
    """The `interrupt_on` rules of each `HumanInTheLoopMiddleware`, as a policy."""

    reviewers: Sequence[HumanInTheLoopMiddleware]

    def covers(self, tool: str) -> bool:
        return any(tool in reviewer.interrupt_on for reviewer in self.reviewers)

    def judge(self, call: ToolCall, state: Any, runtime: Runtime[Any]) -> Allow | Ask:
        for reviewer in self.reviewers:
            rule = reviewer.interrupt_on.get(call["name"])
            if rule and compat.should_interrupt(reviewer, call, rule, state, runtime):
                action, _ = compat.describe_action(reviewer, call, rule, state, runtime)
                return Ask(description=action.get("description", ""), allowed=rule["allowed_decisions"])
        return Allow()


@dataclass(frozen=True)
class _StockCompaction(Compaction):
    """Our compact node, with `SummarizationMiddleware`'s own trigger, cut and summariser."""

    middleware: Any = None
    drops_results_first = False

    def is_full(self, messages: list[AnyMessage], window: Window) -> bool:
        shown = visible(messages, window)
        return compat.should_summarize(self.middleware, shown, self.middleware.token_counter(shown))

    def start_of_recent(self, messages: list[AnyMessage], earliest: int, room: float) -> int:
        return earliest + compat.summary_cutoff(self.middleware, messages[earliest:])

    async def summarise(self, mode: Mode, earlier: str, messages: Sequence[AnyMessage]) -> str:
        summariser = RunnableLambda(
            partial(compat.create_summary, self.middleware), partial(compat.acreate_summary, self.middleware)
        )
        record = [*([HumanMessage(earlier)] if earlier else []), *messages]
        if not (summary := await mode.call(summariser, "invoke", record, {"tags": [TAG_NOSTREAM]})):
            raise NoSummary("the model gave an empty summary")
        return summary


def compaction_of(middleware: Sequence[Middleware], model: BaseChatModel) -> Compaction | None:
    summarising = (one for one in middleware if isinstance(one, SummarizationMiddleware))
    return next((_StockCompaction(model, window_of(model), middleware=one) for one in summarising), None)


def around_model(middleware: Sequence[Middleware]) -> list[Wrapper]:
    # Their hooks would have run as nodes, and so outside every wrapper.
    hiding = [one for one in middleware if isinstance(one, PIIMiddleware)]
    redacting = [partial(_redacting, hiding)] if hiding else []
    return [*redacting, *(_around_model(one) for one in middleware if _overrides(one, "wrap_model_call"))]


def around_tool(middleware: Sequence[Middleware]) -> list[Wrapper]:
    return [_around(one, "wrap_tool_call") for one in middleware if _overrides(one, "wrap_tool_call")]


def _around(middleware: Middleware, hook: str) -> Wrapper:
    async def wrapper(context: NodeContext, request: Any, inner: Handler) -> Any:
        name = f"a{hook}" if context.mode.is_async else hook
        if getattr(type(middleware), name) is getattr(AgentMiddleware, name):
            raise MissingHook(f"{middleware.name} has no {name}. Add one, or switch between invoke and ainvoke.")
        handler = inner if context.mode.is_async else lambda request: run_sync(inner(request))  # pyright: ignore[reportArgumentType]
        return await context.mode.call(middleware, hook, request, handler)

    return wrapper


def _around_model(middleware: Middleware) -> Wrapper:
    """Each middleware sees a plain response; the commands of those inside it travel around it."""
    call_hook = _around(middleware, "wrap_model_call")

    async def wrapper(context: NodeContext, request: Any, inner: Handler) -> Any:
        commands: list[Command[Any]] = []

        async def handler(request: Any) -> ModelResponse[Any]:
            response, commands[:] = split_commands(await inner(request))
            return response

        response, own = split_commands(await call_hook(context, request, handler))
        if any(command.goto or command.resume or command.graph for command in own):
            raise UsageError(f"A command from {middleware.name}.wrap_model_call can only update the state.")
        return _with_commands(response, [*commands, *own])

    return wrapper


async def _redacting(
    middleware: Sequence[PIIMiddleware[Any, Any]], context: NodeContext, request: ModelRequest[Any], inner: Handler
) -> Any:
    """The two hooks of each `PIIMiddleware`, run inside the model node. It can write a key only once."""
    update: Any = {"messages": request.messages}
    for one in middleware:
        update |= one.before_model(request.state | update, context.runtime) or {}
    shown, stored = update["messages"], {message.id for message in request.state["messages"]}
    redacted = [new for new, old in zip(shown, request.messages, strict=True) if new is not old and new.id in stored]
    response, commands = split_commands(await inner(request.override(messages=shown)))
    after: Any = {"messages": response.result}
    for one in reversed(middleware):
        after |= one.after_model(request.state | after, context.runtime) or {}
    response = ModelResponse(after["messages"], response.structured_response)
    # This update comes first, so that an inner middleware's, which builds on it, stands.
    return _with_commands(response, [Command(update={**update, "messages": redacted}), *commands])


def _with_commands(response: Any, commands: list[Command[Any]]) -> Any:
    for command in commands:
        response = ExtendedModelResponse(response, command)
    return response
