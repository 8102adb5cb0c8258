"""Other people's libraries, on Pawl's graph."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from scripted import call, calls, say
from side_by_side import add, decide, pay, results

import pawl

pytest_plugins = ["side_by_side"]
PAY = ("pay", {"to": "Li", "amount": 5})


@pytest.fixture
def create_deep_agent(monkeypatch):
    """deepagents builds its agents with whatever `create_agent` these modules hold."""
    import deepagents.graph
    import deepagents.middleware.subagents

    for module in (deepagents.graph, deepagents.middleware.subagents):
        monkeypatch.setattr(module, "create_agent", pawl.create_agent)
    return deepagents.create_deep_agent


def test_deepagents_with_files_a_sub_agent_and_an_approval(ours, create_deep_agent):
    ours.provider.add(
        call("write_file", file_path="/note.txt", content="Pay Li."),
        call("task", description="Pay Li.", subagent_type="general-purpose"),
        calls(PAY),
        say("Paid."),
        say("Done."),
    )
    agent = create_deep_agent(ours.model(), [pay], interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    assert "approval" in agent.nodes
    assert ours.invoke(agent)["__interrupt__"][0].value["action_requests"][0]["name"] == "pay"
    state = ours.invoke(agent, decide("approve"))
    assert ([*state["files"]], results(state)[-1], state["messages"][-1].text) == (["/note.txt"], "Paid.", "Done.")


def test_a_supervisor(ours):
    from langgraph_supervisor import create_supervisor

    ours.provider.add(call("transfer_to_maths"), call("add", a=1, b=2), say("3"), say("It is 3."))
    graph = create_supervisor([ours.agent(add, name="maths")], model=ours.model()).compile()
    assert ours.invoke(graph)["messages"][-1].text == "It is 3."
    assert ours.provider.requests[2]["messages"][-1]["content"] == "3"


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_swarm_does_not_repeat_a_payment_beside_a_handoff(ours, saver):
    from langgraph_swarm import create_handoff_tool, create_swarm

    paid = []

    def pay(to: str, amount: int) -> str:
        """Send money."""
        paid.append(to)
        return "paid"

    ours.provider.add(calls(PAY, ("transfer_to_b", {})), say("B here."))
    agents = [ours.agent(pay, create_handoff_tool(agent_name="b"), name="a"), ours.agent(pay, name="b")]
    swarm = create_swarm(agents, default_active_agent="a").compile(saver and saver())
    assert any((edge.source, edge.target) == ("a", "b") for edge in swarm.get_graph().edges)
    state = ours.invoke(swarm)
    assert (state["messages"][-1].text, state["active_agent"], len(paid) <= 1) == ("B here.", "b", True)
