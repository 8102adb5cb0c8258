"""An effect took place and its reply was lost: the model's retry asks a person, unless the tool's check can tell."""

import asyncio

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from payments import GO, THREAD, Script, answer, asked, payer, to
from scripted import call, say

import pawl


def agent_of(tool, *steps, **options):
    return pawl.create_agent(Script(*steps), [tool, pawl.plan], checkpointer=InMemorySaver(), **options)


def in_plan(who):
    return [("plan", {"steps": [{"id": "a", "tool": "pay", "args": {"to": who}}]})]


@pytest.mark.parametrize("retry", [to("li"), in_plan("li")])
@pytest.mark.parametrize("options", [{"on_tool_error": "tell"}, {"middleware": [ToolRetryMiddleware(initial_delay=0)]}])
@pytest.mark.parametrize("error", [ConnectionResetError(), RuntimeError("504")])
def test_after_an_error_the_identical_call_asks_and_others_run(error, options, retry):
    pay, paid = payer(error)
    agent = agent_of(pay, to("li"), to("wu"), retry, **options)
    state = agent.invoke(GO, THREAD)
    assert (asked(state), paid) == ([("uncertain", "pay", "li")], ["li", "wu"])
    agent.invoke(answer(state, "approve"), THREAD)
    assert paid == ["li", "wu", "li"]


def test_a_new_task_and_nothing_done_leave_no_doubt():
    pay, paid = payer(pawl.NothingDone("No funds."), RuntimeError("504"))
    agent = agent_of(pay, to("li"), to("li"), on_tool_error="tell")
    assert [asked(agent.invoke(GO, THREAD)) for _ in range(2)] == [[], []]
    assert len(paid) == 4


@pytest.mark.parametrize("way", ["reject", "new message"])
def test_after_an_unknown_outcome_any_call_to_the_tool_asks(way):
    pay, paid = payer(pawl.OutcomeUnknown("lost"))
    agent = agent_of(pay, lambda messages: to("Li" if paid else "li"), to("Li"))
    state = agent.invoke(GO, THREAD)
    state = agent.invoke(answer(state, "reject") if way == "reject" else GO, THREAD)
    assert (asked(state), paid) == ([("uncertain", "pay", "Li")], ["li"])
    declined = agent.invoke(answer(state, "reject"), THREAD)["messages"]
    assert any("rejected" in message.text for message in declined)


def test_an_uncertain_request_can_always_be_rejected():
    pay, paid = payer(TimeoutError())
    agent = agent_of(pay, to("li"), interrupt_on={"pay": {"allowed_decisions": ["approve"]}})
    state = agent.invoke(answer(agent.invoke(GO, THREAD), "approve"), THREAD)
    assert (agent.invoke(answer(state, "reject"), THREAD)["messages"][-1].text, paid) == ("done", ["li"])


def test_a_command_that_timed_out_asks_again_under_yes_but_other_commands_do_not(provider, workspace):
    slow = "echo x >> sent; sleep 30"
    provider.add(call("run_command", command=slow, timeout=1), call("run_command", command="touch other"))
    provider.add(call("run_command", command=slow, timeout=2), say("Done."))
    result = pawl.Agent(yes=True).run("send")
    assert [(each.kind, each.args["command"]) for each in result.pending] == [("uncertain", slow)]
    assert ((workspace / "sent").read_text(), (workspace / "other").exists()) == ("x\n", True)


def checked_payer(*troubles, knows=True, is_async=False):
    """A trouble is an error, and whether the payment is made before it."""
    bank, troubles = {}, [*troubles]

    def check(key, to):
        if knows and key not in bank:
            raise pawl.NothingDone
        return f"found {to}" if knows else None

    async def awaited(key, to):
        return check(key, to)

    @pawl.reconcile_with(awaited if is_async else check)
    def pay(to: str) -> str:
        """Send money."""
        error, is_made = troubles.pop(0) if troubles else (None, True)
        if is_made:
            bank.setdefault(pawl.call_key(), []).append(to)
        if error:
            raise error
        return f"paid {to}"

    return pay, bank


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("trouble", "told"),
    [
        ((TimeoutError(), True), "found li"),
        ((RuntimeError("504"), True), "found li"),
        ((TimeoutError(), False), "paid li"),
    ],
)
def test_the_check_settles_a_call_without_a_person(trouble, told, is_async):
    pay, bank = checked_payer(trouble, is_async=is_async)
    agent = agent_of(pay, to("li"))
    state = asyncio.run(agent.ainvoke(GO, THREAD)) if is_async else agent.invoke(GO, THREAD)
    assert ([message.text for message in state["messages"][-2:]], [*bank.values()]) == ([told, "done"], [["li"]])


@pytest.mark.parametrize("is_made", [True, False])
def test_the_check_settles_a_call_after_a_crash(is_made):
    pay, bank = checked_payer((KeyboardInterrupt(), is_made))
    agent = agent_of(pay, to("li"), interrupt_on={"pay": True})
    with pytest.raises(KeyboardInterrupt):
        agent.invoke(answer(agent.invoke(GO, THREAD), "approve"), THREAD)
    assert (agent.invoke(None, THREAD)["messages"][-1].text, [*bank.values()]) == ("done", [["li"]])


@pytest.mark.parametrize(
    ("troubles", "knows"), [([(TimeoutError(), True)], False), ([(TimeoutError(), False)] * 9, True)]
)
def test_a_person_is_asked_if_the_check_cannot_tell_or_the_call_keeps_failing(troubles, knows):
    pay, _ = checked_payer(*troubles, knows=knows)
    assert asked(agent_of(pay, to("li")).invoke(GO, THREAD)) == [("uncertain", "pay", "li")]
