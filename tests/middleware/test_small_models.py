"""The measures for small models, against a scripted provider."""

import pytest
from command import results_sent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripted import call, calls, say

from pawl import Agent, ChatModel, create_agent
from pawl.tools.ask import ask_user
from pawl.tools.calculate import calculate
from pawl.tools.files.tools import file_tools
from pawl.tools.traits import read_only

SUM = ("calculate", {"expression": "321*123"})
TASK = "work out 321*123 and write it to result.txt"


def write(content, path="result.txt"):
    return "write_file", {"path": path, "content": content}


@read_only
@tool
def get_weather(city: str, date: str = "today") -> str:
    """Get the weather."""
    return "rain"


@tool
def get_time(place: str) -> str:
    """Get the time."""
    return "noon"


@tool
def plan(steps: list[str]) -> str:
    """Run several steps."""
    return "planned"


plan.metadata = {"advanced": True}


@pytest.fixture
def agent(provider, workspace):
    def build(small=True, **options):
        model = ChatModel(model="scripted", base_url=provider.url, api_key="key", small=small)
        tools = [calculate, get_weather, get_time, plan, ask_user, *file_tools(workspace, page_chars=1000)]
        return create_agent(model, tools, **options)

    return build


@pytest.fixture
def run(provider, agent):
    def scripted(task, *replies, **options):
        provider.add(*replies)
        return agent(**options).invoke({"messages": [task]})["messages"]

    return scripted


def statuses(messages):
    return [message.status for message in messages if message.type == "tool"]


def offered(request):
    return {each["function"]["name"]: each["function"] for each in request["tools"]}


@pytest.mark.parametrize("guess", ["39000", "$result=321*123"])
def test_a_call_that_guesses_a_result_waits_for_it(run, provider, workspace, guess):
    messages = run(TASK, calls(SUM, write(guess)), calls(write("39483")), say("Done."))
    assert statuses(messages) == ["success", "error", "success"]
    assert (workspace / "result.txt").read_text() == "39483"
    _, reply, result, reminder = provider.requests[1]["messages"]
    assert [each["function"]["name"] for each in reply["tool_calls"]] == ["calculate"]
    assert (result["content"], reminder["content"]) == ("39483", "Now call write_file.")


def test_the_stored_history_is_what_happened(run):
    messages = run(TASK, calls(SUM, write("1")), calls(write("39483")), say("Done."))
    assert [message.type for message in messages] == ["human", "ai", "tool", "tool", "ai", "tool", "ai"]
    assert [(each["name"], each["args"]) for each in messages[1].tool_calls] == [SUM, write("1")]
    results = {message.name: message.text for message in messages[2:4]}
    assert results["calculate"] == "39483"
    assert results["write_file"].startswith("Not run")


async def test_nobody_is_asked_about_a_guess_and_a_held_call_stays_hidden_after_a_pause(agent, provider):
    provider.add(calls(SUM, write("1")), calls(write("39483")), say("Done."))
    graph = agent(checkpointer=InMemorySaver(), interrupt_on={"write_file": True})
    config = {"configurable": {"thread_id": "t"}}
    [pause] = (await graph.ainvoke({"messages": [TASK]}, config))["__interrupt__"]
    assert [action["args"]["content"] for action in pause.value["action_requests"]] == ["39483"]
    await graph.ainvoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    assert len(results_sent(provider)) == 2
    assert provider.requests[-1]["messages"][-1]["role"] == "tool"


def test_a_strong_model_gets_none_of_it(run, provider):
    messages = run(TASK, calls(SUM, write("1")), call("read_file", path=""), say("Done."), small=False)
    assert statuses(messages) == ["success", "success", "error"]
    assert [message["role"] for message in provider.requests[1]["messages"]] == ["user", "assistant", "tool", "tool"]
    assert {"plan", "ask_user"} <= offered(provider.requests[0]).keys()


def test_the_wording_of_a_task_never_changes_a_call(provider, workspace):
    provider.add(calls(write("new")))
    task = "Replace everything in result.txt with new, then add a line to log.txt"
    (request,) = Agent(ChatModel(model="m", base_url=provider.url, small=True)).run(task).pending
    assert request.args == {"path": "result.txt", "content": "new"}


def test_the_result_of_an_edited_call_is_shown_without_its_notice(provider, agent):
    provider.add(calls(write("hi")), say("Done."))
    graph, thread = agent(checkpointer=InMemorySaver(), interrupt_on={"write_file": True}), {"thread_id": "t"}
    graph.invoke({"messages": ["Save hi"]}, {"configurable": thread})
    edit = {"type": "edit", "edited_action": {"name": "write_file", "args": {"path": "b.txt", "content": "hi"}}}
    graph.invoke(Command(resume={"decisions": [edit]}), {"configurable": thread})
    assert results_sent(provider) == ["Wrote 2 bytes to b.txt."]


def test_commands_run_in_order(provider, workspace):
    first, second = (("run_command", {"command": each}) for each in ("sleep 0.3; echo a >> log", "echo b >> log"))
    provider.add(calls(first, second), calls(second), say("Done."))
    with Agent(ChatModel(model="scripted", base_url=provider.url, small=True), yes=True) as agent:
        agent.run("Run these two commands")
    assert (workspace / "log").read_text() == "a\nb\n"


@pytest.mark.parametrize(
    "both",
    [
        (SUM, ("get_weather", {"city": "Paris"})),
        (write("a", "a.txt"), write("b", "b.txt")),
        (("get_time", {"place": "Paris"}), SUM),
    ],
    ids=["two reads", "two side effects", "a read after a side effect"],
)
def test_other_calls_run_together(run, both):
    assert statuses(run(TASK, calls(*both), say("Done."))) == ["success", "success"]


def test_a_call_waits_only_once_though_the_model_repeats_the_read(run, workspace):
    run(TASK, calls(SUM, write("1")), calls(SUM, write("39483")), say("Done."))
    assert (workspace / "result.txt").read_text() == "39483"


def test_after_a_failed_read_the_held_call_is_not_asked_for(run, provider, workspace):
    run(TASK, calls(("read_file", {"path": "absent.txt"}), write("1")), say("There is no such file."))
    assert provider.requests[1]["messages"][-1]["role"] == "tool"
    assert not (workspace / "result.txt").exists()


def test_a_held_call_is_not_asked_for_again_once_the_model_has_answered(agent, provider):
    provider.add(calls(SUM, write("1")), say("39483"), say("Welcome."))
    graph, thread = agent(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    for task in (TASK, "Thanks"):
        graph.invoke({"messages": [task]}, thread)
    assert [each["content"] for each in provider.requests[2]["messages"] if each["role"] == "user"] == [TASK, "Thanks"]


def test_the_first_request_differs_from_a_strong_models_only_by_the_tools_left_out(run, provider):
    for small in (True, False):
        run("Hi", say("Hello."), small=small)
    small, strong = provider.requests
    assert small["messages"] == strong["messages"]
    assert offered(small) == {name: each for name, each in offered(strong).items() if name not in ("plan", "ask_user")}


def test_every_task_is_offered_the_same_tools(provider, workspace):
    with Agent(ChatModel(model="m", base_url=provider.url, small=True)) as agent:
        for task in ("What is in this project?", "Run ls and search the web", "请记住我喜欢茶"):
            provider.add(say("Done."))
            agent.run(task)
    first, *others = map(offered, provider.requests)
    assert {"list_files", "run_command", "remember"} <= first.keys()
    assert "append" in first["write_file"]["parameters"]["properties"]
    assert others == [first, first]
