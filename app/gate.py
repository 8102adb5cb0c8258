"""Puts each call of the product to the policy."""

from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime
from pydantic import BaseModel

from ..guards.action import Action
from ..guards.policy import Policy, decide
from ..nodes.setup import Ask, Refuse
from ..nodes.state import State
from ..nodes.toolbox import Toolbox
from ..tools.traits import Builtin, trait


@dataclass(frozen=True)
class PolicyGate:
    policy: Policy
    toolbox: Toolbox

    def __call__(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Ask | Refuse | None:
        tool = self.toolbox.by_name.get(call["name"])
        if tool is None or (trait(tool, "read_only") and not getattr(tool, "assess", None)):
            return None
        # Nobody is asked about a call that could not run.
        if problem := self.toolbox.problem_with(call):
            return Refuse(problem)
        action = _action_of(tool, call["args"])
        if action.kind == "question":
            return Ask(action.preview, "question", ("respond", "reject"))
        verdict = decide(self.policy, call["name"], action)
        if verdict.outcome == "forbid":
            return Refuse(f"Error: {verdict.reason}")
        return Ask(verdict.reason, preview=action.preview, seal=action.seal) if verdict.outcome == "ask" else None


def _action_of(tool: BaseTool, arguments: dict[str, Any]) -> Action:
    if isinstance(tool, Builtin) and tool.assess:
        # As the tool will get them: "false" must not be judged as text and then run as a flag.
        return tool.assess(**dict(cast(type[BaseModel], tool.args_schema).model_validate(arguments)))
    return Action("own")
