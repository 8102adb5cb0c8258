"""One policy for every call: allow, ask or forbid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .action import Action


@dataclass(frozen=True)
class Policy:
    workspace: Path
    allow: tuple[str, ...] = ()
    yes: bool = False
    read_only: bool = False


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["allow", "ask", "forbid"]
    reason: str = ""
    # The standing rule that let through a call which would otherwise ask.
    rule: str | None = None


def decide(policy: Policy, tool: str, action: Action) -> Verdict:
    if action.kind == "harmless":
        return Verdict("allow")
    if policy.read_only and action.kind != "read":
        return Verdict("forbid", "This task is read-only. Say what you would change instead.")
    if action.kind in ("read", "write") and not Path(action.target).is_relative_to(policy.workspace):
        return Verdict("ask", f"{action.target} is outside the workspace.")
    if action.kind == "read":
        return Verdict("allow")
    if rule := tool if tool in policy.allow else "--yes" if policy.yes else None:
        return Verdict("allow", rule=rule)
    return Verdict("ask", f"It changes {action.target}." if action.kind == "write" else "It is not marked read-only.")
