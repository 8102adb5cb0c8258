import asyncio
import os

import pytest
from command import results_sent
from scripted import call, calls, error, say

from pawl import Agent
from pawl.agent.threads.side_effects import SideEffect
from pawl.agent.threads.undo import Undone, undo_last_task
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


READ = "read_file", {"path": "a.txt"}


def command(line):
    return "run_command", {"command": line}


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


def test_content_and_folders_are_put_back_a_later_chmod_stays_and_the_model_is_told(agent, provider, file, workspace):
    (workspace / "empty").mkdir()
    task(
        agent,
        provider,
        READ,
        edit("一", "1"),
        write("a.txt"),
        write("empty/x/y/b"),
        write("empty/x/c"),
        write("shared/d"),
    )
    file.chmod(0o600)
    (workspace / "shared/mine").touch()
    assert len(undo(agent).removed) == 3
    assert (file.read_bytes(), file.stat().st_mode & 0o777, status(agent)) == (ORIGINAL, 0o600, "done")
    assert sorted(path.name for path in workspace.rglob("*")) == ["a.txt", "empty", "mine", "shared"]
    task(agent, provider)
    assert sent(provider).endswith("tool assistant undo user")
    assert str(file) in provider.requests[-1]["messages"][-2]["content"]


def test_only_the_latest_task_that_changed_files_is_undone_and_only_once(agent, provider, file):
    task(agent, provider)
    assert undo(agent).restored == []
    task(agent, provider, READ, write("a.txt", "first"))
    task(agent, provider, write("a.txt", "second"))
    task(agent, provider, write("a.txt/impossible"))
    assert (undo(agent).restored, file.read_text()) == ([str(file)], "first")
    assert (undo(agent).restored, file.read_text()) == ([], "first")


@pytest.mark.parametrize("in_plan", [False, True])
def test_an_earlier_task_is_spared_if_the_last_ran_only_commands(agent, provider, workspace, in_plan):
    name, args = step = command("touch b")
    task(agent, provider, write("report.md"))
    task(agent, provider, ("plan", {"steps": [{"id": "a", "tool": name, "args": args}]}) if in_plan else step)
    task(agent, provider, READ)
    for _ in range(2):
        assert undo(agent) == Undone(agent.threads.get("t").id, not_covered=[SideEffect(name, args)])
    assert sorted(os.listdir(workspace)) == ["a.txt", "b", "report.md"]


def test_only_calls_that_ran_are_named_as_not_covered(pawl, provider, workspace):
    provider.add(calls(write("b"), command("touch refused"), command("touch asked")), say("Done."))
    written, refused, changed = (each["id"] for each in pawl.json("run", "work", "-t", "t", code=3)["pending"])
    pawl("approve", written, code=3)
    pawl("reject", refused, code=3)
    pawl("approve", changed, "--edit", '{"command": "touch c"}')
    provider.add(calls(command("touch later")), say("Left."))
    pawl("reject", pawl.json("run", "more", "-t", "t", code=3)["pending"][0]["id"])
    assert pawl("undo", "t").stdout.splitlines() == [
        f"Removed {workspace / 'b'}",
        "Undo does not cover these calls. Whatever they changed is still changed:",
        '  run_command(command="touch c")',
    ]
    assert pawl.json("undo", "t")["not_covered"] == []


def test_a_hard_link_is_changed_and_put_back_with_its_twin(agent, provider, file, workspace):
    os.link(file, twin := workspace / "twin")
    task(agent, provider, edit("一", "1"))
    assert twin.read_bytes() == file.read_bytes() != ORIGINAL
    undo(agent)
    assert (twin.read_bytes(), twin.samefile(file)) == (ORIGINAL, True)


def test_a_read_counts_in_the_next_process(pawl, provider, file):
    provider.add(calls(write("a.txt")), calls(READ), say("Read."), calls(write("a.txt")), say("Done."))
    pawl("run", "work", "-t", "t", "--yes")
    assert file.read_bytes() == ORIGINAL
    pawl("run", "go on", "-t", "t", "--yes")
    assert file.read_text() == "new"


@pytest.mark.parametrize("how", ["edited", "deleted", "linked", "folder"])
def test_a_later_change_stops_the_whole_undo(agent, provider, file, workspace, how):
    task(agent, provider, READ, write("0.txt"), write("a.txt"), write("z.txt"))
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
    provider.add(calls(edit("一", "1")))
    assert (agent.run("work", "t").status, file.read_bytes()) == ("failed", ORIGINAL)


def test_an_undo_that_was_cut_short_is_finished_by_the_next(agent, provider, file, workspace):
    task(agent, provider, READ, write("a.txt"), write("x/b"), write("y/c"))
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
    task(agent, provider, READ, write("a.txt"))
    thread_id, database = agent.threads.get("t").id, agent.saver.database
    with hold_thread(database.place, thread_id), pytest.raises(ThreadBusy):
        undo(agent)
    assert results_sent(provider)[-1].startswith("Wrote 3 bytes to a.txt, replacing the 12 that it held.")
    assert file.read_text() == "new"
    assert database.rows("SELECT 1 FROM ledger WHERE instr(value, ?)", ORIGINAL)
    agent.threads.delete(thread_id)
    assert ORIGINAL not in database.path.read_bytes()
