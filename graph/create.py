"""`create_agent`: LangChain's arguments, Pawl's graph."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.cache.base import BaseCache
from langgraph.prebuilt import ToolCallTransformer
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from ..common import compat
from ..common.errors import UsageError
from ..middleware.memory import recall
from ..models.local.model import local_model
from ..models.presets import split_model
from ..nodes.calls.toolbox import Toolbox
from ..nodes.context.compaction import Compaction, Strategy, window_of
from ..nodes.context.limits import checked_steps
from ..nodes.context.structured_output import StructuredOutput
from ..nodes.spec import AgentSpec
from ..tools.memory import remember
from . import middleware as translate
from .compile import compile_graph
from .guarded import GuardedGraph


def create_agent(
    model: str | BaseChatModel,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    middleware: Sequence[translate.Middleware] = (),
    response_format: Any = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    name: str | None = None,
    cache: BaseCache[Any] | None = None,
    transformers: Sequence[Any] | None = None,
    interrupt_on: dict[str, bool | InterruptOnConfig] | None = None,
    max_steps: int | Literal["auto"] | None = None,
    loop_guard: bool = True,
    tool_timeout: float | None = None,
    tool_retries: int = 0,
    result_chars: int | None = 400_000,
    compaction: Strategy | None = None,
    context_tokens: int | None = None,
    memory: bool = False,
) -> GuardedGraph:
    """A drop-in for `langchain.agents.create_agent`. The arguments from `interrupt_on` on are Pawl's own.

    Args:
        interrupt_on: The tools that wait for a person, as for `HumanInTheLoopMiddleware`.
        max_steps: Model calls a task, after which `GraphRecursionError` is raised and the thread stays resumable.
        loop_guard: Whether a model that repeats its calls, with the same results, is warned and then stopped.
        tool_timeout: Seconds that a tool may take, unless its `metadata["timeout"]` says otherwise.
        tool_retries: Further tries after a `ConnectionError` or `TimeoutError`, for tools that may be repeated.
        result_chars: A longer result is cut to its head and tail. Add `pawl.result_reader()` to reach the rest.
        compaction: How a thread that outgrows the model's window is shortened: "summary" or "window".
        context_tokens: The size of that window, if the model does not know it.
        memory: Adds the `remember` tool, and shows later threads its facts. They are kept in `store`.
    """
    wrapping, reviewers = translate.sort_out(
        [*middleware, *([HumanInTheLoopMiddleware(interrupt_on)] if interrupt_on else [])]
    )
    tools = [*(tools or ()), *([remember] if memory else [])]
    toolbox = Toolbox([*(tool for one in middleware for tool in getattr(one, "tools", ())), *tools])
    around_tool = translate.around_tool(wrapping)
    # A misspelt name would let the real tool run unasked.
    if not around_tool and (unknown := (interrupt_on or {}).keys() - toolbox.by_name.keys()):
        raise UsageError(f"interrupt_on names {sorted(unknown)}, but the tools are {sorted(toolbox.by_name)}.")
    if compaction not in (None, "summary", "window"):
        raise UsageError(f'compaction must be "summary", "window" or None, not {compaction!r}.')
    model = _chat_model(model) if isinstance(model, str) else model
    shortening = Compaction(model, context_tokens or window_of(model), compaction) if compaction else None
    spec = AgentSpec(
        model=model,
        compaction=translate.compaction_of(middleware, model) or shortening,
        toolbox=toolbox,
        system_message=SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt,
        policy=translate.ReviewersPolicy(reviewers) if reviewers else None,
        reviewer=reviewers[0] if reviewers else HumanInTheLoopMiddleware({}),
        around_model=[*translate.around_model(wrapping), *([recall] if memory else [])],
        around_tool=around_tool,
        structured_output=StructuredOutput(response_format),
        name=name,
        max_steps=checked_steps(max_steps),
        loop_guard=loop_guard,
        tool_timeout=tool_timeout,
        tool_retries=tool_retries,
        result_chars=result_chars,
    )
    declared = [factory for one in wrapping for factory in one.transformers]
    return compile_graph(
        spec,
        state_schemas=[*(one.state_schema for one in wrapping), *([state_schema] if state_schema else [])],
        context_schema=context_schema,
        checkpointer=checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        cache=cache,
        transformers=list(
            dict.fromkeys([ToolCallTransformer, compat.SubagentTransformer, *declared, *(transformers or ())])
        ),
    )


def _chat_model(name: str) -> BaseChatModel:
    """What LangChain makes of the name, except that a provider it has no package for may be one of our presets."""
    from ..models.chat.model import ChatModel

    if name.partition(":")[0] == "local":
        return local_model(name.partition(":")[2] or None)
    preset, _ = split_model(name)
    try:
        return ChatModel(model=name) if name.startswith("openai:") else init_chat_model(name)
    except (ImportError, ValueError):
        if preset is None:
            raise
        return ChatModel(model=name)
