"""One conversation in which the provider does everything wrong, through the graph and through the command."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_core.tools import StructuredTool
from scripted import Provider, Raw, Stream, calls, delta, error, say
from warm import pawl_json

import pawl

TOOLS = """
from pathlib import Path
from langchain_core.tools import StructuredTool

def _act(text: str) -> str:
    with Path("acts.log").open("a") as log:
        log.write(text + " ")
    return "did " + text * 60

def _look(tags: list) -> list:
    return [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]

TOOLS = [StructuredTool.from_function(_act, name="act", description="Act."),
         StructuredTool.from_function(_look, name="eyes.look", description="Look.")]
"""
RULES = ["responses", "temperature", "max_completion_tokens", "late_system"]
ACTS = "one two three four five six seven eight nine ten eleven"


def act(text, **fields):
    return "act", {"text": text}, fields


def look(body):
    (name,) = (tool["function"]["name"] for tool in body["tools"] if "look" in tool["function"]["name"])
    return calls((name, {"tags": []}))


def script():
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    return [
        calls(act("one", **signed), reasoning_content="First things first."),
        calls(act("two"), reasoning_details=[{"type": "reasoning.encrypted", "data": "b3A=", "index": 0}]),
        calls(act("three", id="")),
        calls(("act", '```json\n{"text": "four"}\n```')),
        calls(("act", json.dumps('{"text": "five"}'))),
        calls(("act", '{"text": "never"}{"text": "never"}')),
        calls(("act", '{"text": "half a sen'), finish="length"),
        say('<tool_call>{"name": "act", "arguments": {"text": "six"}}</tool_call>'),
        say(""),
        calls(act("seven", id="same")),
        Raw({"error": {"message": "overloaded", "code": 503}}),
        calls(act("eight", id="same")),
        error(429, "slow down", headers={"Retry-After": "0"}),
        calls(act("nine")),
        lambda body: Stream([piece('{"text": "cut')], end="drop") if body.get("stream") else say(""),
        lambda body: (
            Stream([piece('{"text": '), piece('"ten"}'), delta("tool_calls")])
            if body.get("stream")
            else calls(act("ten"))
        ),
        look,
        error(400, "Range of input length should be [1, 100]"),
        calls(act("eleven")),
        say("Done."),
    ]


def piece(arguments):
    """With no index or id, and the whole name every time."""
    return delta(tool_calls=[{"function": {"name": "act", "arguments": arguments}}])


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])
async def test_create_agent_runs_just_the_sound_calls(workspace, streaming, is_async):
    names = {"StructuredTool": StructuredTool}
    exec(TOOLS, names)
    with Provider(*script(), refuses=RULES) as provider:
        model = pawl.ChatModel(model="m", base_url=provider.url, streaming=streaming, retry_delay=0)
        saver = pawl.SqliteCheckpointer("threads.db")
        agent = pawl.create_agent(model, names["TOOLS"], checkpointer=saver, compaction="window")
        arguments = {"messages": [("user", "Go")]}, {"configurable": {"thread_id": "t"}}
        state = await agent.ainvoke(*arguments) if is_async else agent.invoke(*arguments)
    assert messages_from_dict(messages_to_dict(state["messages"])) == state["messages"]
    assert (state["messages"][-1].text, Path("acts.log").read_text().split()) == ("Done.", ACTS.split())


def test_the_command_does_too_with_a_new_process_for_each_approval(workspace):
    (workspace / "tools.py").write_text(TOOLS)
    with Provider(*script(), refuses=RULES) as provider:
        options = "--base-url", provider.url, "--tools", "tools.py"
        window = {"PAWL_COMPACTION": "window"}
        result = pawl_json("run", "Go", *options, code=3, env=window)
        for left in reversed(range(len(ACTS.split()) + 1)):
            result = pawl_json("approve", result["pending"][0]["id"], code=3 if left else 0, env=window)
    assert (result["answer"], Path("acts.log").read_text().split()) == ("Done.", ACTS.split())
