"""Runs the graph for an HTTP client: streams its chunks, and says when the input has been stored."""

from collections.abc import Callable, Collection
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langgraph.constants import END
from langgraph.types import Command

from ...agent.lifecycle import Run
from ...agent.result import Result
from ...agent.runs import Runs
from ...agent.stored_thread import Caller
from ...checkpoints.runs import RunRecord
from ...common import compat
from ..schemas import PauseAnswer, RunInput
from .stream_modes import graph_modes


@dataclass(frozen=True)
class StreamedRun:
    caller: Caller
    record: RunRecord
    modes: Collection[str]
    # Gets each chunk, with its stream mode.
    publish: Callable[[str, object], None]
    # Called once the input is stored. Only then is the client told that its run exists.
    accept: Callable[[], None]

    async def run(self, run_input: RunInput) -> Result:
        drive = self._end_task if isinstance(run_input, PauseAnswer) and run_input.ends_task else self._stream
        runs, thread_id = Runs(self.caller, partial(self.publish, "custom"), drive), self.record.thread_id
        if run_input is None:
            return await runs.resume(thread_id)
        if isinstance(run_input, PauseAnswer):
            return await runs.answer(thread_id, run_input.as_resume)
        return await runs.start(run_input, thread_id)

    async def _end_task(self, run: Run) -> dict[str, Any]:
        """Gives the open calls their results, and ends before the model can make more."""
        state = await self._stream(run, stop_before=["model"])
        if (await run.graph.aget_state(run.config)).next == ("model",):
            await run.graph.aupdate_state(run.config, {"next_node": END}, as_node="model")
        return state

    async def _stream(self, run: Run, stop_before: list[str] | None = None) -> dict[str, Any]:
        threads, thread_id = self.caller.builder.saver.threads, self.record.thread_id
        threads.begin_task(thread_id, "", {**threads.get(thread_id).options, "served_run": self.record.run_id})
        # The first chunk of this mode shows that the input is stored. A message is stored before the first "values";
        # an answer to a pause is stored by the first node, which then sends "updates".
        proof = "updates" if isinstance(run.input, Command) else "values"
        modes = {"values", proof, *graph_modes(self.modes)}
        stream = run.graph.astream(
            run.input, run.config, stream_mode=[*modes], output_keys=["messages"], interrupt_before=stop_before
        )
        state = {}
        async with aclosing(cast(Any, stream)) as chunks:
            async for mode, chunk in chunks:
                # LangGraph reports the stop as a pause that holds nothing, which clients would draw.
                if stop_before and mode in ("values", "updates") and chunk.get(compat.INTERRUPT_KEY) == ():
                    continue
                if mode == "values":
                    state |= chunk
                if mode == proof:
                    self.accept()
                self.publish(mode, chunk)
        return state
