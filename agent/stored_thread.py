"""A thread in the data folder, as a run sees it. It remembers its task's options, so that anyone can take it up."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..checkpoints.ledger import REAL_SAVER, ledger_for
from ..checkpoints.locks import hold_thread
from ..checkpoints.records import Request, StoppedAnswer, stopped_answer
from ..checkpoints.spans import Spans, SpanStore
from ..checkpoints.threads import TaskOptions, Thread
from ..common.errors import ThreadBusy, UsageError
from ..common.events import notice
from ..common.sync_async import ASYNC, BLOCKING, run_sync
from .builder import AgentBuilder, BuiltAgent
from .result import Result
from .settings.load import SECRETS
from .settings.trust import fingerprint, is_trusted
from .threads.workspaces import folder_id, located

_TITLE_CHARS = 80


@dataclass
class Caller:
    """Who starts a run: where they stand, and the settings that they gave."""

    builder: AgentBuilder
    workspace: Path
    options: Mapping[str, Any]
    # Naming a tool file accepts it as it is at that moment.
    accepted_files: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.accepted_files = _fingerprints(self.options)


class StoredThread:
    """A new thread is stored only when its first task begins, so that a bad setting leaves nothing behind."""

    def __init__(self, caller: Caller, thread_id: str, name: str | None = None) -> None:
        self.id, self._caller, self._name = thread_id, caller, name
        self._saver = caller.builder.saver
        self._threads = self._saver.threads
        self.spans: SpanStore = Spans(self._threads.database, thread_id, is_slow=self._saver.offload)
        self.row: Thread | None = None

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        held = ExitStack()
        try:
            await self._saver.run(self._lock, held)
            yield
        finally:
            await self._saver.run(held.close)

    def _lock(self, held: ExitStack) -> None:
        held.enter_context(hold_thread(self._threads.database.place, self.id))
        # Read only now that nobody else can change it.
        if row := self._threads.by_id(self.id):
            self.row = located(self._threads, row, self._caller.workspace)

    def pending(self) -> list[Request]:
        return self._threads.pending(self.row) if self.row else []

    def allow_always(self, rule: str) -> None:
        """For this task and all later ones."""
        assert self.row
        self.row.options["always"] = [*self.row.options.get("always", ()), rule]
        self._threads.begin_task(self.id, "", self.row.options)

    async def build(self, *, is_new_task: bool) -> BuiltAgent:
        return await ASYNC.offload(self.build_for_new_task if is_new_task else self._take_up)

    def build_for_new_task(self) -> BuiltAgent:
        """A new task inherits no options: an earlier `--yes` was for an earlier task."""
        return self._build(self._caller.options)

    def _take_up(self) -> BuiltAgent:
        """Go on with the thread's task, under its options and any that were given now."""
        options = dict(self._given())
        if "model" in self._caller.options:
            # The old address was the old model's.
            options.pop("base_url", None)
        options |= self._caller.options
        built = self._build(options)
        self._remember(options, built)
        return built

    def _build(self, options: Mapping[str, Any]) -> BuiltAgent:
        remembered = self.row.options if self.row else TaskOptions()
        workspace = Path(self.row.workspace) if self.row and self.row.workspace else self._caller.workspace
        accepted = {**remembered.get("tool_files", {}), **self._caller.accepted_files}
        for file in map(Path, options.get("tools", ())):
            # The agent itself can change a file in the workspace, and this one would run outside the sandbox.
            is_changed = file.exists() and fingerprint(file) != accepted.get(str(file))
            if is_changed and file.is_relative_to(workspace) and not is_trusted(self._caller.builder.home, file):
                raise UsageError(f"{file} has changed since it was given. Read it, then run `pawl trust {file}`.")
        if always := remembered.get("always"):
            options = {**options, "allow": (*options.get("allow", ()), *always)}
        return self._caller.builder.build(workspace, options, remembered.get("last_used"))

    async def begin_task(self, built: BuiltAgent, text: str) -> None:
        await self._saver.run(self._begin_task, built, text)

    def _begin_task(self, built: BuiltAgent, text: str) -> None:
        workspace = self._caller.workspace
        row = self.row = self.row or self._threads.create(str(workspace), self._name, self.id, folder_id(workspace))
        if row.id != self.id:
            raise ThreadBusy(f"Thread {self._name} is busy: another run has just begun it. Wait for that run.")
        if row.workspace and Path(row.workspace) != workspace:
            notice(f"This thread works in {row.workspace}, where it began.")
        if dropped := [file for file in self._given().get("tools", ()) if file not in built.settings.tools]:
            notice(f"The last task had --tools {', '.join(dropped)}. This one has not.")
        if declined := ", ".join(request.tool for request in self.pending()):
            notice(f"The new message declines what was waiting: {declined}.")
        title = " ".join(text[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]
        # A kill before the message is stored must not leave the earlier task with this one's `--yes`.
        self._remember(self._caller.options, built, title, earlier=(row.updated, self._given()))

    async def settle(self, result: Result) -> None:
        await self._saver.run(self._settle, result)

    def _settle(self, result: Result) -> None:
        """Checkpoints keep the status up to date, except for the two endings that they do not show."""
        if not (row := self._threads.by_id(self.id)):
            return
        if (row.status, result.status) in (("interrupted", "failed"), ("done", "limit")):
            self._threads.set_status(self.id, result.status)
        elif row.status == "waiting" and result.status != "failed":
            result.status, result.pending = "waiting", self._threads.pending(row)

    def keep_stopped_answer(self, text: str) -> None:
        if text.strip() and (messages := self._threads.messages(self.id)):
            ledger = ledger_for({"configurable": {"thread_id": self.id, REAL_SAVER: self._saver}}, BLOCKING)
            run_sync(ledger.add(stopped_answer(uuid4().hex), StoppedAnswer(messages[-1].id, text, time.time())))

    def _given(self) -> dict[str, Any]:
        """The options of the task that the thread holds. Any stored step moves `updated`."""
        if not self.row:
            return {}
        as_of, options = self.row.options.get("earlier") or (None, None)
        return options if as_of == self.row.updated and options is not None else self.row.options.get("given", {})

    def _remember(
        self,
        options: Mapping[str, Any],
        built: BuiltAgent,
        title: str = "",
        earlier: tuple[float, dict[str, Any]] | None = None,
    ) -> None:
        remembered = TaskOptions(
            given={name: value for name, value in options.items() if name not in SECRETS},
            earlier=earlier,
            always=self.row.options.get("always", []) if self.row else [],
            tool_files=_fingerprints(options),
            last_used=built.endpoint and {"model": built.endpoint.model, "base_url": built.endpoint.base_url},
        )
        if built.settings.pii != "off":
            remembered["pii"] = built.settings.pii
        is_known = (
            self.row and not earlier and json.loads(json.dumps(remembered)) == {**self.row.options, "earlier": None}
        )
        if not is_known:
            self._threads.begin_task(self.id, title, remembered)


def _fingerprints(options: Mapping[str, Any]) -> dict[str, str]:
    return {file: fingerprint(Path(file)) for file in options.get("tools", ())}
