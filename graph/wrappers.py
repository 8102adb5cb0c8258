"""LangChain's middleware in our terms: wrappers around a call, hooks for `loop.py` to draw, and a policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, HumanInTheLoopMiddleware, ModelResponse
from langchain_core.messages import ToolCall
from langgraph.runtime import Runtime
from langgraph.types import Command
from langsmith import traceable
from langsmith.utils import tracing_is_enabled

from ..checkpoints.records import Ask
from ..common import compat
from ..common.sync_async import run_sync
from ..nodes.hooks import Hooks, Middleware, is_reviewer, overrides
from ..nodes.model import split_commands
from ..nodes.spec import AgentSpec, Allow, Handler, MissingHook, NodeContext, PolicyCheck, Verdict, Wrapper


def with_middleware(spec: AgentSpec, middleware: Sequence[Middleware], *, innermost: bool = False) -> AgentSpec:
    """Its wrappers stand outside those that the spec has, unless `innermost`."""
    if len({one.name for one in middleware}) < len(middleware):
        raise AssertionError("Please remove duplicate middleware instances.")
    around_model = [_around_model(one) for one in middleware if overrides(one, "wrap_model_call")]
    around_tool = [_around(one, "wrap_tool_call") for one in middleware if overrides(one, "wrap_tool_call")]
    for one in filter(is_reviewer, reversed(middleware)):
        spec = with_reviewer(spec, one)
    return replace(
        spec,
        around_model=[*spec.around_model, *around_model] if innermost else [*around_model, *spec.around_model],
        around_tool=[*spec.around_tool, *around_tool],
        hooks=Hooks.of(middleware),
    )


def with_reviewer(spec: AgentSpec, reviewer: Any) -> AgentSpec:
    return replace(spec, policy=_ReviewerPolicy(reviewer, spec.policy), reviewer=reviewer)


@dataclass(frozen=True)
class _ReviewerPolicy:
    """The `interrupt_on` rules of a `HumanInTheLoopMiddleware`, on top of another policy. The stricter wins."""

    reviewer: HumanInTheLoopMiddleware
    other: PolicyCheck | None

    def covers(self, tool: str) -> bool:
        return tool in self.reviewer.interrupt_on or (self.other is not None and self.other.covers(tool))

    def judge(self, call: ToolCall, state: Any, runtime: Runtime[Any]) -> Verdict:
        verdict = self.other.judge(call, state, runtime) if self.other else Allow()
        rule = self.reviewer.interrupt_on.get(call["name"])
        if isinstance(verdict, Allow) and rule and compat.should_interrupt(self.reviewer, call, rule, state, runtime):
            action, _ = compat.describe_action(self.reviewer, call, rule, state, runtime)
            description, allowed = action.get("description", ""), rule["allowed_decisions"]
            return Ask(description=description, allowed=allowed, fingerprint=verdict.fingerprint)
        return verdict


def _around(middleware: Middleware, hook: str) -> Wrapper[Any]:
    async def wrapper(context: NodeContext, request: Any, inner: Handler) -> Any:
        name = f"a{hook}" if context.mode.is_async else hook
        method = getattr(middleware, name)
        if getattr(type(middleware), name) is getattr(AgentMiddleware, name):
            method = partial(_missing, method)
        elif tracing_is_enabled():
            method = traceable(name=f"{middleware.name}.{name}", **compat.trace_options(middleware))(method)
        if context.mode.is_async:
            return await method(request, inner)
        return method(request, lambda request: run_sync(inner(request)))  # pyright: ignore[reportArgumentType]

    return wrapper


def _missing(base_method: Any, *arguments: object) -> Any:
    """LangChain's base class explains what is missing."""
    try:
        run_sync(base_method(*arguments))
    except NotImplementedError as error:
        raise MissingHook(*error.args) from None


def _around_model(middleware: Middleware) -> Wrapper[Any]:
    """Each middleware sees a plain response; the commands of those inside it travel around it."""
    call_hook = _around(middleware, "wrap_model_call")

    async def wrapper(context: NodeContext, request: Any, inner: Handler) -> Any:
        commands: list[Command[Any]] = []

        async def handler(request: Any) -> ModelResponse[Any]:
            commands.clear()
            response, commands[:] = split_commands(await inner(request))
            return response

        response, own = split_commands(await call_hook(context, request, handler))
        for field in (field for command in own for field in ("goto", "resume", "graph") if getattr(command, field)):
            raise NotImplementedError(
                f"Command {field} is not yet supported in wrap_model_call, which {middleware.name} returned. "
                "A command there can only update the state; to jump, use jump_to in a hook."
            )
        for command in (*commands, *own):
            response = ExtendedModelResponse(response, command)  # pyright: ignore[reportArgumentType]
        return response

    return wrapper
