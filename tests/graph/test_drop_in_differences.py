"""The cases of the table of differences in docs/create-agent.md. `theirs` is LangChain's outcome."""

import threading

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel
from scripted import call, calls, say
from side_by_side import HELLO, THREAD, Both, add, decide, pay, results

import pawl

pytest_plugins = ["side_by_side"]

DONE = say("Done.")
ADD, PAY = ("add", {"a": 1, "b": 2}), ("pay", {"to": "Li", "amount": 5})


def types(state):
    return " ".join(message.type for message in state["messages"])


def reviewed(side, **options):
    options = {"checkpointer": InMemorySaver(), **options}
    return side.agent(add, pay, middleware=[HumanInTheLoopMiddleware({"pay": True})], **options)


def test_json_schema_arguments(both):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    double = StructuredTool(name="double", description="Double.", args_schema=schema, func=lambda n: n * 2)
    theirs, ours = both.differ([call("double", n="x"), DONE], lambda side: results(side.invoke(side.agent(double))))
    assert theirs == ["xx"] and "invalid arguments" in ours[0]


def test_arguments_that_are_not_json(both):
    theirs, ours = both.differ([calls(("add", '{"a": }')), DONE], lambda side: types(side.invoke(side.agent(add))))
    assert (theirs, ours) == ("human ai", "human ai tool ai")


def test_an_async_tool_under_invoke():
    async def ping() -> str:
        """Ping."""
        return "pong"

    theirs, ours = Both(False, pawl.ChatModel).differ([call("ping"), DONE], lambda side: side.invoke(side.agent(ping)))
    assert isinstance(theirs, NotImplementedError) and results(ours) == ["pong"]


@tool(return_direct=True)
def finish(text: str) -> str:
    """End with this text."""
    return text


def test_a_failed_direct_call(both):
    theirs, ours = both.differ([call("finish"), DONE], lambda side: types(side.invoke(side.agent(finish))))
    assert (theirs, ours) == ("human ai tool", "human ai tool ai")


def test_a_bad_structured_answer_beside_a_call(both):
    class Sum(BaseModel):
        total: int

    theirs, ours = both.differ(
        [calls(ADD, ("Sum", {})), call("Sum", total=3)],
        lambda side: side.invoke(side.agent(add, response_format=ToolStrategy(Sum)))["structured_response"],
    )
    assert (theirs, ours) == (None, Sum(total=3))


def test_retrying_a_side_effect(both):
    def scenario(side):
        sent = []

        def send() -> str:
            """Send."""
            sent.append("mail")
            raise ConnectionError

        side.invoke(side.agent(send, middleware=[ToolRetryMiddleware(max_retries=2, initial_delay=0)]))
        return len(sent)

    assert both.differ([call("send"), DONE], scenario) == [3, 1]


def test_replaying_a_side_effect(both):
    def scenario(side):
        sent = []
        agent = side.agent(tool("send", description="Send.")(lambda: sent.append("mail")), checkpointer=InMemorySaver())
        side.invoke(agent)
        before = next(step for step in agent.get_state_history(THREAD) if step.next == ("tools",))
        side.invoke(agent, None, before.config)
        return len(sent)

    assert both.differ([call("send"), DONE, DONE], scenario) == [2, 1]


def test_the_order_of_results(both):
    def scenario(side):
        agent = reviewed(side)
        side.invoke(agent)
        return [message.name for message in side.invoke(agent, decide("reject"))["messages"][2:4]]

    assert both.differ([calls(ADD, PAY), DONE], scenario) == [["pay", "add"], ["add", "pay"]]


def test_a_reused_call_id(both):
    def scenario(side):
        return len({message.tool_call_id for message in side.invoke(side.agent(add))["messages"][2:4]})

    theirs, ours = both.differ([calls(*[(*ADD, {"id": "same"})] * 2), DONE], scenario)
    assert "repeated" in str(theirs) and ours == 2


def test_a_new_message_during_a_pause(both):
    def scenario(side):
        agent = reviewed(side)
        side.invoke(agent)
        return results(side.invoke(agent))

    theirs, ours = both.differ([calls(PAY), DONE], scenario)
    assert "have no result" in str(theirs) and "was not run" in ours[0]


def test_input_that_ends_in_calls(both):
    reply = AIMessage("", tool_calls=[{"name": "add", "args": ADD[1], "id": "mine"}])
    theirs, ours = both.differ([DONE], lambda side: side.invoke(side.agent(add), {"messages": ["Add.", reply]}))
    assert "have no result" in str(theirs) and "is unknown" in results(ours)[0]


def test_removing_an_unknown_message(both):
    def scenario(side):
        return side.invoke(side.agent(), {"messages": [RemoveMessage(id="unknown"), "Hello"]})

    theirs, ours = both.differ([DONE], scenario)
    assert isinstance(theirs, ValueError) and types(ours) == "human ai"


def test_a_malformed_answer(both):
    def scenario(side):
        agent = reviewed(side)
        side.invoke(agent)
        with pytest.raises(ValueError):
            side.invoke(agent, decide())
        return results(side.invoke(agent, decide("approve")))

    theirs, ours = both.differ([calls(PAY), DONE], scenario)
    assert isinstance(theirs, ValueError) and ours == ["paid 5 to Li"]


def test_an_answer_at_a_breakpoint(both):
    def scenario(side):
        agent = side.agent(add, checkpointer=InMemorySaver(), interrupt_before=["tools"])
        side.invoke(agent)
        return results(side.invoke(agent, Command(resume=True)))

    theirs, ours = both.differ([calls(ADD), DONE], scenario)
    assert theirs == ["3"] and isinstance(ours, pawl.RefusedAnswer)


def test_a_second_run_on_a_live_thread():
    def scenario(side):
        outcome = []

        def second_run():
            try:
                outcome.append(agent.invoke(HELLO, THREAD))
            except pawl.ThreadBusy as error:
                outcome.append(error)

        def meanwhile(body):
            other = threading.Thread(target=second_run)
            other.start()
            other.join()
            return DONE

        side.provider.add(meanwhile, DONE)
        agent = side.agent(checkpointer=InMemorySaver())
        side.invoke(agent)
        return type(outcome[0])

    assert Both(False, pawl.ChatModel).differ([], scenario) == [dict, pawl.ThreadBusy]


def test_durability(both):
    def scenario(side):
        agent = side.agent(add, checkpointer=InMemorySaver())
        side.invoke(agent, durability="exit")
        return len(list(agent.get_state_history(THREAD)))

    assert both.differ([calls(ADD), DONE], scenario) == [1, 5]


def test_what_a_checkpoint_holds(both):
    def scenario(side):
        agent = side.agent(checkpointer=InMemorySaver())
        side.invoke(agent)
        return "messages" in agent.checkpointer.get(THREAD)["channel_values"]

    assert both.differ([DONE], scenario) == [True, False]


def test_node_names(both):
    def scenario(side):
        agent = reviewed(side)
        updates = [*side.stream(agent), *side.stream(agent, decide("approve"))]
        return " ".join(node for update in updates for node in update).replace("HumanInTheLoopMiddleware.", "")

    assert both.differ([calls(PAY), DONE], scenario) == [
        "model __interrupt__ after_model tools model after_model",
        "model __interrupt__ after_model tools model",
    ]


def test_parallel_direct_calls(both):
    script = [calls(*[("finish", {"text": "a"})] * 2)]
    theirs, ours = both.differ(script, lambda side: side.stream(side.agent(finish))[3:])
    assert (theirs, ours) == ([], [{"model": {"next_node": "__end__"}}])
