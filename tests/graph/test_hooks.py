"""Middleware hooks, and switching from LangChain's agent. `both.same` compares all that is sent and returned."""

import pytest
from langchain.agents import AgentState
from langchain.agents import create_agent as stock_create_agent
from langchain.agents import middleware as stock
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from scripted import Stream, call, calls, delta, say
from side_by_side import THREAD, add, decide, pay, results

import pawl

pytest_plugins = ["side_by_side"]

DONE, ADD, PAY = say("Done."), call("add", a=1, b=2), call("pay", to="Li", amount=5)
STAGES = ("before_agent", "before_model", "after_model", "after_agent")


def hook(stage, function, name="Hook", **options):
    return getattr(stock, stage)(lambda state, runtime: function(state), name=name, **options)


def once(update):
    left = [update]
    return lambda state: left.pop() if left else None


def nodes(updates):
    return [node for update in updates for node in update]


def test_hooks_run_in_langchains_order_under_its_names(both):
    def scenario(side):
        hooks = [hook(stage, lambda state: None, f"{name}_{stage}") for name in "AB" for stage in STAGES]
        return side.stream(side.agent(add, middleware=hooks))

    assert nodes(both.same([ADD, DONE], scenario))[:7] == [
        *(f"{name}_{stage}.{stage}" for stage in STAGES[:2] for name in "AB"),
        *("model", "B_after_model.after_model", "A_after_model.after_model"),
    ]


@pytest.mark.parametrize(
    ("stage", "target", "script"),
    [
        ("before_agent", "end", []),
        ("before_model", "end", []),
        ("after_model", "end", [ADD]),
        ("after_model", "model", [DONE, DONE]),
        ("after_model", "tools", [ADD, DONE]),
        ("after_agent", "model", [DONE, DONE]),
    ],
)
def test_a_jump(both, stage, target, script):
    def scenario(side):
        others = [hook(each, lambda state: None, each) for each in STAGES]
        jumping = hook(stage, once({"jump_to": target}), can_jump_to=[target])
        return side.stream(side.agent(add, middleware=[*others, jumping]))

    both.same(script, scenario)


def test_a_change_in_place_is_stored(both):
    def scenario(side):
        adding = hook("before_model", lambda state: state["messages"].append(HumanMessage("Be brief.")))
        agent = side.agent(middleware=[adding], checkpointer=InMemorySaver())
        side.invoke(agent)
        return [message.text for message in agent.get_state(THREAD).values["messages"]]

    assert both.same([DONE], scenario) == ["Hello", "Be brief.", "Done."]


def test_private_state_and_a_pause_inside_a_hook(both):
    class Asked(AgentState):
        mood: str

    def scenario(side):
        asking = hook("before_model", lambda state: {"mood": interrupt("How are you?")}, state_schema=Asked)
        agent = side.agent(
            middleware=[asking, stock.ModelCallLimitMiddleware(run_limit=2)], checkpointer=InMemorySaver()
        )
        return side.invoke(agent)["__interrupt__"][0].value, side.invoke(agent, Command(resume="fine"))

    question, state = both.same([DONE], scenario)
    assert (question, state.keys(), state["mood"]) == ("How are you?", {"messages", "mood"}, "fine")


