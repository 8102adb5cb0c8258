"""A cluster's users do not own its machines, so they get less than someone at a terminal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from ...agent.policy_check import ProductPolicyCheck
from ...common.events import listening
from ...nodes.calls.toolbox import Toolbox
from ...nodes.spec import AgentSpec, Allow, Ask, Forbid
from ...nodes.state import State


def confined(setup: AgentSpec, without: Collection[str], added: Sequence[BaseTool]) -> AgentSpec:
    toolbox = Toolbox([*(tool for name, tool in setup.toolbox.by_name.items() if name not in without), *added])
    gate = replace(cast(ProductPolicyCheck, setup.gate), toolbox=toolbox)
    # The most that a user may approve: what --yes covers, any public address, and any memory.
    widest = replace(gate.policy, yes=True, allow=(*gate.policy.allow, "fetch_url", "remember"), ask=(), forbid=())
    return replace(setup, toolbox=toolbox, gate=_Gate(gate, replace(gate, policy=widest)))


@dataclass(frozen=True)
class _Gate:
    """Refuses what would reach the worker's own files or network: only the operator's rules can allow that."""

    usual: ProductPolicyCheck
    widest: ProductPolicyCheck

    def __call__(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Ask | Forbid | Allow | None:
        verdict = self.usual(call, state, runtime)
        if not isinstance(verdict, Ask) or verdict.kind != "approval":
            return verdict
        with listening(None):
            at_most = self.widest(call, state, runtime)
        if isinstance(at_most, Ask):
            return Forbid(f"Error: users of this server cannot approve this. {at_most.description} Go on without it.")
        if call["name"] == "fetch_url":
            # Its seal would let it connect even if the name led to a private address by then.
            return replace(verdict, seal=at_most.seal if isinstance(at_most, Allow) else "")
        return verdict
