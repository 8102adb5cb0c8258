"""What recording a trace costs, and how fast many threads are listed and searched. Prints CPU times."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage

from pawl import SqliteCheckpointer
from pawl.checkpoints.spans import Spans
from pawl.checkpoints.threads import Threads
from pawl.policy.redaction.masking import mask_secrets
from pawl.tracing.recorder import Recorder

ROUNDS, THREADS = 2000, 10_000


def seconds_a_round(threads: Threads) -> float:
    thread_id = threads.create(None).id
    recorder = Recorder(thread_id, Spans(threads.database, thread_id), mask_secrets)
    started, tokens = time.process_time(), {"input": 1000, "output": 50, "cached": 0}
    for number in range(ROUNDS):
        call = {"id": f"call_{number}", "tool": "read_file", "args": {"path": f"notes/{number}.txt"}}
        recorder.model_start(number, "model", None, "")
        recorder.model_end(number, {"model": "model", "tokens": tokens}, time.time())
        recorder.take({"type": "tool_start", **call})
        recorder.take({"type": "tool_end", **call, "status": "success", "outcome": "done", "result": "x" * 1900})
    return (time.process_time() - started) / ROUNDS


def fill(threads: Threads) -> None:
    with threads.database.transaction():
        for number in range(THREADS):
            thread = threads.create("/projects/accounts", f"thread-{number}")
            threads.begin_task(thread.id, f"Expense claim {number} 差旅费用", {})
            threads.add_said(
                thread.id, AIMessage("Hand in the receipts. 请交发票。" * 50 + "报销" * (number % 1000 == 0))
            )


def seconds_of_command(home: str, *arguments: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, environment = spent(), {**os.environ, "PAWL_HOME": home}
    subprocess.run([sys.executable, "-m", "pawl", *arguments], env=environment, capture_output=True, check=True)
    return spent() - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, SqliteCheckpointer(Path(home, "threads.db")) as saver:
        print(f"Recording a round: {seconds_a_round(saver.threads) * 1e6:.0f} µs")
        fill(saver.threads)
        for command in ("threads --limit 20", "threads --search 报销", "threads", "show thread-1", "trace thread-1"):
            print(f"pawl {command}: {min(seconds_of_command(home, *command.split()) for _ in range(3)):.2f} s")
