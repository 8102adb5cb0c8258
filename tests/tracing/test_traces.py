"""What a trace holds, and how `pawl trace` draws it."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import bank
import httpx2
import pytest
from click.testing import CliRunner
from command import wait_until
from rich.cells import cell_len
from scripted import Stream, call, calls, delta, error, say
from warm import pawl_json, start

from pawl import Agent, ChatModel, read_only
from pawl.agent.threads import views
from pawl.checkpoints.spans import Span, Spans
from pawl.cli.commands.trace import trace
from pawl.models.prices import cost

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("workspace")]
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}
TOKENS = {"input": 1000, "output": 100, "cached": 600}


@read_only
def page(number: int) -> str:
    """A page of a book."""
    return f"{number:04} " * 380


@pytest.fixture
def agent(provider, workspace):
    with Agent(tools=[bank.pay, page], allow=["pay"], forbid=["run_command"]) as made:
        yield made


def traced(agent, kind=None):
    whole = views.trace(agent.threads, agent.threads.get("t"))
    return [entry for entry in whole["entries"] if entry["kind"] == kind] if kind else whole


def decisions(entries):
    return [(entry["name"], entry["decision"], entry["by"]) for entry in entries if entry["kind"] == "decision"]


def drawn(columns=80):
    return CliRunner().invoke(trace, ["t"], env={"COLUMNS": str(columns)}, catch_exceptions=False).stdout


def test_model_and_tool_calls_have_their_times_tokens_and_retries(agent, provider):
    provider.add(error(500, "overloaded"), calls(("page", {"number": 7}), usage=USAGE), say("Read.", usage=USAGE))
    before = time.time()
    agent.run("read", "t")
    whole = traced(agent)
    first, _, tool, last = whole["entries"]
    assert all(entry.keys() >= {"kind", "name", "start", "seconds", "tokens"} for entry in whole["entries"])
    assert before <= first["start"] <= first["start"] + first["seconds"] <= tool["start"] <= last["start"]
    assert (first["name"], first["tokens"], first["status"], first["cost"]) == ("scripted", TOKENS, "success", None)
    (retry,) = first["retries"]
    assert "overloaded" in retry["reason"]
    assert retry["at"] - first["start"] < first["first_token_seconds"] <= first["seconds"]
    assert (tool["args"], tool["result"], tool["status"]) == ({"number": 7}, page(7), "success")
    totals = whole["totals"]
    assert (totals["model_calls"], totals["tool_calls"], totals["retries"]) == (2, 1, 1)
    assert totals["tokens"] == {"input": 2000, "output": 200, "cached": 1200}


def test_a_failed_call_and_a_summary_are_in_the_trace(agent, provider):
    provider.add(error(400, "no such thing"))
    assert agent.run("hello " * 3000, "t").status == "failed"
    provider.add(*[say("Hello. " * 3000)] * 3, *[say("They said hello.")] * 9)
    agent.resume("t")
    agent.run("again " * 3000, "t")
    agent.run("more", "t")
    agent.compact("t")
    failed, *_, summary = traced(agent, "model")
    assert (failed["status"], "no such thing" in failed["error"]) == ("error", True)
    assert (summary["purpose"], summary["tokens"]["input"] > 0) == ("summary", True)


def test_each_decision_names_its_rule_or_person_once(agent, provider):
    writes = [("write_file", {"path": f"{name}.txt", "content": name * 200}) for name in "abcd"]
    provider.add(calls(("page", {"number": 1}), ("pay", {"amount": 1}), ("run_command", {"command": "ls"})))
    provider.add(calls(*writes), say("Done."))
    a, b, c, _ = agent.run("go", "t").pending
    agent.approve(a.id)
    agent.approve(b.id, {"content": "edited " * 200})
    agent.reject(c.id, "not this one")
    agent.run("leave it", "t")
    entries = traced(agent)["entries"]
    assert sorted(decisions(entries)[:3]) == [
        ("page", "allow", "default policy"),
        ("pay", "allow", "rule pay"),
        ("run_command", "forbid", "policy"),
    ]
    by_person = [("write_file", each, "person") for each in ("approve", "edit", "reject", "decline")]
    assert decisions(entries)[3:] == [("write_file", "ask", "policy")] * 4 + by_person
    approved, _, rejected, _ = traced(agent, "decision")[-4:]
    assert (approved["request"], approved["waited_seconds"] > 0) == (a.id, True)
    assert "not this one" in rejected["reason"]
    assert [each["args"]["content"] for each in traced(agent, "tool")[-2:]] == ["a" * 200, "edited " * 200]


def test_the_steps_of_a_plan_have_their_whole_results(agent, provider):
    steps = [{"id": "one", "tool": "page", "args": {"number": 1}}, {"id": "two", "tool": "pay", "args": {"amount": 2}}]
    provider.add(call("plan", steps=steps), say("Done."))
    agent.run("go", "t")
    assert {each["name"]: each["result"] for each in traced(agent, "tool")} == {"page": page(1), "pay": "paid 2"}


def test_a_call_that_was_killed_shows_once(provider):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    running = start("run", "pay", "-t", "t", "--tools", bank.__file__, "--yes")
    wait_until(bank.logged)
    assert pawl_json("trace", "t")["entries"][-1]["status"] == "running"
    running.kill()
    pawl_json("reject", pawl_json("resume", "t", code=3)["pending"][0]["id"])
    entries = pawl_json("trace", "t")["entries"]
    assert [(each["status"], each["args"]["amount"]) for each in entries if each["kind"] == "tool"] == [
        ("unfinished", 1)
    ]
    assert [each[1:] for each in decisions(entries)] == [
        ("allow", "rule --yes"),
        ("ask", "policy"),
        ("reject", "person"),
    ]
    assert "killed" in drawn()


def test_a_model_call_that_ctrl_c_stopped_shows(provider):
    provider.add(Stream([delta(content="Well")], end="stall"))
    running = start("run", "hi", "-t", "t")
    wait_until(lambda: provider.requests)
    running.signal(2).ended(130)
    assert [entry["status"] for entry in pawl_json("trace", "t")["entries"]] == ["interrupted"]


def test_a_trace_holds_no_secret_and_goes_with_its_thread(provider, monkeypatch):
    monkeypatch.setenv("PAWL_API_KEY", secret := "hunter2-hunter2")
    provider.add(error(500, f"{secret} is busy"), call("calculate", expression=f"{'1+' * 200}{secret}"), say("No."))
    with Agent() as agent:
        agent.run("go", "t")
        shown = json.dumps(traced(agent))
        assert (secret in shown, "[masked:secret]" in shown) == (False, True)
        assert secret not in str(agent.saver.database.rows("SELECT * FROM spans"))
        agent.delete("t")
        assert agent.saver.database.rows("SELECT * FROM spans") == []


def test_a_trace_that_cannot_be_written_fails_no_run(agent, provider):
    with closing(sqlite3.connect(agent.saver.database.path)) as connection:
        connection.execute("CREATE TRIGGER refuse BEFORE INSERT ON spans BEGIN SELECT raise(FAIL, 'no room'); END")
    provider.add(call("pay", amount=1), say("Done."))
    assert (agent.run("pay", "t").answer, bank.logged(), traced(agent)["entries"]) == ("Done.", ["1"], [])


def test_a_saver_that_must_not_block_its_loop_gets_a_trace_too(agent, provider):
    agent.saver.offload = True
    provider.add(call("pay", amount=1), say("Done."))
    agent.run("pay", "t")
    wait_until(lambda: [each["status"] for each in traced(agent, "model")] == ["success"] * 2)
    assert [entry["kind"] for entry in traced(agent)["entries"]] == ["model", "decision", "tool", "model"]


def test_results_are_not_stored_a_second_time(provider):
    provider.add(*[call("page", number=number) for number in range(200)], say("Read."))
    with Agent(tools=[page], max_steps=300, context_tokens=10**6) as agent:
        agent.run("read", "t")
        assert [entry["result"] for entry in traced(agent, "tool")] == [*map(page, range(200))]
    assert Path(os.environ["PAWL_HOME"], "threads.db").stat().st_size < 1_900_000


def test_a_listed_model_at_its_own_provider_has_a_price():
    reply = {**delta(), "model": "gpt-4o-2024-08-06", "usage": {**USAGE, "total_tokens": 1100}}
    reply["choices"] = [{"index": 0, "message": say("Hi.").message, "finish_reason": "stop"}]
    client = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
    model = ChatModel(model="openai:gpt-4o", api_key="none", http_async_client=client, disable_streaming=True)
    with Agent(model) as agent:
        agent.run("hi", "t")
        # 400 at $2.50, 600 at $1.25 and 100 at $10 a million.
        assert traced(agent)["totals"]["cost"] == pytest.approx(0.00275)
    assert "$0.002" in drawn().splitlines()[-1]


@pytest.mark.parametrize(
    ("server", "model"),
    [
        ("https://gateway.invalid/v1", "gpt-4o"),
        ("http://127.0.0.1:9/v1", "gpt-4o"),
        ("https://api.openai.com/v1", "unheard-of"),
        ("https://openrouter.ai/api/v1", "openrouter/auto"),
        (None, "gpt-4o"),
    ],
)
def test_no_price_is_guessed(server, model):
    assert cost(server, model, TOKENS, time.time()) is None


@pytest.mark.parametrize("columns", [120, 80, 50, 30])
def test_the_waterfall_fits_and_text_stays_text(agent, provider, columns):
    provider.add(call("write_file", path="报销单.txt", content="\x1b[2J金额\u202e\n" * 40), say("好。"))
    agent.reject(agent.run("写", "t").pending[0].id, "\x1b]0;不要\a")
    screen = drawn(columns)
    assert max(map(cell_len, screen.splitlines())) <= columns
    assert ("\x1b" in screen, "\u202e" in screen, "rejected by " in screen) == (False, False, True)


def test_a_long_wait_does_not_flatten_the_bars(agent):
    spans = Spans(agent.saver.database, agent.threads.create(None, "t").id)
    request = {"call_id": "1", "request": "r", "args": "{}"}
    spans.put(Span(1, "model", "slow", 1e9, 2.0, {"status": "success", "first_token_seconds": 0.5}))
    spans.put(Span(2, "decision", "pay", 1e9 + 2, 0.0, {**request, "decision": "ask", "by": "policy"}))
    spans.put(Span(3, "decision", "pay", 1e9 + 10802, 0.0, {**request, "decision": "approve", "by": "person"}))
    spans.put(Span(4, "tool", "pay", 1e9 + 10802, 2.0, {"call_id": "1", "status": "success", "result": "paid"}))
    screen = drawn()
    assert f" ░░░{'█' * 9}{' ' * 15}2.0s\n" in screen
    assert f" {'█' * 12}   2.0s\n" in screen
    assert "waited 3h for a person" in screen
    assert "4.0s at work · 3h waiting for a person" in screen
