"""Makes a node or router that is written once serve both `invoke` and `ainvoke`."""

from collections.abc import Callable, Coroutine, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, StateGraph
from langgraph.runtime import Runtime

from ..checkpoints.ledger import ledger_for
from ..checkpoints.records import OWN_ID
from ..common import compat
from ..common.compat import RunnableCallable
from ..common.errors import UsageError
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from ..nodes.hooks import Hook, with_changes_in_place
from ..nodes.spec import AgentSpec, NodeContext
from ..nodes.state import State, with_own_id

Graph = StateGraph[Any, Any, Any, Any]
Body = Callable[[AgentSpec, NodeContext, Any], Coroutine[Any, Any, object]]


@dataclass(frozen=True)
class Node:
    """A route to this very node. The routes "model" and END lead to the hooks before those, if there are any."""

    name: str


def node(body: Body, spec: AgentSpec) -> RunnableCallable:
    def blocking(state: object, config: RunnableConfig, runtime: Runtime[Any]) -> object:
        return run_sync(body(spec, NodeContext(BLOCKING, config, runtime, ledger_for(config, BLOCKING)), state))

    async def awaited(state: object, config: RunnableConfig, runtime: Runtime[Any]) -> object:
        return await body(spec, NodeContext(ASYNC, config, runtime, ledger_for(config, ASYNC)), state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)


def tools_node(body: Body, spec: AgentSpec) -> Runnable:
    """A `ToolNode` that runs `body`, since libraries such as langgraph-swarm read an agent's tools from that node."""
    made, ours = copy(spec.toolbox.tool_node), node(body, spec)
    RunnableCallable.__init__(made, ours.func, ours.afunc, name=ours.name, trace=False)
    return made


def add_model_node(graph: Graph, runnable: Runnable) -> None:
    graph.add_node("model", runnable, trace_policy=compat.node_trace_policy(None))


def add_hook_node(graph: Graph, spec: AgentSpec, hook: Hook, guard: Callable[[State], str | None] | None) -> None:
    """If `guard` names another node, the hook is not called."""
    call = RunnableCallable(hook.method(is_async=False), hook.method(is_async=True), trace=False)

    # As under LangChain, a jump counts only if it is declared, or if it comes just before the tools.
    has_tools = bool(spec.toolbox.by_name or spec.around_tool or spec.structured_output.tools)
    may_jump = bool(hook.can_jump_to) or (has_tools and hook in spec.hooks.after_model[-1:])

    async def run_hook(spec: AgentSpec, context: NodeContext, state: State) -> object:
        if guard and (next_node := guard(state)):
            return {"next_node": next_node}
        messages = copy(state["messages"])
        try:
            update = await context.mode.call(call, "invoke", {**state, "messages": messages}, context.config)
        except GraphInterrupt:
            if spec.detailed_pauses:
                raise UsageError(f"{hook.node} calls interrupt(), which works only under create_agent.") from None
            raise
        if isinstance(update, dict) and not may_jump:
            update = {name: value for name, value in update.items() if name != "jump_to"}
        if isinstance(update, dict) and isinstance(added := update.get("messages"), list) and added:
            # A hook may write a reply of its own, or rebuild the model's.
            last = added[-1]
            if isinstance(last, AIMessage) and last.tool_calls and OWN_ID not in last.response_metadata:
                update = {**update, "messages": [*added[:-1], with_own_id(last)]}
        return with_changes_in_place(update, state["messages"], messages)

    graph.add_node(hook.node, node(run_hook, spec), trace_policy=compat.node_trace_policy(hook.middleware.trace_policy))


def add_router(
    graph: Graph, spec: AgentSpec, source: str, router: Callable[[AgentSpec, State], Any], routes: Sequence[str | Node]
) -> None:
    names = {"model": spec.hooks.round, "approval": spec.hooks.approval, END: spec.hooks.end}

    def node_of(route: Any) -> Any:
        return route.name if isinstance(route, Node) else names.get(route, route) if isinstance(route, str) else route

    def blocking(state: Any) -> object:
        return node_of(router(spec, state))

    # LangGraph would hand a plain function to a thread.
    async def awaited(state: Any) -> object:
        return blocking(state)

    runnable = RunnableCallable(blocking, awaited, name=getattr(router, "__name__", "onward"), trace=False)
    graph.add_conditional_edges(source, runnable, [*dict.fromkeys(map(node_of, routes))])
