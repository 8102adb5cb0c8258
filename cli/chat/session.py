"""Runs a task until it stops, asks about its requests if there is a terminal, and says how it ended."""

import sys
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from ...agent.result import Interrupted, Result
from ...common.errors import RefusedAnswer
from ...common.events import Event, Listener, Usage, listening
from ...common.sync_async import in_thread
from ...notices.inbox import asking_in_person, before_asking
from ...tools.shell.jobs import running_jobs
from ..options import RunOptions, given, open_agent
from ..terminal import requests
from ..terminal.display import Format, choose_view, drawing
from ..terminal.listings import job_line
from ..terminal.progress import has_terminal, print_result, remark, ring_bell, say
from ..terminal.text import visible
from .asking import AgentCall, ask

if TYPE_CHECKING:
    from ...agent.agent import Agent
    from ...checkpoints.threads import Thread


class Session:
    """The agent takes seconds to import, so it loads in a thread while the terminal shows signs of life."""

    def __init__(self, options: RunOptions) -> None:
        self.options = given({**options, "json": None, "json_lines": None})
        self.form: Format = "json-lines" if options["json_lines"] else "json" if options["json"] else "text"
        self.usage = Usage()
        self._agent: Future[Agent] | None = None
        self._warming: Future[None] | None = None
        self._listener: Listener | None = None
        self._asking, self._asked = ExitStack(), set[str]()

    def warm_up(self, thread: "Thread | None") -> None:
        """Load the agent and its model ahead of the first message."""
        loading = self._load()

        def prepare() -> None:
            # Whatever fails here fails again in the run, which reports it.
            with suppress(Exception), listening(self._hear):
                loading.result().warm_up(thread and thread.id)

        self._warming = in_thread(prepare)

    def agent(self) -> "Agent":
        with drawing(choose_view("json")):
            return self._load().result()

    def run(self, call: AgentCall, *, put_off: Iterable[str] = (), prints: bool = True) -> Result:
        """Nobody is asked about the requests in `put_off`."""
        usage = Usage()
        with self._asking:
            self._asking.callback(self._asked.clear)
            self._asking.callback(before_asking.reset, before_asking.set(self._will_ask))
            result, streamed = self._until_nothing_to_ask(call, usage, {*put_off})
        result.usage = usage
        self.usage.add(usage)
        if prints:
            self._print(result, streamed)
        agent = self._load().result()
        if result.pending and not has_terminal():
            ring_bell()
            agent.retry_notices()
        for job in running_jobs(agent.home, result.thread_id) if result.thread_id else ():
            say(f"Still running: {job_line(job)}\n  pawl jobs stop {job.id}")
        return result

    def _until_nothing_to_ask(self, call: AgentCall, usage: Usage, put_off: set[str]) -> tuple[Result, str]:
        result, streamed = self._draw(call, usage)
        while has_terminal() and (request := next((each for each in result.pending if each.id not in put_off), None)):
            self._will_ask(request.id)
            if not (decision := ask(request)):
                put_off.add(request.id)
                continue
            try:
                result, streamed = self._draw(decision, usage)
            except RefusedAnswer as refusal:
                say(visible(str(refusal)), "red")
                result, streamed = self._draw(resuming(str(result.thread_id)), usage)
        return result, streamed

    def _will_ask(self, request_id: str) -> None:
        """The person at the terminal needs no notice, from this process or from any other."""
        if has_terminal() and request_id not in self._asked:
            self._asked.add(request_id)
            self._asking.enter_context(asking_in_person(self._load().result().threads, request_id))

    def _load(self) -> "Future[Agent]":
        self._agent = self._agent or in_thread(open_agent, self.options)
        return self._agent

    def _hear(self, event: Event) -> None:
        if listener := self._listener:
            listener(event)
        elif text := remark(event):
            say(text, "dim")

    def _draw(self, call: AgentCall, usage: Usage) -> tuple[Result, str]:
        """Makes the call and draws its events. Also returns the text that was streamed, so it is not printed twice."""
        view = choose_view(self.form)
        with drawing(view) as self._listener:
            try:
                if self._warming:
                    self._warming.result()
                result = call(self._load().result(), self._listener)
            except Interrupted as stop:
                result = stop.result
            finally:
                self._listener = None
        usage.add(result.usage)
        if (stopped := result.stopped_answer).strip() and self.form == "text":
            # Only a whole answer goes to a pipe.
            if stopped != view.last_streamed:
                say(visible(stopped))
            say("(The answer was stopped here.)", "yellow")
        return result, view.last_streamed

    def _print(self, result: Result, streamed: str) -> None:
        if self.form != "text":
            print_result(result, as_event=self.form == "json-lines")
        elif result.answer is not None and result.answer != streamed:
            print(visible(result.answer) if sys.stdout.isatty() else result.answer, flush=True)


def resuming(thread: str) -> AgentCall:
    return lambda agent, listener: agent.resume(thread, on_event=listener)


def say_what_next(result: Result, *, in_chat: bool = False) -> None:
    if in_chat and result.pending:
        return say("Left for later. /resume asks again, and a new message declines it.", "yellow")
    for request in result.pending:
        if not has_terminal():
            say(requests.describe(request))
        say(requests.commands_for(request))
    why = {"failed": f"Error: {result.error}", "limit": "The task is unfinished.", "interrupted": "Interrupted."}
    if result.status in why:
        say(visible(why[result.status]), "red" if result.status == "failed" else "yellow")
        if result.thread_id:
            say(f"To go on: {'/resume' if in_chat else f'pawl resume {result.thread_id}'}")
    return None
