"""How far a plan has come. Each step's result is in the ledger, so that no kill or pause makes it run again."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, cast

from langchain_core.messages import ToolCall, ToolMessage

from ...checkpoints import records
from ...checkpoints.calls import StepState, attempts_at, state_of, with_skipped, with_text
from ...checkpoints.records import NO_VALUE, UNTRUSTED, VALUE, WHOLE_ID, WHOLE_TEXT, Edit, Ending, Outputs, PlanStep
from ...common.events import Outcome
from ...tools.plan import filled, parse_plan, references, with_types
from ..spec import AgentSpec, NodeContext
from ..state import OpenCall, State, marked
from .effects import unknown_result
from .results import finished, messages_and_updates

# The plan's own result holds those of its steps, each already cut.
_RESULTS_IN_A_REPORT = 8


@dataclass
class PlanProgress:
    spec: AgentSpec
    context: NodeContext
    plan: OpenCall
    steps: list[PlanStep]
    # By step id.
    ended: dict[str, Ending] = field(default_factory=dict)

    @classmethod
    async def begin(cls, spec: AgentSpec, context: NodeContext, plan: OpenCall) -> Self:
        """Or go on with the steps that it began with. Raises `NothingDone` for a faulty plan."""
        if begun := await cls.load(spec, context, plan):
            return begun
        steps = parse_plan(
            plan.call["args"], [name for name in spec.toolbox.by_name if name not in spec.toolbox.planners]
        )
        return cls(spec, context, plan, await context.ledger.keep(records.plan(plan.key), steps))

    @classmethod
    async def load(cls, spec: AgentSpec, context: NodeContext, plan: OpenCall) -> Self | None:
        """None unless the call is a plan that has begun."""
        is_plan = plan.call["name"] in spec.toolbox.planners
        if not is_plan or not (steps := await context.ledger.get(records.plan(plan.key))):
            return None
        progress = cls(spec, context, plan, steps)
        for step in steps:
            if ending := await context.ledger.get(records.step_ending(progress._key_of(step))):
                progress.ended[step.id] = ending
        return progress

    async def record(self, step: PlanStep, outputs: Outputs, edit: Edit | None = None) -> None:
        key = records.step_ending(self._key_of(step))
        self.ended[step.id] = await self.context.ledger.keep(key, Ending(outputs, edit))

    def outcomes(self) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {
            step.id: state_of(self._result(step.id))["outcome"]
            if step.id in self.ended
            else ("failed" if self._why_no_value(step) else "pending")
            for step in self.steps
        }
        return with_skipped(self.steps, outcomes)

    def ready(self) -> list[PlanStep]:
        outcomes = self.outcomes()
        pending = (step for step in self.steps if outcomes[step.id] == "pending")
        return [step for step in pending if all(outcomes[need] == "done" for need in step.needs)]

    async def call_of(self, step: PlanStep) -> OpenCall:
        """With its final arguments, made from whole values and not from cut results."""
        values = {used: await self._value(self._result(used)) for used in self._uses[step.id]}
        tool = self.spec.toolbox.by_name.get(step.tool)
        args = with_types(filled(step.args, values.__getitem__), step.args, tool.args if tool and values else {})
        # The policy must see that an earlier step has read the web.
        state: State = {
            **self.plan.state,
            "messages": [*self.plan.state["messages"], *map(self._result, [*self.ended])],
        }
        return OpenCall(
            ToolCall(name=step.tool, args=args, id=f"{self.plan.id}.{step.id}", type="tool_call"),
            self._key_of(step),
            state,
            plan=self.plan.call,
            has_inputs=bool(values),
            is_used=any(step.id in used for used in self._uses.values()),
        )

    async def outputs(self) -> Outputs:
        """The plan's own result, and its steps' state updates."""
        outcomes = self.outcomes()
        steps = [await self._state(step, outcomes[step.id]) for step in self.steps]
        # One step of unknown outcome makes the plan's unknown too, so that nobody takes it for safe to repeat.
        found = {"declined" if step["outcome"] == "skipped" else step["outcome"] for step in steps}
        worst = next((each for each in ("unknown", "failed", "declined") if each in found), "done")
        report = ToolMessage(
            "\n".join(map(self._line, steps)),
            name=self.plan.call["name"],
            tool_call_id=self.plan.id,
            status="success" if worst == "done" else "error",
        )
        limit = self.spec.result_chars and self.spec.result_chars * _RESULTS_IN_A_REPORT
        untrusted = any(UNTRUSTED in self._result(step_id).response_metadata for step_id in self.ended)
        updates = [update for each in self.ended.values() for update in messages_and_updates(each.outputs or [])[1]]
        report = marked(report, outcome=worst, steps=steps)
        return [await finished(self.spec, self.context, report, limit, untrusted=untrusted), *updates]

    @cached_property
    def _uses(self) -> dict[str, list[str]]:
        return {step.id: references(step.args) for step in self.steps}

    def _key_of(self, step: PlanStep) -> str:
        return records.step_key(self.plan.key, step.id)

    def _result(self, step_id: str) -> ToolMessage:
        messages, _ = messages_and_updates(self.ended[step_id].outputs or [])
        results = [message for message in messages if message.type == "tool"]
        return results[0] if results else ToolMessage("", tool_call_id=step_id)

    async def _value(self, result: ToolMessage) -> str:
        marks = result.response_metadata
        if VALUE in marks or WHOLE_ID not in marks:
            return marks.get(VALUE, str(result.text))
        return await self.context.ledger.get(records.whole_result(marks[WHOLE_ID])) or marks[WHOLE_TEXT]

    def _why_no_value(self, step: PlanStep) -> str | None:
        for used in self._uses[step.id]:
            if used in self.ended and (why := self._result(used).response_metadata.get(NO_VALUE)):
                return f"Error: not run, because {{{{{used}}}}} has no whole value. {why}"
        return None

    async def _state(self, step: PlanStep, outcome: Outcome) -> StepState:
        state = StepState(id=step.id, tool=step.tool, outcome=outcome)
        if outcome == "skipped":
            return {**state, "result": "skipped, because a step that it needs failed."}
        if outcome == "pending":
            attempts = await attempts_at(self.context.ledger, self._key_of(step))
            if not attempts.count:
                return {**state, "outcome": "skipped", "result": "not run."}
            call = ToolCall(name=step.tool, args=step.args, id=step.id)
            await self.record(step, attempts.outputs or [unknown_result(call, attempts.edited)], attempts.edited)
        if step.id not in self.ended:
            return {**state, "result": self._why_no_value(step) or ""}
        return cast(StepState, {**state, **with_text(self._result(step.id))})

    def _line(self, step: StepState) -> str:
        edit = self.ended.get(step["id"], Ending()).edited
        changed = f" (the user changed it to {json.dumps(edit, ensure_ascii=False)})" if edit else ""
        outcome = "" if step["outcome"] == "skipped" else f"{step['outcome']}{changed}: "
        return f"[{step['id']}] {step['tool']}: {outcome}{step.get('result')}"
