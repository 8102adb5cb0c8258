import itertools
import json

import pytest
from command import results_sent
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from scripted import Provider, call, calls, error, say

import pawl
from pawl.common.sync_async import BLOCKING, run_sync
from pawl.nodes.compact import shorten
from pawl.nodes.context.compaction import Compaction
from pawl.nodes.context.limits import budget_for
from pawl.nodes.context.window import estimate, visible

TASK = "Collect every page, and remember the code word: 紫罗兰."
OVERFLOW = error(400, "This model's maximum context length is 8000 tokens", code="context_length_exceeded")


def tokens(body):
    text = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)
    return sum(4 if ord(letter) > 127 else 1 for letter in text) // 4


class Reader:
    """A model with a real window, that reads `pages` pages and then answers."""

    def __init__(self, pages, summaries=None, window=8000):
        self.numbers, self.pages, self.window = itertools.count(1), pages, window
        self.summaries = summaries or itertools.repeat(say("SUMMARY of the pages so far."))
        self.overflows = 0

    def __call__(self, body):
        if tokens(body) > self.window:
            self.overflows += 1
            return OVERFLOW
        if "tools" not in body:
            return next(self.summaries)
        usage = {"prompt_tokens": tokens(body), "completion_tokens": 10, "total_tokens": tokens(body) + 10}
        number = next(self.numbers)
        return calls(("page", {"number": number}), usage=usage) if number <= self.pages else say("Done.", usage=usage)


def page_tool(filler):
    @pawl.read_only
    def page(number: int) -> str:
        """One page."""
        return f"page {number}: {filler}"

    return page


def run(reader, filler="word " * 300, **options):
    events = []
    with Provider(respond=reader) as provider:
        options = {"context_tokens": 8000, "max_steps": 10_000, **options}
        agent = pawl.Agent("m", [page_tool(filler)], base_url=provider.url, **options)
        result = agent.run(TASK, "t", on_event=events.append)
    return agent, result, provider.requests, events


@pytest.mark.parametrize(
    ("filler", "strategy"),
    [("word " * 300, "summary"), ("汉字" * 400, "summary"), ("word " * 300, "window")],
    ids=["en", "zh", "window"],
)
@pytest.mark.slow
def test_a_long_thread_keeps_its_task_its_prefix_and_its_history(workspace, filler, strategy):
    reader = Reader(120)
    agent, result, requests, events = run(reader, filler, compaction=strategy)
    assert (result.answer, reader.overflows) == ("Done.", 0)
    own = [request for request in requests if "tools" in request]
    assert all(request["messages"][1]["content"] == TASK and request["tools"] == own[0]["tools"] for request in own)
    assert all(request["messages"][-1]["content"].endswith(filler) for request in own[1:])
    breaks = sum(new["messages"][: len(old["messages"])] != old["messages"] for old, new in itertools.pairwise(own))
    assert 0 < breaks == sum(event["type"] == "compacted" for event in events) < len(own) / 2
    assert ("SUMMARY" in json.dumps(own[-1])) == (strategy == "summary")
    assert [event["text"] for event in events if event["type"] == "text" and "SUM" in event["text"]] == []
    stored = agent.threads.messages(result.thread_id)
    assert sum(message.content.endswith(filler) for message in stored) == 120


def test_results_are_dropped_before_anything_is_summarised_and_stay_reachable(workspace):
    _, result, requests, _ = run(Reader(16))
    assert all("tools" in request for request in requests)
    assert 'read_result(id="call_1")' in requests[-1]["messages"][3]["content"]
    with Provider(calls(("read_result", {"id": "call_1"}, {"id": "again"})), say("Found.")) as provider:
        pawl.Agent("m", base_url=provider.url, context_tokens=8000).run("page 1?", result.thread_id)
        assert results_sent(provider)[-1].startswith("page 1: word")


def test_a_window_smaller_than_stated_is_found_by_its_overflow(workspace):
    reader = Reader(60)
    _, result, _, _ = run(reader, context_tokens=100_000)
    assert (result.answer, reader.overflows > 0) == ("Done.", True)


@pytest.mark.parametrize("failure", [say(" "), error(400, "no summaries today")], ids=["empty", "error"])
@pytest.mark.slow
def test_a_failed_summary_loses_nothing(workspace, failure):
    summaries = itertools.chain([failure] * 4, itertools.repeat(say("SUMMARY")))
    _, result, requests, events = run(Reader(120, summaries))
    assert result.answer == "Done."
    assert any(event["type"] == "notice" and "summary" in event["text"] for event in events)
    for request in requests:
        assert (
            "tools" not in request
            or "SUMMARY" in json.dumps(request)
            or '"call_1"' in json.dumps(request)
            or len(request["messages"]) == 2
        )


