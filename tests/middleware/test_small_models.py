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


def last_sent(provider, at=-1):
    return provider.requests[at]["messages"][-1]["content"]


def offered(request):
    return {each["function"]["name"]: each["function"] for each in request["tools"]}


@pytest.mark.parametrize("guess", ["39000", "321*123", "$result=321*123", "{{answer}}", ""])
def test_a_call_that_guesses_a_result_waits_for_it(run, provider, workspace, guess):
    messages = run(TASK, calls(SUM, write(guess)), calls(write("39483")), say("Done."))
    assert statuses(messages) == ["success", "error", "success"]
    assert (workspace / "result.txt").read_text() == "39483"
    _, _, reply, result, reminder = provider.requests[1]["messages"]
    assert [each["function"]["name"] for each in reply["tool_calls"]] == ["calculate"]
    assert (result["content"], reminder["content"]) == ("calculate(321*123) = 39483", "Now call write_file.")


def test_the_stored_history_is_what_happened(run):
    messages = run(TASK, calls(SUM, write("1")), calls(write("39483")), say("Done."))
    assert [message.type for message in messages] == ["human", "ai", "tool", "tool", "ai", "tool", "ai"]
    assert [(each["name"], each["args"]) for each in messages[1].tool_calls] == [SUM, write("1")]
    results = {message.name: message.text for message in messages[2:4]}
    assert results["calculate"] == "39483"
    assert results["write_file"].startswith("Not run")


@pytest.mark.parametrize(
    ("task", "second"),
    [
        ("321*123, and 15% of 80", ("calculate", {"expression": "0.15 * 80"})),
        ("321*123, and the weather in Paris tomorrow", ("get_weather", {"city": "Paris", "date": "2031-05-06"})),
        ("算 321*123，再查北京的天气", ("get_weather", {"city": "Beijing"})),
        ("321*123, and write Done! to result.txt", write("Done!")),
        ("算 321*123，同时把“好了”写入 result.txt", write("好了")),
    ],
)
def test_independent_calls_all_run(run, task, second):
    assert statuses(run(task, calls(SUM, second), say("Done."))) == ["success", "success"]


def test_calls_about_one_subject_all_run(run):
    both = calls(("get_weather", {"city": "Paris"}), ("get_time", {"place": "Paris"}))
    assert statuses(run("Weather and time in Paris?", both, say("Rain at noon."))) == ["success", "success"]


async def test_nobody_is_asked_about_a_guess_and_a_held_call_stays_hidden_after_a_pause(agent, provider):
    provider.add(calls(SUM, write("1")), calls(write("39483")), say("Done."))
    graph = agent(checkpointer=InMemorySaver(), interrupt_on={"write_file": True})
    config = {"configurable": {"thread_id": "t"}}
    [pause] = (await graph.ainvoke({"messages": [TASK]}, config))["__interrupt__"]
    assert [action["args"]["content"] for action in pause.value["action_requests"]] == ["39483"]
    await graph.ainvoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    assert len(results_sent(provider)) == 2
    assert provider.requests[-1]["messages"][-1]["role"] == "tool"


@pytest.mark.parametrize(
    ("task", "reminder"),
    [
        ("Read a.txt and add 25", "Now call the next tool."),
        ("Read a.txt and get the weather there", "Now call get_weather."),
        ("Read the file a.txt", "read_file(a.txt) = 7"),
        ("Read a.txt. " + "Pasted line 25. " * 30, "read_file(a.txt) = 7"),
    ],
)
def test_the_model_is_reminded_only_of_what_the_request_still_names(run, provider, workspace, task, reminder):
    (workspace / "a.txt").write_text("7")
    run(task, call("read_file", path="a.txt"), say("Done."))
    assert last_sent(provider) == reminder


@pytest.mark.parametrize("induced", [("calculate", {"expression": "80 / 2"}), write("40")])
def test_a_needless_reminder_causes_no_call(run, provider, induced):
    messages = run("50% of 80?", call("calculate", expression="80 / 2"), calls(induced), say("40"))
    assert statuses(messages) == ["success"]
    assert [last_sent(provider, -2), last_sent(provider)] == ["Now call the next tool.", "calculate(80 / 2) = 40"]


@pytest.mark.parametrize("idle", [call("read_file", path="none"), call("ask_user", question="Who wrote Emma?")])
def test_a_call_made_for_nothing_gives_way_to_an_answer(run, provider, idle):
    messages = run("Who wrote Emma?", idle, say("Jane Austen."))
    assert [message.text for message in messages] == ["Who wrote Emma?", "Jane Austen."]
    first, second = provider.requests
    assert second["tools"] == first["tools"]


def test_a_model_that_insists_on_an_idle_call_is_shown_no_tools(run, provider):
    idle = call("read_file", path="none")
    messages = run("Who wrote Emma?", idle, idle, say("Jane Austen."))
    assert messages[-1].text == "Jane Austen." and "tools" not in provider.requests[-1]


def test_an_empty_file_can_still_be_written(run, workspace):
    run("Make an empty result.txt", calls(write("")), say("Done."))
    assert (workspace / "result.txt").read_text() == ""


