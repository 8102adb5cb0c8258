"""Many streaming threads at once, on `pawl serve` and on LangChain's `create_agent` under `langgraph dev`.

Run: python benchmarks/load/run.py [--threads 200] [--runs 3] [--only pawl]. Everything stays on loopback.
"""

import argparse
import json
import multiprocessing
import os
import re
import secrets
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from command import PAWL, free_port, wait_until
from scripted import Provider, call, say

WORDS, PATIENCE_SECONDS = 50, 240
TOKEN = secrets.token_hex()


def answer_to(result: object) -> str:
    return " ".join([f"{result}:", *(f"word{n}" for n in range(WORDS - 1))])


def model(pipe: Connection, threads: int) -> None:
    """Has a task's sum calculated, then quotes the result. Holds `together` tasks until all of them have come."""
    everyone = threading.Barrier(threads, timeout=PATIENCE_SECONDS / 2)

    def respond(body: dict[str, Any]) -> Any:
        last = body["messages"][-1]
        if last["role"] == "tool":
            return say(answer_to(last["content"].split()[-1]))
        kind, _, expression = last["content"].partition(" ")
        if kind == "together":
            everyone.wait()
        return call("calculate", expression=expression)

    with Provider(respond=respond) as provider:
        pipe.send(provider.url)
        pipe.recv()


class Client:
    """One user with one thread. On the standard library, to leave the processor to the servers."""

    def __init__(self, port: int, number: int) -> None:
        self._port, self._number = port, number
        self._expected: list[str] = []
        self._thread = ""
        self.seconds: list[float] = []
        self.errors: list[str] = []

    def request(self, method: str, path: str, body: Any = None) -> bytes:
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE_SECONDS)) as connection:
            headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            data = response.read()
        if response.status != 200:
            raise HTTPException(f"{response.status} {data[:200]!r}")
        return data

    def run(self, kind: str, times: int = 1) -> None:
        for _ in range(times):
            turn, started = len(self._expected), time.perf_counter()
            self._expected.append(answer_to(self._number * 1000 + turn))
            body = {"assistant_id": "agent", "stream_mode": ["messages-tuple", "values"]}
            body["input"] = {"messages": [{"role": "user", "content": f"{kind} {self._number} * 1000 + {turn}"}]}
            try:
                self._thread = self._thread or json.loads(self.request("POST", "/threads", {}))["thread_id"]
                stream = self.request("POST", f"/threads/{self._thread}/runs/stream", body)
                if streamed_text(stream) != self._expected[-1]:
                    self.errors.append(f"wrong stream, ending {stream[-200:]!r}")
            except (OSError, HTTPException) as error:
                self.errors.append(repr(error))
            self.seconds.append(time.perf_counter() - started)

    def lost(self) -> int:
        """Answers that the stored thread does not hold in their place."""
        stored = []
        with suppress(OSError, HTTPException, KeyError):
            stored = json.loads(self.request("GET", f"/threads/{self._thread}/state"))["values"]["messages"]
        answers = [message["content"] for message in stored[3::4]]
        return len(self._expected) - sum(a == b for a, b in zip(answers, self._expected, strict=False))


def streamed_text(stream: bytes) -> str:
    found = re.findall(rb"^event: messages\r?\n(?:id: .*\n)?data: (.*)", stream, re.MULTILINE)
    pieces = (json.loads(data)[0] for data in found)
    return "".join(piece["content"] for piece in pieces if piece["type"] == "AIMessageChunk")


def command_of(subject: str, folder: Path, port: int, threads: int) -> list[str]:
    if subject == "pawl":
        return [PAWL, "serve", "--port", str(port), "--max-runs", str(threads)]
    graphs = {"agent": f"{Path(__file__).with_name('rival.py')}:agent"}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    options = ["--port", str(port), "--n-jobs-per-worker", str(threads), "--server-log-level", "ERROR"]
    # Without its detector of blocking calls, which would only slow it.
    return [sys.executable, "-m", "langgraph_cli", "dev", "--no-reload", "--no-browser", "--allow-blocking", *options]


@contextmanager
def serving(subject: str, threads: int) -> Iterator[tuple[int, psutil.Process]]:
    ours, theirs = multiprocessing.Pipe()
    scripted = multiprocessing.Process(target=model, args=(theirs, threads), daemon=True)
    scripted.start()
    with tempfile.TemporaryDirectory() as name:
        port, folder = free_port(), Path(name, "work")
        folder.mkdir()
        environment = {"PATH": os.environ["PATH"], "HOME": name, "PAWL_HOME": f"{name}/home", "PAWL_TOKEN": TOKEN}
        environment |= {"PAWL_MODEL": "scripted", "PAWL_BASE_URL": ours.recv(), "LOG_LEVEL": "ERROR"}
        environment |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
        command = command_of(subject, folder, port, threads)
        with (log := Path(name, "log")).open("w") as output:
            server = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)

        def is_up() -> bool:
            assert server.poll() is None, f"{subject} did not start: {log.read_text()}"
            with suppress(OSError, HTTPException):
                return bool(Client(port, 0).request("GET", "/ok"))
            return False

        try:
            wait_until(is_up, PATIENCE_SECONDS)
            yield port, server
        finally:
            for process in (*server.children(recursive=True), server, scripted):
                process.kill()
            server.wait()


def measure(subject: str, threads: int, runs: int) -> dict[str, Any]:
    with serving(subject, threads) as (port, server), ThreadPoolExecutor(threads) as pool:
        clients, peak = [Client(port, number) for number in range(1, threads + 1)], 0

        def wave(kind: str, times: int) -> tuple[float, float]:
            nonlocal peak
            family = [server, *server.children(recursive=True)]
            started, cpu = time.perf_counter(), sum(sum(each.cpu_times()[:2]) for each in family)
            work = [pool.submit(client.run, kind, times) for client in clients]
            while wait(work, timeout=0.1).not_done:
                peak = max(peak, sum(each.memory_info().rss for each in family))
            for each in work:
                each.result()
            return time.perf_counter() - started, sum(sum(each.cpu_times()[:2]) for each in family) - cpu

        # Not timed: it warms the server, and can only pass with every run live at the same moment.
        wave("together", 1)
        seconds, cpu = wave("timed", runs)
        errors = [error for client in clients for error in client.errors]
        return {
            "runs_per_second": round(threads * runs / seconds, 1),
            "cpu_seconds_per_run": round(cpu / threads / runs, 4),
            "median_seconds": round(statistics.median(each for client in clients for each in client.seconds[1:]), 1),
            "peak_mb": round(peak / 1e6),
            "errors": len(errors),
            "lost": sum(pool.map(Client.lost, clients)),
            **({"first_error": errors[0]} if errors else {}),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3, help="timed runs on each thread")
    parser.add_argument("--only", choices=["pawl", "langgraph-dev"])
    options, found = parser.parse_args(), {}
    for subject in [options.only] if options.only else ["pawl", "langgraph-dev"]:
        found[subject] = measure(subject, options.threads, options.runs)
        print(subject, json.dumps(found[subject]), flush=True)
    if not options.only:
        ours, theirs = found.values()
        print(f"{ours['runs_per_second'] / theirs['runs_per_second']:.1f} times the runs per second,", end=" ")
        print(f"{ours['cpu_seconds_per_run'] / theirs['cpu_seconds_per_run']:.2f} of the CPU per run")
    return any(each["errors"] or each["lost"] for each in found.values())


if __name__ == "__main__":
    sys.exit(main())
