"""Tools that keep a log in the current folder, and an agent over them. `trouble` says how a first try goes wrong."""

import asyncio
import os
import resource
import signal
import sqlite3
import time
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

import pawl

THREAD = {"configurable": {"thread_id": "t"}}


def logged(column=0):
    log = Path("bank.log")
    return [line.split()[column] for line in log.read_text().splitlines()] if log.exists() else []


def _enter(what):
    """True the first time."""
    is_first = str(what) not in logged()
    with open("bank.log", "a") as log:
        log.write(f"{what} {pawl.call_key()}\n")
    return is_first


def _meet(trouble):
    if trouble == "fork" and os.fork() == 0:
        _meet("wait")
        os._exit(0)
    if trouble in ("die", "fork"):
        os.kill(os.getpid(), signal.SIGKILL)
    if trouble == "offline":
        raise ConnectionError("the bank is offline")
    if trouble == "silence":
        raise TimeoutError("the bank did not answer")
    go, deadline = Path("go").resolve(), time.monotonic() + 120
    while trouble == "wait" and not go.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def pay(amount: int, trouble: str = "") -> str:
    """Send money."""
    if _enter(amount):
        _meet(trouble)
    return f"paid {amount}"


async def wire(amount: int) -> str:
    """Send money, slowly."""
    if _enter(amount):
        await asyncio.sleep(120)
    return f"wired {amount}"


@pawl.read_only
def balance(trouble: str = "") -> str:
    """The balance."""
    if _enter("balance"):
        _meet(trouble)
    return "100"


@pawl.safe_to_repeat
def freeze(trouble: str = "") -> str:
    """Freeze the account."""
    if _enter("freeze"):
        _meet(trouble)
    return "frozen"


def statement(text: str, times: int = 1) -> str:
    """Order a statement."""
    _enter("statement")
    return f"{text * times}\ud83d\0"


TOOLS = [pay, wire, balance, freeze, statement]


def user(text):
    return {"messages": [("user", text)]}


def decide(state, *decisions):
    listed = [{"type": each} if isinstance(each, str) else each for each in decisions]
    return Command(resume={state["__interrupt__"][0].id: {"decisions": listed}})


def waiting(state):
    requests = [request for pause in state.get("__interrupt__", ()) for request in pause.value["action_requests"]]
    return [(request.get("kind", "approval"), request["args"].get("amount")) for request in requests]


class Teller:
    """`pawl.create_agent` in one of the ways to use it, such as "pawl async": a saver, and how it is called."""

    ON_DISK = ("pawl sync", "pawl async", "sqlite sync", "sqlite async")
    WAYS = (*ON_DISK, "memory sync", "memory async")

    def __init__(self, way, **options):
        self.kind, self.is_async = way.split()[0], way.endswith("async")
        self.options, self.memory = options, InMemorySaver()
        self.file = Path(os.environ["PAWL_HOME"], "threads.db")

    def agent(self, saver):
        model = pawl.ChatModel(model="scripted", base_url=os.environ["PAWL_BASE_URL"], api_key="none")
        return pawl.create_agent(model, TOOLS, checkpointer=saver, **self.options)

    def __call__(self, input, config=THREAD):
        if self.is_async:
            return asyncio.run(self._ainvoke(input, config))
        return self.agent(self.saver()).invoke(input, config)

    def saver(self):
        if self.kind == "sqlite":
            return SqliteSaver(sqlite3.connect(self.file, check_same_thread=False))
        return self.memory if self.kind == "memory" else pawl.SqliteCheckpointer(self.file)

    async def _ainvoke(self, input, config):
        if self.kind != "sqlite":
            return await self.agent(self.saver()).ainvoke(input, config)
        async with AsyncSqliteSaver.from_conn_string(str(self.file)) as saver:
            return await self.agent(saver).ainvoke(input, config)

    def apart(self, input):
        """The same call, in a process of its own."""
        from warm import Process

        return Process(_ignoring_result, self.kind, self.is_async, self.options, input)


def _ignoring_result(kind, is_async, options, input):
    Teller(f"{kind} {'async' if is_async else 'sync'}", **options)(input)


def raw_files(folder):
    return "".join(file.read_bytes().decode("latin-1") for file in folder.rglob("*") if file.is_file())


def within_disk_space(size, function, *arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    return function(*arguments)
