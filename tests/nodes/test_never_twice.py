"""The promise through `pawl.create_agent`: blocking and async, on our saver and on the stock ones."""

import asyncio
import copy
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from bank import THREAD, Teller, decide, logged, user, waiting
from command import results_sent, wait_until
from langchain.agents.middleware import ToolRetryMiddleware
from langgraph.types import Command
from scripted import call, calls, say

from pawl import RefusedAnswer, ThreadBusy

pytestmark = pytest.mark.usefixtures("workspace")
on_disk = pytest.mark.parametrize("way", Teller.ON_DISK)
every_way = pytest.mark.parametrize("way", Teller.WAYS)
ASK = {"interrupt_on": {"pay": True}}


def crash(teller, input):
    assert teller.apart(input).wait().code == -signal.SIGKILL


@on_disk
def test_after_a_kill_each_kind_of_call_gets_its_due(provider, way):
    troubled = [("pay", {"amount": 2, "trouble": "wait"}), ("balance", {"trouble": "wait"})]
    provider.add(calls(("pay", {"amount": 1}), *troubled, ("freeze", {"trouble": "wait"})), say("Done."))
    teller = Teller(way)
    process = teller.apart(user("pay"))
    wait_until(lambda: len(logged()) == 4)
    agent = teller.agent(teller.saver())
    wait_until(lambda: agent.get_state(THREAD).values["messages"][-1].content == "paid 1")
    process.kill()

    paused = teller(None)
    assert waiting(paused) == waiting(teller(None)) == [("uncertain", 2)]
    assert teller(decide(paused, "reject"))["messages"][-1].content == "Done."
    assert sorted(logged()) == ["1", "2", "balance", "balance", "freeze", "freeze"]
    first, second, *rest = results_sent(provider)
    assert (first, "unknown" in second, rest) == ("paid 1", True, ["100", "frozen"])


@on_disk
def test_an_edited_call_is_asked_about_as_edited_and_keeps_its_key(provider, way):
    provider.add(call("pay", amount=1), call("pay", amount=7), say("Done."))
    teller = Teller(way, **ASK)
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 7, "trouble": "die"}}}
    answer = decide(teller(user("pay")), edit)
    crash(teller, answer)
    with pytest.raises(RefusedAnswer):
        teller(answer)
    paused = teller(None)
    assert waiting(paused) == [("uncertain", 7)]
    teller(decide(teller(decide(paused, "approve")), "approve"))
    first_try, second_try, next_call = logged(column=1)
    assert (logged(), first_try == second_try != next_call) == (["7", "7", "7"], True)


@on_disk
def test_a_new_message_after_a_crash_tells_the_model_the_truth(provider, way):
    provider.add(call("pay", amount=1), call("pay", amount=2, trouble="die"), say("Noted."))
    teller = Teller(way)
    crash(teller, user("pay"))
    assert [message.type for message in teller(user("stop"))["messages"]][-3:] == ["tool", "human", "ai"]
    paid, unknown = results_sent(provider)
    assert (paid, "unknown" in unknown, logged()) == ("paid 1", True, ["1", "2"])


@every_way
def test_a_new_message_declines_a_pause(provider, way):
    provider.add(calls(("pay", {"amount": 1}), ("pay", {"amount": 2})), say("Fine."))
    teller = Teller(way, **ASK)
    paused = teller(user("pay"))
    teller(user("never mind"))
    assert ["not run" in result for result in results_sent(provider)] == [True, True]
    with pytest.raises(RefusedAnswer, match="Nothing is waiting"):
        teller(decide(paused, "approve", "approve"))
    assert logged() == []


