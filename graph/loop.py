"""The agent: a `while` loop, drawn as a graph so that it can stop between any two steps and go on later.

START → model ─ router ─→ END
          ↑        ├────→ tools, plan ──────────┐
          │        ├────→ approval → tools, plan┤
          │        └────→ compact ──────────────┤
          └─────────────────────────────────────┘
"""

from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send

from ..nodes.approval import seek_approval
from ..nodes.compact import compact
from ..nodes.model import call_model
from ..nodes.plan import run_plan
from ..nodes.spec import AgentSpec
from ..nodes.state import State, last_turn
from ..nodes.tools import run_tool
from .wiring import node, router


def after_model(
    setup: AgentSpec, state: State, runtime: Runtime[Any] | None
) -> Literal["approval", "compact", "model", "__end__"] | list[Send]:
    """Calls run, each as a task of its own, unless one needs a person. A reply without calls is the answer."""
    if "detour" in state:
        return "compact" if state["detour"] == "overflow" else state["detour"]
    if state.get("jump_to") == "end":
        return "__end__"
    turn = last_turn(state["messages"])
    if turn.open_calls:
        # Under `update_state` there is no runtime for the gate to judge by; the approval node will have one.
        if setup.gate and (not runtime or any(setup.gate(call, state, runtime) for call in turn.open_calls)):
            return "approval"
        return [setup.toolbox.send(call) for call in turn.open_calls]
    if setup.is_final(turn, state):
        return "__end__"
    # Its calls were malformed and have their errors already, or only a structured answer will do.
    must_try_again = turn.results or (setup.formats.tools and not setup.toolbox.by_name)
    is_unanswered = must_try_again and state.get("structured_response") is None
    return "model" if is_unanswered or state.get("jump_to") == "model" else "__end__"


def after_tools(setup: AgentSpec, state: State, runtime: Runtime[Any] | None) -> Literal["model", "__end__"]:
    """Results go back to the model, unless they are themselves the answer (`return_direct`)."""
    return "__end__" if setup.is_final(last_turn(state["messages"]), state) else "model"


def draw(setup: AgentSpec, graph: StateGraph[Any, Any, Any, Any]) -> StateGraph[Any, Any, Any, Any]:
    graph.add_node("model", node(call_model, setup))
    graph.add_node("approval", node(seek_approval, setup), destinations=("tools", "plan", "model"))
    graph.add_node("tools", node(run_tool, setup))
    graph.add_node("plan", node(run_plan, setup))
    graph.add_node("compact", node(compact, setup))

    graph.add_edge(START, "model")
    graph.add_conditional_edges(
        "model", router(after_model, setup), ["tools", "plan", "approval", "compact", "model", END]
    )
    graph.add_edge("plan", "model")
    graph.add_edge("compact", "model")
    if setup.can_end_in_tools:
        graph.add_conditional_edges("tools", router(after_tools, setup), ["model", END])
    else:
        graph.add_edge("tools", "model")
    return graph
