"""The hooks of LangChain's middleware. Each is a node, with LangChain's name for it and in LangChain's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any, Literal, Self

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import AnyMessage, RemoveMessage
from langchain_core.tools import BaseTool
from langgraph.constants import END
from langgraph.types import Command

from ..common.compat import REMOVE_ALL

Middleware = AgentMiddleware[Any, Any, Any]
Stage = Literal["before_agent", "before_model", "after_model", "after_agent"]


def overrides(middleware: Middleware, method: str, base: type = AgentMiddleware) -> bool:
    return any(getattr(type(middleware), name) is not getattr(base, name) for name in (method, f"a{method}"))


def tools_of(middleware: Sequence[Middleware]) -> list[BaseTool]:
    return [tool for one in middleware for tool in getattr(one, "tools", ())]


def is_reviewer(middleware: Middleware) -> bool:
    """Whether our approval node does the work of its `after_model`."""
    is_batched = isinstance(middleware, HumanInTheLoopMiddleware) and middleware.interrupt_mode == "batched"
    return is_batched and not overrides(middleware, "after_model", HumanInTheLoopMiddleware)


@dataclass(frozen=True)
class Hook:
    middleware: Middleware
    stage: Stage

    @property
    def node(self) -> str:
        return f"{self.middleware.name}.{self.stage}"

    def method(self, *, is_async: bool) -> Any:
        """None if the middleware has only the other form."""
        name = f"a{self.stage}" if is_async else self.stage
        return (
            None
            if getattr(type(self.middleware), name) is getattr(AgentMiddleware, name)
            else getattr(self.middleware, name)
        )

    @property
    def can_jump_to(self) -> Sequence[str]:
        marks = (getattr(self.method(is_async=each), "__can_jump_to__", None) for each in (False, True))
        return next((each for each in marks if each is not None), ())


@dataclass(frozen=True)
class Hooks:
    """Each stage's hooks, in the order in which they run."""

    before_agent: Sequence[Hook] = ()
    before_model: Sequence[Hook] = ()
    after_model: Sequence[Hook] = ()
    after_agent: Sequence[Hook] = ()
    # More names for the approval node: those under which LangChain's own agent waits for a person.
    reviewers: Sequence[str] = ()

    @classmethod
    def of(cls, middleware: Sequence[Middleware]) -> Self:
        def hooks(stage: Stage) -> list[Hook]:
            return [Hook(one, stage) for one in middleware if overrides(one, stage)]

        after_model = hooks("after_model")
        return cls(
            hooks("before_agent"),
            hooks("before_model"),
            [hook for hook in reversed(after_model) if not is_reviewer(hook.middleware)],
            hooks("after_agent")[::-1],
            [hook.node for hook in after_model if is_reviewer(hook.middleware)],
        )

    @property
    def start(self) -> str:
        """The node with which a run begins."""
        return self.before_agent[0].node if self.before_agent else self.round

    @property
    def round(self) -> str:
        """The node with which each round begins."""
        return self.before_model[0].node if self.before_model else "model"

    @property
    def approval(self) -> str:
        return self.reviewers[0] if self.reviewers else "approval"

    @property
    def end(self) -> str:
        """Where a run goes once it has its answer."""
        return self.after_agent[0].node if self.after_agent else END


def with_changes_in_place(update: Any, before: list[AnyMessage], after: list[AnyMessage]) -> Any:
    """A hook may change the list of messages instead of returning a change. Only what a node returns is stored."""
    is_kept = len(after) >= len(before) and all(map(is_, before, after))
    changes = after[len(before) :] if is_kept else [RemoveMessage(REMOVE_ALL), *after]
    if not changes:
        return update
    return [Command(update={"messages": changes}), update if isinstance(update, Command) else Command(update=update)]
