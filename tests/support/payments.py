"""A model that follows a script in this process, and a payment tool, for tests that run many agents."""

from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.types import Command

THREAD = {"configurable": {"thread_id": "t"}}
GO = {"messages": [("user", "go")]}


class Script(BaseChatModel):
    """Its nth reply to a task is the nth step: text, a list of (tool, args), or a function that gives either."""

    steps: Any
    on_request: Any = None

    def __init__(self, *steps, **fields):
        super().__init__(steps=steps, **fields)

    @property
    def _llm_type(self):
        return "script"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        if self.on_request:
            self.on_request(messages)
        kinds = [message.type for message in reversed(messages)]
        number = kinds[: kinds.index("human")].count("ai")
        step = self.steps[number] if number < len(self.steps) else "done"
        step = step(messages) if callable(step) else step
        calls = [] if isinstance(step, str) else [{"name": n, "args": args, "id": uuid4().hex} for n, args in step]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else step, tool_calls=calls))])


def to(*people):
    return [("pay", {"to": person}) for person in people]


def payer(*failures):
    """The tool, and whom it has paid. Its first calls pay, and then raise these."""
    paid, failures = [], [*failures]

    @tool
    def pay(to: str) -> str:
        """Send money."""
        paid.append(to)
        if failures and (failure := failures.pop(0)):
            raise failure
        return f"paid {to}"

    return pay, paid


def overloaded(times=1):
    """A step that raises at first."""
    left = [*range(times)]

    def step(_):
        if left:
            left.pop()
            raise ConnectionError("503")
        return "done"

    return step


def as_tool(agent, name="delegate"):
    @tool(name)
    def delegate(task: str) -> str:
        """Hand a task to another agent."""
        return agent.invoke({"messages": task})["messages"][-1].text

    return delegate


def asked(state):
    requests = [request for pause in state.get("__interrupt__", ()) for request in pause.value["action_requests"]]
    return [(request.get("kind", "approval"), request["name"], *request["args"].values()) for request in requests]


def answer(state, *kinds):
    return Command(resume={state["__interrupt__"][0].id: {"decisions": [{"type": kind} for kind in kinds]}})
