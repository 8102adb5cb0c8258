"""Full disks, damaged and old databases, and data that is hard to store."""

import copy
import ctypes
import os
import pickle
import random
import shutil
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

import bank
import ormsgpack
import pytest
from bank import THREAD, Teller, decide, logged, user, waiting
from click.testing import CliRunner
from command import results_sent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from paths import ROOT
from scripted import call, calls, say
from warm import Process, command, pawl_json, start

import pawl as package
from pawl import SqliteCheckpointer, StorageError
from pawl.cli.main import pawl as entry

pytestmark = pytest.mark.usefixtures("workspace")
RUN = ("run", "pay", "-t", "t", "--tools", bank.__file__, "--yes")
FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("*.db"))


@pytest.fixture
def database():
    return Path(os.environ["PAWL_HOME"], "threads.db")


def execute(database, query, *parameters):
    """Also moves the write-ahead log into the file, if this is the only connection."""
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(query, parameters).fetchall()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda file: file.name)
@pytest.mark.slow
def test_a_database_of_any_released_format_opens_and_resumes(provider, workspace, database, fixture):
    shutil.copy(fixture, database)
    shutil.copy(bank.__file__, workspace)
    moved = "UPDATE threads SET workspace = ?1, options = replace(options, '/workspace', ?1) WHERE workspace NOT NULL"
    execute(database, moved, str(workspace))
    provider.add(*[say("Done.")] * 4)

    assert [step["content"] for step in pawl_json("show", "finished")["steps"]] == ["付 1 元", "", "paid 1", "Paid 1."]
    fork = pawl_json("fork", "finished", "--at", 2)["thread_id"]
    pawl_json("reject", pawl_json("resume", fork, code=3)["pending"][0]["id"])
    assert results_sent(provider) == ["paid 1"]

    pawl_json("approve", pawl_json("show", "paused")["pending"][0]["id"])
    assert results_sent(provider) == ["42", "paid 42"]

    (request,) = pawl_json("resume", "uncertain", code=3)["pending"]
    pawl_json("reject", request["id"])
    assert (request["kind"], "unknown" in results_sent(provider)[0]) == ("uncertain", True)

    teller = Teller("pawl sync", interrupt_on={"pay": True})
    teller(decide({"__interrupt__": teller.agent(teller.saver()).get_state(THREAD).interrupts}, "approve"))
    assert (results_sent(provider), logged()) == (["paid 3"], ["42", "3"])


def test_messages_load_as_they_were_stored(database):
    calls = [{"name": "pay", "args": {"amount": 2**70}, "id": "a"}]
    stored = [
        HumanMessage([{"type": "text", "text": "付"}], name="ann", id="1"),
        AIMessage("", tool_calls=calls, usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}),
        ToolMessage("paid", tool_call_id="a", artifact={"at": date(2030, 1, 2)}, status="error"),
        AIMessage("Done.", field_of_our_own=1),
    ]
    with SqliteCheckpointer(database) as saver:
        loaded = saver.serde.loads_typed(saver.serde.dumps_typed(stored))
    assert loaded == stored == [copy.deepcopy(message) for message in loaded]
    assert [message.model_dump() for message in loaded] == [message.model_dump() for message in stored]


def test_a_long_outcome_is_taken_up_whole_by_a_fork(provider):
    def report() -> str:
        """Write a report."""
        return "All is well. " * 150

    provider.add(call("report"), say("Done."), say("Done again."))
    with package.Agent(tools=[report], yes=True) as agent:
        agent.run("report", "t")
        (request,) = agent.resume(agent.fork("t", at=2)).pending
        assert agent.reject(request.id).answer == "Done again."
    assert results_sent(provider) == [report()]


def test_the_current_format_has_a_fixture(database):
    SqliteCheckpointer(database).close()
    ((version,),) = execute(database, "PRAGMA user_version")
    assert f"threads-v{version}.db" in [fixture.name for fixture in FIXTURES], "run fixtures/write_database.py"


@pytest.mark.slow
def test_wherever_the_disk_fills_up_the_cause_is_named_and_nothing_is_repeated(provider, database, monkeypatch):
    provider.add(*[lambda body: say("Done.") if results_sent(provider) else call("pay", amount=size)] * 200)
    stops = Counter()
    for size in range(20_000, 1_000_000, 16_000):
        monkeypatch.setenv("PAWL_HOME", str(database.with_name(str(size))))
        cramped = Process(bank.within_disk_space, size, command, *RUN, "--json").wait()
        if cramped.code == 0:
            break
        assert "disk" in cramped.json(1)["error"]
        ran, resumed = logged().count(str(size)), start("resume", "t").wait()
        stops[ran, resumed.code] += 1
        if resumed.code == 3:
            pawl_json("reject", resumed.json(3)["pending"][0]["id"])
        # With exit code 2 the task had not been accepted.
        assert logged().count(str(size)) == (resumed.code != 2) or (resumed.code, ran) == (3, 0)
    assert cramped.code == 0
    assert stops.keys() >= {(0, 2), (0, 0), (1, 0)}


