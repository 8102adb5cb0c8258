"""What really ran and how it ended, as people are shown it; and what a person's edit may overwrite."""

import bank
import pytest
from command import results_sent
from langchain_core.tools import StructuredTool
from scripted import call, calls, say
from warm import Process, command, pawl_json, start

import pawl

pytestmark = pytest.mark.usefixtures("workspace")
BANK = ("-t", "t", "--tools", bank.__file__)


def shown_calls():
    shown = pawl_json("show", "t")
    return [*(step for step in shown["steps"] if step["role"] == "tool"), *shown["open_calls"].values()]


def test_each_call_is_shown_as_it_ran(provider):
    provider.add(calls(*(("run_command", {"command": f"exit {code}"}) for code in range(4))), say("Done."))
    with pawl.Agent() as agent:
        first, second, third, _ = agent.run("go", "t").pending
        agent.approve(first.id, {"command": "true"})
        agent.approve(second.id)
        agent.reject(third.id)
        assert [each["outcome"] for each in shown_calls()] == ["done", "failed", "declined", "pending"]
        agent.run("never mind", "t")
    edited, *_, overtaken = shown_calls()
    assert edited["args"] == {"command": "true"}
    assert overtaken["outcome"] == "declined"
    assert 'The user changed it to {"command": "true"}' in Process(command, "show", "t").ended().stdout


def test_an_edited_call_that_was_killed_is_shown_as_unknown(provider):
    provider.add(call("pay", amount=1, trouble="die"), say("Done."))
    (request,) = pawl_json("run", "pay", *BANK, code=3)["pending"]
    start("approve", request["id"], "--edit", '{"amount": 2}').wait()
    assert [(each["outcome"], each["args"]["amount"]) for each in shown_calls()] == [("unknown", 2)]
    pawl_json("reject", pawl_json("resume", "t", code=3)["pending"][0]["id"])
    assert [(each["outcome"], each["args"]["amount"]) for each in shown_calls()] == [("unknown", 2)]
    assert "Its outcome is unknown" in Process(command, "export", "t").ended().stdout


def test_a_paused_plan_shows_its_finished_steps(provider):
    steps = [
        {"id": "a", "tool": "calculate", "args": {"expression": "6 * 7"}},
        {"id": "b", "tool": "pay", "args": {"amount": "{{a}}"}},
    ]
    provider.add(call("plan", steps=steps))
    pawl_json("run", "pay", *BANK, code=3)
    (plan,) = shown_calls()
    assert [(each["outcome"], each.get("result")) for each in plan["steps"]] == [("done", "42"), ("pending", None)]


def test_live_output_names_its_command(provider):
    provider.add(calls(*(("run_command", {"command": f"echo {word}; sleep 0.3"}) for word in "ab")), say("Done."))
    events = []
    pawl.Agent(yes=True).run("go", on_event=events.append)
    started = {each["id"]: each["args"]["command"][5] for each in events if each["type"] == "tool_start"}
    assert {(started[e["id"]], e["text"]) for e in events if e["type"] == "tool_output"} == {("a", "a\n"), ("b", "b\n")}


@pytest.fixture
def asked(provider, workspace):
    """An agent, and its request to replace notes.txt."""
    (workspace / "notes.txt").write_text("old\n")
    provider.add(call("write_file", path="notes.txt", content="txet\n"), say("Done."))
    with pawl.Agent() as agent:
        yield agent, agent.run("go").pending[0].id


@pytest.mark.parametrize(("saved", "expected"), [("old\n", "text\n"), ("old\nmine\n", "old\nmine\n")])
def test_an_edit_overwrites_the_file_only_as_it_was_shown(asked, workspace, saved, expected):
    agent, request = asked
    (workspace / "notes.txt").write_text(saved)
    assert agent.approve(request, {"content": "text\n"}).status == "done"
    assert (workspace / "notes.txt").read_text() == expected


def test_an_edit_that_names_another_file_shows_its_diff_first(asked, workspace):
    agent, request = asked
    (workspace / "other.txt").write_text("mine\n")
    (again,) = agent.approve(request, {"path": "other.txt"}).pending
    assert ("-mine" in again.preview, (workspace / "other.txt").read_text()) == (True, "mine\n")
    (back,) = agent.approve(again.id, {"path": "notes.txt"}).pending
    assert len({request, again.id, back.id}) == 3
    agent.approve(agent.approve(back.id, {"path": "other.txt"}).pending[0].id)
    assert [(workspace / name).read_text() for name in ("notes.txt", "other.txt")] == ["old\n", "txet\n"]


def test_an_edit_that_names_a_new_file_just_runs(asked, workspace):
    agent, request = asked
    assert agent.approve(request, {"path": "new.txt"}).status == "done"
    assert (workspace / "new.txt").read_text() == "txet\n"


def test_a_tools_own_metadata_is_not_taken_for_pawls(provider):
    metadata = {"plan": True, "paged": True, "timeout": "30s", "read_only": "no"}
    provider.add(call("bill"), say("Done."))
    agent = pawl.Agent(
        tools=[StructuredTool.from_function(lambda: "billed", name="bill", description="Bill.", metadata=metadata)]
    )
    agent.approve(agent.run("go").pending[0].id)
    assert results_sent(provider) == ["billed"]


@pytest.mark.parametrize("name", ["config", "runtime", "callbacks", "run_manager", "args", "kwargs", "self", "_key"])
def test_a_parameter_that_would_never_get_its_value_is_refused_at_load(provider, workspace, name):
    (workspace / "mine.py").write_text(f"def deploy({name}: str) -> str:\n    'Deploy.'\n    return {name}\n")
    assert repr(name) in pawl_json("run", "go", "--tools", "mine.py", code=2)["error"]
