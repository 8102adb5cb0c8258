"""Makes a node or router that is written once serve both `invoke` and `ainvoke`."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from ..checkpoints.ledger import ledger_for
from ..common.compat import RunnableCallable
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from ..nodes.spec import AgentSpec, NodeContext
from ..nodes.state import State


def node(body: Callable[[AgentSpec, NodeContext, Any], Coroutine[Any, Any, object]], spec: AgentSpec) -> Runnable:
    def blocking(state: object, config: RunnableConfig, runtime: Runtime[Any]) -> object:
        return run_sync(body(spec, NodeContext(BLOCKING, config, runtime, ledger_for(config, BLOCKING)), state))

    async def awaited(state: object, config: RunnableConfig, runtime: Runtime[Any]) -> object:
        return await body(spec, NodeContext(ASYNC, config, runtime, ledger_for(config, ASYNC)), state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)


def router(body: Callable[[AgentSpec, State], object], spec: AgentSpec) -> Runnable:
    # LangGraph would hand a plain function to a thread.
    def blocking(state: Any) -> object:
        return body(spec, state)

    async def awaited(state: Any) -> object:
        return body(spec, state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)
