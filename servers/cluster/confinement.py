"""A cluster's users do not own its machines, so they get less than someone at a terminal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from ...agent.policy_check import ProductPolicyCheck
from ...checkpoints.records import Ask
from ...nodes.calls.toolbox import Toolbox
from ...nodes.spec import AgentSpec, Allow, Forbid, Verdict
from ...nodes.state import State


def confined(spec: AgentSpec, without: Collection[str], added: Sequence[BaseTool]) -> AgentSpec:
    toolbox = Toolbox([*(tool for name, tool in spec.toolbox.by_name.items() if name not in without), *added])
    usual = replace(cast(ProductPolicyCheck, spec.policy), toolbox=toolbox)
    # The most that a user may approve: what --yes covers, any public address, and any memory.
    widest = replace(usual.policy, yes=True, allow=(*usual.policy.allow, "fetch_url", "remember"), ask=(), forbid=())
    return replace(spec, toolbox=toolbox, policy=_ConfinedCheck(usual, replace(usual, policy=widest)))


@dataclass(frozen=True)
class _ConfinedCheck:
    """Refuses what would reach the worker's own files or network: only the operator's rules can allow that."""

    usual: ProductPolicyCheck
    widest: ProductPolicyCheck

    def covers(self, tool: str) -> bool:
        return self.usual.covers(tool)

    def judge(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Verdict:
        verdict = self.usual.judge(call, state, runtime)
        if not isinstance(verdict, Ask) or verdict.kind != "approval":
            return verdict
        at_most = self.widest.judge(call, state, runtime)
        if isinstance(at_most, Ask):
            return Forbid(f"users of this server cannot approve this. {at_most.description} Go on without it.")
        if call["name"] == "fetch_url":
            # The approval's fingerprint would let the tool connect to a private address, should DNS change meanwhile.
            return replace(verdict, fingerprint=at_most.fingerprint if isinstance(at_most, Allow) else "")
        return verdict
