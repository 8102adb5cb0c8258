"""The server's live runs. They outlive the request that started them, and are resumed after a restart."""

import asyncio
import time
from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from fastapi import HTTPException
from langgraph.types import Interrupt

from ...agent.agent import Agent
from ...agent.privacy import Privacy
from ...agent.settings.load import load_settings
from ...agent.spec import modelless_graph
from ...agent.stored_thread import Caller
from ...agent.threads.workspaces import folder_id
from ...checkpoints.runs import RunRecord, RunStore
from ...checkpoints.threads import Thread
from ...common import compat
from ...common.errors import PawlError, StorageError, ThreadBusy
from ..schemas import LateAnswer, PauseAnswer, RunInput
from ..serialize import error_json, place, values_of
from ..shown import ShownPauses
from .event_log import EventLog
from .stream_modes import client_chunks
from .streamed_run import StreamedRun
from .thread_events import ThreadEvents

_LOGS_KEPT = 64
_SECONDS_TO_STOP = 2


@dataclass
class ActiveRun:
    run: RunRecord
    log: EventLog
    # Whether a pause that ends this run counts as shown to a client; see `shown.py`.
    shows_pause: bool = False
    # Done when the input is stored, or with the reason why it was refused.
    accepted: asyncio.Future[None] = field(default_factory=asyncio.Future)
    task: asyncio.Task[None] = field(init=False)
    # Only if a client of the streaming protocol follows the thread.
    events: ThreadEvents | None = None
    has_begun: bool = False
    pauses: tuple[Interrupt, ...] = ()


