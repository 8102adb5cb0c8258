"""The promise in other people's graphs: `ToolNode` for a `StateGraph`, and a middleware for LangChain's agent.

Both run their calls in a small graph of our own nodes, inside the caller's node. There each call and each pause is a
task of its own, as in `loop.py`, so that no answer can reach the wrong request:

START → approval ⇄ tools
           └→ END
"""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from operator import or_
from typing import Annotated, Any, cast

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, InterruptOnConfig
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph import prebuilt
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import ParentCommand
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send
from pydantic import ValidationError
from typing_extensions import TypedDict

from ..checkpoints.ledger import ledger_for
from ..checkpoints.records import Grant, Outputs
from ..common import compat
from ..common.errors import RefusedAnswer, UsageError
from ..common.sync_async import ASYNC, BLOCKING, Mode, run_sync
from ..nodes.approval import decide
from ..nodes.calls.effects import digest
from ..nodes.calls.state_writes import StateWrites
from ..nodes.calls.toolbox import Toolbox
from ..nodes.spec import AgentSpec, Handler, NodeContext
from ..nodes.state import OpenCall, State, messages_in
from ..nodes.tools import perform
from ..tools.traits import may_repeat
from .guarded import PARALLEL_CALLS
from .nested import STORED, wait_until_stored
from .wiring import node
from .wrappers import with_reviewer

# A `configurable` key: the `_Job`.
_JOB = "__pawl_job"
_NO_MODEL: Any = None
_NO_RUNTIME: Any = None


class ToolNode(prebuilt.ToolNode):
    """LangGraph's `ToolNode`, except that no side effect is repeated, and the tools in `interrupt_on` ask first."""

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        interrupt_on: dict[str, bool | InterruptOnConfig] | None = None,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: bool = False,
        messages_key: str = "messages",
    ) -> None:
        super().__init__(tools, name=name, messages_key=messages_key)
        if not isinstance(handle_tool_errors, bool):
            raise UsageError("handle_tool_errors must be True or False. For your own words, raise pawl.NothingDone.")
        toolbox = Toolbox([*self.tools_by_name.values()], messages_key)
        toolbox.check_names(interrupt_on or {})
        spec = AgentSpec(_NO_MODEL, toolbox, on_tool_error="tell" if handle_tool_errors else "raise")
        spec = with_reviewer(spec, HumanInTheLoopMiddleware(interrupt_on)) if interrupt_on else spec

        async def run(mode: Mode, input: Any, config: RunnableConfig) -> Any:
            calls, shape = compat.calls_in(self, input)
            outputs = await _run_calls(spec, mode, config, calls, compat.state_in(self, input, config), messages_key)
            return compat.combine_outputs(self, outputs, shape)

        def blocking(input: Any, config: RunnableConfig) -> Any:
            return run_sync(run(BLOCKING, input, config))

        async def awaited(input: Any, config: RunnableConfig) -> Any:
            return await run(ASYNC, input, config)

        compat.RunnableCallable.__init__(self, blocking, awaited, name=name, tags=tags, trace=False)


