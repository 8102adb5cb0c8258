"""Makes a node or router that is written once serve both `invoke` and `ainvoke`."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from ..checkpoints.ledger import ledger_for
from ..common.modes import ASYNC, BLOCKING, finish
from ..nodes.setup import Setup, Step
from ..nodes.state import State
from ..nodes.stock import RunnableCallable


def node(body: Callable[[Setup, Step, Any], Coroutine[Any, Any, Any]], setup: Setup) -> Runnable[Any, Any]:
    def blocking(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return finish(body(setup, Step(BLOCKING, config, runtime, ledger_for(config, BLOCKING)), state))

    async def awaited(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return await body(setup, Step(ASYNC, config, runtime, ledger_for(config, ASYNC)), state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)


def router(body: Callable[[Setup, State, Runtime[Any]], Any], setup: Setup) -> Runnable[Any, Any]:
    def blocking(state: Any, runtime: Runtime[Any]) -> Any:
        return body(setup, state, runtime)

    async def awaited(state: Any, runtime: Runtime[Any]) -> Any:
        return await ASYNC.offload(body, setup, state, runtime)

    # Only a gate may block: it can look at files.
    return RunnableCallable(blocking, awaited if setup.gate else None, name=body.__name__, trace=False)
