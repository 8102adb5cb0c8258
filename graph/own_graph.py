"""The promise in other people's graphs: `ToolNode` for a `StateGraph`, and a middleware for LangChain's agent.

Both run their calls in a small graph of our own nodes, inside the caller's node. There each call and each pause is a
task of its own, as in `loop.py`, so that no answer can reach the wrong request:

START → approval ⇄ tools
           └→ END
"""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, partial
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

from ..checkpoints.calls import attempts_at
from ..checkpoints.ledger import ledger_for
from ..checkpoints.records import Grant, Outputs
from ..common import compat
from ..common.errors import RefusedAnswer, UsageError
from ..common.sync_async import ASYNC, BLOCKING, Mode, run_sync
from ..nodes.approval import decide
from ..nodes.calls.effects import digest
from ..nodes.calls.lost_replies import NODE_TRY, TASK, note_loss, task_in
from ..nodes.calls.state_writes import StateWrites
from ..nodes.calls.toolbox import Toolbox
from ..nodes.spec import AgentSpec, Handler, NodeContext
from ..nodes.state import OpenCall, State, is_from_user, last_turn, messages_in
from ..nodes.tools import perform
from ..tools.traits import may_repeat
from .guarded import PARALLEL_CALLS
from .nested import STORED, task_around, wait_until_stored
from .wiring import node
from .wrappers import with_reviewer

# A `configurable` key: the `_Job`.
_JOB = f"{compat.KEY_PREFIX}pawl_job"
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
        """Later middleware may edit or retry a call. So it gets stand-in tools, which claim what really runs."""

        async def onward(request: ToolCallRequest) -> Any:
            return await handler(request) if mode.is_async else handler(request)

        async def run(spec: AgentSpec, call: ToolCall) -> Any:
            outputs = await _run_calls(spec, mode, request.runtime.config, [call], request.state, "messages")
            return outputs[0] if len(outputs) == 1 else outputs

        if (tool := request.tool) is None:
            # No tool has this name, unless later middleware runs the call by itself.
            async def through_handler(context: NodeContext, ours: ToolCallRequest, _: Handler) -> Any:
                return await onward(request.override(tool_call=ours.tool_call))

            return await run(AgentSpec(_NO_MODEL, Toolbox(), around_tool=[through_handler]), request.tool_call)
        if (toolbox := self._toolbox).by_name.get(tool.name) is not tool:
            toolbox = self._toolbox = Toolbox([*request.runtime.tools, tool])
        run_call = partial(run, AgentSpec(_NO_MODEL, toolbox))
        tools = {
            name: each if may_repeat(each) else _stand_in(each, run_call) for name, each in toolbox.by_name.items()
        }
        runtime = replace(request.runtime, tools=[*tools.values()])
        return await onward(replace(request, tool=tools[tool.name], runtime=runtime))


