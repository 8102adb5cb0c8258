"""Runs the graph for an HTTP client: streams its chunks, and says when the input has been stored."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langgraph.types import Command

from ...agent.lifecycle import Run
from ...agent.result import Result
from ...agent.runs import Runs
from ...agent.stored_thread import Caller
from ...checkpoints.runs import RunRecord
from ..schemas import PauseAnswer, RunInput


@dataclass(frozen=True)
class StreamedRun:
    caller: Caller
    record: RunRecord
    # Gets each chunk, with its stream mode.
    publish: Callable[[str, object], None]
    # Called once the input is stored. Only then is the client told that its run exists.
    accept: Callable[[], None]

    async def run(self, run_input: RunInput) -> Result:
        runs, thread_id = Runs(self.caller, partial(self.publish, "custom"), self._stream), self.record.thread_id
        if run_input is None:
            return await runs.resume(thread_id)
        if isinstance(run_input, PauseAnswer):
            return await runs.answer(thread_id, run_input.as_resume)
        return await runs.start(run_input, thread_id)

    async def _stream(self, run: Run) -> dict[str, Any]:
        threads, thread_id = self.caller.builder.saver.threads, self.record.thread_id
        threads.begin_task(thread_id, "", {**threads.get(thread_id).options, "served_run": self.record.run_id})
        # The first chunk of this mode shows that the input is stored. A message is stored before the first "values";
        # an answer to a pause is stored by the first node, which then sends "updates".
        proof = "updates" if isinstance(run.input, Command) else "values"
        modes = {"values", proof, *(mode.removesuffix("-tuple") for mode in self.record.modes)}
        stream = run.graph.astream(run.input, run.config, stream_mode=[*modes], output_keys=["messages"])
        state = {}
        async with aclosing(cast(Any, stream)) as chunks:
            async for mode, chunk in chunks:
                if mode == "values":
                    state |= chunk
                if mode == proof:
                    self.accept()
                self.publish(mode, chunk)
        return state
