"""`Agent`: the whole product as one object. The terminal and the server are thin over it."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool

from ..checkpoints.saver import SqliteCheckpointer
from ..checkpoints.threads import Waiting
from ..common.errors import UsageError
from ..common.events import Arguments, Listener
from ..common.sync_async import background_loop
from ..common.text import well_formed
from ..models.presets import split_model
from ..nodes.hooks import Middleware
from .builder import AgentBuilder, BuiltAgent, GivenObjects
from .event_stream import EventStream
from .result import Interrupted, Result
from .runs import Runs
from .settings.endpoint import choose_endpoint
from .settings.home import THREADS_FILE, data_folder, delete_thread
from .settings.load import load_settings, parse
from .stored_thread import Caller, StoredThread
from .threads.forks import fork_thread
from .threads.undo import Undone, undo_last_task
from .threads.workspaces import move_thread
from .user_tools import as_tool

_SECONDS_TO_STOP = 0.6


class Agent:
    """Runs tasks in stored threads.

    `model` is a name or any chat model. `tools` are functions, LangChain tools or Python files. `options` are settings
    by name, and outrank all others. Names, files and options are remembered with the task; objects cannot be.
    `middleware` and `response_format` are as for `create_agent`.

    `run`, `resume`, `approve`, `reject` and `answer` have async twins (`arun`, …). They take `on_event`, which is
    called with each event as it happens.
    """

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        tools: Sequence[BaseTool | Callable[..., Any] | str | os.PathLike[str]] = (),
        *,
        middleware: Sequence[Middleware] = (),
        response_format: Any = None,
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
        chat_model = None if isinstance(model, str) else model
        given = GivenObjects(chat_model, objects, middleware, response_format, self.options)
        builder = AgentBuilder(self.home, self.saver, given)
        self.caller = Caller(builder, self.workspace, self.options)

    def run(self, task: str, thread: str | None = None, *, on_event: Listener | None = None) -> Result:
        """Start a task: in a new thread, or in `thread`, which is made if it is a new name."""
        return self._wait(on_event, lambda runs: runs.start([HumanMessage(well_formed(task))], thread))

    def resume(self, thread: str, *, on_event: Listener | None = None) -> Result:
        """Go on after a crash, Ctrl-C, an error or the step limit."""
        return self._wait(on_event, lambda runs: runs.resume(thread))

    def approve(
        self, request: str, edit: Arguments | None = None, *, always: bool = False, on_event: Listener | None = None
    ) -> Result:
        """Let one waiting call run, with the arguments in `edit` changed, and go on.

        `always` also adds the request's `rule` to its thread.
        """
        return self._wait(on_event, lambda runs: runs.decide(request, "approve", edit, always=always))

    def reject(self, request: str, reason: str | None = None, *, on_event: Listener | None = None) -> Result:
        return self._wait(on_event, lambda runs: runs.decide(request, "reject", reason))

    def answer(self, request: str, text: str, *, on_event: Listener | None = None) -> Result:
        """Answer a question, or give a waiting call its result by hand."""
        return self._wait(on_event, lambda runs: runs.decide(request, "respond", text))

    async def arun(self, task: str, thread: str | None = None, *, on_event: Listener | None = None) -> Result:
        return await Runs(self.caller, on_event).start([HumanMessage(well_formed(task))], thread)

    async def aresume(self, thread: str, *, on_event: Listener | None = None) -> Result:
        return await Runs(self.caller, on_event).resume(thread)

    async def aapprove(
        self, request: str, edit: Arguments | None = None, *, always: bool = False, on_event: Listener | None = None
    ) -> Result:
        return await Runs(self.caller, on_event).decide(request, "approve", edit, always=always)

    async def areject(self, request: str, reason: str | None = None, *, on_event: Listener | None = None) -> Result:
        return await Runs(self.caller, on_event).decide(request, "reject", reason)

    async def aanswer(self, request: str, text: str, *, on_event: Listener | None = None) -> Result:
        return await Runs(self.caller, on_event).decide(request, "respond", text)

    def stream(self, task: str, thread: str | None = None) -> EventStream:
        """As `run`, but gives the events, to `for` or to `async for`. The last is the result."""
        return EventStream(lambda listener: self.arun(task, thread, on_event=listener))

    astream = stream

    def stream_of(self, method: Callable[..., Awaitable[Result]], /, *args: Any, **kwargs: Any) -> EventStream:
        """The events of any async method, as in `agent.stream_of(agent.aapprove, request.id)`."""
        return EventStream(lambda listener: method(*args, **kwargs, on_event=listener))

    def requests(self) -> list[Waiting]:
        """Every request that waits for a person, in any thread, oldest first."""
        return self.threads.waiting()

    def retry_notices(self) -> None:
        """Send, in the background, the notices that are still due. A loop may call this as often as it likes."""
        self.caller.builder.announcer.retry()

    def rename(self, thread: str, title: str) -> None:
        self.threads.rename(self.threads.get(thread).id, title)

    def fork(self, thread: str, at: int | None = None, name: str | None = None) -> str:
        """Make a new thread of the first `at` steps of another, and return its id."""
        return fork_thread(self.saver, self.threads.get(thread), at, name)

    def compact(self, thread: str, *, on_event: Listener | None = None) -> Result:
        """Shorten what the model sees of a thread now, without waiting for its window to fill."""
        return self._wait(on_event, lambda runs: runs.compact(thread))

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
        self.options = self.caller.options = options

    def warm_up(self, thread_id: str | None = None) -> BuiltAgent:
        """Load the model and tools that a new task would use, ahead of it."""
        thread = StoredThread(self.caller, thread_id or "")
        thread.row = self.threads.by_id(thread.id)
        return thread.build_for_new_task()

    def close(self) -> None:
        self.saver.close()

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, listener: Listener | None, start: Callable[[Runs], Awaitable[Result]]) -> Result:
        """Runs happen on the background loop, so Ctrl-C never lands inside a write: it cancels between two."""
        runs, ended = Runs(self.caller, listener), threading.Event()

        async def to_its_end() -> Result:
            try:
                return await start(runs)
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(to_its_end(), background_loop())
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            with suppress(KeyboardInterrupt):
                ended.wait(_SECONDS_TO_STOP)
            raise Interrupted(runs.result) from None