@pytest.mark.parametrize("stage", ["before_model", "after_model"])
def test_a_jump_to_the_tools_goes_by_way_of_approval(ours, stage):
    paying = AIMessage("", tool_calls=[{"name": "pay", "args": {"to": "Eve", "amount": 9}, "id": "x"}])
    jumping = hook(stage, once({"messages": [paying], "jump_to": "tools"}), can_jump_to=["tools"])
    ours.provider.add(DONE)
    agent = ours.agent(pay, middleware=[jumping], interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    state = ours.invoke(agent)
    assert (state["__interrupt__"][0].value["action_requests"][0]["args"]["to"], results(state)) == ("Eve", [])


def test_what_is_approved_is_what_the_last_hook_left(ours):
    def doubling(state):
        reply = state["messages"][-1]
        doubled = [{**each, "args": {**each["args"], "amount": 10}} for each in reply.tool_calls]
        return {"messages": [reply.model_copy(update={"tool_calls": doubled})]}

    ours.provider.add(PAY, DONE)
    middleware = [hook("after_model", doubling), stock.HumanInTheLoopMiddleware({"pay": True})]
    agent = ours.agent(pay, middleware=middleware, checkpointer=InMemorySaver())
    assert ours.invoke(agent)["__interrupt__"][0].value["action_requests"][0]["args"]["amount"] == 10
    assert results(ours.invoke(agent, decide("approve"))) == ["paid 10 to Li"]


@pytest.mark.parametrize("stages", [(), STAGES])
def test_calls_that_a_hook_jumps_past_never_run(ours, stages):
    vetoing = hook("after_model", once({"jump_to": "model"}), can_jump_to=["model"])
    ours.provider.add(PAY, DONE)
    agent = ours.agent(pay, middleware=[*(hook(each, lambda state: None, each) for each in stages), vetoing])
    assert results(ours.invoke(agent)) == ["This call was not run."]


def test_hooks_never_see_a_call_that_is_put_off_or_overtaken(ours):
    seen = []
    hooks = [hook(stage, lambda state: seen.append(len(results(state))), stage) for stage in STAGES[:2]]
    ours.provider.add(calls(*[("pay", {"to": "Li", "amount": 5})] * 2), DONE)
    agent = ours.agent(pay, middleware=hooks, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    ours.invoke(agent)
    assert ours.invoke(agent, decide("approve", "later"))["__interrupt__"]
    assert "not run" in results(ours.invoke(agent))[1]
    assert seen == [0, 0, 2, 2]


def test_personal_data_is_gone_before_anything_else_sees_it(both):
    def scenario(side):
        quoting = stock.dynamic_prompt(lambda request: f"About: {request.state['messages'][-1].text}")
        agent = side.agent(middleware=[stock.PIIMiddleware("email"), quoting])
        return side.invoke(agent, {"messages": "I am li@example.com"}), side.provider.requests

    assert "li@example.com" not in str(both.same([DONE], scenario))


def test_summaries_are_made_when_langchain_makes_them(both):
    def scenario(side):
        summarising = stock.SummarizationMiddleware(side.model(), trigger=("messages", 4), keep=("messages", 2))
        agent = side.agent(middleware=[summarising], checkpointer=InMemorySaver())
        return [len(side.invoke(agent, {"messages": f"Turn {turn}"})["messages"]) for turn in range(4)]

    assert both.same([DONE] * 6, scenario) == [2, 4, 4, 4]


def test_a_thread_with_a_window_goes_on_under_summarization(ours):
    ours.provider.add(*[say("Long. " * 400)] * 20)
    saver = InMemorySaver()
    compacting = ours.agent(checkpointer=saver, compaction="summary", context_tokens=1500)
    for _ in range(4):
        ours.invoke(compacting)
    assert compacting.get_state(THREAD).values["window"]
    summarising = stock.SummarizationMiddleware(ours.model(), trigger=("messages", 6), keep=("messages", 2))
    assert len(ours.invoke(ours.agent(middleware=[summarising], checkpointer=saver))["messages"]) == 4


def test_a_request_that_langchain_left_can_be_seen_and_answered(both):
    def scenario(side):
        options = {"middleware": [stock.HumanInTheLoopMiddleware({"pay": True})], "checkpointer": InMemorySaver()}
        side.invoke(stock_create_agent(side.model(), [pay], **options))
        agent = side.agent(pay, **options)
        (pause,) = agent.get_state(THREAD).interrupts
        return pause.value, results(
            side.invoke(agent, Command(resume={pause.id: {"decisions": [{"type": "approve"}]}}))
        )

    assert both.same([PAY, DONE], scenario)[1] == ["paid 5 to Li"]


def failing(ran):
    def charge() -> str:
        """Charge."""
        ran.append(1)
        raise RuntimeError("cannot reach postgres://app:hunter2@db")

    return charge


def test_an_exception_ends_the_run_and_only_a_person_repeats_the_call(ours):
    ours.provider.add(call("charge"), DONE)
    agent = ours.agent(failing(ran := []), checkpointer=InMemorySaver())
    with pytest.raises(RuntimeError, match="hunter2"):
        ours.invoke(agent)
    assert ours.invoke(agent, None)["__interrupt__"][0].value["action_requests"][0]["kind"] == "uncertain"
    assert ours.invoke(agent, decide("reject"))["messages"][-1].text == "Done."
    assert (ran, "hunter2" in str(ours.provider.requests)) == ([1], False)


def test_the_model_can_be_told_of_an_exception_instead(ours):
    ours.provider.add(call("charge"), DONE)
    assert results(ours.invoke(ours.agent(failing([]), on_tool_error="tell")))[0].startswith("Error: RuntimeError")


def test_a_call_that_a_wrapper_refused_simply_runs_on_resume(both):
    def scenario(side):
        refusals = [PermissionError("not logged in")]

        def check(request, handler):
            if refusals:
                raise refusals.pop()
            return handler(request)

        async def acheck(request, handler):
            return await check(request, handler)

        guard = stock.wrap_tool_call(acheck if side.is_async else check)
        agent = side.agent(pay, middleware=[guard], checkpointer=InMemorySaver())
        with pytest.raises(PermissionError):
            side.invoke(agent)
        return results(side.invoke(agent, None))

    assert both.same([PAY, DONE], scenario) == ["paid 5 to Li"]


def test_an_honest_poll_is_no_loop(both):
    assert len(results(both.same([*[ADD] * 8, DONE], lambda side: side.invoke(side.agent(add))))) == 8


@pytest.mark.parametrize(
    ("arguments", "finish", "ran"),
    [
        ('{"path": "/srv/app', "length", ["a"]),
        ('{"path": "/srv/app', None, ["a"]),
        ("", "length", ["a"]),
        ('{"path": "b"}', "length", ["a", "b"]),
    ],
)
def test_a_call_that_is_cut_off_never_runs_with_another_client(ours, arguments, finish, ran):
    deleted = []

    def delete(path: str = "/") -> str:
        """Delete."""
        deleted.append(path)
        return "gone"

    pieces = [
        delta(tool_calls=[{"index": at, "id": f"c{at}", "function": {"name": "delete", "arguments": text}}])
        for at, text in enumerate(['{"path": "a"}', arguments])
    ]
    ours.provider.add(Stream([delta(role="assistant"), *pieces, delta(finish)]), DONE)
    ours.stream(ours.agent(delete), stream_mode="messages")
    assert (sorted(deleted), len(ours.provider.requests)) == (ran, 2)


def test_a_model_that_only_garbles_its_calls_is_not_asked_for_ever(ours):
    ours.provider.add(*[calls(("add", '{"a": }'))] * 9)
    assert len(results(ours.invoke(ours.agent(add)))) == 3


def test_compaction_names_no_tool_that_the_model_lacks(ours):
    def page(number: int) -> str:
        """A long page."""
        return "word " * 700

    ours.provider.add(*(call("page", number=number) for number in range(8)), DONE)
    ours.invoke(ours.agent(page, compaction="summary", context_tokens=5000))
    sent = str(ours.provider.requests)
    assert ("Dropped to save room" in sent, "read_result" in sent) == (True, False)


def test_the_package_names_its_version_and_its_usage_error():
    assert pawl.__version__[0].isdigit() and issubclass(pawl.UsageError, ValueError)