def _stand_in(tool: BaseTool, run: Callable[[ToolCall], Coroutine[Any, Any, Any]]) -> BaseTool:
    def ainvoke(call: ToolCall, *_: object, **__: object) -> Coroutine[Any, Any, Any]:
        # What LangGraph has injected is no part of the call, and is injected again when it runs.
        injected = compat.injected_names(tool)
        return run({**call, "args": {name: value for name, value in call["args"].items() if name not in injected}})

    stand_in = copy(tool)
    vars(stand_in).update(ainvoke=ainvoke, invoke=lambda *args, **options: run_sync(ainvoke(*args, **options)))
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
    outer = where = config.get("configurable", {})
    saver, options = where.get(compat.CHECKPOINTER), {}
    messages = messages_in(state, messages_key)
    open_calls = [OpenCall(call, _key(where, messages, call, at), cast(State, state)) for at, call in enumerate(calls)]
    job, tools = _Job(spec, open_calls, outer), [spec.toolbox.by_name.get(call["name"]) for call in calls]
    if spec.around_tool or not all(map(may_repeat, filter(None, tools))) or any(map(spec.needs_review, calls)):
        if not isinstance(saver, BaseCheckpointSaver) or where.get(compat.DURABILITY) == "exit":
            raise UsageError(
                f"{', '.join(sorted({call['name'] for call in calls}))} did not run: to run a side effect only once, "
                'the graph needs a checkpointer, and a durability other than "exit". '
                "If a tool changes nothing, mark it with pawl.read_only."
            )
        await wait_until_stored(mode, saver, where)
        name = digest([(each.key, each.call["name"], each.call["args"]) for each in open_calls])[:12]
        namespace = f"{where['checkpoint_ns']}{compat.NAMESPACE_SEPARATOR}pawl:{name}"
        where = compat.in_namespace(where, namespace, resuming=True) | {
            STORED: {namespace, *where["checkpoint_map"]},
            TASK: where.get(TASK) or task_in(state, messages_key) or task_around(where, messages_key),
            NODE_TRY: where[compat.RUNTIME].execution_info.node_attempt,
        }
        options = {"durability": "sync"}
    else:
        where = {**where, compat.DURABILITY: "async"}
    inner: RunnableConfig = {"max_concurrency": PARALLEL_CALLS, **config, "configurable": {**where, _JOB: job}}
    context = NodeContext(mode, inner, _NO_RUNTIME, ledger_for(inner, mode))
    await _note_unknown(spec, context, _overtaken(outer, messages))
    try:
        done = await mode.call(_graph(is_stored=bool(options)), "invoke", {"outputs": {}}, inner, **options)
    except ValidationError as error:
        # The caller's graph leaves the pause open only for this very error. A middleware may make a result of it.
        if isinstance(error.__cause__, RefusedAnswer):
            error.add_note(str(error.__cause__))
            await _note_unknown(spec, context, open_calls)
        raise
    for call in open_calls:
        if options and call.key not in job.performed:
            await StateWrites(context, call.key).replay()
    return [output for call in open_calls for output in done["outputs"][call.key]]


def _key(where: dict[str, Any], messages: Sequence[Any], call: ToolCall, position: int) -> str:
    """A cache gives the same reply, ids and all, to another request. So a call is named by where it stands too."""
    at = next((at for at in reversed(range(len(messages))) if messages[at].type == "ai"), 0)
    ids = [message.id for message in messages[max(at - 1, 0) : at + 1]]
    made = [each["id"] for each in getattr(messages[at], "tool_calls", ())] if messages else []
    graph, _, task = where.get("checkpoint_ns", "").rpartition(compat.NAMESPACE_SEPARATOR)
    if len(ids) == 2 and all(ids) and made.count(call["id"]) == 1:
        return f"{digest(graph, ids)[:24]}/{made.index(call['id'])}"
    return f"{digest(graph, task, call['id'], call['name'], call['args'])[:24]}/{position}"


def _overtaken(where: dict[str, Any], messages: Sequence[Any]) -> list[OpenCall]:
    """The calls of the reply before the user's latest message, which may have come during a pause or after a crash."""
    before = messages[: next((at for at in reversed(range(len(messages))) if is_from_user(messages[at])), 0)]
    calls = last_turn(before).reply.tool_calls
    return [OpenCall(call, _key(where, before, call, at), {"messages": []}) for at, call in enumerate(calls)]


async def _note_unknown(spec: AgentSpec, context: NodeContext, calls: Sequence[OpenCall]) -> None:
    for each in calls:
        attempts = await attempts_at(context.ledger, each.key)
        if attempts.count and not attempts.outputs:
            await note_loss(spec, context, each.state, each.edited(attempts.edited), "unknown before")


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

    # To a tool, the graph's state and stream are the caller's.
    reading = {name: job.outer[name] for name in (compat.READ, compat.READ_STATE) if name in job.outer}
    runtime = context.runtime.override(stream_writer=job.outer.get(compat.RUNTIME, context.runtime).stream_writer)
    where = {**own, **reading, compat.SEND: send, compat.RUNTIME: runtime}
    context = replace(context, config={**context.config, "configurable": where}, runtime=runtime)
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
