"""Makes a node or router that is written once serve both `invoke` and `ainvoke`."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from ..checkpoints.ledger import ledger_for
from ..common.compat import RUNTIME, RunnableCallable
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from ..nodes.spec import AgentSpec, NodeContext
from ..nodes.state import State, last_turn


def node(
    body: Callable[[AgentSpec, NodeContext, Any], Coroutine[Any, Any, Any]], setup: AgentSpec
) -> Runnable[Any, Any]:
    def blocking(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return run_sync(body(setup, NodeContext(BLOCKING, config, runtime, ledger_for(config, BLOCKING)), state))

    async def awaited(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return await body(setup, NodeContext(ASYNC, config, runtime, ledger_for(config, ASYNC)), state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)


def router(body: Callable[[AgentSpec, State, Runtime[Any] | None], Any], setup: AgentSpec) -> Runnable[Any, Any]:
    def blocking(state: Any, config: RunnableConfig) -> Any:
        return body(setup, state, config.get("configurable", {}).get(RUNTIME))

    async def awaited(state: Any, config: RunnableConfig) -> Any:
        calls = last_turn(state["messages"]).open_calls if setup.gate else ()
        may_block = any(call["name"] in setup.toolbox.slow_to_judge for call in calls)
        return await ASYNC.offload(blocking, state, config) if may_block else blocking(state, config)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)
