"""`Agent` with middleware and a response format, and as a stream of events."""

import asyncio
import threading

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware, before_model
from langchain.agents.structured_output import ToolStrategy
from langgraph.types import interrupt
from pydantic import BaseModel
from scripted import Stream, call, delta, say

import pawl

pytestmark = pytest.mark.usefixtures("workspace")
SUM = call("calculate", expression="6 * 7")


def test_middleware_adds_to_the_prompt_the_tools_and_the_rules(provider):
    provider.add(call("write_todos", todos=[]), SUM, say("42"))
    agent = pawl.Agent(middleware=[TodoListMiddleware(), HumanInTheLoopMiddleware({"calculate": True})], yes=True)
    (request,) = agent.run("go").pending
    assert (request.tool, agent.approve(request.id).answer) == ("calculate", "42")
    assert all(part in str(provider.requests[0]["messages"][0]) for part in ("You are Pawl", "write_todos"))


def test_a_hook_that_would_wait_for_ever_fails_with_the_reason(provider):
    result = pawl.Agent(middleware=[before_model(lambda state, runtime: interrupt("?"))]).run("go")
    assert (result.status, "only under create_agent" in result.error) == ("failed", True)


def test_a_structured_answer(provider):
    class Total(BaseModel):
        value: int

    provider.add(SUM, call("Total", value=42))
    assert pawl.Agent(response_format=ToolStrategy(Total)).run("go").structured_response == Total(value=42)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_run_and_its_approval_can_be_iterated(provider, is_async):
    async def collected(stream):
        return [event async for event in stream]

    def events(stream):
        return asyncio.run(collected(stream)) if is_async else [*stream]

    provider.add(call("write_file", path="a.txt", content="hi"), say("All done."))
    agent = pawl.Agent()
    *_, last = events(agent.stream("go"))
    after = events(stream := agent.stream_of(agent.aapprove, last["result"].pending[0].id))
    assert [event["tool"] for event in after if event["type"] == "tool_end"] == ["write_file"]
    assert "".join(event["text"] for event in after if event["type"] == "text") == stream.result.answer == "All done."


def test_leaving_the_loop_stops_the_run_and_frees_the_thread(provider):
    left = threading.Event()
    provider.add(Stream([delta(role="assistant", content="Hel"), left.wait]), say("Hello."))
    agent = pawl.Agent()
    for event in agent.stream("go", "t"):
        if event["type"] == "text":
            break
    left.set()
    assert agent.resume("t").answer == "Hello."


def test_what_is_refused_is_raised_from_the_loop(provider):
    with pytest.raises(pawl.UsageError, match="empty"):
        [*pawl.Agent().stream(" ")]
