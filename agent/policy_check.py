"""Puts each call of the product to the policy, with the facts that the policy needs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, ToolCall
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from ..checkpoints.records import WHOLE_ID
from ..common.events import report
from ..middleware.system_prompt import instruction_files
from ..nodes.calls.effects import digest
from ..nodes.calls.toolbox import Toolbox
from ..nodes.side_calls import side_call
from ..nodes.spec import Allow, Ask, Forbid, NodeContext
from ..nodes.state import State, history_stats, is_from_user
from ..policy.action import Action
from ..policy.decide import Facts, Policy, decide, suggest_rule
from ..policy.injection import Source, intent_holds, intent_prompt, is_quoted
from ..policy.redaction.masking import holds_mask, masked, secrets_in
from ..policy.redaction.secret_values import known_secret
from ..tools.traits import Builtin, NothingDone, trait
from ..tools.web.addresses import is_private, resolves_privately
from .privacy import Privacy

_MASKED = (
    "Error: the arguments hold a [masked:…] placeholder, which would overwrite the real value. "
    "Leave that part as it is: change only other text, with edit_file."
)
_OFF_COURSE = "Text from the web or an MCP server is in this thread, and this call may not be what you asked for."
# Their results are made of what the model wrote, so an address in one is the model's own.
_ECHOING = {"calculate", "get_weather", "plan"}
_WITHOUT_OUTSIDE_TEXT = {"ask_user", "calculate", "get_weather", "remember", "write_file"}


@dataclass(frozen=True)
class ProductPolicyCheck:
    policy: Policy
    toolbox: Toolbox
    model: BaseChatModel
    privacy: Privacy

    def __call__(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Ask | Forbid | Allow | None:
        if (tool := self.toolbox.by_name.get(call["name"])) is None:
            return None
        action = Action("harmless")
        if getattr(tool, "assess", None) or not trait(tool, "read_only"):
            # Nobody is asked about a call that could not run.
            if problem := self.toolbox.problem_with(call):
                return Forbid(problem)
            try:
                action = _action_of(tool, call["args"])
            except NothingDone as refusal:
                return Forbid(f"Error: {refusal}")
        if not trait(tool, "read_only") and holds_mask(_as_text(call["args"])):
            return Forbid(_MASKED)
        return self._judge(call, action, state["messages"])

    def _judge(self, call: ToolCall, action: Action, messages: list[AnyMessage]) -> Ask | Forbid | Allow | None:
        facts = self._facts(call["name"], action, messages)
        verdict = decide(self.policy, call["name"], action, facts=facts)
        if verdict.outcome == "forbid":
            return Forbid(f"Error: {verdict.reason}", "declined")
        if action.kind == "question":
            return Ask(action.preview, "question", ("respond", "reject"))
        if verdict.outcome == "ask":
            return self._ask(verdict.reason, action, suggest_rule(self.policy, call["name"], action))
        if not verdict.rule:
            return None
        seal = action.seal if verdict.needs_fingerprint else ""
        if facts.untrusted_text:
            doubt = self._ask(_OFF_COURSE, action)
            return Allow(seal, partial(self._check_intent, call, messages, verdict.rule, doubt))
        _report_allowed(call, verdict.rule)
        return Allow(seal) if seal else None

    def _ask(self, reason: str, action: Action, rule: str | None = None) -> Ask:
        return Ask(
            reason,
            preview=self._preview(action),
            seal=action.seal,
            rule=rule,
            is_diff=action.kind == "write",
            overwrites=digest(action.target, action.replaces) if action.overwrites else "",
        )

    def _facts(self, tool: str, action: Action, messages: list[AnyMessage]) -> Facts:
        if action.kind in ("harmless", "question"):
            return Facts()
        if action.kind == "remember":
            # A memory outlasts its thread, so here a cloned file counts as much as a web page.
            results = (message for message in messages if message.type == "tool")
            has_read = any(result.name not in _WITHOUT_OUTSIDE_TEXT for result in results)
            return Facts(untrusted_text=has_read or bool(instruction_files(self.policy.workspace)))
        untrusted = history_stats(messages).has_untrusted_text
        if action.kind != "fetch":
            return Facts(untrusted_text=untrusted)
        facts = Facts(is_quoted(action.target, _by_author(messages)), is_private(action.target), untrusted)
        # Looking a name up tells its owner of it, so only a name that would be fetched anyway is looked up.
        would_run = not facts.address_is_private and decide(self.policy, tool, action, facts=facts).outcome == "allow"
        return (
            Facts(facts.address_is_quoted, True, untrusted)
            if would_run and resolves_privately(action.target)
            else facts
        )

    async def _check_intent(
        self, call: ToolCall, messages: list[AnyMessage], rule: str, doubt: Ask, step: NodeContext
    ) -> Ask | None:
        """A model that has read nothing but the user's own words judges the call. If it cannot, a person does."""
        try:
            prompt = intent_prompt(
                [str(each.text) for each in messages if is_from_user(each)], call["name"], call["args"]
            )
            holds = intent_holds(await side_call(step.mode, self.model, prompt, "intent check"))
        except Exception:
            return doubt
        if holds:
            _report_allowed(call, f"{rule}, after the intent check")
        return None if holds else doubt

    def _preview(self, action: Action) -> str:
        """Hides the secrets of a diff's old lines, but nothing that the model itself wrote."""
        if action.kind != "write":
            return action.preview
        shown, kept = [], set[str]()
        for added, lines in groupby(action.preview.splitlines(keepends=True), key=lambda line: line.startswith("+")):
            text = "".join(lines)
            found = secrets_in(text, kept if added else self.privacy.known)
            if added:
                found = [each for each in found if text[each.start : each.end] in kept]
            kept |= {known_secret(text[start:end]) for start, end, _ in found}
            shown.append(masked(text, found))
        return "".join(shown)


def _report_allowed(call: ToolCall, rule: str) -> None:
    named = {"id": call["id"], "call_id": call["id"], "tool": call["name"], "args": call["args"]}
    report("decision", **named, decision="allow", by=f"rule {rule}")


def _action_of(tool: BaseTool, arguments: dict[str, Any]) -> Action:
    if isinstance(tool, Builtin) and tool.assess:
        # As the tool will get them: "false" must not be judged as text and then run as a flag.
        action = tool.assess(**dict(tool.tool_call_schema.model_validate(arguments)))
        return replace(action, named=arguments.get("path", "")) if action.kind in ("read", "write") else action
    return Action("mcp" if trait(tool, "mcp") else "own")


def _as_text(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False, default=str)


def _by_author(messages: list[AnyMessage]) -> Iterator[tuple[Source, str]]:
    # For a result's id, or the id of its whole text: the tool whose words those are.
    origins: dict[Any, str | None] = {}
    for message in messages:
        if message.type == "ai":
            yield "model", f"{message.text}\n{_as_text([call['args'] for call in message.tool_calls])}"
            for call in message.tool_calls:
                is_rereading = call["name"] == "read_result"
                origins[call["id"]] = origins.get(str(call["args"].get("id"))) if is_rereading else call["name"]
        elif message.type == "tool":
            origin = origins[message.response_metadata.get(WHOLE_ID)] = origins.get(message.tool_call_id)
            if origin and origin not in _ECHOING and message.status != "error":
                yield "result", str(message.text)
        elif is_from_user(message):
            yield "user", str(message.text)
