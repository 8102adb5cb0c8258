"""Makes a node or router that is written once serve both `invoke` and `ainvoke`."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from ..checkpoints.ledger import ledger_for
from ..common.modes import ASYNC, BLOCKING, finish
from ..nodes.setup import Setup, Step
from ..nodes.state import State, last_turn
from ..nodes.stock import RUNTIME, RunnableCallable


def node(body: Callable[[Setup, Step, Any], Coroutine[Any, Any, Any]], setup: Setup) -> Runnable[Any, Any]:
    def blocking(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return finish(body(setup, Step(BLOCKING, config, runtime, ledger_for(config, BLOCKING)), state))

    async def awaited(state: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        return await body(setup, Step(ASYNC, config, runtime, ledger_for(config, ASYNC)), state)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)


def router(body: Callable[[Setup, State, Runtime[Any] | None], Any], setup: Setup) -> Runnable[Any, Any]:
    def blocking(state: Any, config: RunnableConfig) -> Any:
        return body(setup, state, config.get("configurable", {}).get(RUNTIME))

    async def awaited(state: Any, config: RunnableConfig) -> Any:
        calls = last_turn(state["messages"]).open_calls if setup.gate else ()
        may_block = any(call["name"] in setup.toolbox.slow_to_judge for call in calls)
        return await ASYNC.offload(blocking, state, config) if may_block else blocking(state, config)

    return RunnableCallable(blocking, awaited, name=body.__name__, trace=False)
