"""A thread remembers its workspace, and a task its options, so that anyone can take it up from anywhere."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..checkpoints.locks import hold_thread
from ..checkpoints.threads import Thread
from ..common.errors import RefusedAnswer, UsageError
from ..common.events import report
from .builder import AgentBuilder, BuiltAgent
from .settings.load import SECRETS
from .settings.trust import fingerprint, is_trusted

_TITLE_CHARS = 80


class Tasks:
    def __init__(self, builder: AgentBuilder, workspace: Path, options: Mapping[str, Any]) -> None:
        self.builder, self.workspace, self.options = builder, workspace, options
        self.threads = builder.saver.threads
        # Naming a tool file accepts it as it is at that moment.
        self._accepted = {file: fingerprint(Path(file)) for file in options.get("tools", ())}

    def prepare_new(self, thread: Thread | None) -> BuiltAgent:
        """A new task inherits no options: an earlier `--yes` was for an earlier task."""
        return self._prepare(thread, self.options)

    def begin(self, thread: Thread, prepared: BuiltAgent, task: str) -> None:
        if thread.workspace and Path(thread.workspace) != self.workspace:
            report("notice", text=f"This thread works in {thread.workspace}, where it began.")
        if dropped := [file for file in _given(thread).get("tools", ()) if file not in prepared.settings.tools]:
            report("notice", text=f"The last task had --tools {', '.join(dropped)}. This one has not.")
        if declined := ", ".join(request["tool"] for request in self.threads.pending(thread)):
            report("notice", text=f"The new message declines what was waiting: {declined}.")
        title = " ".join(task[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]
        # A kill before the message is stored must not leave the earlier task with this one's `--yes`.
        self._remember(thread, self.options, prepared, title, earlier=[thread.updated, _given(thread)])

    def take_up(self, thread: Thread) -> BuiltAgent:
        """Go on with the thread's task, under its options and any that were given now."""
        options = dict(_given(thread))
        if "model" in self.options:
            # The old address was the old model's.
            options.pop("base_url", None)
        options |= self.options
        prepared = self._prepare(thread, options)
        self._remember(thread, options, prepared, thread.title)
        return prepared

    def allow_always(self, request_id: str) -> None:
        """Keep a pending request's rule with its thread, for this task and all later ones."""
        thread = self.threads.of_request(request_id)
        with hold_thread(self.threads.database.place, thread.id):
            thread = self.threads.get(thread.id)
            rule = next((each["rule"] for each in self.threads.pending(thread) if each["id"] == request_id), None)
            if not rule:
                raise RefusedAnswer(f"Request {request_id} is no longer pending, or no rule can cover it.")
            rules = [*thread.options.get("always", ()), rule]
            self.threads.begin_task(thread.id, thread.title, {**thread.options, "always": rules})

    def _prepare(self, thread: Thread | None, options: Mapping[str, Any]) -> BuiltAgent:
        workspace = Path(thread.workspace) if thread and thread.workspace else self.workspace
        accepted = {**(thread.options.get("tool_files", {}) if thread else {}), **self._accepted}
        for file in map(Path, options.get("tools", ())):
            # The agent itself can change a file in the workspace, and this one would run outside the sandbox.
            is_changed = (
                file.is_relative_to(workspace) and file.exists() and fingerprint(file) != accepted.get(str(file))
            )
            if is_changed and not is_trusted(self.builder.home, file):
                raise UsageError(f"{file} has changed since it was given. Read it, then run `pawl trust {file}`.")
        if thread and (always := thread.options.get("always")):
            options = {**options, "allow": (*options.get("allow", ()), *always)}
        return self.builder.prepare(workspace, options, thread and thread.options.get("last_used"))

    def _remember(
        self, thread: Thread, options: Mapping[str, Any], prepared: BuiltAgent, title: str, earlier: Any = None
    ) -> None:
        endpoint = prepared.endpoint
        remembered = {
            "given": {name: value for name, value in options.items() if name not in SECRETS},
            "earlier": earlier,
            "always": thread.options.get("always", []),
            "tool_files": {file: fingerprint(Path(file)) for file in options.get("tools", ())},
            "last_used": endpoint and {"model": endpoint.model, "base_url": endpoint.base_url},
        }
        self.threads.begin_task(thread.id, title, remembered)


def _given(thread: Thread) -> dict[str, Any]:
    """The options of the task that the thread holds. Any stored step moves `updated`."""
    as_of, options = thread.options.get("earlier") or (None, None)
    return options if as_of == thread.updated and options is not None else thread.options.get("given", {})
