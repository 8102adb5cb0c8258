"""Show, fork, export and delete; and LangGraph's own way of going back."""

import json
import os
from pathlib import Path

import bank
import pytest
from bank import THREAD, Teller, decide, logged, user, waiting
from command import results_sent
from langchain_core.messages import HumanMessage
from langgraph.types import Overwrite
from scripted import call, calls, say
from warm import Process, command, pawl_json

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
RUN = ("run", "pay them", "-t", "t", "--tools", bank.__file__, "--yes")


@pytest.fixture
def steps(provider, workspace):
    """A finished thread: the task, two calls, two results, a call, its result, the answer."""
    provider.add(calls(("pay", {"amount": 1}), ("pay", {"amount": 2})), call("balance"), say("Done."))
    pawl_json(*RUN)
    return pawl_json("show", "t")["steps"]


@pytest.mark.parametrize("at", range(1, 8))
def test_a_fork_at_any_step_goes_on_and_redoes_nothing(provider, steps, at):
    assert [step["step"] for step in steps] == [*range(1, 8)]
    provider.add(say("Forked."), say("New message."))
    fork = pawl_json("fork", "t", "--at", at)["thread_id"]
    assert pawl_json("show", fork)["steps"] == steps[:at]
    asked = {2: 2, 3: 1}.get(at, 0)
    result = pawl_json("resume", fork, "--yes", code=3 if asked else 0)
    assert ["already ran" in request["description"] for request in result["pending"]] == [True] * asked
    for left, request in zip(reversed(range(asked)), result["pending"], strict=True):
        result = pawl_json("reject", request["id"], code=3 if left else 0)
    assert result["answer"] == ("Done." if at == 7 else "Forked.")

    pawl_json("run", "and now?", "-t", pawl_json("fork", "t", "--at", at)["thread_id"])
    assert results_sent(provider)[:2] == (["paid 1", "paid 2"] if at > 1 else [])
    assert sorted(amount for amount in logged() if amount != "balance") == ["1", "2"]
    assert pawl_json("show", "t")["steps"] == steps


def test_a_fork_redoes_an_effect_only_when_a_person_says_so(provider, steps):
    provider.add(call("pay", amount=3))
    pawl_json("fork", "t", "--at", 3, "--name", "again")
    pawl_json("delete", "t")
    (request,) = pawl_json("resume", "again", code=3)["pending"]
    # The source's --yes is not inherited either.
    (following,) = pawl_json("approve", request["id"], code=3)["pending"]
    assert (logged()[3:], following["kind"], following["args"]) == (["2"], "approval", {"amount": 3})


def test_an_approval_is_for_its_own_branch(provider):
    provider.add(call("pay", amount=1), say("Done."))
    (original,) = pawl_json(*RUN[:-1], code=3)["pending"]
    pawl_json("fork", "t", "--name", "other")
    (forked,) = pawl_json("resume", "other", code=3)["pending"]
    pawl_json("approve", original["id"])
    assert pawl_json("resume", "other", code=3)["pending"] == [forked] != [original]
    assert logged() == ["1"]


def test_a_bad_fork_leaves_nothing(steps):
    for arguments, cause in [(["--at", 0], "no step 0"), (["--at", 8], "has 7 steps"), (["--name", "t"], "already")]:
        assert cause in pawl_json("fork", "t", *arguments, code=2)["error"]
    assert len(pawl_json("threads")) == 1


@pytest.mark.parametrize("way", ["pawl sync", "pawl async", "sqlite sync"])
@pytest.mark.parametrize("asks", [False, True])
def test_going_back_to_any_checkpoint_redoes_nothing(provider, way, asks):
    provider.add(call("pay", amount=1), *[say("Done.")] * 10)
    teller = Teller(way, interrupt_on={"pay": asks})
    state = teller(user("pay"))
    if asks:
        teller(decide(state, "approve"))
    history = [*teller.agent(teller.saver()).get_state_history(THREAD)]
    assert len(history) >= 5
    for past in history:
        if waiting(state := teller(None, past.config)):
            assert waiting(state) == [("uncertain", 1)]
            state = teller(decide(state, "reject"))
        assert [message.content for message in state["messages"]] in (["pay", "", "paid 1", "Done."], ["pay", "Done."])
    assert logged() == ["1"]


def test_export_writes_markdown_or_json(steps, workspace):
    markdown = Process(command, "export", "t").ended().stdout
    for part in ("# pay them", "## 2. Assistant", '"amount": 2', "## 4. Tool pay\n\n```\npaid 2\n```", "Done."):
        assert part in markdown
    pawl_json("export", "t", "-o", "t.json")
    assert json.loads((workspace / "t.json").read_text())["steps"] == steps
    assert "exists" in pawl_json("export", "t", "-o", "t.json", code=1)["error"]


def test_show_reads_a_thread_that_a_program_edited(provider):
    provider.add(say("Hello."))
    teller = Teller("pawl sync")
    agent = teller.agent(teller.saver())
    agent.update_state(THREAD, {"messages": [("user", "seeded"), {"role": "assistant", "content": "ok"}]})
    agent.invoke({"messages": "hi"}, THREAD)
    agent.update_state(THREAD, {"messages": [("assistant", "added")]})
    assert [step["content"] for step in pawl_json("show", "t")["steps"]] == ["seeded", "ok", "hi", "Hello.", "added"]
    agent.update_state(THREAD, {"messages": Overwrite([HumanMessage("anew")])})
    assert [step["content"] for step in pawl_json("show", "t")["steps"]] == ["anew"]


def test_delete_leaves_no_trace_and_frees_the_space(provider, steps):
    provider.add(call("statement", text="PRIVATE ", times=200_000), call("pay", amount=9))
    rules = ("--tools", bank.__file__, "--allow", "statement", "--system", "PRIVATE")
    paused = pawl_json("run", "PRIVATE task", "-t", "PRIVATE", *rules, code=3)
    home = Path(os.environ["PAWL_HOME"])

    def everything():
        # Another process reads them: closing a file drops this one's SQLite locks on it.
        return Process(bank.raw_files, home).json()

    # While a connection is open, SQLite does not remove its log by itself.
    with Teller("pawl sync").saver():
        assert ("PRIVATE" in (before := everything()), len(before) > 1_600_000) == (True, True)
        pawl_json("delete", "PRIVATE")
        after = everything()
    assert [word for word in ("PRIVATE", paused["thread_id"], paused["pending"][0]["id"]) if word in after] == []
    assert (len(after) < 400_000, len([*home.glob("threads.db-locks/*")]) <= 2) == (True, True)
    assert "no request" in pawl_json("approve", paused["pending"][0]["id"], code=2)["error"]
    assert pawl_json("show", "t")["steps"] == steps