class NeverTwiceMiddleware(AgentMiddleware[Any, Any, Any]):
    """For LangChain's `create_agent` and for `create_deep_agent`. Its place among the middleware does not matter."""

    def __init__(self) -> None:
        super().__init__()
        self._toolbox = Toolbox()

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return run_sync(self._wrap(BLOCKING, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await self._wrap(ASYNC, request, handler)

    async def _wrap(self, mode: Mode, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        async def onward(request: ToolCallRequest) -> Any:
            return await handler(request) if mode.is_async else handler(request)

        async def through_handler(context: NodeContext, ours: ToolCallRequest, execute: Handler) -> Any:
            return await onward(request.override(tool_call=ours.tool_call, tool=_stand_in(ours, execute)))

        tool, toolbox = request.tool, self._toolbox
        if may_repeat(tool):
            return await onward(request)
        if tool and toolbox.by_name.get(tool.name) is not tool:
            toolbox = self._toolbox = Toolbox([*request.runtime.tools, tool])
        spec = AgentSpec(_NO_MODEL, toolbox, around_tool=[through_handler])
        outputs = await _run_calls(spec, mode, request.runtime.config, [request.tool_call], request.state, "messages")
        return outputs[0] if len(outputs) == 1 else outputs


def _stand_in(request: ToolCallRequest, execute: Handler) -> Any:
    """The tool as later middleware gets it. If that tries a call again, it meets our executor and not the effect."""
    if (tool := request.tool) is None:
        return None

    def request_for(call: ToolCall) -> ToolCallRequest:
        given = {name: value for name, value in call["args"].items() if name in tool.args | request.tool_call["args"]}
        return request.override(tool_call={**call, "args": given})

    stand_in = copy(tool)
    vars(stand_in)["invoke"] = lambda call, *_, **__: run_sync(cast(Any, execute(request_for(call))))
    vars(stand_in)["ainvoke"] = lambda call, *_, **__: execute(request_for(call))
    return stand_in


@dataclass(frozen=True)
class _Job:
    spec: AgentSpec
    calls: list[OpenCall]
    # The `configurable` of the caller's node.
    outer: dict[str, Any]
    # The keys of the calls that got their outputs in this visit to that node.
    performed: set[str] = field(default_factory=set)


class _Progress(TypedDict):
    # By the call's key.
    outputs: Annotated[dict[str, Outputs], or_]


async def _run_calls(
    spec: AgentSpec, mode: Mode, config: RunnableConfig, calls: Sequence[ToolCall], state: Any, messages_key: str
) -> Outputs:
    where, messages = config.get("configurable", {}), messages_in(state, messages_key)
    job = _Job(
        spec,
        [OpenCall(call, _key(where, messages, call, at), cast(State, state)) for at, call in enumerate(calls)],
        where,
    )
    tools = [spec.toolbox.by_name.get(call["name"]) for call in calls]
    saver, options = where.get(compat.CHECKPOINTER), {}
    is_harmless = all(map(may_repeat, filter(None, tools))) and not any(map(spec.needs_review, calls))
    if spec.around_tool or not is_harmless:
        if not isinstance(saver, BaseCheckpointSaver) or where.get(compat.DURABILITY) == "exit":
            raise UsageError(
                f"{', '.join(sorted({call['name'] for call in calls}))} did not run: to run a side effect only once, "
                'the graph needs a checkpointer, and a durability other than "exit". '
                "If a tool changes nothing, mark it with pawl.read_only."
            )
        await wait_until_stored(mode, saver, where)
        namespace = (
            f"{where['checkpoint_ns']}{compat.NAMESPACE_SEPARATOR}pawl:{digest(*(c.key for c in job.calls))[:12]}"
        )
        where = {**compat.in_namespace(where, namespace, resuming=True), STORED: {namespace, *where["checkpoint_map"]}}
        options = {"durability": "sync"}
    else:
        where = {**where, compat.DURABILITY: "async"}
    inner: RunnableConfig = {"max_concurrency": PARALLEL_CALLS, **config, "configurable": {**where, _JOB: job}}
    try:
        done = await mode.call(_graph(is_stored=bool(options)), "invoke", {"outputs": {}}, inner, **options)
    except ValidationError as error:
        # The caller's graph leaves the pause open only for this very error, so it can only carry the cause.
        if isinstance(error.__cause__, RefusedAnswer):
            error.add_note(str(error.__cause__))
        raise
    context = NodeContext(mode, config, _NO_RUNTIME, ledger_for(config, mode))
    for call in job.calls:
        if options and call.key not in job.performed:
            await StateWrites(context, call.key).replay()
    return [output for call in job.calls for output in done["outputs"][call.key]]


def _key(where: dict[str, Any], messages: Sequence[Any], call: ToolCall, position: int) -> str:
    """A cache gives the same reply, ids and all, to another request. So a call is named by where it stands too."""
    at = next((at for at in reversed(range(len(messages))) if getattr(messages[at], "type", "") == "ai"), 0)
    ids = [getattr(message, "id", None) for message in messages[max(at - 1, 0) : at + 1]]
    graph, _, task = where.get("checkpoint_ns", "").rpartition(compat.NAMESPACE_SEPARATOR)
    place = ids if len(ids) == 2 and all(ids) else task
    return f"{digest(graph, place, call['id'])[:24]}/{position}"


async def _approval(_: AgentSpec, context: NodeContext, progress: _Progress) -> Command[Any]:
    job: _Job = context.config.get("configurable", {})[_JOB]
    if not (calls := [call for call in job.calls if call.key not in progress["outputs"]]):
        return Command(goto=END)
    granted = await decide(job.spec, context, calls)
    results = {call.key: [grant.result] for call, grant in granted if grant.result}
    sends = [Send("tools", [call.key, grant.dump()]) for call, grant in granted if not grant.result]
    return Command(update={"outputs": results}, goto=sends or "approval")


async def _tools(_: AgentSpec, context: NodeContext, sent: tuple[str, dict[str, Any]]) -> _Progress | None:
    job: _Job = context.config.get("configurable", {})[_JOB]
    call = next(call for call in job.calls if call.key == sent[0])
    own = context.config.get("configurable", {})

    def send(writes: Sequence[tuple[str, Any]]) -> None:
        for write in writes:
            (own if write[0] == RESUME else job.outer).get(compat.SEND, own[compat.SEND])([write])

    # To a tool, the graph's state is the caller's.
    reading = {name: job.outer[name] for name in (compat.READ, compat.READ_STATE) if name in job.outer}
    context = replace(context, config={**context.config, "configurable": {**own, **reading, compat.SEND: send}})
    try:
        outputs = await perform(job.spec, context, call, Grant.load(sent[1]))
    except ParentCommand as handoff:
        # From a graph inside the tool, which takes the caller's graph for its parent.
        outputs = [replace(handoff.args[0], graph=None)]
    if not outputs:
        return None
    job.performed.add(call.key)
    return {"outputs": {call.key: outputs}}


@cache
def _graph(*, is_stored: bool) -> Any:
    graph = StateGraph(_Progress)
    graph.add_node("approval", node(_approval, _NO_MODEL), destinations=("tools", "approval", END))
    graph.add_node("tools", node(_tools, _NO_MODEL))
    graph.add_edge(START, "approval").add_edge("tools", "approval")
    return graph.compile(None if is_stored else False, name="pawl")
