"""Judges the tool calls of `Agent` and the command: gathers the facts, then calls `decide`."""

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

from ..checkpoints.records import WHOLE_ID, Ask
from ..common.events import Arguments
from ..middleware.system_prompt import instruction_files
from ..nodes.calls.effects import digest
from ..nodes.calls.toolbox import TRY_AGAIN, Toolbox
from ..nodes.context.compaction import side_call
from ..nodes.spec import Allow, Forbid, NodeContext, Verdict
from ..nodes.state import State, history_stats, is_from_user
from ..policy.action import Action
from ..policy.decide import Facts, Policy, Ruling, decide, suggest_rule
from ..policy.injection import Author, intent_holds, intent_prompt, is_quoted
from ..policy.redaction.masking import holds_mask, masked, secrets_in
from ..policy.redaction.secret_values import known_secret
from ..tools.traits import Builtin, NothingDone, trait
from ..tools.web.addresses import is_private, resolves_privately
from .privacy import Privacy

_MASKED = (
    "the arguments hold a [masked:…] placeholder, which would overwrite the real value. "
    "Leave that part as it is: change only other text, with edit_file."
)
_HARMLESS = Action("harmless")
_OFF_COURSE = Ruling(
    "ask",
    "Text from the web or an MCP server is in this thread, and this call may not be what you asked for.",
    cause="off course",
)
# These tools echo what the model wrote, so an address in their results still counts as composed by the model.
_ECHOING = {"calculate", "get_weather", "plan"}
_WITHOUT_OUTSIDE_TEXT = {"ask_user", "calculate", "get_weather", "remember", "write_file"}


@dataclass(frozen=True)
class ProductPolicyCheck:
    policy: Policy
    toolbox: Toolbox
    model: BaseChatModel
    privacy: Privacy

    def covers(self, tool: str) -> bool:
        """A read-only tool that names no file or address is harmless, unless a rule says otherwise."""
        found = self.toolbox.by_name.get(tool)
        return bool(found) and (_is_assessed(found) or decide(self.policy, tool, _HARMLESS).outcome != "allow")

    def judge(self, call: ToolCall, state: State, runtime: Runtime[Any]) -> Verdict:
        if (tool := self.toolbox.by_name.get(call["name"])) is None:
            return Allow()
        action = _HARMLESS
        if _is_assessed(tool):
            # Nobody is asked about a call that could not run.
            if problem := self.toolbox.problem_with(call):
                return Forbid(f"{problem}. {TRY_AGAIN}")
            try:
                action = _action_of(tool, call["args"])
            except NothingDone as refusal:
                return Forbid(str(refusal))
        if not trait(tool, "read_only") and holds_mask(_as_text(call["args"])):
            return Forbid(_MASKED)
        return self._verdict(call, action, state["messages"])

    def _verdict(self, call: ToolCall, action: Action, messages: list[AnyMessage]) -> Verdict:
        facts = self._facts(call["name"], action, messages)
        ruling = decide(self.policy, call["name"], action, facts=facts)
        if ruling.outcome == "forbid":
            return Forbid(ruling.reason, "declined")
        if action.kind == "question":
            return Ask(description=action.preview, kind="question", allowed=("respond", "reject"))
        if ruling.outcome == "ask":
            return self._ask(ruling, action, suggest_rule(self.policy, call["name"], action))
        intent_check = None
        if ruling.rule and facts.untrusted_text:
            intent_check = partial(self._check_intent, call, messages, self._ask(_OFF_COURSE, action))
        return Allow(ruling.rule, action.fingerprint if ruling.needs_fingerprint else "", intent_check)

    def _ask(self, ruling: Ruling, action: Action, rule: str | None = None) -> Ask:
        return Ask(
            description=ruling.reason,
            preview=self._preview(action),
            is_diff=action.is_diff,
            in_preview=action.in_preview,
            fingerprint=action.fingerprint,
            overwrites=digest(action.target, action.replaces) if action.overwrites else "",
            rule=rule,
            cause=ruling.cause,
            subject=ruling.subject,
        )

    def _facts(self, tool: str, action: Action, messages: list[AnyMessage]) -> Facts:
        if action.kind in ("harmless", "question"):
            return Facts()
        if action.kind == "remember":
            # A memory outlasts its thread, so even a workspace file counts as untrusted text here.
            results = (message for message in messages if message.type == "tool")
            has_read = any(result.name not in _WITHOUT_OUTSIDE_TEXT for result in results)
            return Facts(untrusted_text=has_read or bool(instruction_files(self.policy.workspace)))
        untrusted = history_stats(messages).has_untrusted_text
        if action.kind != "fetch":
            return Facts(untrusted_text=untrusted)
        facts = Facts(is_quoted(action.target, _by_author(messages)), is_private(action.target), untrusted)
        # A DNS query can leak data to the domain's owner, so only a host that would be fetched anyway is looked up.
        would_run = not facts.address_is_private and decide(self.policy, tool, action, facts=facts).outcome == "allow"
        return (
            Facts(facts.address_is_quoted, True, untrusted)
            if would_run and resolves_privately(action.target)
            else facts
        )

    async def _check_intent(
        self, call: ToolCall, messages: list[AnyMessage], otherwise: Ask, context: NodeContext
    ) -> Ask | None:
        """A model that has read nothing but the user's own words judges the call. If it cannot, a person does."""
        said = [str(each.text) for each in messages if is_from_user(each)]
        try:
            prompt = intent_prompt(said, call["name"], call["args"])
            return (
                None if intent_holds(await side_call(context.mode, self.model, prompt, "intent check")) else otherwise
            )
        except Exception:
            return otherwise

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


def _is_assessed(tool: BaseTool | None) -> bool:
    return (isinstance(tool, Builtin) and bool(tool.assess)) or not trait(tool, "read_only")


def _action_of(tool: BaseTool, arguments: Arguments) -> Action:
    if isinstance(tool, Builtin) and tool.assess:
        # Coerce the arguments first, as the tool will, so that the policy judges "false" as the flag that it becomes.
        action = tool.assess(**dict(tool.tool_call_schema.model_validate(arguments)))
        return replace(action, named=arguments.get("path", "")) if action.kind in ("read", "write") else action
    return Action("mcp" if trait(tool, "mcp") else "own")


def _as_text(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, default=str)


def _by_author(messages: list[AnyMessage]) -> Iterator[tuple[Author, str]]:
    # The tool that produced each result, by call id and by the id of a cut result's whole text.
    origins: dict[str | None, str | None] = {}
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
