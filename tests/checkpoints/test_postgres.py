"""`pawl.create_agent` on LangGraph's Postgres savers, against a real server."""

import asyncio
import glob
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from uuid import uuid4

import psycopg
import pytest
from command import wait_until
from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver, AsyncShallowPostgresSaver
from payments import GO, Script, answer, asked, payer, to
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

import pawl

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*Shallow:DeprecationWarning")]
POOLED = {"min_size": 1, "max_size": 2, "kwargs": {"autocommit": True, "row_factory": dict_row}, "open": False}
HOLDER = """
import sys, time, pawl
from langgraph.checkpoint.postgres import PostgresSaver
from payments import GO, Script, to

def pay(to: str) -> str:
    "Send money."
    print("paying", flush=True)
    time.sleep(120)

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    pawl.create_agent(Script(to("li")), [pay], checkpointer=saver).invoke(GO, {"configurable": {"thread_id": "t"}})
"""


@pytest.fixture(scope="module")
def server():
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=os.path.dirname(shutil.which("initdb") or ""))
    if not programs and not os.environ.get("CI"):
        pytest.skip("Postgres is not installed")
    folder, owner = tempfile.mkdtemp(), {"user": "postgres"} if os.getuid() == 0 else {}
    with open(f"{folder}/password", "w") as file:
        file.write("secret")
    if owner:
        shutil.chown(folder, "postgres")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    how = {"cwd": folder, "stdout": subprocess.DEVNULL, **owner}
    login = ["-U", "pawl", "-A", "scram-sha-256", "--pwfile", "password"]
    subprocess.run([f"{programs}/initdb", "-D", "data", "-N", "-E", "UTF8", "--locale", "C", *login], check=True, **how)
    with subprocess.Popen(
        [f"{programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"], **how
    ) as process:
        try:
            wait_until(lambda: subprocess.call([f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", port]) == 0)
            yield f"postgresql://pawl:secret@127.0.0.1:{port}"
        finally:
            process.send_signal(2)
    shutil.rmtree(folder)


@pytest.fixture
def url(server):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := f'd{uuid4().hex}')}")
    return f"{server}/{name}"


@pytest.fixture
def saver(url):
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield saver


def thread(name="t"):
    return {"configurable": {"thread_id": name}}


def test_another_process_is_kept_off_until_the_holder_dies(url, saver):
    pay, paid = payer()
    agent = pawl.create_agent(Script(to("li")), [pay], checkpointer=saver)
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(sys.modules["payments"].__file__)}
    with subprocess.Popen([sys.executable, "-c", HOLDER, url], stdout=subprocess.PIPE, env=environment) as holder:
        try:
            assert holder.stdout.readline() == b"paying\n"
            with pytest.raises(pawl.ThreadBusy):
                agent.invoke(None, thread())
        finally:
            holder.kill()
    wait_until(lambda: not saver.conn.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'").fetchone())
    state = agent.invoke(None, thread())
    assert (asked(state), paid) == ([("uncertain", "pay", "li")], [])
    agent.invoke(answer(state, "approve"), thread())
    assert (paid, {each.config["configurable"]["checkpoint_ns"] for each in saver.list(None)}) == (["li"], {""})


@pytest.mark.parametrize("pipeline", [False, True])
def test_savers_opened_for_each_request_share_the_lock(url, saver, pipeline):
    started, done = Event(), Event()

    def pay(to: str) -> str:
        """Send money."""
        started.set()
        return str(done.wait(60))

    def request():
        with PostgresSaver.from_conn_string(url, pipeline=pipeline) as own:
            return pawl.create_agent(Script(to("li")), [pay], checkpointer=own).invoke(GO, thread())

    with ThreadPoolExecutor() as pool:
        first = pool.submit(request)
        try:
            wait_until(lambda: started.is_set() or first.done())
            with pytest.raises(pawl.ThreadBusy):
                request()
        finally:
            done.set()
    assert (len(first.result()["messages"]), len(request()["messages"])) == (4, 8)


def test_many_runs_share_a_small_pool(url, saver):
    pay, paid = payer()
    with ConnectionPool(url, **POOLED) as pool, ThreadPoolExecutor(8) as threads:
        agent = pawl.create_agent(Script(to("li")), [pay], checkpointer=PostgresSaver(pool))
        [*threads.map(lambda name: agent.invoke(GO, thread(name)), "abcdefgh")]

    async def many():
        async with AsyncConnectionPool(url, **POOLED) as pool:
            agent = pawl.create_agent(Script(to("li")), [pay], checkpointer=AsyncPostgresSaver(pool))
            await asyncio.to_thread(agent.invoke, GO, thread("blocking"))
            return await asyncio.gather(*(agent.ainvoke(GO, thread(n)) for n in "abcdefgh"), return_exceptions=True)

    assert ([len(state["messages"]) for state in asyncio.run(many())], len(paid)) == ([8] * 8, 17)


def test_a_shallow_saver_keeps_the_whole_history(url):
    pay, paid = payer()

    def agent(saver):
        return pawl.create_agent(Script(to("li")), [pay], checkpointer=saver, interrupt_on={"pay": True})

    async def once_more():
        async with AsyncShallowPostgresSaver.from_conn_string(url) as saver:
            return await agent(saver).ainvoke(answer(await agent(saver).ainvoke(GO, thread()), "approve"), thread())

    with ShallowPostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        for _ in range(2):
            agent(saver).invoke(answer(agent(saver).invoke(GO, thread()), "approve"), thread())
    assert (len(asyncio.run(once_more())["messages"]), len(paid)) == (12, 3)


def test_the_savers_own_pruning_is_safe_and_deleting_rows_is_noticed(saver):
    agent = pawl.create_agent(Script("hi"), checkpointer=saver)
    for turn in range(1, 4):
        assert len(agent.invoke(GO, thread())["messages"]) == 2 * turn
        saver.prune(["t"])
    saver.conn.execute("DELETE FROM checkpoints WHERE (metadata ->> 'step')::int < 3")
    with pytest.raises(pawl.StorageError, match="is broken"):
        agent.invoke(GO, thread())
