"""Adds the hooks of middleware to the graph of `loop.py`, as chains of nodes.

START → before_agent… → before_model… → model → after_model… → approval, tools → before_model…
                                                             → after_agent… → END

Approval comes after every hook, so what a person approves is what runs. A jump to the tools goes by way of it too.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from langgraph.graph import END

from ..nodes.hooks import Hook
from ..nodes.spec import AgentSpec
from ..nodes.state import State
from .loop import Route, before_round, diverted
from .wiring import Graph, Node, add_hook_node, add_router

_JUMPS = {"model": ["model"], "end": [END], "tools": ["tools", "plan", "approval"]}


def add_hooks(spec: AgentSpec, graph: Graph) -> Graph:
    hooks = spec.hooks
    for hook in (*hooks.before_agent, *hooks.before_model, *hooks.after_model, *hooks.after_agent):
        is_first = hook.node in (hooks.start, hooks.round)
        add_hook_node(graph, spec, hook, partial(before_round, spec) if is_first else None)
    _chain(spec, graph, [*hooks.before_agent, *hooks.before_model], "model")
    _chain(spec, graph, hooks.after_agent, END)
    if hooks.after_model:
        # The last of these has the router that the model node has without them.
        *earlier, last = hooks.after_model
        first = Node(hooks.after_model[0].node)
        add_router(graph, spec, "model", partial(_into_hooks, first), [first, "approval", "compact", END])
        _chain(spec, graph, earlier, last.node)
    return graph


def _chain(spec: AgentSpec, graph: Graph, hooks: Sequence[Hook], then: str) -> None:
    for hook, (name, following) in zip(hooks, pairwise([*(each.node for each in hooks), then]), strict=True):
        exits = [route for jump in hook.can_jump_to for route in _JUMPS[jump]]
        if name in (spec.hooks.start, spec.hooks.round):
            exits += ["approval", END]
        if exits:
            router = partial(_onward, Node(following))
            add_router(graph, spec, name, router, [Node(following), *exits])
        else:
            graph.add_edge(name, following)


def _into_hooks(first: Node, spec: AgentSpec, state: State) -> Route | Node:
    """No wrapper can jump past the hooks."""
    return _onward(first, spec, state) if "next_node" in state else first


def _onward(following: Node, spec: AgentSpec, state: State) -> Route | Node:
    return diverted(spec, state) or following
