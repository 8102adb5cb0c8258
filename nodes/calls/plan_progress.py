"""How far a plan has come. Each step's result is in the ledger, so that no kill or pause makes it run again."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, cast

from langchain_core.messages import ToolCall, ToolMessage

from ...checkpoints.calls import Outcome, StepState, state_of, with_text
from ...checkpoints.records import NO_VALUE, UNTRUSTED, VALUE, WHOLE_ID, WHOLE_TEXT, ledger_key
from ...tools.plan import PlanStep, filled, parse_plan, with_types
from ..spec import AgentSpec, NodeContext
from ..state import State, marked
from .effects import Outputs, attempts_at, messages_and_updates, unknown_result
from .results import finished

# The plan's own result holds those of its steps, each already cut.
_RESULTS_IN_A_REPORT = 8


@dataclass
class PlanProgress:
    setup: AgentSpec
    step: NodeContext
    key: str
    call: ToolCall
    steps: list[PlanStep]
    # By step id: its outputs, and the edit that it ran with.
    ended: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    async def begin(cls, setup: AgentSpec, step: NodeContext, key: str, call: ToolCall) -> "PlanProgress":
        """Or go on with the steps that it began with. Raises `NothingDone` for a faulty plan."""
        if begun := await cls.load(setup, step, key, call):
            return begun
        usable = [name for name in setup.toolbox.by_name if name not in setup.toolbox.planners]
        steps = parse_plan(call["args"], usable)
        await step.ledger.add(f"plan/{key}", [asdict(each) | {"needs": sorted(each.needs)} for each in steps])
        return await cls.load(setup, step, key, call) or cls(setup, step, key, call, steps)

    @classmethod
    async def load(cls, setup: AgentSpec, step: NodeContext, key: str, call: ToolCall) -> "PlanProgress | None":
        """None unless the call is a plan that has begun."""
        if call["name"] not in setup.toolbox.planners or not (stored := await step.ledger.get(f"plan/{key}")):
            return None
        progress = cls(
            setup, step, key, call, [PlanStep(**each | {"needs": frozenset(each["needs"])}) for each in stored]
        )
        for each in progress.steps:
            if record := await step.ledger.get(f"step/{progress.key_of(each)}"):
                progress.ended[each.id] = record
        return progress

    def key_of(self, each: PlanStep) -> str:
        return f"{self.key}/step-{each.id}"

    async def record(self, each: PlanStep, outputs: Outputs, edited: dict[str, Any] | None = None) -> None:
        self.ended[each.id] = await self.step.ledger.keep(
            f"step/{self.key_of(each)}", {"outputs": outputs, "edited": edited}
        )

    def result(self, step_id: str) -> ToolMessage:
        messages, _ = messages_and_updates(self.ended[step_id]["outputs"])
        results = [message for message in messages if message.type == "tool"]
        return results[0] if results else ToolMessage("", tool_call_id=step_id)

    def statuses(self) -> dict[str, Outcome]:
        """A step is skipped if it needs one that has ended in any way but done."""
        status: dict[str, Outcome] = {
            each.id: state_of(self.result(each.id))["outcome"]
            if each.id in self.ended
            else ("failed" if self._why_no_value(each) else "pending")
            for each in self.steps
        }
        while skipped := [
            each.id
            for each in self.steps
            if status[each.id] == "pending" and any(status[need] not in ("pending", "done") for need in each.needs)
        ]:
            status |= dict.fromkeys(skipped, "skipped")
        return status

    def _why_no_value(self, each: PlanStep) -> str | None:
        for used in each.uses:
            if used in self.ended and (why := self.result(used).response_metadata.get(NO_VALUE)):
                return f"Error: not run, because {{{{{used}}}}} has no whole value. {why}"
        return None

    def ready(self) -> list[PlanStep]:
        status = self.statuses()
        return [
            each
            for each in self.steps
            if status[each.id] == "pending" and all(status[need] == "done" for need in each.needs)
        ]

    async def call_of(self, each: PlanStep) -> ToolCall:
        """With its final arguments, made from whole results and not from cut ones."""
        results = {used: await self._value(self.result(used)) for used in each.uses}
        tool = self.setup.toolbox.by_name.get(each.tool)
        args = with_types(filled(each.args, results.__getitem__), each.args, tool.args if tool and results else {})
        return ToolCall(name=each.tool, args=args, id=f"{self.call['id']}.{each.id}", type="tool_call")

    def seen_in(self, state: State) -> State:
        """The state as the gate must see it: a step that read the web counts for the steps after it."""
        return {**state, "messages": [*state["messages"], *map(self.result, self.ended)]}

    async def outputs(self) -> Outputs:
        """The plan's own result, and its steps' state updates."""
        status = self.statuses()
        steps = [await self._state(each, status[each.id]) for each in self.steps]
        report = ToolMessage(
            "\n".join(map(self._line, steps)),
            name=self.call["name"],
            tool_call_id=self.call["id"],
            status="success" if all(each["outcome"] == "done" for each in steps) else "error",
        )
        # One step of unknown outcome makes the plan's unknown too, so that nobody takes it for safe to repeat.
        outcomes = {each["outcome"] for each in steps}
        worst = next((each for each in ("unknown", "failed", "declined", "skipped") if each in outcomes), "done")
        report = marked(report, outcome="declined" if worst == "skipped" else worst, steps=steps)
        limit = self.setup.result_chars and self.setup.result_chars * _RESULTS_IN_A_REPORT
        untrusted = any(UNTRUSTED in self.result(step_id).response_metadata for step_id in self.ended)
        updates = [update for record in self.ended.values() for update in messages_and_updates(record["outputs"])[1]]
        return [await finished(self.setup, self.step, report, limit, untrusted=untrusted), *updates]

    async def _state(self, each: PlanStep, status: Outcome) -> StepState:
        step: StepState = {"id": each.id, "tool": each.tool, "outcome": status}
        if status == "skipped":
            return {**step, "result": "skipped, because a step that it needs failed."}
        if status == "pending":
            attempts = await attempts_at(self.step.ledger, self.key_of(each))
            if not attempts.count:
                return {**step, "outcome": "skipped", "result": "not run."}
            call = ToolCall(name=each.tool, args=each.args, id=each.id)
            await self.record(each, attempts.outputs or [unknown_result(call, attempts.edited)], attempts.edited)
        if each.id not in self.ended:
            return {**step, "result": self._why_no_value(each) or ""}
        return cast(StepState, {**step, **with_text(self.result(each.id))})

    def _line(self, step: StepState) -> str:
        edited = self.ended.get(step["id"], {}).get("edited")
        changed = f" (the user changed it to {json.dumps(edited, ensure_ascii=False)})" if edited else ""
        outcome = "" if step["outcome"] == "skipped" else f"{step['outcome']}{changed}: "
        return f"[{step['id']}] {step['tool']}: {outcome}{step.get('result')}"

    async def _value(self, result: ToolMessage) -> str:
        marks = result.response_metadata
        if VALUE in marks or WHOLE_ID not in marks:
            return marks.get(VALUE, str(result.text))
        return marks.get(WHOLE_TEXT) or await self.step.ledger.get(ledger_key(marks[WHOLE_ID]))
