"""Apart from `bank.py`, which cannot change: the stored databases hold its fingerprint."""

import os

from bank import THREAD, Teller, user

import pawl


def delegate(input):
    """Runs an agent whose one tool is another agent."""
    teller = Teller("pawl sync")

    # It takes no claim of its own, so only the sub-agent's call can be uncertain.
    @pawl.safe_to_repeat
    def clerk(task: str) -> str:
        """Hand over a task."""
        return teller.agent(None).invoke(user(task))["messages"][-1].text

    model = pawl.ChatModel(model="scripted", base_url=os.environ["PAWL_BASE_URL"], api_key="none")
    return pawl.create_agent(model, [clerk], checkpointer=teller.saver()).invoke(input, THREAD)
