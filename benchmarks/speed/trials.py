"""The measurements that run inside a subject's own process. `speed.py` starts this with a job as JSON."""

import gc
import json
import resource
import shutil
import socket
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from server import TASK, Script, control, passage
from subjects import Rig, Turn, opened, stock_graph

WINDOW = 8000
Figures = dict[str, float]


@dataclass(frozen=True)
class Sizes:
    short: int = 10
    long: int = 200
    compacted: int = 2000
    chunks: int = 3000
    turns: int = 1000
    threads: int = 10_000


def check(holds: bool, problem: object) -> None:
    if not holds:
        raise SystemExit(f"The run does not count: {problem}")


@dataclass
class Trials:
    subject: str
    url: str
    # Where threads are built, to be read by later processes.
    kept: Path
    scratch: Path
    sizes: Sizes

    def rounds(self, rows: list[str], modes: list[str]) -> Figures:
        """The longest runs come last, so that the others do not inherit their heap."""
        figures = {}
        for row in ("short", "chunk", "long"):
            for mode in modes if row in rows else ():
                figures |= {f"{name} {mode}": value for name, value in getattr(self, f"_{row}")(mode).items()}
        return figures

    def compacted(self) -> Figures:
        with self._warm("sync", window=WINDOW) as turn:
            seconds, seen = self._run(turn, "long", self.sizes.compacted, whole=False)
        check(seen.last_messages < self.sizes.compacted, "the thread was not compacted")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {"compacted": seconds / self.sizes.compacted, "memory": peak, "intact": seen.last_has_task}

    def build_thread(self) -> Figures:
        """Pawl really takes every turn, since it reads a thread back from its steps."""
        questions = [f"Explain: {passage(number, 100)}" for number in range(self.sizes.turns)]
        if self.subject == "pawl":
            with opened(self.subject, self.url, self.kept, "sync") as turn:
                for question in questions:
                    self._run(turn, "old", task=question)
            return {}
        # The stock saver reads only its last checkpoint, so one write stands for the gigabytes of all the turns.
        self.kept.mkdir()
        with ExitStack() as cleanup:
            graph = stock_graph(Rig(self.url, self.kept, cleanup, is_async=False))
            control(self.url, rounds=0)
            answer = graph.invoke({"messages": TASK}, {"configurable": {"thread_id": "sample"}})["messages"][-1]
            messages = [
                message
                for number, question in enumerate(questions)
                for message in (("user", question), answer.model_copy(update={"id": f"answer {number}"}))
            ]
            graph.update_state({"configurable": {"thread_id": "old"}}, {"messages": messages}, as_node="model")
        return {}

    def reopen(self, built: str) -> Figures:
        """A warm-up on another database first does the imports that libraries put off."""
        with self._warm("sync"):
            folder = shutil.copytree(built, self.scratch / "copy")
        gc.collect()
        started = time.time()
        with opened(self.subject, self.url, folder, "sync") as turn:
            _, seen = self._run(turn, "old")
        check(seen.last_messages > 2 * self.sizes.turns, f"only {seen.last_messages} messages were sent")
        return {"reopen": seen.first_at - started}

    def build_home(self) -> Figures:
        from pawl.agent.settings.home import stored_threads

        with opened("agent", self.url, self.kept, "sync") as turn:
            self._run(turn, "shown", self.sizes.long)
        threads = stored_threads(self.kept)
        with closing(threads.database), threads.database.transaction():
            for number in range(1, self.sizes.threads):
                thread = threads.create(str(self.scratch))
                threads.begin_task(thread.id, passage(number, 60), {})
                threads.set_status(thread.id, "done")
        return {}

    def _short(self, mode: str) -> Figures:
        with self._warm(mode) as turn:
            times = [self._run(turn, f"short {number}", self.sizes.short)[0] for number in range(5)]
        return {"short": statistics.median(times) / self.sizes.short}

    def _chunk(self, mode: str) -> Figures:
        with self._warm(mode) as turn:
            one, many = (self._run(turn, f"words {n}", words=n)[0] for n in (1, 1 + self.sizes.chunks))
        return {"chunk": (many - one) / self.sizes.chunks}

    def _long(self, mode: str) -> Figures:
        folder = self.scratch / "long"
        with self._warm(mode, folder) as turn:
            seconds, _ = self._run(turn, "long", self.sizes.long)
        size = sum(map(_settled_size, folder.glob("*.db")))
        shutil.rmtree(folder)
        return {"long": seconds / self.sizes.long} | ({"database": size} if size else {})

    @contextmanager
    def _warm(self, mode: str, folder: Path | None = None, window: int | None = None) -> Iterator[Turn]:
        """The warm-up's rounds go to a database of their own, to leave the measured one all but empty."""
        with opened(self.subject, self.url, Path(tempfile.mkdtemp(dir=self.scratch)), mode) as turn:
            self._run(turn, "warm", 3)
        with opened(self.subject, self.url, folder or Path(tempfile.mkdtemp(dir=self.scratch)), mode, window) as turn:
            self._run(turn, "warm")
            gc.collect()
            yield turn

    def _run(
        self, turn: Turn, thread: str, rounds: int = 0, *, words: int = 40, task: str = TASK, whole: bool = True
    ) -> tuple[float, Script]:
        """CPU seconds of one task, on all the process's threads, and what the server saw of it."""
        control(self.url, rounds=rounds, words=words)
        heard: list[str] = []
        started = time.process_time()
        turn(thread, task, heard.append)
        seconds = time.process_time() - started
        seen = control(self.url)
        check(seen.results == rounds, f"{seen.results} of {rounds} results came back")
        check(not whole or seen.last_messages > 2 * rounds, "the history was shortened")
        check("".join(heard).strip() == seen.answer.strip(), "the answer was not heard whole")
        check(len(heard) >= 0.9 * words, f"{words} chunks were heard as {len(heard)}")
        return seconds, seen


def _settled_size(database: Path) -> int:
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return database.stat().st_size


def _resolve_only_loopback() -> None:
    """Behind the switches that turn telemetry off, in case a library gains a new kind."""
    resolve = socket.getaddrinfo

    def guarded(host: Any, *arguments: Any, **options: Any) -> Any:
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise OSError(f"The benchmark stays on loopback, but {host} was looked up.")
        return resolve(host, *arguments, **options)

    socket.getaddrinfo = guarded


if __name__ == "__main__":
    _resolve_only_loopback()
    job = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(job["subject"], job["url"], Path(job["kept"]), Path(scratch), Sizes(**job["sizes"]))
        print(json.dumps(getattr(trials, job["trial"])(*job["arguments"])))