def test_a_task_that_cannot_fit_fails_once_and_does_not_spoil_the_thread(workspace):
    with Provider(respond=Reader(0)) as provider:
        agent = pawl.Agent("m", base_url=provider.url, context_tokens=8000)
        assert agent.run("word " * 20_000, "t").status == "failed"
        assert len(provider.requests) <= 3
        assert agent.run("Something shorter, then.", "t").answer == "Done."


@pytest.mark.parametrize("strategy", ["summary", "window"])
def test_a_system_message_at_the_head_of_the_history_stays(strategy):
    with Provider(respond=Reader(40, window=2000)) as provider:
        model = pawl.ChatModel(model="m", base_url=provider.url)
        agent = pawl.create_agent(model, [page_tool("word " * 100)], compaction=strategy, context_tokens=2000)
        agent.invoke({"messages": [("system", "Be brief."), ("user", TASK)]})
    sent = [message["content"] for message in provider.requests[-1]["messages"]]
    assert sent[:2] == ["Be brief.", TASK]
    assert "left out" in sent[2]


sizes = st.sampled_from([1, 200, 3000, 20_000])


@given(st.lists(sizes | st.lists(sizes, min_size=1, max_size=3), max_size=8), st.sampled_from(["summary", "window"]))
def test_endless_overflow_ends_with_the_task_in_view_and_each_result_behind_its_call(turns, strategy):
    compaction = Compaction(FakeListChatModel(responses=["SUMMARY"]), 2000, strategy)
    task = HumanMessage(TASK, id="task")
    messages, window = [task], {}
    for at, turn in enumerate(turns):
        if isinstance(turn, int):
            task = HumanMessage("u" * turn, id=f"{at}")
            messages += [AIMessage("Done.", id=f"{at}."), task]
        else:
            results = [ToolMessage("r" * size, id=f"{at}.{n}", tool_call_id=f"{at}.{n}") for n, size in enumerate(turn)]
            made = [{"name": "t", "args": {}, "id": result.id} for result in results]
            messages += [AIMessage("", id=f"{at}", tool_calls=made), *results]
        window = run_sync(shorten(compaction, BLOCKING, {"messages": messages, "window": window}, must=False))
    for _ in range(20):
        shown = visible(messages, window)
        assert task in shown
        called = [each["id"] for message in shown if message.type == "ai" for each in message.tool_calls]
        assert called == [message.tool_call_id for message in shown if message.type == "tool"]
        if window.get("spent"):
            return
        window = run_sync(shorten(compaction, BLOCKING, {"messages": messages, "window": window}, must=True))
    pytest.fail("compaction never gave up")


def test_the_blocks_of_a_reply_are_not_counted_as_images():
    blocks = [{"type": "thinking", "thinking": "word " * 70}, {"type": "tool_use", "id": "1", "name": "t", "input": {}}]
    assert 100 < estimate([AIMessage(blocks, tool_calls=[{"name": "t", "args": {}, "id": "1"}])]) < 200


def test_compacting_on_request(provider, workspace):
    agent = pawl.Agent()
    for number in range(6):
        provider.add(say(f"Answer {number}. " + "word " * 200))
        agent.run(f"Question {number}", "t")
    provider.add(say("SUMMARY"), say("Last."))
    agent.compact("t")
    assert agent.run("One more", "t").answer == "Last."
    sent = json.dumps(provider.requests[-1])
    assert ("SUMMARY" in sent, "Answer 0" in sent, "Answer 5" in sent) == (True, False, True)


@pytest.mark.parametrize(
    ("task", "budget"),
    [
        ("What is 47 * 89?", 3),
        ("北京今天天气怎么样", 3),
        ("Why is the sky blue?", 3),
        ("Migrate the database", 5),
        ("Read a.txt, then sum it", 5),
        ("先查天气，然后写入文件", 5),
        ("Analyse the sales", 8),
        ("对比两份报告", 8),
    ],
)
def test_the_budget_follows_the_task(task, budget):
    assert budget_for(task) == budget


def test_the_budget_extends_only_while_there_is_progress(pawl, provider):
    provider.add(*(call("calculate", expression=f"{number}+1") for number in range(6)))
    provider.add(call("calculate", expression="1/0"), say("Stuck."))
    assert pawl.json("run", "What is it?", "--max-steps", "auto", code=4)["usage"]["model_calls"] == 8
    provider.add(*(call("calculate", expression=f"{number}/0") for number in range(3)), say("Stuck."))
    assert pawl.json("run", "What is it?", "--max-steps", "auto", code=4)["usage"]["model_calls"] == 4


def test_a_task_that_is_too_long_by_itself_is_told_to_name_a_file(workspace):
    with Provider(respond=lambda body: OVERFLOW) as provider, pawl.Agent("scripted", base_url=provider.url) as agent:
        result = agent.run("Any errors?\n\n" + "INFO served\n" * 9000)
    assert (result.status, "name the file" in result.error) == ("failed", True)
