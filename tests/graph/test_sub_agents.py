"""Agents within agents: a child goes on from where it stopped."""

import asyncio

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy
from payments import GO, THREAD, Script, answer, as_tool, asked, overloaded, payer, to

import pawl

DELEGATE = [("delegate", {"task": "pay li"})]
AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, max_attempts=5)


def parent_of(tool, *steps, **options):
    return pawl.create_agent(Script(*(steps or [DELEGATE])), [tool], checkpointer=InMemorySaver(), **options)


def graph_of(node, saver=None, **options):
    return StateGraph(MessagesState).add_node("agent", node, **options).add_edge(START, "agent").compile(saver)


@pytest.mark.parametrize(
    "options", [{}, {"on_tool_error": "tell"}, {"middleware": [ToolRetryMiddleware(initial_delay=0)]}]
)
@pytest.mark.parametrize("depth", [1, 3])
def test_a_child_whose_model_fails_after_a_payment_ends_the_run_and_then_goes_on(options, depth):
    pay, paid = payer()
    child = pawl.create_agent(Script(to("li"), overloaded()), [pay])
    for _ in range(depth - 1):
        child = pawl.create_agent(Script(DELEGATE), [as_tool(child)], **options)
    parent = parent_of(as_tool(child), **options)
    with pytest.raises(ConnectionError):
        parent.invoke(GO, THREAD)
    assert (parent.invoke(None, THREAD)["messages"][-1].text, paid) == ("done", ["li"])


@pytest.mark.parametrize("depth", [1, 2])
def test_a_node_that_is_retried_goes_on(depth):
    pay, paid = payer()
    node = pawl.create_agent(Script(to("li"), overloaded(3)), [pay])
    graph = graph_of(node if depth == 1 else graph_of(node), InMemorySaver(), retry_policy=AT_ONCE)
    assert (graph.invoke(GO, THREAD)["messages"][-1].text, paid) == ("done", ["li"])


def test_a_retried_node_does_not_run_its_finished_children_again_but_may_ask_the_same_twice():
    pay, paid = payer()
    child, fail = pawl.create_agent(Script(to("li")), [pay]), overloaded()

    async def node(state):
        await asyncio.gather(child.ainvoke(GO), child.ainvoke(GO))
        fail(None)

    asyncio.run(graph_of(node, InMemorySaver(), retry_policy=AT_ONCE).ainvoke(GO, THREAD))
    assert paid == ["li", "li"]


def test_a_tool_that_retries_its_child_does_not_restart_it():
    pay, paid = payer()
    child = pawl.create_agent(Script(to("li"), overloaded(2)), [pay])
    parent_of(as_tool(child.with_retry(wait_exponential_jitter=False))).invoke(GO, THREAD)
    assert paid == ["li"]


def test_after_a_tool_has_swallowed_its_childs_failure_the_next_delegation_asks():
    pay, paid = payer()
    child = pawl.create_agent(Script(to("li"), overloaded()), [pay])

    @tool
    def delegate(task: str) -> str:
        """Hand a task over."""
        try:
            return child.invoke({"messages": task})["messages"][-1].text
        except ConnectionError:
            return "It failed."

    state = parent_of(delegate, DELEGATE, [("delegate", {"task": "try again"})]).invoke(GO, THREAD)
    assert (asked(state), paid) == ([("uncertain", "delegate", "try again")], ["li"])


def test_a_pause_names_the_real_call_and_shows_what_already_ran():
    pay, paid = payer(None, TimeoutError("no answer"))
    parent = parent_of(as_tool(pawl.create_agent(Script(to("li"), to("wu")), [pay])))
    state = parent.invoke(GO, THREAD)
    assert asked(state) == [("uncertain", "pay", "wu")]
    assert 'Already ran:\n- pay {"to": "li"}' in state["__interrupt__"][0].value["action_requests"][0]["description"]
    assert (parent.invoke(answer(state, "reject"), THREAD)["messages"][-1].text, paid) == ("done", ["li", "wu"])


def test_an_outer_tool_that_fails_after_its_child_is_uncertain_and_its_rerun_keeps_the_childs_work():
    pay, paid = payer()
    child, fail = pawl.create_agent(Script(to("li")), [pay]), overloaded()

    @tool
    def delegate(task: str) -> str:
        """Hand a task over."""
        child.invoke({"messages": task})
        return fail(None)

    parent = parent_of(delegate)
    with pytest.raises(ConnectionError):
        parent.invoke(GO, THREAD)
    state = parent.invoke(None, THREAD)
    assert "- pay" in state["__interrupt__"][0].value["action_requests"][0]["description"]
    assert (parent.invoke(answer(state, "approve"), THREAD)["messages"][-1].text, paid) == ("done", ["li"])