class Supervisor:
    def __init__(self, agent: Agent, max_runs: int) -> None:
        self.agent, self.threads, self.run_store = agent, agent.threads, RunStore(agent.home)
        self.graph = modelless_graph(agent.saver)
        # Loading the settings here also reports a bad one at start-up, and not to the first client.
        self.privacy = Privacy.of(load_settings(agent.home, agent.workspace, agent.options))
        # By thread id.
        self.live: dict[str, ActiveRun] = {}
        # By run id: a short run may end before its client joins it.
        self._ended: OrderedDict[str, EventLog] = OrderedDict()
        # By thread id. Each lasts while it has a reader or a live run, or is among the latest.
        self._events = WeakValueDictionary[str, ThreadEvents]()
        self._latest_events = deque[ThreadEvents](maxlen=_LOGS_KEPT)
        self._max_runs = max_runs
        # A resumed task keeps its own options. The server's --read-only and --pii apply to it too, but not its --yes.
        limits = {name: value for name, value in agent.options.items() if name in ("read_only", "pii")}
        self._resuming_caller = Caller(
            agent.caller.builder, agent.workspace, {k: v for k, v in limits.items() if v != "off"}
        )

    @property
    def room(self) -> int:
        """How many more runs may start."""
        return max(0, self._max_runs - len(self.live))

    def events_of(self, thread_id: str) -> ThreadEvents:
        if not (events := self._events.get(thread_id)):
            events = self._events[thread_id] = ThreadEvents(self.agent.home)
            self._latest_events.append(events)
            if live := self.live.get(thread_id):
                live.events = events
                if live.has_begun:
                    events.begin_run()
        return events

    def create_thread(self, thread_id: str | None) -> Thread:
        # A deleted thread may have had this id.
        if events := self._events.get(thread_id or ""):
            events.forget()
        return self.threads.create(str(self.agent.workspace), None, thread_id, folder_id(self.agent.workspace))

    async def start(self, run: RunRecord, run_input: RunInput, *, shows_pause: bool) -> ActiveRun:
        """Return once the input is stored. Raise, with nothing changed, if it is refused."""
        if run.thread_id in self.live:
            raise ThreadBusy(f"Thread {run.thread_id} has a live run. Wait for that run, or cancel it.")
        if not self.room:
            raise HTTPException(429, f"{self._max_runs} runs are live already (--max-runs).", {"Retry-After": "1"})
        live = self._launch(run, run_input)
        live.shows_pause = shows_pause
        await asyncio.shield(live.accepted)
        return live

    def recover(self) -> None:
        """Resumes the runs that a stop or a kill cut short, unless something else has run on their thread since."""
        threads = {thread.id: thread for thread in self.threads.recent()}
        # Studio deletes threads without knowing of the run store.
        self.run_store.forget(*self.run_store.thread_ids() - threads.keys())
        for run in self.run_store.runs(status="running"):
            thread = threads[run.thread_id]
            if thread.options.get("served_run") != run.run_id:
                self.run_store.end(run, "interrupted")
            elif thread.status in ("interrupted", "failed"):
                live = self._launch(run, None)
                live.has_begun = True
                live.accepted.set_result(None)
                # For a client that was following it, and may come back only after it has ended.
                self.events_of(run.thread_id)
            else:
                self.run_store.end(run, "success")

    def find_live(self, run: RunRecord) -> ActiveRun | None:
        live = self.live.get(run.thread_id)
        return live if live and live.run.run_id == run.run_id else None

    def cancel(self, live: ActiveRun) -> None:
        if live.run.status == "running":
            # Stored first, so that a restart cannot resume a run that a person stopped.
            self.run_store.end(live.run, "interrupted")
            live.task.cancel()

    def shown(self, thread_id: str) -> ShownPauses:
        return ShownPauses(self.agent.saver, thread_id)

    async def show_pause_of(self, run: RunRecord) -> None:
        """A client has joined this run, and so sees the pause that it ends in."""
        if live := self.find_live(run):
            live.shows_pause = True
        pauses, thread = await self._pauses(run.thread_id), self.threads.by_id(run.thread_id)
        if run.status == "success" and thread and thread.options.get("served_run") == run.run_id:
            await self.shown(run.thread_id).add(pause.id for pause in pauses)

    async def _pauses(self, thread_id: str) -> tuple[Interrupt, ...]:
        return (await self.graph.aget_state(place(thread_id))).interrupts

    async def log_of(self, run: RunRecord) -> EventLog:
        """The run's events; or, when they are gone, how it ended."""
        if log := live.log if (live := self.find_live(run)) else self._ended.get(run.run_id):
            return log
        log = self._open_log(run)
        log.publish("values", await self.values(run.thread_id))
        _end_log(log, run)
        return log

    async def values(self, thread_id: str) -> dict[str, object]:
        state = await self.graph.aget_state(place(thread_id))
        return {**values_of(state), **({compat.INTERRUPT_KEY: state.interrupts} if state.interrupts else {})}

    async def close(self) -> None:
        """Stops every run, but leaves it stored as running, so that the next start resumes it."""
        self._max_runs = 0
        if tasks := [live.task for live in self.live.values() if live.task.cancel()]:
            await asyncio.wait(tasks, timeout=_SECONDS_TO_STOP)
        for events in self._events.values():
            events.close()

    def _open_log(self, run: RunRecord) -> EventLog:
        log = EventLog(self.agent.home, run.modes)
        log.add("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": 1})
        return log

    def _launch(self, run: RunRecord, run_input: RunInput) -> ActiveRun:
        live = self.live[run.thread_id] = ActiveRun(run, self._open_log(run), events=self._events.get(run.thread_id))
        live.task = asyncio.create_task(self._run(live, run_input))
        live.task.add_done_callback(lambda _: self._retire(live))
        return live

    async def _run(self, live: ActiveRun, run_input: RunInput) -> None:
        def accept() -> None:
            if not live.accepted.done():
                self.run_store.add(live.run)
                live.has_begun = True
                if live.events:
                    live.events.begin_run()
                if isinstance(run_input, PauseAnswer) and (expired := self._expired_since(thread_id, began)):
                    # The run goes on all the same, to tell the model.
                    live.shows_pause = False
                    live.accepted.set_exception(LateAnswer(expired))
                else:
                    live.accepted.set_result(None)

        caller = self.agent.caller if isinstance(run_input, list) else self._resuming_caller
        thread_id, began = live.run.thread_id, time.time()
        try:
            if isinstance(run_input, PauseAnswer) and not run_input.interrupt_id:
                key = await self.shown(thread_id).key_for(await self._pauses(thread_id))
                run_input = replace(run_input, interrupt_id=key)
            modes = [*live.run.modes, *(ThreadEvents.MODES if live.events else ())]
            publish = partial(self._publish, asyncio.get_running_loop(), live)
            result = await StreamedRun(caller, live.run, modes, publish, accept).run(run_input)
            if result.error and not live.accepted.done():
                raise PawlError(result.error)
            accept()
            if result.status == "waiting":
                live.pauses = await self._pauses(thread_id)
                if live.shows_pause:
                    await self.shown(thread_id).add(pause.id for pause in live.pauses)
            self.run_store.end(live.run, "error" if result.error else "success", result.error)
        except Exception as error:
            if not live.accepted.done():
                live.accepted.set_exception(error)
            # Busy means that this run is live in another server, which will record its end.
            elif not isinstance(error, ThreadBusy):
                with suppress(StorageError):
                    self.run_store.end(live.run, "error", str(error))
        finally:
            # Now, and not in the task's done callback: a client may answer a pause before that would run.
            self._retire(live)

    def _expired_since(self, thread_id: str, since: float) -> str | None:
        made = self.threads.resolutions(thread_id)
        return next((each.request_id for each in made if each.decision == "expire" and each.time >= since), None)

    def _publish(self, loop: asyncio.AbstractEventLoop, live: ActiveRun, mode: str, chunk: Any) -> None:
        """Tools call this from threads."""
        if asyncio._get_running_loop() is not loop:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self._publish, loop, live, mode, chunk)
            return
        for each in client_chunks(mode, chunk, self.privacy.redacted):
            live.log.publish(*each)
            if live.events and live.has_begun and self.find_live(live.run):
                live.events.publish(*each)

    def _retire(self, live: ActiveRun) -> None:
        """Also a callback, since a task that is cancelled before its first step runs none of its own code."""
        if not self.find_live(live.run):
            return
        del self.live[live.run.thread_id]
        if not live.accepted.done():
            live.accepted.set_exception(HTTPException(503, "The server is stopping."))
        _end_log(live.log, live.run)
        if live.run.status != "running":
            self._ended[live.run.run_id] = live.log
            if live.events and live.has_begun:
                live.events.end_run(live.run, live.pauses)
        if len(self._ended) > _LOGS_KEPT:
            self._ended.popitem(last=False)


def _end_log(log: EventLog, run: RunRecord) -> None:
    if run.error:
        log.add("error", error_json(run))
    # Without an end, the official clients connect again, and so follow a run across a restart.
    if run.status != "running":
        log.add("end", {"status": run.status})
    log.close()
