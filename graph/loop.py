"""The agent: a `while` loop, drawn as a graph so that it can stop between any two steps and go on later.

START → model ─┬─→ END
          ↑    ├─→ tools, plan ────────────┐
          │    ├─→ approval → tools, plan ─┤
          │    └─→ compact ────────────────┤
          └────────────────────────────────┘

The routers are pure functions of the state. A run stops short of END in two ways, and can go on after both: `approval`
pauses for a person, or a node raises, as `model` does at the step limit.

Middleware adds its hooks to this graph as more nodes (`hooks.py`). Without any, `spec.hooks.start` and `.round` are
"model", and `.end` is END.
"""

from typing import Any, Literal

from langgraph.graph import START
from langgraph.types import Send

from ..nodes.approval import seek_approval
from ..nodes.compact import compact
from ..nodes.context.limits import keeps_garbling
from ..nodes.model import WindowOverflow, call_model
from ..nodes.plan import run_plan
from ..nodes.spec import AgentSpec, NodeContext
from ..nodes.state import State, last_turn
from ..nodes.tools import run_tool
from .wiring import Graph, add_model_node, add_router, node, tools_node

Route = Literal["model", "approval", "compact", "__end__"] | list[Send]


def before_round(spec: AgentSpec, state: State) -> Literal["approval", "overtaken", "__end__"] | None:
    """Why a new round cannot begin. Checked in its first node: a router after `tools` sees only one task's result."""
    turn = last_turn(state["messages"])
    if turn.open_calls:
        # Calls that a new message or a middleware's jump left unanswered are *overtaken*, and closed without running.
        # The others were put off by a person, or are uncertain.
        return "overtaken" if turn.superseded or state.get("jump_to") == "model" else "approval"
    return "__end__" if spec.is_final(turn, state) else None


async def model(spec: AgentSpec, context: NodeContext, state: State) -> Any:
    """Asks the model, if it is the model's turn. Otherwise `after_model` goes to the node that is named here."""
    if spec.hooks.round == "model" and (next_node := before_round(spec, state)):
        return {"next_node": next_node}
    if spec.compaction and spec.compaction.is_due(state):
        return {"next_node": "compact"}
    try:
        return await call_model(spec, context, state)
    except WindowOverflow:
        return {"next_node": "overflow"}


def after_model(spec: AgentSpec, state: State) -> Route:
    """A reply without calls is the answer."""
    if route := diverted(spec, state) or to_calls(spec, state):
        return route
    turn = last_turn(state["messages"])
    if spec.is_final(turn, state) or (not spec.loop_guard and keeps_garbling(state["messages"])):
        return "__end__"
    # Its calls have their results already, as malformed ones do, or only a structured answer will do.
    must_try_again = turn.results or (spec.structured_output.tools and not spec.toolbox.by_name)
    return "model" if must_try_again and state.get("structured_response") is None else "__end__"


def diverted(spec: AgentSpec, state: State) -> Route | None:
    """Where a node has said that the run must go: ours by `next_node`, a middleware's by `jump_to`."""
    match state.get("next_node") or state.get("jump_to"):
        case "approval" | "overtaken":
            return "approval"
        case "compact" | "overflow":
            return "compact"
        case "__end__" | "end":
            return "__end__"
        case "model":
            return "model"
        case "tools":
            return to_calls(spec, state)


def to_calls(spec: AgentSpec, state: State) -> Literal["approval"] | list[Send] | None:
    """Each open call runs as a task of its own, unless one of them must be reviewed first."""
    calls = last_turn(state["messages"]).open_calls
    return "approval" if any(map(spec.needs_review, calls)) else [spec.toolbox.send(call) for call in calls] or None


def after_tools(spec: AgentSpec, state: State) -> Literal["model", "__end__"]:
    """Results go back to the model, unless they are themselves the answer (`return_direct`)."""
    return "__end__" if spec.is_final(last_turn(state["messages"]), state) else "model"


def draw(spec: AgentSpec, graph: Graph) -> Graph:
    hooks = spec.hooks
    add_model_node(graph, node(model, spec))
    for name in ("approval", *hooks.reviewers):
        # Sends each call that may run to `tools` or `plan`. If none may, the next round begins.
        graph.add_node(name, node(seek_approval, spec), destinations=("tools", "plan", hooks.round))
    graph.add_node("tools", tools_node(run_tool, spec))
    graph.add_node("plan", node(run_plan, spec))
    graph.add_node("compact", node(compact, spec))

    graph.add_edge(START, hooks.start)
    last = hooks.after_model[-1].node if hooks.after_model else "model"
    add_router(graph, spec, last, after_model, ["tools", "plan", "approval", "compact", "model", "__end__"])
    graph.add_edge("plan", hooks.round)
    graph.add_edge("compact", "model")
    if spec.can_end_in_tools:
        add_router(graph, spec, "tools", after_tools, ["model", "__end__"])
    else:
        graph.add_edge("tools", hooks.round)
    return graph