@every_way
def test_bad_answers_are_refused_and_the_pause_stays_answerable(provider, way):
    provider.add(call("pay", amount=1), call("pay", amount=2), say("Done."))
    teller = Teller(way, **ASK)
    first = decide(teller(user("pay")), "approve")
    second = teller(first)
    for answer, cause in [
        (first, "already answered"),
        (Command(resume="yes"), "dictionary"),
        (Command(resume={}), "decisions"),
        (decide(second), "0 decisions"),
        (decide(second, "approve", "approve"), "2 decisions"),
        (decide(second, "maybe"), "approve"),
        (decide(second, "edit"), "edited_action"),
        (decide(second, {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": "x"}}}), "amount"),
    ]:
        with pytest.raises(RefusedAnswer, match=cause):
            teller(answer)
    assert logged() == ["1"]
    assert teller(decide(second, "approve"))["messages"][-1].content == "Done."
    assert logged() == ["1", "2"]


@on_disk
def test_a_second_process_is_told_that_the_thread_is_busy(provider, workspace, way):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    teller = Teller(way, **ASK)
    answer = decide(teller(user("pay")), "approve")
    process = teller.apart(answer)
    wait_until(logged)
    for intruder in (answer, None, user("me too")):
        with pytest.raises(ThreadBusy, match="busy"):
            teller(intruder)
    (workspace / "go").touch()
    process.ended()
    assert [message.content for message in teller(None)["messages"]] == ["pay", "", "paid 1", "Done."]


@pytest.mark.parametrize("way", ["memory sync", "memory async", "pawl async"])
def test_so_is_a_second_run_in_the_same_process(provider, workspace, way):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    teller = Teller(way)
    with ThreadPoolExecutor() as pool:
        pool.submit(teller, user("pay"))
        wait_until(logged)
        try:
            with pytest.raises(ThreadBusy):
                teller(user("me too"))
        finally:
            (workspace / "go").touch()
    assert len(teller(None)["messages"]) == 4


def test_the_orphan_of_a_dead_process_holds_no_lock(provider, workspace):
    provider.add(call("pay", amount=1, trouble="fork"))
    teller = Teller("pawl sync")
    process = teller.apart(user("pay"))
    try:
        wait_until(lambda: process.code)
        assert waiting(teller(None)) == [("uncertain", 1)]
    finally:
        (workspace / "go").touch()


@every_way
def test_a_timeout_is_uncertain_unless_the_call_may_be_repeated(provider, workspace, way):
    provider.add(calls(("wire", {"amount": 1}), ("balance", {"trouble": "wait"})), say("Done."))
    teller = Teller(way, tool_timeout=0.5)
    paused = teller(user("pay"))
    (workspace / "go").touch()
    assert waiting(paused) == [("uncertain", 1)]
    teller.options = {}
    teller(decide(paused, "approve"))
    wired, late = results_sent(provider)
    assert (wired, "timed out" in late, logged().count("1")) == ("wired 1", True, 2)


@every_way
def test_a_side_effects_own_timeout_is_uncertain(provider, workspace, way):
    provider.add(call("pay", amount=1, trouble="silence"))
    assert waiting(Teller(way)(user("pay"))) == [("uncertain", 1)]


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
async def test_a_late_result_is_taken_up_whatever_the_person_says(provider, workspace, method, decision):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    teller = Teller("pawl sync", tool_timeout=0.5)
    agent = teller.agent(saver := teller.saver())

    async def invoke(input):
        return await agent.ainvoke(input, THREAD) if method == "ainvoke" else agent.invoke(input, THREAD)

    paused = await invoke(user("pay"))
    (workspace / "go").touch()
    await asyncio.to_thread(wait_until, lambda: saver.database.rows("SELECT 1 FROM ledger WHERE key LIKE 'outcome%'"))
    await invoke(decide(paused, decision))
    assert (results_sent(provider), logged()) == (["paid 1"], ["1"])


async def test_a_cancelled_run_lets_go_of_its_thread(provider):
    provider.add(call("wire", amount=1))
    teller = Teller("pawl async")
    agent = teller.agent(teller.saver())
    run = asyncio.create_task(agent.ainvoke(user("pay"), THREAD))
    await asyncio.to_thread(wait_until, logged)
    run.cancel()
    await asyncio.wait([run])
    assert waiting(await agent.ainvoke(None, THREAD)) == [("uncertain", 1)]


@pytest.mark.parametrize("way", ["pawl sync", "pawl async"])
@pytest.mark.parametrize(
    "retrying",
    [
        {"tool_retries": 2, "on_tool_error": "tell"},
        {"middleware": [ToolRetryMiddleware(initial_delay=0, jitter=False)]},
    ],
    ids=["ours", "langchain"],
)
def test_retries_reach_only_tools_that_may_be_repeated(provider, way, retrying):
    offline = {"trouble": "offline"}
    provider.add(calls(("pay", {"amount": 1, **offline}), ("balance", offline), ("freeze", offline)), say("Done."))
    Teller(way, **retrying)(user("pay"))
    assert sorted(logged()) == ["1", "balance", "balance", "freeze", "freeze"]
    failed, *rest = results_sent(provider)
    assert ("offline" in failed, rest) == (True, ["100", "frozen"])


@every_way
def test_a_provider_that_reuses_its_ids_gets_each_call_run_once(provider, way):
    provider.add(*[calls(("pay", {"amount": 1}, {"id": "call_0"}))] * 2, say("Done."))
    Teller(way)(user("pay twice"))
    assert len(set(logged(column=1))) == len(logged()) == 2


@pytest.mark.parametrize("way", ["pawl sync", "sqlite sync"])
def test_a_stream_that_is_left_at_any_point_loses_and_repeats_nothing(provider, way):
    provider.add(*[lambda body: call("pay", amount=chunks) if len(body["messages"]) == 1 else say("Ok.")] * 30)
    teller = Teller(way)
    agent = teller.agent(teller.saver())
    for chunks in range(1, 9):
        config = {"configurable": {"thread_id": str(chunks)}}
        stream = agent.stream(user("pay"), config, stream_mode="debug")
        assert len([*zip(range(chunks), stream, strict=False)]) == chunks
        stream.close()
        texts = [message.content for message in agent.invoke(user("and?"), config)["messages"]]
        assert (texts[0], texts[-2]) == ("pay", "and?")
        assert texts.count(f"paid {chunks}") == logged().count(str(chunks)) <= 1


def test_with_no_lock_between_two_runs_an_effect_still_starts_once(provider, workspace):
    provider.add(call("pay", amount=1, trouble="wait"), say("Done."))
    teller = Teller("memory sync")
    # A second saver over the same storage is what another machine is to a database server.
    elsewhere = teller.agent(copy.copy(teller.saver()))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(teller, user("pay"))
        wait_until(logged)
        try:
            assert waiting(elsewhere.invoke(None, THREAD)) == [("uncertain", 1)]
        finally:
            (workspace / "go").touch()
    assert (first.result()["messages"][2].content, logged()) == ("paid 1", ["1"])
