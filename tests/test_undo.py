import asyncio
import os

import pytest
from command import results_sent
from scripted import call, calls, error, say

from pawl import Agent
from pawl.app.undo import undo_last_task
from pawl.checkpoints.locks import hold_thread
from pawl.common.errors import StorageError, ThreadBusy, UsageError

ORIGINAL = "一\r\n二\r\n三\r\n".encode("gbk")


@pytest.fixture
def file(workspace):
    (workspace / "a.txt").write_bytes(ORIGINAL)
    (workspace / "a.txt").chmod(0o750)
    return workspace / "a.txt"


@pytest.fixture
def agent(provider, file):
    with Agent(yes=True) as made:
        yield made


def edit(old, new):
    return "edit_file", {"path": "a.txt", "old": old, "new": new}


def write(path, content="new"):
    return "write_file", {"path": path, "content": content}


def task(agent, provider, *steps):
    provider.add(*map(calls, steps), say("Done."))
    assert agent.run("work", "t").status == "done"


def undo(agent):
    return undo_last_task(agent.saver, agent.threads.get("t"))


def status(agent):
    return agent.threads.get("t").status


def sent(provider):
    """The roles in the latest request, with the note on an undo told apart."""
    messages = provider.requests[-1]["messages"][1:]
    return " ".join("undo" if "undid" in str(each["content"]) else each["role"] for each in messages)


def test_edits_approved_one_process_at_a_time_all_land_and_are_undone(pawl, provider, file, workspace):
    provider.add(calls(edit("一", "1"), edit("二", "2"), write("new/b.txt")), say("Done."))
    first, second, third = (each["id"] for each in pawl.json("run", "work", "-t", "t", code=3)["pending"])
    pawl("approve", second, code=3)
    pawl("approve", first, code=3)
    assert file.read_bytes() == "1\r\n2\r\n三\r\n".encode("gbk")
    undone = pawl.json("undo", "t")
    assert (undone["restored"], undone["removed"], file.read_bytes()) == ([str(file)], [], ORIGINAL)
    assert pawl("approve", third).stdout == "Done.\n"
    assert pawl("undo", "t").stdout == f"Removed {workspace / 'new/b.txt'}\n"


def test_content_mode_and_folders_are_put_back_and_the_model_is_told(agent, provider, file, workspace):
    (workspace / "empty").mkdir()
    task(agent, provider, edit("一", "1"), write("a.txt"), write("empty/x/y/b"), write("empty/x/c"), write("shared/d"))
    file.chmod(0o644)
    (workspace / "shared/mine").touch()
    assert len(undo(agent).removed) == 3
    assert (file.read_bytes(), file.stat().st_mode & 0o777, status(agent)) == (ORIGINAL, 0o750, "done")
    assert sorted(path.name for path in workspace.rglob("*")) == ["a.txt", "empty", "mine", "shared"]
    task(agent, provider)
    assert sent(provider).endswith("tool assistant undo user")
    assert str(file) in provider.requests[-1]["messages"][-2]["content"]


def test_only_the_latest_task_that_changed_files_is_undone_and_only_once(agent, provider, file):
    task(agent, provider)
    assert undo(agent).restored == []
    task(agent, provider, write("a.txt", "first"))
    task(agent, provider, write("a.txt", "second"))
    task(agent, provider, write("a.txt/impossible"))
    assert (undo(agent).restored, file.read_text()) == ([str(file)], "first")
    assert (undo(agent).restored, file.read_text()) == ([], "first")


@pytest.mark.parametrize("how", ["edited", "deleted", "linked", "folder"])
def test_a_later_change_stops_the_whole_undo(agent, provider, file, workspace, how):
    task(agent, provider, write("0.txt"), write("a.txt"), write("z.txt"))
    file.unlink()
    changes = {"edited": lambda: file.write_text("mine"), "linked": lambda: file.symlink_to("z.txt")}
    {**changes, "deleted": lambda: None, "folder": file.mkdir}[how]()
    before = sorted(os.listdir()), len(agent.threads.messages(agent.threads.get("t").id))
    with pytest.raises(UsageError, match=r"Nothing was undone.*a\.txt"):
        undo(agent)
    assert (sorted(os.listdir()), len(agent.threads.messages(agent.threads.get("t").id))) == before


def test_a_change_between_two_of_the_tasks_own_is_not_lost(agent, provider, file):
    provider.add(calls(edit("一", "1")), call("ask_user", question="More?"), calls(edit("二", "2")), say("Done."))
    (question,) = agent.run("work", "t").pending
    file.write_bytes(file.read_bytes() + b"mine")
    agent.answer(question.id, "yes")
    with pytest.raises(UsageError, match=r"a\.txt"):
        undo(agent)
    assert file.read_bytes() == "1\r\n2\r\n三\r\nmine".encode("gbk")


