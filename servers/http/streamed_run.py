"""One run for a client of the server: the terminal's run, streamed, and known to be stored before it is promised."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from ...agent.builder import BuiltAgent
from ...agent.privacy import Privacy
from ...agent.result import Result
from ...agent.runs import Runs, running
from ...agent.tasks import Tasks
from ...checkpoints.runs import Run
from ...checkpoints.threads import Thread
from ...common.errors import RefusedAnswer
from ...common.events import Event
from ...common.sync_async import ASYNC

# In a thread's options, which whoever takes the thread next writes afresh: the server's run that had it last.
LAST_RUN = "served_run"


@dataclass(frozen=True)
class Answer:
    decisions: list[dict[str, Any]]
    interrupt_id: str | None

    def as_resume(self, tools: list[str], privacy: Privacy) -> dict[str, Any]:
        """`tools` are those of the waiting calls, in order."""
        for tool, decision in zip(tools, self.decisions, strict=False):
            if decision.get("edited_action", {}).get("name", tool) != tool:
                raise RefusedAnswer(f"An edit can change the arguments of {tool}, but not the tool.")
            if decision.get("message"):
                decision["message"] = privacy.for_input(decision["message"])
        return {"decisions": self.decisions}


# New messages, the answer to a pause, or None to go on.
Order = list[HumanMessage] | Answer | None


class ServedRun(Runs):
    """`publish` gets each stream mode's chunks. `accept` is called once the order would survive a kill."""

    def __init__(
        self, tasks: Tasks, run: Run, order: Order, publish: Callable[[str, Any], None], accept: Callable[[], None]
    ) -> None:
        super().__init__(tasks)
        self._run, self._order, self._publish, self._accept = run, order, publish, accept

    async def carry_out(self) -> Result:
        if self._order is None:
            return await self.resume(Result(), self._hear, self._run.thread_id)
        if isinstance(self._order, Answer):
            return await self._answer(Result(), self._order)
        task = "\n\n".join(message.text for message in self._order)
        return await self.start(Result(), self._hear, task, self._run.thread_id)

    def _hear(self, event: Event) -> None:
        self._publish("custom", event)

    async def _answer(self, result: Result, answer: Answer) -> Result:
        with running(result, self._hear) as (held, relay):
            thread = self._hold(held, self._threads.get(self._run.thread_id))
            if not (pending := self._threads.pending(thread)):
                raise RefusedAnswer("Nothing is waiting for an answer on this thread. It may be answered already.")
            prepared = await ASYNC.offload(self._tasks.take_up, thread)
            resume = answer.as_resume([request["tool"] for request in pending], prepared.privacy)
            command = Command(resume={answer.interrupt_id: resume} if answer.interrupt_id else resume)
            await self._drive(result, relay, thread, prepared, command)
        return result

    async def _invoke(self, thread: Thread, prepared: BuiltAgent, graph_input: Any, config: RunnableConfig) -> Any:
        if isinstance(self._order, list):
            # The task is these messages as one text. They are stored apart, under the client's ids.
            masked = [HumanMessage(prepared.privacy.for_input(each.text), id=each.id) for each in self._order]
            graph_input = {"messages": masked}
        self._threads.begin_task(thread.id, "", {**self._threads.get(thread.id).options, LAST_RUN: self._run.run_id})
        # A message is stored before the first state is shown; an answer is checked and stored by the first node.
        proof = "updates" if isinstance(graph_input, Command) else "values"
        modes = {"values", proof, *(mode.removesuffix("-tuple") for mode in self._run.modes)}
        stream = prepared.graph.astream(graph_input, config, stream_mode=[*modes], output_keys=["messages"])
        state: dict[str, Any] = {}
        async with aclosing(cast(Any, stream)) as chunks:
            async for mode, chunk in chunks:
                if mode == "values":
                    state |= chunk
                if mode == proof:
                    self._accept()
                self._publish(mode, chunk)
        return state