def test_a_child_without_checkpoints_is_not_started_again_unasked():
    pay, paid = payer()
    parent = parent_of(as_tool(pawl.create_agent(Script(to("li"), overloaded()), [pay], checkpointer=False)))
    with pytest.raises(ConnectionError):
        parent.invoke(GO, THREAD)
    assert (asked(parent.invoke(None, THREAD)), paid) == ([("uncertain", "delegate", "pay li")], ["li"])


def test_a_cached_reply_to_a_second_request_is_a_second_call():
    pay, paid = payer()
    parent = parent_of(as_tool(pawl.create_agent(Script(to("li"), cache=InMemoryCache()), [pay])))
    for _ in range(2):
        parent.invoke(GO, THREAD)
    assert paid == ["li", "li"]


def test_an_unkeyed_approval_kept_by_the_outer_graph_does_not_answer_the_next_pause():
    pay, paid = payer(ConnectionResetError())
    graph = graph_of(pawl.create_agent(Script(to("li")), [pay], interrupt_on={"pay": True}), InMemorySaver())
    graph.invoke(GO, THREAD)
    with pytest.raises(ConnectionResetError):
        graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    for _ in range(3):
        assert (asked(graph.invoke(None, THREAD)), paid) == ([("uncertain", "pay", "li")], ["li"])


def test_agent_shows_and_answers_the_pauses_of_sub_agents_one_by_one(workspace):
    pay, paid = payer()
    child = pawl.create_agent(Script(lambda messages: to(messages[0].text)), [pay], interrupt_on={"pay": True})
    both = [("delegate", {"task": who}) for who in ("li", "wu")]
    agent = pawl.Agent(model=Script(both), tools=[as_tool(child)], yes=True)
    result, approved = agent.run("go"), []
    while result.status == "waiting":
        (request,) = result.pending
        approved.append(request.args["to"])
        result = agent.approve(request.id)
        assert paid == approved
    assert (result.answer, sorted(paid)) == ("done", ["li", "wu"])


def test_a_child_with_a_new_input_is_a_new_run_that_asks_before_it_repeats():
    pay, paid = payer()
    child, fail = pawl.create_agent(Script(lambda messages: to(messages[0].text.split()[0])), [pay]), overloaded()

    def node(state):
        for task in ["wu", "li again"] if paid else ["li"]:
            child.invoke({"messages": task})
        fail(None)

    state = graph_of(node, InMemorySaver(), retry_policy=AT_ONCE).invoke(GO, THREAD)
    assert (asked(state), paid) == ([("uncertain", "pay", "li")], ["li", "wu"])


def test_a_retried_subgraph_asks_before_its_finished_agent_repeats_itself():
    (pay, paid), fail = payer(), overloaded()
    inner = StateGraph(MessagesState).add_sequence(
        [("agent", pawl.create_agent(Script(to("li")), [pay])), ("after", lambda state: fail(state) and None)]
    )
    graph = graph_of(inner.add_edge(START, "agent").compile(), InMemorySaver(), retry_policy=AT_ONCE)
    assert (asked(graph.invoke(GO, THREAD)), paid) == ([("uncertain", "pay", "li")], ["li"])


def test_a_tool_whose_child_only_writes_text_has_the_effect_itself():
    (pay, paid), writer = payer(), pawl.create_agent(Script(overloaded()))

    @tool
    def delegate(task: str) -> str:
        """Pay, and write a receipt."""
        return writer.invoke({"messages": pay.invoke({"to": "li"})})["messages"][-1].text

    parent = parent_of(delegate)
    with pytest.raises(ConnectionError):
        parent.invoke(GO, THREAD)
    assert (asked(parent.invoke(None, THREAD)), paid) == ([("uncertain", "delegate", "pay li")], ["li"])


def test_a_child_can_pause_in_a_step_of_a_plan():
    pay, paid = payer()
    child = pawl.create_agent(Script(lambda messages: to(messages[0].text)), [pay], interrupt_on={"pay": True})
    steps = [{"id": who, "tool": "delegate", "args": {"task": who}} for who in ("li", "wu")]
    tools = [as_tool(child), pawl.plan]
    parent = pawl.create_agent(Script([("plan", {"steps": steps})]), tools, checkpointer=InMemorySaver())
    state = parent.invoke(answer(parent.invoke(GO, THREAD), "approve"), THREAD)
    assert len(paid) == len(asked(state)) == 1
    assert (parent.invoke(answer(state, "approve"), THREAD)["messages"][-1].text, sorted(paid)) == (
        "done",
        ["li", "wu"],
    )
