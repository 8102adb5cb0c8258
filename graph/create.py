"""`create_agent`: LangChain's arguments, Pawl's graph."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware, InterruptOnConfig
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.cache.base import BaseCache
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
from ..nodes.hooks import Middleware, tools_of
from ..nodes.spec import AgentSpec
from ..notices.library import AfterRunNotices
from ..tools.memory import remember
from .compile import compile_graph
from .guarded import GuardedGraph
from .wrappers import with_middleware, with_reviewer


def create_agent(
    model: str | BaseChatModel,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    middleware: Sequence[Middleware] = (),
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
    approval_timeout: float | None = None,
    notify: str | Sequence[str] | None = None,
    max_steps: int | Literal["auto"] | None = None,
    loop_guard: bool = False,
    on_tool_error: Literal["raise", "tell"] = "raise",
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
        approval_timeout: Seconds after which a request that nobody has answered is declined.
        notify: Apprise addresses that are told, once, of each request that waits.
        max_steps: Model calls a task, after which `GraphRecursionError` is raised and the thread stays resumable.
        loop_guard: Whether a model that repeats its calls, with the same results, is warned and then stopped.
        on_tool_error: "raise" ends the run, which stays resumable. "tell" gives the model the error as a result.
        tool_timeout: Seconds that a tool may take, unless its `metadata["timeout"]` says otherwise.
        tool_retries: Further tries after a `ConnectionError` or `TimeoutError`, for tools that may be repeated.
        result_chars: A longer result is cut to its head and tail. Add `pawl.result_reader()` to reach the rest.
        compaction: How a thread that outgrows the model's window is shortened: "summary" or "window".
        context_tokens: The size of that window, if the model does not know it.
        memory: Adds the `remember` tool, and shows later threads its facts. They are kept in `store`.
    """
    compat.warn_of_transformers(middleware, transformers)
    tools = list(tools or ()) + ([remember] if memory else [])
    toolbox = Toolbox([*tools_of(middleware), *tools])
    if compaction not in (None, "summary", "window"):
        raise UsageError(f'compaction must be "summary", "window" or None, not {compaction!r}.')
    if on_tool_error not in ("raise", "tell"):
        raise UsageError(f'on_tool_error must be "raise" or "tell", not {on_tool_error!r}.')
    if approval_timeout is not None and not (isinstance(approval_timeout, int | float) and 0 <= approval_timeout < 1e9):
        raise UsageError(f"approval_timeout must be a number of seconds, not {approval_timeout!r}.")
    model = _chat_model(model) if isinstance(model, str) else model
    spec = AgentSpec(
        model=model,
        compaction=Compaction(model, context_tokens or window_of(model), compaction) if compaction else None,
        toolbox=toolbox,
        system_message=SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt,
        around_model=[recall] if memory else [],
        structured_output=StructuredOutput(response_format),
        name=name,
        max_steps=checked_steps(max_steps),
        approval_timeout=approval_timeout,
        loop_guard=loop_guard,
        on_tool_error=on_tool_error,
        tool_timeout=tool_timeout,
        tool_retries=tool_retries,
        result_chars=result_chars,
    )
    spec = with_middleware(
        with_reviewer(spec, HumanInTheLoopMiddleware(interrupt_on)) if interrupt_on else spec, middleware
    )
    if not spec.around_tool:
        toolbox.check_names(interrupt_on or {})
    return compile_graph(
        spec,
        middleware=middleware,
        state_schema=state_schema,
        context_schema=context_schema,
        checkpointer=checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        cache=cache,
        transformers=transformers,
        after_run=AfterRunNotices(notify) if notify else None,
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
