"""Real workers on the Postgres and Redis that the environment names, and a model that does as it is told.

A task is a JSON list of calls, each `[tool, arguments]`. The model makes them in turn, then answers with the results.
"""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import httpx
from command import Command, wait_until
from scripted import Provider, calls, say

NOWHERE = "http://127.0.0.1:9"
# One name begins like the other, as a careless prefix match would not notice.
TOKENS = {"al": "token-of-al-0123456789", "alice": "token-of-alice-0123456789"}
TOOLS = '''
import os
import time
from pathlib import Path

from langchain_core.tools import tool

HERE = Path(__file__).parent


@tool
def pay(to: str, amount: int = 1) -> str:
    """Pay someone."""
    with (HERE / f"paid-{to}").open("a") as book:
        print(os.getpid(), file=book)
    while (HERE / f"hold-{to}").exists():
        time.sleep(0.05)
    return f"paid by {os.getpid()}"


@tool
def tip(to: str) -> str:
    """Tip someone, which a rule allows."""
    return pay.func(to)


@tool
def where() -> str:
    """Name this process."""
    return str(os.getpid())


where.metadata = {"read_only": True}
'''


def obey(body):
    messages = body["messages"]
    start = max(at for at, each in enumerate(messages) if each["role"] == "user" and each["content"].startswith("["))
    wanted = json.loads(messages[start]["content"])
    results = [each["content"] for each in messages[start:] if each["role"] == "tool"]
    return calls(wanted[len(results)]) if len(results) < len(wanted) else say("\n".join(["Done.", *results]))


def task(*wanted):
    return {"input": {"messages": [{"role": "user", "content": json.dumps(wanted, ensure_ascii=False)}]}}


def answer(pause, kind="approve", **more):
    return {"command": {"resume": {pause["id"]: {"decisions": [{"type": kind, **more}]}}}}


class Cluster:
    def __init__(self, folder, *options, count=2, **environment):
        self.folder, self.options, self.processes, self.urls = Path(folder), options, [None] * count, [""] * count
        self.provider, self._stack = Provider(respond=obey), ExitStack()
        (self.folder / "bank.py").write_text(TOOLS)
        own = {name: value for name, value in os.environ.items() if not name.startswith(("PAWL_", "OTEL_", "LANG"))}
        self._environment = own | {f"PAWL_{name}_URL": NOWHERE for name in ("SEARCH", "WEATHER", "GEOCODING")}
        self._environment |= {"PAWL_BASE_URL": self.provider.url, "PAWL_MODEL": "scripted", **environment}
        self._environment["PAWL_USERS"] = ",".join(map(":".join, TOKENS.items()))

    def __enter__(self):
        with self._stack:
            self._stack.enter_context(self.provider)
            self.revive()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *failure):
        self._stack.__exit__(*failure)

    def revive(self):
        """Start every worker that is not running, all at once, each with a data folder of its own."""
        absent = [at for at, process in enumerate(self.processes) if not process or process.poll() is not None]
        for at in absent:
            home = str(self.folder / f"home-{at}")
            environment = {**self._environment, "PAWL_HOME": home, "XDG_CONFIG_HOME": home}
            arguments = ("worker", "--port", 0, "--tools", "bank.py", "--allow", "tip", *self.options)
            with (self.folder / f"{at}.log").open("a") as log:
                process = self.processes[at] = Command(self.folder).start(*arguments, env=environment, stderr=log)
            self._stack.enter_context(process)
            self._stack.callback(process.kill)
        for at in absent:
            self.urls[at] = self.processes[at].stdout.readline().strip()
            assert self.urls[at], (self.folder / f"{at}.log").read_text()

    def kill(self, pid):
        """Returns the number of a worker that is left."""
        [victim] = [process for process in self.processes if process.pid == pid]
        victim.kill()
        victim.wait()
        return self.other_than(pid)

    def other_than(self, pid):
        return next(at for at, process in enumerate(self.processes) if process.pid != pid)

    def user(self, name, worker=0):
        headers = {"Authorization": f"Bearer {TOKENS[name]}"}
        return self._stack.enter_context(User(base_url=self.urls[worker], headers=headers, timeout=240))

    def payers(self, to):
        """The process of each start of a payment."""
        book = self.folder / f"paid-{to}"
        return [*map(int, book.read_text().split())] if book.exists() else []


class User(httpx.Client):
    def new_thread(self, **metadata):
        return self.post("/threads", json={"metadata": metadata}).raise_for_status().json()["thread_id"]

    def start(self, thread, fields):
        return self.post(f"/threads/{thread}/runs", json={"assistant_id": "agent", **fields})

    def run(self, thread, fields):
        self.start(thread, fields).raise_for_status()
        return self.settled(thread)

    def do(self, *wanted):
        """The answer to a task in a new thread."""
        return self.run(self.new_thread(), task(*wanted))["values"]["messages"][-1]["content"]

    def status(self, thread):
        return self.get(f"/threads/{thread}").json()["status"]

    def settled(self, thread):
        wait_until(lambda: self.status(thread) != "busy", 240)
        return self.get(f"/threads/{thread}/state").raise_for_status().json()

    def keep(self, shelf, key, **value):
        return self.put("/store/items", json={"namespace": [shelf], "key": key, "value": value})

    def kept(self, *prefix):
        found = self.post("/store/items/search", json={"namespace_prefix": prefix}).raise_for_status().json()
        return [item["value"] for item in found["items"]]