def test_a_waiting_thread_keeps_its_request(agent, provider):
    provider.add(calls(write("b")), call("ask_user", question="More?"), say("Fine."))
    (question,) = agent.run("work", "t").pending
    undo(agent)
    assert (status(agent), agent.resume("t").pending) == ("waiting", [question])
    assert agent.answer(question.id, "no").answer == "Fine."
    assert sent(provider) == "user assistant tool assistant tool undo"


def test_a_failed_thread_resumes_without_redoing_anything(agent, provider, workspace):
    provider.add(calls(write("b")), error(401, "Incorrect API key"), say("Fine."))
    agent.run("work", "t")
    undo(agent)
    assert (status(agent), agent.resume("t").answer) == ("failed", "Fine.")
    assert (sent(provider), (workspace / "b").exists()) == ("user assistant tool undo", False)


def test_an_interrupted_thread_keeps_the_result_of_its_last_call(agent, provider, workspace):
    async def stop_after_the_write():
        def on_event(event):
            if event["type"] == "model_start" and (workspace / "b").exists():
                run.cancel()

        run = asyncio.create_task(agent.arun("work", "t", on_event=on_event))
        await asyncio.wait([run])

    provider.add(calls(write("b")), say("Fine."), say("Fine."))
    asyncio.run(stop_after_the_write())
    undo(agent)
    assert (status(agent), agent.resume("t").answer) == ("interrupted", "Fine.")
    assert (sent(provider), (workspace / "b").exists()) == ("user assistant tool undo", False)


def test_a_thread_at_its_limit_still_resumes(provider, file):
    provider.add(calls(write("b")), say("Half done."), say("Fine."))
    with Agent(yes=True, max_steps=1) as agent:
        agent.run("work", "t")
        undo(agent)
        assert (status(agent), agent.resume("t").answer) == ("limit", "Fine.")
    assert "undo" in sent(provider)


def test_a_thread_that_stopped_on_a_snapshot_asks_again(pawl, agent, provider):
    provider.add(calls(write("b")), call("ask_user", question="More?"), say("Fine."))
    pawl("run", "work", "-t", "t", "--yes", code=3, env={"LANGGRAPH_DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT": "1"})
    undo(agent)
    assert status(agent) == "interrupted"
    (question,) = agent.resume("t").pending
    assert agent.answer(question.id, "no").answer == "Fine."
    assert sent(provider) == "user assistant tool assistant tool undo"


def refuse(agent, statement):
    """Make the database fail at one statement on the journal, as a full disk would."""
    row = "old" if statement == "DELETE" else "new"
    agent.saver.database.rows(
        f"CREATE TRIGGER full BEFORE {statement} ON ledger WHEN {row}.key LIKE 'files/%' "
        "BEGIN SELECT RAISE(ABORT, 'full'); END"
    )


def test_a_change_that_cannot_be_journalled_is_not_made(agent, provider, file):
    refuse(agent, "INSERT")
    provider.add(calls(write("a.txt")))
    assert (agent.run("work", "t").status, file.read_bytes()) == ("failed", ORIGINAL)


def test_an_undo_that_was_cut_short_is_finished_by_the_next(agent, provider, file, workspace):
    task(agent, provider, write("a.txt"), write("x/b"), write("y/c"))
    (workspace / "x/b").unlink()
    refuse(agent, "DELETE")
    with pytest.raises(StorageError):
        undo(agent)
    agent.saver.database.rows("DROP TRIGGER full")
    assert len(undo(agent).removed) == 2
    assert (os.listdir(), file.read_bytes()) == (["a.txt"], ORIGINAL)
    task(agent, provider)
    assert str(provider.requests[-1]).count("undid") == 1


def test_a_running_thread_is_left_alone_and_deleting_it_removes_the_old_content(agent, provider, file):
    task(agent, provider, write("a.txt"))
    thread_id, database = agent.threads.get("t").id, agent.saver.database
    with hold_thread(database.place, thread_id), pytest.raises(ThreadBusy):
        undo(agent)
    assert (results_sent(provider), file.read_text()) == (
        ["Wrote 3 bytes to a.txt, replacing the 12 that it held."],
        "new",
    )
    assert database.rows("SELECT 1 FROM ledger WHERE instr(value, ?)", ORIGINAL)
    agent.threads.delete(thread_id)
    assert ORIGINAL not in database.path.read_bytes()
