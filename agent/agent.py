"""`Agent`: the whole product as one object. The terminal and the server are thin over it."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from ..checkpoints.saver import SqliteCheckpointer
from ..common.errors import RefusedAnswer, UsageError
from ..common.events import Listener
from ..common.sync_async import background_loop
from ..models.presets import split_model
from .builder import AgentBuilder
from .result import Interrupted, Result
from .runs import Runs
from .settings.endpoint import choose_endpoint
from .settings.home import THREADS_FILE, data_folder, delete_thread
from .settings.load import load_settings, parse
from .tasks import Tasks
from .threads.forks import fork_thread
from .threads.undo import Undone, undo_last_task
from .threads.workspaces import move_thread
from .user_tools import as_tool

_SECONDS_TO_STOP = 0.6


class Agent:
    """Runs tasks in stored threads.

    `model` is a name or any chat model. `tools` are functions, LangChain tools or Python files. `options` are settings
    by name, and outrank all others. Names, files and options are remembered with the task; objects cannot be.

    `run`, `resume`, `approve`, `reject` and `answer` have async twins (`arun`, …). They take `on_event`, which is
    called with each event as it happens.
    """

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        tools: Sequence[BaseTool | Callable[..., Any] | str | os.PathLike[str]] = (),
        *,
        workspace: str | os.PathLike[str] | None = None,
        home: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        self.workspace = Path(workspace or Path.cwd()).expanduser().resolve()
        if not self.workspace.is_dir():
            raise UsageError(f"The workspace {self.workspace} is not a folder.")
        files = [os.fspath(each) for each in tools if isinstance(each, str | os.PathLike)]
        named = {"model": model if isinstance(model, str) else None, "tools": files or None}
        self.options = parse({**options, **named}, "option", Path.cwd)
        self.home = data_folder(home)
        self.saver = SqliteCheckpointer(self.home / THREADS_FILE)
        self.threads = self.saver.threads
        objects = [as_tool(each) for each in tools if not isinstance(each, str | os.PathLike)]
        builder = AgentBuilder(self.home, self.saver, None if isinstance(model, str) else model, objects)
        self.tasks = Tasks(builder, self.workspace, self.options)
        self._runs = Runs(self.tasks)

    def run(self, task: str, thread: str | None = None, *, on_event: Listener | None = None) -> Result:
        """Start a task: in a new thread, or in `thread`, which is made if it is a new name."""
        return _wait(lambda result: self._runs.start(result, on_event, task, thread))

    def resume(self, thread: str, *, on_event: Listener | None = None) -> Result:
        """Go on after a crash, Ctrl-C, an error or the step limit."""
        return _wait(lambda result: self._runs.resume(result, on_event, thread))

    def approve(
        self,
        request: str,
        edit: dict[str, Any] | None = None,
        *,
        always: bool = False,
        on_event: Listener | None = None,
    ) -> Result:
        """Let one waiting call run, with the arguments in `edit` changed, and go on.

        `always` also adds the request's `rule` to its thread.
        """
        return _wait(lambda result: self._approve(result, on_event, request, edit, always))

    def reject(self, request: str, reason: str | None = None, *, on_event: Listener | None = None) -> Result:
        return _wait(lambda result: self._runs.decide(result, on_event, request, "reject", reason))

    def answer(self, request: str, text: str, *, on_event: Listener | None = None) -> Result:
        """Answer a question, or give a waiting call its result by hand."""
        return _wait(lambda result: self._runs.decide(result, on_event, request, "respond", text))

    async def arun(self, task: str, thread: str | None = None, *, on_event: Listener | None = None) -> Result:
        return await self._runs.start(Result(), on_event, task, thread)

    async def aresume(self, thread: str, *, on_event: Listener | None = None) -> Result:
        return await self._runs.resume(Result(), on_event, thread)

    async def aapprove(
        self,
        request: str,
        edit: dict[str, Any] | None = None,
        *,
        always: bool = False,
        on_event: Listener | None = None,
    ) -> Result:
        return await self._approve(Result(), on_event, request, edit, always)

    async def areject(self, request: str, reason: str | None = None, *, on_event: Listener | None = None) -> Result:
        return await self._runs.decide(Result(), on_event, request, "reject", reason)

    async def aanswer(self, request: str, text: str, *, on_event: Listener | None = None) -> Result:
        return await self._runs.decide(Result(), on_event, request, "respond", text)

    def fork(self, thread: str, at: int | None = None, name: str | None = None) -> str:
        """Make a new thread of the first `at` steps of another, and return its id."""
        return fork_thread(self.saver, self.threads.get(thread), at, name)

    def compact(self, thread: str, *, on_event: Listener | None = None) -> Result:
        """Shorten what the model sees of a thread now, without waiting for its window to fill."""
        return _wait(lambda result: self._runs.compact(result, on_event, thread))

    def undo(self, thread: str) -> Undone:
        """Put back the files that the thread's last task changed with its file tools."""
        return undo_last_task(self.saver, self.threads.get(thread), self.workspace)

    def move(self, thread: str, folder: str | os.PathLike[str]) -> None:
        """Give a thread another workspace, such as a fresh clone of its project."""
        move_thread(self.threads, self.threads.get(thread).id, Path(folder))

    def delete(self, thread: str) -> None:
        """Remove every trace of a thread, and stop its jobs."""
        delete_thread(self.home, self.threads, self.threads.get(thread).id)

    def use_model(self, name: str) -> None:
        """Name the model for what this object runs from now on. A name that cannot be used changes nothing."""
        options = {**self.options, **parse({"model": name}, "option", Path.cwd)}
        if split_model(name)[0]:
            # The old address was the old provider's.
            options.pop("base_url", None)
        choose_endpoint(load_settings(self.home, self.workspace, options))
        self.options = self.tasks.options = options

    def close(self) -> None:
        self.saver.close()

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _approve(
        self, result: Result, listener: Listener | None, request: str, edit: Any, always: bool
    ) -> Result:
        if always and edit is not None:
            raise RefusedAnswer("The rule was made for the call as it stands. Give either an edit or always.")
        if always:
            self.tasks.allow_always(request.strip().lower())
        return await self._runs.decide(result, listener, request, "approve", edit)


def _wait(run: Callable[[Result], Coroutine[Any, Any, Result]]) -> Result:
    """Runs happen on the background loop, so Ctrl-C never lands inside a write: it cancels between two."""
    result, ended = Result(), threading.Event()

    async def to_its_end() -> Result:
        try:
            return await run(result)
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(to_its_end(), background_loop())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        with suppress(KeyboardInterrupt):
            ended.wait(_SECONDS_TO_STOP)
        raise Interrupted(result) from None
