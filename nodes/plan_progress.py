"""How far a plan has come. Each step's result is in the ledger, so that no kill or pause makes it run again."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from ..checkpoints.marks import UNTRUSTED, WHOLE_ID, WHOLE_TEXT, ledger_key
from ..tools.plan import PlanStep, filled, parse_plan, with_types
from .effects import OUTCOME_UNKNOWN, Outputs, attempts_at, messages_and_updates
from .results import finished
from .setup import Setup, Step
from .state import State

# The plan's own result holds those of its steps, each already cut.
_RESULTS_IN_A_REPORT = 8


@dataclass
class PlanProgress:
    setup: Setup
    step: Step
    key: str
    call: ToolCall
    steps: list[PlanStep]
    # By step id: its outputs, and the edit that it ran with.
    ended: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    async def begin(cls, setup: Setup, step: Step, key: str, call: ToolCall) -> "PlanProgress":
        """Or go on with the steps that it began with. Raises `NothingDone` for a faulty plan."""
        if begun := await cls.load(setup, step, key, call):
            return begun
        usable = [name for name in setup.toolbox.by_name if name not in setup.toolbox.planners]
        steps = parse_plan(call["args"], usable)
        await step.ledger.add(f"plan/{key}", [vars(each) | {"needs": sorted(each.needs)} for each in steps])
        return await cls.load(setup, step, key, call) or cls(setup, step, key, call, steps)

    @classmethod
    async def load(cls, setup: Setup, step: Step, key: str, call: ToolCall) -> "PlanProgress | None":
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

    def statuses(self) -> dict[str, str]:
        """done, failed, skipped (it needs one that failed) or pending."""
        status = {each.id: "pending" for each in self.steps}
        status |= {step_id: "failed" if self.result(step_id).status == "error" else "done" for step_id in self.ended}
        while skipped := [
            each.id
            for each in self.steps
            if status[each.id] == "pending" and any(status[need] in ("failed", "skipped") for need in each.needs)
        ]:
            status |= dict.fromkeys(skipped, "skipped")
        return status

    def ready(self) -> list[PlanStep]:
        status = self.statuses()
        return [
            each
            for each in self.steps
            if status[each.id] == "pending" and all(status[need] == "done" for need in each.needs)
        ]

    async def call_of(self, each: PlanStep) -> ToolCall:
        """With its final arguments, made from whole results and not from cut ones."""
        results = {need: await self._whole(self.result(need)) for need in each.needs}
        tool = self.setup.toolbox.by_name.get(each.tool)
        args = with_types(filled(each.args, results.__getitem__), each.args, tool.args if tool and results else {})
        return ToolCall(name=each.tool, args=args, id=f"{self.call['id']}.{each.id}", type="tool_call")

    def seen_in(self, state: State) -> State:
        """The state as the gate must see it: a step that read the web counts for the steps after it."""
        return {**state, "messages": [*state["messages"], *map(self.result, self.ended)]}

    async def outputs(self) -> Outputs:
        """The plan's own result, and its steps' state updates."""
        status = self.statuses()
        lines = [f"[{each.id}] {each.tool}: {await self._outcome(each, status[each.id])}" for each in self.steps]
        failed = any(outcome != "done" for outcome in status.values())
        report = ToolMessage(
            "\n".join(lines),
            name=self.call["name"],
            tool_call_id=self.call["id"],
            status="error" if failed else "success",
        )
        limit = self.setup.result_chars and self.setup.result_chars * _RESULTS_IN_A_REPORT
        untrusted = any(UNTRUSTED in self.result(step_id).response_metadata for step_id in self.ended)
        updates = [update for record in self.ended.values() for update in messages_and_updates(record["outputs"])[1]]
        return [await finished(self.setup, self.step, report, limit, untrusted=untrusted), *updates]

    async def _outcome(self, each: PlanStep, status: str) -> str:
        if status == "skipped":
            return "skipped, because a step that it needs failed."
        if status == "pending":
            attempts = await attempts_at(self.step.ledger, self.key_of(each))
            if attempts.outputs:
                await self.record(each, attempts.outputs, attempts.edited)
                return await self._outcome(each, "ended")
            return OUTCOME_UNKNOWN if attempts.count else "not run."
        edited = self.ended[each.id]["edited"]
        changed = f" (the user changed it to {json.dumps(edited, ensure_ascii=False)})" if edited else ""
        return f"{status}{changed}: {self.result(each.id).text}"

    async def _whole(self, result: ToolMessage) -> str:
        marks = result.response_metadata
        if WHOLE_ID not in marks:
            return str(result.text)
        return marks.get(WHOLE_TEXT) or await self.step.ledger.get(ledger_key(marks[WHOLE_ID]))