@pytest.mark.parametrize("way", ["pawl sync", "pawl async"])
@pytest.mark.parametrize("record", ["claim", "outcome"])
def test_no_effect_runs_without_its_claim_or_again_without_its_outcome(provider, database, way, record):
    provider.add(call("pay", amount=1), say("Done."))
    teller = Teller(way)
    teller.saver().close()
    refusal = f"WHEN new.key LIKE '{record}/%' BEGIN SELECT raise(FAIL, 'no room'); END"
    execute(database, f"CREATE TRIGGER refuse BEFORE INSERT ON ledger {refusal}")
    with pytest.raises(StorageError, match="no room"):
        teller(user("pay"))
    assert logged() == ([] if record == "claim" else ["1"])
    execute(database, "DROP TRIGGER refuse")
    assert (waiting(teller(None)), logged()) == ([] if record == "claim" else [("uncertain", 1)], ["1"])


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_database_is_named_and_nothing_runs(pawl, provider, database, what):
    provider.add(call("pay", amount=1), say("Done."))
    (request,) = pawl_json(*RUN[:-1], code=3)["pending"]
    execute(database, "SELECT * FROM threads")
    target = database if what == "file" else database.parent
    target.chmod(0o500)
    prctl = os.geteuid() == 0 and sys.platform == "linux" and ctypes.CDLL(None).prctl
    # Root writes anywhere, unless the child gives that up: PR_CAPBSET_DROP, CAP_DAC_OVERRIDE.
    process = pawl.start("approve", request["id"], preexec_fn=lambda: prctl and prctl(24, 1, 0, 0, 0))
    said = process.communicate()[1]
    assert (process.returncode, "read-only" in said, "Traceback" in said, logged()) == (1, True, False, []), said
    target.chmod(0o700)
    assert pawl_json("approve", request["id"])["answer"] == "Done."


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_text("not a database " * 100), "damaged"),
        (lambda file: os.truncate(file, 6000), "damaged"),
        (lambda file: execute(file, "UPDATE checkpoints SET checkpoint = x'c1'"), "damaged"),
        (lambda file: execute(file, "UPDATE threads SET options = '{'"), "damaged"),
        (lambda file: execute(file, "PRAGMA user_version = 999"), "newer Pawl"),
    ],
    ids=["other file", "cut short", "bad checkpoint", "bad index", "newer"],
)
@pytest.mark.slow
def test_an_unusable_database_is_named_and_left_alone(provider, database, spoil, cause):
    provider.add(call("pay", amount=1))
    (request,) = pawl_json(*RUN[:-1], code=3)["pending"]
    execute(database, "SELECT * FROM threads")
    spoil(database)
    before = database.read_bytes()
    for arguments in (["show", "t"], ["approve", request["id"]]):
        error = pawl_json(*arguments, code=1)["error"]
        assert (cause in error, str(database) in error) == (True, True), error
    assert (database.read_bytes(), logged()) == (before, [])


def test_random_damage_never_ends_in_a_traceback(tmp_path):
    whole, chance, errors = FIXTURES[-1].read_bytes(), random.Random(1), 0
    for number in range(150):
        damaged = bytearray(whole)
        for at in chance.sample(range(100, len(whole)), 20):
            damaged[at] = chance.randrange(256)
        (home := tmp_path / str(number)).mkdir()
        (home / "threads.db").write_bytes(damaged)
        for arguments in (["threads"], ["show", "paused"], ["trace", "paused"], ["export", "finished"]):
            error = CliRunner().invoke(entry, arguments, env={"PAWL_HOME": str(home)}).exception
            if error and not isinstance(error, package.PawlError):
                raise error
            errors += bool(error)
    assert errors


def crafted_values(marker):
    class Touch:
        def __reduce__(self):
            return os.mkdir, (marker,)

    for code, argument in enumerate([marker, [marker], {"path": marker}, marker, {"path": marker}, {"path": marker}]):
        yield "msgpack", ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb(["os", "mkdir", argument, "__call__"])))
    yield "pickle", pickle.dumps(Touch())
    yield "json", f'{{"lc": 2, "type": "constructor", "id": ["os", "mkdir"], "args": ["{marker}"]}}'.encode()


def test_loading_a_checkpoint_runs_no_code(provider, database, workspace):
    provider.add(say("Hello."))
    Teller("pawl sync")(user("hi"))
    marker = workspace / "ran"
    for kind, value in crafted_values(str(marker)):
        execute(database, "UPDATE checkpoints SET type = ?, checkpoint = ?", kind, value)
        with pytest.raises(StorageError, match="damaged"):
            Teller("pawl sync")(None)
        assert "damaged" in pawl_json("show", "t", code=1)["error"]
        assert not marker.exists()
    # The same bytes do run under the stock serializer, so they are a fair test.
    Teller("sqlite sync").saver().serde.loads_typed(next(crafted_values(str(marker))))
    assert marker.exists()


