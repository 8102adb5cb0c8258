"""The agent: a `while` loop, drawn as a graph so that it can stop between any two steps and go on later.

START → model ─┬─→ END
          ↑    ├─→ tools, plan ────────────┐
          │    ├─→ approval → tools, plan ─┤
          │    └─→ compact ────────────────┤
          └────────────────────────────────┘

The routers are pure functions of the state. A run stops short of END in two ways, and can go on after both: `approval`
pauses for a person, or a node raises, as `model` does at the step limit.
"""

from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from ..nodes.approval import seek_approval
from ..nodes.compact import compact
from ..nodes.model import WindowOverflow, call_model
from ..nodes.plan import run_plan
from ..nodes.spec import AgentSpec, NodeContext
from ..nodes.state import State, last_turn
from ..nodes.tools import run_tool
from .wiring import node, router


def before_model(spec: AgentSpec, state: State) -> Literal["model", "approval", "compact", "__end__"]:
    """It is the model's turn once every call has its result, and the history fits its window."""
    turn = last_turn(state["messages"])
    if turn.open_calls:
        # Put off by a person, left uncertain by a crash, or overtaken by a new message.
        return "approval"
    if spec.is_final(turn, state):
        return "__end__"
    return "compact" if spec.compaction and spec.compaction.is_due(state) else "model"


async def model(spec: AgentSpec, context: NodeContext, state: State) -> Any:
    """`before_model` runs here and not on an edge, where it would see the result of only one of the parallel calls."""
    if (next_node := before_model(spec, state)) != "model":
        return {"next_node": next_node}
    try:
        return await call_model(spec, context, state)
    except WindowOverflow:
        return {"next_node": "overflow"}


def after_model(spec: AgentSpec, state: State) -> Literal["approval", "compact", "model", "__end__"] | list[Send]:
    """Calls run, each as a task of its own, unless one must be reviewed first. A reply without calls is the answer."""
    if "next_node" in state:
        return "compact" if state["next_node"] == "overflow" else state["next_node"]
    if state.get("jump_to") == "end":
        return "__end__"
    turn = last_turn(state["messages"])
    if any(map(spec.needs_review, turn.open_calls)):
        return "approval"
    if turn.open_calls:
        return [spec.toolbox.send(call) for call in turn.open_calls]
    if spec.is_final(turn, state):
        return "__end__"
    # Its calls were malformed and have their errors already, or only a structured answer will do.
    must_try_again = turn.results or (spec.structured_output.tools and not spec.toolbox.by_name)
    is_unanswered = must_try_again and state.get("structured_response") is None
    return "model" if is_unanswered or state.get("jump_to") == "model" else "__end__"


def after_tools(spec: AgentSpec, state: State) -> Literal["model", "__end__"]:
    """Results go back to the model, unless they are themselves the answer (`return_direct`)."""
    return "__end__" if spec.is_final(last_turn(state["messages"]), state) else "model"


def draw(spec: AgentSpec, graph: StateGraph[Any, Any, Any, Any]) -> StateGraph[Any, Any, Any, Any]:
    graph.add_node("model", node(model, spec))
    # Sends each call that may run to `tools` or `plan`. If none may, the model is next.
    graph.add_node("approval", node(seek_approval, spec), destinations=("tools", "plan", "model"))
    graph.add_node("tools", node(run_tool, spec))
    graph.add_node("plan", node(run_plan, spec))
    graph.add_node("compact", node(compact, spec))

    graph.add_edge(START, "model")
    graph.add_conditional_edges(
        "model", router(after_model, spec), ["tools", "plan", "approval", "compact", "model", END]
    )
    graph.add_edge("plan", "model")
    graph.add_edge("compact", "model")
    if spec.can_end_in_tools:
        graph.add_conditional_edges("tools", router(after_tools, spec), ["model", END])
    else:
        graph.add_edge("tools", "model")
    return graph
