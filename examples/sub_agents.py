"""A sub-agent as a tool. Its request for approval reaches you through the agent that called it.

export PAWL_MODEL=... PAWL_BASE_URL=... PAWL_API_KEY=...
python examples/sub_agents.py "Have billing pay Li 5 euros"
"""

import os
import sys

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import pawl

model = pawl.ChatModel(
    model=os.environ["PAWL_MODEL"], base_url=os.getenv("PAWL_BASE_URL"), api_key=os.getenv("PAWL_API_KEY")
)


def pay(to: str, euros: int) -> str:
    """Send money."""
    return f"Paid {euros} euros to {to}."


# With no checkpointer of its own, it is stored in its caller's thread.
billing = pawl.create_agent(model, [pay], name="billing", interrupt_on={"pay": True})


def ask_billing(task: str) -> str:
    """Give a task to the billing agent."""
    return billing.invoke({"messages": task})["messages"][-1].text


assistant = pawl.create_agent(model, [ask_billing], checkpointer=InMemorySaver())
thread: RunnableConfig = {"configurable": {"thread_id": "t1"}}
state = assistant.invoke({"messages": sys.argv[1]}, thread)
while pauses := state.get("__interrupt__"):
    answers = {}
    for pause in pauses:
        said = [input(f"{each['name']}({each['args']})? [y/n] ") for each in pause.value["action_requests"]]
        answers[pause.id] = {"decisions": [{"type": "approve" if each == "y" else "reject"} for each in said]}
    state = assistant.invoke(Command(resume=answers), thread)
print(state["messages"][-1].text)