def test_tools_are_fewer_and_shorter_and_stay_the_same(run, provider):
    run(TASK, calls(SUM, write("1")), calls(write("39483")), say("Done."))
    tools = offered(provider.requests[0])
    assert "plan" not in tools
    assert list(tools["read_file"]["parameters"]["properties"]) == ["path"]
    assert "offset" not in tools["read_file"]["description"]
    assert list(tools["get_weather"]["parameters"]["properties"]) == ["city", "date"]
    assert all(offered(request) == tools for request in provider.requests)


def test_the_users_system_prompt_is_kept(run, provider):
    run("Hi", say("Hello."), system_prompt="Be brief.")
    assert provider.requests[0]["messages"][0]["content"] == "Be brief."


def test_a_strong_model_gets_none_of_it(run, provider):
    messages = run(TASK, calls(SUM, write("1")), call("read_file", path=""), say("Done."), small=False)
    assert statuses(messages) == ["success", "success", "error"]
    assert [message["role"] for message in provider.requests[1]["messages"]] == ["user", "assistant", "tool", "tool"]
    assert results_sent(provider)[0] == "39483"
    tools = offered(provider.requests[0])
    assert "plan" in tools
    assert "offset" in tools["read_file"]["parameters"]["properties"]


def test_the_product_offers_further_tools_only_to_a_task_that_mentions_them(provider, workspace):
    agent = Agent(ChatModel(model="m", base_url=provider.url, small=True))
    provider.add(say("4"), say("Noted."))
    agent.run("What is 2 + 2?")
    agent.run("请记住我喜欢茶")
    first, second = ({tool["function"]["name"] for tool in request["tools"]} for request in provider.requests)
    assert first == {"calculate", "get_weather", "read_file", "write_file", "edit_file"}
    assert second - first == {"remember"}


def test_a_result_that_is_passed_on_loses_the_call_that_it_was_shown_with(provider, workspace):
    provider.add(calls(SUM), calls(write("calculate(321*123) = 39483")))
    (request,) = Agent(ChatModel(model="m", base_url=provider.url, small=True)).run(TASK).pending
    assert request.args["content"] == "39483"


def test_the_wording_of_a_task_never_changes_a_call(provider, workspace):
    provider.add(calls(write("new")))
    task = "Replace everything in result.txt with new, then add a line to log.txt"
    (request,) = Agent(ChatModel(model="m", base_url=provider.url, small=True)).run(task).pending
    assert request.args == {"path": "result.txt", "content": "new"}


def test_a_whole_file_with_the_added_line_is_written_as_given(run, workspace):
    (workspace / "result.txt").write_text("alpha\n")
    run("Append beta to result.txt", call("read_file", path="result.txt"), calls(write("alpha\nbeta\n")), say("Done."))
    assert (workspace / "result.txt").read_text() == "alpha\nbeta\n"


def test_a_follow_up_keeps_the_tools_of_the_task_before(provider, agent):
    provider.add(call("list_files"), *[say("Done.")] * 3)
    graph, thread = agent(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    for task in ("List the files", "once more please", "thanks"):
        graph.invoke({"messages": [task]}, thread)
    offered = [{tool["function"]["name"] for tool in request["tools"]} for request in provider.requests]
    assert ["list_files" in names for names in offered] == [True, True, True, False]


def test_the_result_of_an_edited_call_is_shown_without_its_notice(provider, agent):
    provider.add(calls(write("hi")), say("Done."))
    graph, thread = agent(checkpointer=InMemorySaver(), interrupt_on={"write_file": True}), {"thread_id": "t"}
    graph.invoke({"messages": ["Save hi"]}, {"configurable": thread})
    edit = {"type": "edit", "edited_action": {"name": "write_file", "args": {"path": "b.txt", "content": "hi"}}}
    graph.invoke(Command(resume={"decisions": [edit]}), {"configurable": thread})
    assert results_sent(provider) == ["Wrote 2 bytes to b.txt."]


def test_reminders_end_when_calls_use_nothing_that_the_task_names(provider, agent):
    days = iter(range(100, 200))
    reminded = lambda body: "Now call" in body["messages"][-1]["content"]  # noqa: E731
    provider.add(call("get_weather", city="Oslo"))
    provider.add(*[lambda body: call("get_weather", city=f"{next(days)}") if reminded(body) else say("Done.")] * 2)
    assert agent().invoke({"messages": ["Look into case 77"]})["messages"][-1].content == "Done."


def test_a_placeholder_waits_for_the_result_that_it_stands_for(run, workspace):
    asked = calls(("get_weather", {"city": "Oslo"}), write("$weather"))
    run("Get the weather in Oslo and write it to result.txt", asked, calls(write("rain")), say("Done."))
    assert (workspace / "result.txt").read_text() == "rain"


def test_commands_run_in_order(provider, workspace):
    first, second = (("run_command", {"command": each}) for each in ("sleep 0.3; echo a >> log", "echo b >> log"))
    provider.add(calls(first, second), calls(second), say("Done."))
    with Agent(ChatModel(model="scripted", base_url=provider.url, small=True), yes=True) as agent:
        agent.run("Run these two commands")
    assert (workspace / "log").read_text() == "a\nb\n"