@pytest.mark.slow
def test_a_result_of_50_mb_is_kept_whole(provider):
    provider.add(call("statement", text="0123456789", times=5_000_000), call("pay", amount=1), say("Done."))
    (request,) = pawl_json(*RUN[:-1], "--allow", "statement", code=3)["pending"]
    assert pawl_json("approve", request["id"])["answer"] == "Done."
    assert "0123456789" * 5_000_000 in pawl_json("export", "t")["steps"][2]["content"]


@pytest.mark.slow
def test_odd_values_survive_a_pause_and_a_fork(provider, workspace):
    huge, odd = 10**30, '{"text": "a\\ud83d\\u0000b", "\\udc00": 1}'
    provider.add(calls(("pay", {"amount": huge}), ("statement", odd)), say("Done\0."), say("Again."))
    (folder := workspace / os.fsdecode(b"\xff" if sys.platform == "linux" else b"x")).mkdir()
    payment, statement = pawl_json("run", "pay\udcff\0", *RUN[2:-1], code=3, cwd=folder)["pending"]
    assert payment["args"] == {"amount": huge}
    pawl_json("approve", payment["id"], "--edit", f'{{"amount": {-huge}}}', code=3)
    assert pawl_json("approve", statement["id"])["answer"] == "Done\0."
    paid, stated = results_sent(provider)
    assert (f"paid {-huge}" in paid, stated[-4:]) == (True, "\0b\ufffd\0")
    pawl_json("run", "again", "-t", pawl_json("fork", "t", "--at", 2)["thread_id"])
    assert str(huge) in Process(command, "export", "t").ended().stdout
    assert (pawl_json("show", "t")["workspace"], logged()) == (str(folder), [str(-huge), "statement"])
    for arguments in (["show", "\udcff"], ["approve", "\udcff"], ["run", "hi", "-t", "\udcff"]):
        assert pawl_json(*arguments, code=2)["error"]


def test_a_call_is_known_again_though_storing_changed_its_arguments(database):
    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    asking = AIMessage("", tool_calls=[{"id": "1", "name": "statement", "args": {"text": "\ud83d", "more": (1, 2)}}])
    model = Model(responses=[asking, AIMessage("Done."), AIMessage("Done.")])
    agent = package.create_agent(model, bank.TOOLS, checkpointer=SqliteCheckpointer(database))
    agent.invoke(user("order it"), THREAD)
    (before_the_call,) = (past for past in agent.get_state_history(THREAD) if past.next == ("tools",))
    assert (agent.invoke(None, before_the_call.config)["messages"][-1].content, logged()) == ("Done.", ["statement"])


def test_a_history_that_is_read_in_part_holds_nothing_up(provider):
    provider.add(say("Hello."), say("Again."))
    teller = Teller("pawl async")
    agent = teller.agent(saver := teller.saver())
    agent.invoke(user("hi"), THREAD)
    next(unfinished := saver.list(THREAD))
    agent.update_state(THREAD, user("more"))
    assert (len(pawl_json("show", "t")["steps"]), len([*unfinished])) == (3, 2)


def test_after_an_exit_the_file_alone_holds_the_thread(pawl, provider, database, tmp_path):
    provider.add(call("pay", amount=1))
    # As a server does, this connection keeps SQLite from tidying up by itself.
    with SqliteCheckpointer(database):
        pawl(*RUN[:-1], code=3)
        shutil.copy(database, tmp_path)
    assert pawl.json("show", "t", env={"PAWL_HOME": str(tmp_path)})["status"] == "waiting"


@pytest.mark.parametrize(("table", "column"), [("ledger", "value"), ("writes", "value"), ("checkpoints", "checkpoint")])
def test_a_changed_byte_is_reported_and_never_acted_on(provider, database, table, column):
    provider.add(call("pay", amount=1), say("Done."))
    (request,) = pawl_json(*RUN[:-1], code=3)["pending"]
    for row, value in execute(database, f"SELECT rowid, {column} FROM {table}"):
        changed = value.replace(b"amount", b"amoant").replace(b"versions_seen", b"versions_seem")
        execute(database, f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changed, row)
    assert ("damaged" in pawl_json("approve", request["id"], code=1)["error"], logged()) == (True, [])


def test_langgraphs_own_serializer_reads_what_is_stored(database):
    with SqliteCheckpointer(database) as saver:
        assert JsonPlusSerializer().loads_typed(saver.serde.dumps_typed([HumanMessage("hi")])) == [HumanMessage("hi")]
