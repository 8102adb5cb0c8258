"""`pawl prune` and `pawl backup`."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import bank
import pytest
from command import wait_until
from delegation import delegate
from scripted import call, say
from warm import Process, command, pawl_json, start

from pawl import SqliteCheckpointer
from pawl.agent.threads.prune import prune_threads
from pawl.checkpoints.runs import RunRecord, RunStore

BANK = ("--tools", bank.__file__)
DAY = 24 * 60 * 60


@pytest.fixture
def home(workspace):
    return Path(os.environ["PAWL_HOME"])


def sql(file, query):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(query).fetchall()


def test_prune_spares_what_is_waiting_live_or_uncertain_and_erases_the_rest(provider, home):
    def killed(name, amount):
        provider.add(call("pay", amount=amount, trouble="die"))
        assert start("run", "pay", "-t", name, *BANK, "--yes").wait().code == -signal.SIGKILL

    provider.add(call("write_file", path="a.txt", content="PRIVATE"), say("PRIVATE"))
    done = pawl_json("run", "PRIVATE", "-t", "done", "--yes")["thread_id"]
    with closing(RunStore(home)) as run_store:
        run_store.add(RunRecord(done, [], {"note": "PRIVATE"}))
    provider.add(call("pay", amount=1))
    pawl_json("run", "pay", "-t", "waiting", *BANK, code=3)
    killed("killed", 2)
    for amount, (name, decision) in enumerate([("rejected", "reject"), ("run again", "approve")], 3):
        killed(name, amount)
        provider.add(say("Settled."))
        pawl_json(decision, pawl_json("resume", name, code=3)["pending"][0]["id"])
    killed("talked over", 5)
    pawl_json("resume", "talked over", code=3)
    provider.add(say("Hello."), call("pay", amount=6, trouble="wait"))
    pawl_json("run", "never mind", "-t", "talked over")
    live = start("run", "pay", "-t", "live", *BANK, "--yes")
    wait_until(lambda: "6" in bank.logged())
    sql(home / "threads.db", f"UPDATE threads SET updated = updated - {31 * DAY}")
    provider.add(say("New."), say("Paid."))
    pawl_json("run", "hello", "-t", "new")
    names = {row["thread_id"]: row["name"] for row in pawl_json("threads")}

    assert pawl_json("prune", "--older-than", 32)["deleted"] == []
    pruned = pawl_json("prune", "--older-than", 30)
    assert {names[each] for each in pruned["deleted"]} == {"done", "rejected", "run again"}
    spared = {reason: {names[each] for each in ids} for reason, ids in pruned["spared"].items()}
    assert spared == {"waiting": {"waiting"}, "live": {"live"}, "uncertain": {"killed", "talked over"}}
    stored = Process(bank.raw_files, home).json()
    assert not [word for word in ("PRIVATE", *pruned["deleted"]) if word in stored]
    said = Process(command, "prune", "--older-than", 30).ended().stdout
    assert "Deleted 0 threads, and spared 4." in said
    assert "2 with a call whose outcome is unknown" in said
    Path("go").touch()
    assert live.json()["answer"] == "Paid."


def test_prune_spares_a_thread_until_its_sub_agents_uncertain_call_is_settled(provider, home):
    provider.add(call("clerk", task="pay"), call("pay", amount=1, trouble="die"), say("Not paid."), say("Left it."))
    assert Process(delegate, bank.user("pay")).wait().code == -signal.SIGKILL
    pruned = pawl_json("prune", "--older-than", 0)
    assert (pruned["deleted"], pruned["spared"]["uncertain"]) == ([], ["t"])

    paused = delegate(None)
    assert bank.waiting(paused) == [("uncertain", 1)]
    assert pawl_json("prune", "--older-than", 0)["spared"]["waiting"] == ["t"]
    delegate(bank.decide(paused, "reject"))
    assert (pawl_json("prune", "--older-than", 0)["deleted"], bank.logged()) == (["t"], ["1"])


@pytest.mark.parametrize("days", ["-1", "nan", "inf", "30d", ""])
def test_prune_refuses_what_is_no_number_of_days(home, days):
    assert "is not a number of days" in pawl_json("prune", "--older-than", days, code=2)["error"]


@pytest.mark.parametrize(
    "prune",
    [
        lambda home, saver, ids: prune_threads(home, saver.threads, time.time() + 1),
        lambda home, saver, ids: saver.prune(ids, strategy="delete"),
    ],
    ids=["command", "checkpointer"],
)
def test_the_work_of_pruning_grows_with_the_threads_and_no_faster(tmp_path, prune):
    def steps(count):
        with SqliteCheckpointer(tmp_path / f"{count}.db") as saver:
            with saver.database.transaction() as connection:
                for thread in map(str, range(count)):
                    saver.threads.set_status(thread, "done")
                    connection.execute("INSERT INTO ledger VALUES ('briefing', ?, 'msgpack', '')", [thread])
                    connection.execute("INSERT INTO said VALUES (?, 'hello')", [thread])
            taken = []
            saver.database.connection.set_progress_handler(lambda: taken.append(1), 10)
            prune(tmp_path, saver, [*map(str, range(count))])
            assert saver.database.rows("SELECT id FROM threads UNION SELECT thread_id FROM ledger") == []
        return len(taken)

    assert steps(500) < 15 * steps(50)


def test_a_backup_works_as_the_data_folder(provider, home, tmp_path_factory):
    copy = tmp_path_factory.mktemp("backups") / "new" / "copy"
    provider.add(call("pay", amount=1), say("Paid."))
    (request,) = pawl_json("run", "pay", *BANK, code=3)["pending"]
    (home / "pawl.toml").write_text("max_steps = 7\n")
    Path("notes.md").write_text("Invoices are due in March.")
    pawl_json("kb", "add", "notes.md")
    pawl_json("trust", bank.__file__)

    assert {"threads.db", "knowledge.db", "pawl.toml", "trusted"} <= {*pawl_json("backup", copy)["files"]}
    assert not [path for path in (copy, *copy.rglob("*")) if path.stat().st_mode & 0o077 or "-" in path.suffix]
    there = {"PAWL_HOME": str(copy)}
    assert "March" in str(pawl_json("kb", "search", "invoices", env=there))
    assert pawl_json("approve", request["id"], env=there)["answer"] == "Paid."
    assert pawl_json("threads")[0]["status"] == "waiting"


def test_a_backup_is_whole_while_a_run_writes(provider, home, tmp_path_factory):
    provider.add(*(call("pay", amount=amount) for amount in range(5000)))
    live = start("run", "pay", "-t", "live", *BANK, "--yes", "--max-steps", 5000)
    try:
        for _ in range(3):
            before, copy = len(bank.logged()), tmp_path_factory.mktemp("copy")
            wait_until(lambda before=before: len(bank.logged()) > before + 1)
            pawl_json("backup", copy)
            assert live.code is None
            assert sql(copy / "threads.db", "PRAGMA integrity_check") == [("ok",)]
            thread = pawl_json("show", "live", env={"PAWL_HOME": str(copy)})
            results = [step["content"] for step in thread["steps"] if step["role"] == "tool"]
            assert results == [f"paid {amount}" for amount in range(len(results))]
            [(claims,)] = sql(copy / "threads.db", "SELECT count(*) FROM ledger WHERE key LIKE 'claim/%'")
            assert before < claims <= len(results) + 1
    finally:
        live.kill()


def test_a_backup_that_cannot_be_made_says_why_and_destroys_nothing(provider, home, tmp_path_factory):
    provider.add(say("x" * 300_000))
    pawl_json("run", "hello")
    earlier, small = tmp_path_factory.mktemp("earlier"), tmp_path_factory.mktemp("small")
    pawl_json("backup", earlier)
    before = bank.raw_files(earlier)
    for folder, code, cause in [
        (earlier, 2, "overwrites nothing"),
        (earlier / "threads.db", 2, "overwrites nothing"),
        (earlier / "threads.db" / "copy", 1, "Not a directory"),
        (home, 2, "the data that is to be copied"),
    ]:
        assert cause in pawl_json("backup", folder, code=code)["error"]
    assert bank.raw_files(earlier) == before

    assert "may be full" in Process(bank.within_disk_space, 100_000, command, "backup", small).ended(1).stderr
    (home / "memory.db").write_text("not a database" * 100)
    assert "memory.db is damaged" in pawl_json("backup", small, code=1)["error"]
    assert not [*small.iterdir()]
    if os.geteuid():
        small.chmod(0o500)
        assert "Permission denied" in pawl_json("backup", small, code=1)["error"]


def test_a_backup_that_was_killed_does_not_look_whole(home, tmp_path_factory):
    pawl_json("threads")
    dying = "import os, sys; sys.addaudithook(lambda event, _: event == 'os.rename' and os._exit(9))"
    program = f"import pawl.cli.commands.data; from pawl.cli.main import main; {dying}; main()"
    copy = tmp_path_factory.mktemp("copy")
    assert subprocess.run([sys.executable, "-B", "-c", program, "backup", copy], check=False).returncode == 9
    assert [path.name for path in copy.iterdir()] == ["unfinished-backup"]
    assert "unfinished backup" in pawl_json("backup", copy, code=2)["error"]
