"""The model node: asks the model what to do next."""

from functools import partial
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from ..checkpoints import records
from ..checkpoints.records import STOPPED
from ..checkpoints.transcript import Transcript
from ..common import compat
from ..common.errors import UsageError
from ..common.events import report
from ..models.chat.history import repair, with_ids_apart_from
from ..models.chat.model import ChatModel
from ..models.errors import ContextOverflow
from .context import limits
from .context import window as seen
from .context.cut_off import StreamedArguments
from .context.structured_output import Strategy
from .spec import AgentSpec, NodeContext, wrapped
from .state import State, error_result, history_stats, is_from_user, last_turn, note, with_ids, with_own_id

# A `configurable` key: where this run left the thread's line of checkpoints, if it travelled in time.
BRANCH = f"{compat.KEY_PREFIX}pawl_branch"

_MALFORMED = "Error: the arguments were not valid JSON, or were cut off, so nothing ran. Call the tool again."
_TASK_TOO_LONG = (
    "The task alone, with the tools, is too long for this model. Save a long text to a file and name the file in a "
    "new thread, or go on with a model whose window is larger."
)
_WRAP_UP = (
    "You must stop now: {why}. Call no more tools. "
    "In the user's language, say briefly what is done and what is still left to do."
)


class WindowOverflow(Exception):
    """The provider finds the history too long, and a compaction can still shorten it."""


async def call_model(spec: AgentSpec, context: NodeContext, state: State) -> list[Command[Any]]:
    messages = state["messages"]
    window = seen.in_force(messages, state.get("window"))
    looping = limits.rounds_past_warning(messages) if spec.loop_guard else None
    why_stop = await _reason_to_stop(spec, context, messages, looping)
    notes = [note("limit", _WRAP_UP.format(why=why_stop))] if why_stop else []
    if looping == 0 and not why_stop:
        notes = [note("loop", limits.LOOP_WARNING)]

    shown = [*seen.visible(messages, window, has_reader="read_result" in spec.toolbox.by_name), *notes]
    given = len(shown)
    request = ModelRequest(
        model=spec.model,
        system_message=spec.system_message,
        messages=shown,
        tools=list(spec.toolbox.offered),
        tool_choice="none" if why_stop else None,
        response_format=spec.structured_output.requested,
        state=state,  # pyright: ignore[reportArgumentType]
        runtime=context.runtime,
    )
    ask = wrapped(context, spec.around_model, partial(_ask, spec, context))
    try:
        response, commands = split_commands(await ask(request))
    except (ContextOverflow, ContextOverflowError) as overflow:
        if spec.compaction and not (window.get("end") == len(messages) and window.get("spent")):
            raise WindowOverflow from overflow
        if spec.compaction and isinstance(overflow, ContextOverflow) and is_from_user(messages[-1]):
            raise type(overflow)(_TASK_TOO_LONG) from overflow
        raise

    # As under LangChain, what a middleware appends to the request's own list is stored too.
    produced = [entry for message in response.result for entry in _for_storing(message, messages, why_stop)]
    update: dict[str, Any] = {"messages": with_ids([*notes, *shown[given:], *produced])}
    if spec.structured_output.requested or response.structured_response is not None:
        update["structured_response"] = response.structured_response
    if not context.ledger.exclusive and messages and last_turn(produced).open_calls:
        # With no lock, two runs may race. Both go on with the first one's calls, and so meet at the same claims.
        update = await context.ledger.keep(records.first_reply(_place_after(context, messages[-1])), update)
    if why_stop:
        report({"type": "limit"})
    return [Command(update=update), *commands]


def _place_after(context: NodeContext, last: AnyMessage) -> str:
    """Names this point of the thread: alike for racing runs, but not for another agent or a message sent again."""
    where = context.config.get("configurable", {})
    agent = where.get("checkpoint_ns", "").rpartition(compat.NAMESPACE_SEPARATOR)[0]
    # Racing runs can reach the same result in different numbers of steps.
    visit = "" if last.type == "tool" else context.config.get("metadata", {}).get("langgraph_step")
    return f"{agent}/{where.get(BRANCH, '')}/{last.id}/{visit}"


def split_commands(returned: Any) -> tuple[ModelResponse[Any], list[Command[Any]]]:
    """Whatever a wrapper may return, as a plain response and the state updates around it, innermost first."""
    if isinstance(returned, ExtendedModelResponse):
        response, commands = split_commands(returned.model_response)
        return response, [*commands, returned.command] if returned.command else commands
    return ModelResponse([returned]) if isinstance(returned, AIMessage) else returned, []


