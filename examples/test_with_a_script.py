"""Testing an agent with a scripted model: no key, no network, and the same result every time.

pytest examples/test_with_a_script.py
"""

from typing import Any, Self

from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import pawl


class Scripted(FakeMessagesListChatModel):
    """Gives its `responses` in turn, whatever it is asked."""

    def bind_tools(self, *tools: Any, **options: Any) -> Self:
        return self


def test_a_payment_waits_for_approval_and_is_made_once() -> None:
    paid = []

    def pay(to: str) -> str:
        """Send money."""
        paid.append(to)
        return "Paid."

    paying = AIMessage("", tool_calls=[{"name": "pay", "args": {"to": "Li"}, "id": "1"}])
    model = Scripted(responses=[paying, AIMessage("Li is paid.")])
    agent = pawl.create_agent(model, [pay], checkpointer=InMemorySaver(), interrupt_on={"pay": True})
    thread: RunnableConfig = {"configurable": {"thread_id": "t1"}}

    (pause,) = agent.invoke({"messages": "Pay Li."}, thread)["__interrupt__"]
    assert paid == []
    state = agent.invoke(Command(resume={pause.id: {"decisions": [{"type": "approve"}]}}), thread)
    assert (paid, state["messages"][-1].text) == (["Li"], "Li is paid.")
