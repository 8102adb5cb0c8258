"""Measures two workers on loopback: `.ci/cluster python benchmarks/cluster.py`. It takes a few minutes."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import psycopg
import redis

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from command import wait_until
from workers import Cluster, User, task

RUNS, CLIENTS, ROUNDS, IDLE_SECONDS = 100, 16, 10, 15
_STATEMENTS = """
    SELECT sum(calls), sum(wal_bytes), sum(total_exec_time) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat%'
"""


def stream(user: User, *wanted: Any) -> None:
    """One run in a new thread, read to its end."""
    fields = {"assistant_id": "agent", "stream_mode": ["custom"], **task(*wanted)}
    events = user.post(f"/threads/{user.new_thread()}/runs/stream", json=fields).raise_for_status().text
    assert '"Done."' in events and '"status":"success"' in events.replace(" ", ""), events


def sums(count: int) -> list[Any]:
    return [["calculate", {"expression": f"{n} + 1"}] for n in range(count)]


class Meter:
    def __init__(self, cluster: Cluster) -> None:
        self.workers = [psutil.Process(process.pid) for process in cluster.processes]
        self.postgres = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
        self.postgres.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
        self.redis = redis.Redis.from_url(os.environ["REDIS_URL"])

    def _read(self) -> dict[str, float]:
        statements, wal, milliseconds = map(float, self.postgres.execute(_STATEMENTS).fetchone())
        return {
            "seconds": time.monotonic(),
            "worker CPU ms": 1000 * sum(sum(each.cpu_times()[:2]) for each in self.workers),
            "statements": statements,
            "in Postgres ms": milliseconds,
            "WAL KB": wal / 1000,
            "Redis commands": self.redis.info()["total_commands_processed"],
        }

    @contextmanager
    def cost(self, times: int) -> Iterator[dict[str, float]]:
        """Yields what the block cost, each time. It is filled in when the block ends."""
        before, spent = self._read(), {}
        yield spent
        spent |= {name: (value - before[name]) / times for name, value in self._read().items()}


def show(what: str, cost: dict[str, float]) -> None:
    print(f"{what}: " + ", ".join(f"{value:.3g} {name}" for name, value in cost.items()), flush=True)


def main(cluster: Cluster) -> None:
    users, meter = [cluster.user("al", worker) for worker in (0, 1)], Meter(cluster)
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda n: stream(users[n % 2], *sums(1)), range(CLIENTS)))
        with meter.cost(RUNS) as run:
            list(pool.map(lambda n: stream(users[n % 2], *sums(1)), range(RUNS)))
    show(f"{1 / run['seconds']:.1f} runs a second at load average {os.getloadavg()[0]:.1f}. A run", run)
    connections = meter.postgres.execute("SELECT count(*) - 1 FROM pg_stat_activity WHERE datname IS NOT NULL")
    megabytes = [each.memory_info().rss // 10**6 for each in meter.workers]
    print(f"Connections: {connections.fetchone()[0]}. Memory: {megabytes} MB")

    for what, calls in (
        ("read-only", sums(ROUNDS + 1)),
        ("with a side effect", [["tip", {"to": str(n)}] for n in range(ROUNDS + 1)]),
    ):
        with meter.cost(ROUNDS) as short:
            stream(users[0], calls[0])
        with meter.cost(ROUNDS) as long:
            stream(users[0], *calls)
        show(f"A further round, {what}", {name: long[name] - short[name] for name in long})
    with meter.cost(IDLE_SECONDS * len(meter.workers)) as idle:
        time.sleep(IDLE_SECONDS)
    show("An idle worker, each second", {name: idle[name] for name in ("statements", "Redis commands")})

    thread = users[0].new_thread()
    (cluster.folder / "hold-last").touch()
    users[0].start(thread, task(["tip", {"to": "last"}]))
    left, killed = cluster.kill(wait_until(lambda: cluster.payers("last"))[0]), time.monotonic()
    assert users[left].settled(thread)["interrupts"] and len(cluster.payers("last")) == 1
    print(f"From SIGKILL in mid-tool to the other worker's question: {time.monotonic() - killed:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as started:
        main(started)