async def _reason_to_stop(
    spec: AgentSpec, context: NodeContext, messages: list[AnyMessage], looping: int | None
) -> str | None:
    max_steps = limits.checked_steps(context.config.get("configurable", {}).get("max_steps")) or spec.max_steps
    if looping is not None and looping >= limits.ROUNDS_AFTER_WARNING:
        why = "the same tool calls keep giving the same results"
    elif not max_steps or not (why := limits.out_of_steps(messages, max_steps)):
        return None
    if spec.wrap_up:
        return why
    # Each stop is raised once, so that resuming goes on past it.
    if await context.ledger.add(records.stop(messages[-1].id or ""), why):
        raise GraphRecursionError(f"The task is unfinished: {why}. To go on, invoke the same thread with None.")
    return None


async def _ask(spec: AgentSpec, context: NodeContext, request: ModelRequest[Any]) -> ModelResponse[Any]:
    strategy = spec.structured_output.strategy_for(request)
    model = _bound_model(spec, request, strategy)
    system = [request.system_message] if request.system_message else []
    if isinstance(request.model, ChatModel):
        # Our own client repairs what it sends, and knows a call that was cut off.
        reply = await context.mode.call(model, "invoke", [*system, *request.messages])
    else:
        streamed, history = StreamedArguments(), repair(request.messages)  # pyright: ignore[reportArgumentType]
        config = merge_configs({"callbacks": ensure_config().get("callbacks")}, {"callbacks": [streamed]})
        reply = streamed.without_cut_calls(await context.mode.call(model, "invoke", [*system, *history], config))
    # Apart in the whole thread, and not only in view: `read_result` finds a result by its call's id.
    reply = with_ids_apart_from(reply, history_stats(request.state["messages"]).call_ids)
    if spec.name:
        reply.name = spec.name
    return spec.structured_output.read(reply, strategy)


def _bound_model(spec: AgentSpec, request: ModelRequest[Any], strategy: Strategy) -> Runnable[Any, AIMessage]:
    offered = spec.toolbox.offered
    usual_tools = len(request.tools) == len(offered) and all(
        a is b for a, b in zip(request.tools, offered, strict=True)
    )
    if not usual_tools and not spec.around_tool:
        names = {tool.name for tool in request.tools if not isinstance(tool, dict)}
        if unknown := names - spec.toolbox.by_name.keys():
            raise UsageError(
                f"Middleware added tools that the agent cannot run. Unknown tools: {sorted(unknown)}. "
                "Pass them in `tools`, or run them in wrap_tool_call."
            )
    if not usual_tools or request.model is not spec.model or request.model_settings or request.tool_choice or strategy:
        return spec.structured_output.bind(request, strategy)
    if not spec.bound_model:
        spec.bound_model.append(spec.structured_output.bind(request, None))
    return spec.bound_model[0]


def _for_storing(message: Any, history: list[AnyMessage], why_stop: str | None) -> list[AnyMessage]:
    """A message as it enters the history, followed by the results of any calls that could not be parsed."""
    if not isinstance(message, AIMessage):
        return [message]
    if why_stop:
        text = message.text.strip() or _what_was_done(history, why_stop)
        marks = {**message.response_metadata, STOPPED: why_stop}
        return [AIMessage(text, id=message.id, usage_metadata=message.usage_metadata, response_metadata=marks)]
    if Transcript.of(history).position(message.id) is not None:
        message = message.model_copy(update={"id": str(uuid4())})
    if message.tool_calls:
        message = with_own_id(message)
    if message.invalid_tool_calls:
        # Strict providers refuse a history that holds broken JSON, so the text moves to where it is not sent.
        emptied = [
            {**call, "args": "{}", "error": f"{call['error'] or 'Not valid JSON.'} The arguments were: {call['args']}"}
            for call in message.invalid_tool_calls
        ]
        message = message.model_copy(update={"invalid_tool_calls": emptied})
    return [message, *(error_result(call, _MALFORMED) for call in message.invalid_tool_calls)]


def _what_was_done(history: list[AnyMessage], why_stop: str) -> str:
    """The last answer, for a model that will not give one."""
    turn = last_turn(history)
    latest = "; ".join(f"{result.name}: {result.text[:200]}" for result in turn.results)
    return (
        f"I stopped after {history_stats(history).steps} steps, because {why_stop}. "
        f"The last results were: {latest}. The rest of the task is still to do."
    )
