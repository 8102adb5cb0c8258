"""A cluster's users do not own its machines, so they get less than someone at a terminal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from ..app.gate import PolicyGate
from ..common.progress import listening
from ..nodes.setup import Ask, Permit, Refuse, Setup
from ..nodes.state import State
from ..nodes.toolbox import Toolbox


def confined(setup: Setup, without: Collection[str], added: Sequence[BaseTool]) -> Setup:
    toolbox = Toolbox([*(tool for name, tool in setup.toolbox.by_name.items() if name not in without), *added])
    gate = replace(cast(PolicyGate, setup.gate), toolbox=toolbox)
    # The most that a user may approve: what --yes covers, any public address, and any memory.
    widest = replace(gate.policy, yes=True, allow=(*gate.policy.allow, "fetch_url", "remember"), ask=(), forbid=())
    return replace(setup, toolbox=toolbox, gate=_Gate(gate, replace(gate, policy=widest)))


@dataclass(frozen=True)
class _Gate:
    """Refuses what would reach the worker's own files or network: only the operator's rules can allow that."""

    usual: PolicyGate
    widest: PolicyGate

    def __call__(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Ask | Refuse | Permit | None:
        verdict = self.usual(call, state, runtime)
        if not isinstance(verdict, Ask) or verdict.kind != "approval":
            return verdict
        with listening(None):
            at_most = self.widest(call, state, runtime)
        if isinstance(at_most, Ask):
            return Refuse(f"Error: users of this server cannot approve this. {at_most.description} Go on without it.")
        if call["name"] == "fetch_url":
            # Its seal would let it connect even if the name led to a private address by then.
            return replace(verdict, seal=at_most.seal if isinstance(at_most, Permit) else "")
        return verdict
