"""Whatever a compatible server sends, the stored message is right: streamed or not, blocking or async."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from provider_ways import ask as ask
from provider_ways import model_at, tool_named
from scripted import Provider, Raw, Stream, call, calls, delta, error, say

from pawl.models.errors import ContextOverflow, ModelError

TOOLS = [tool_named("act"), tool_named("look")]
QUESTION = HumanMessage("Go")
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
DETAILS = [{"type": "reasoning.encrypted", "data": "b3BhcXVl", "index": 0}]
HALF = '{"path": "a", "text": "half a sen'


def part(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def answered(reply):
    results = [ToolMessage("ok", tool_call_id=each["id"]) for each in reply.tool_calls + reply.invalid_tool_calls]
    return [QUESTION, reply, *results]


def requested(reply):
    return [(each["name"], each["args"]) for each in reply.tool_calls]


REASONED = {
    "reasoning_content": calls(("act", {}), reasoning_content="I should act now"),
    "reasoning_details": calls(("act", {}), reasoning_details=DETAILS),
    "extra_content": calls(("act", {}, {"extra_content": SIGNATURE}), ("look", {})),
}


@pytest.mark.parametrize("field", REASONED)
async def test_reasoning_goes_back_after_a_restart(ask, field):
    with Provider(REASONED[field], say("Done")) as provider:
        serde = JsonPlusSerializer()
        stored = serde.loads_typed(serde.dumps_typed(await ask(provider, tools=TOOLS)))
        await ask(provider, answered(stored), tools=TOOLS)
    assert field in json.dumps(provider.requests[1])


@pytest.mark.parametrize("field", REASONED)
async def test_reasoning_is_kept_from_another_model(ask, field):
    with Provider(REASONED[field]) as first, Provider(say("Done"), refuses=["reasoning"]) as second:
        reply = await ask(second, answered(await ask(first, tools=TOOLS)), model="another")
    assert reply.text == "Done"


async def test_reasoning_goes_back_in_the_field_it_came_in(ask):
    with Provider(calls(("act", {}), reasoning="Let me see"), say("Done")) as provider:
        reply = await ask(provider)
        await ask(provider, answered(reply))
    assert reply.additional_kwargs["reasoning_content"] == provider.requests[1]["messages"][1]["reasoning"]


async def test_a_signature_in_a_delta_of_its_own_and_fragments_of_reasoning(ask):
    block = {"type": "reasoning.text", "index": 0, "format": "v1"}
    fragments = [{**block, "text": "Let "}, {**block, "text": "me"}, {**block, "signature": "sig"}]
    events = [delta(reasoning_details=[fragment]) for fragment in fragments]
    events += [part("act", "{}", id=""), delta(tool_calls=[{"extra_content": SIGNATURE}]), delta("tool_calls")]
    with Provider(Stream(events), say("Done")) as provider:
        await ask(provider, answered(await ask(provider)))
    sent = provider.requests[1]["messages"][1]
    assert sent["reasoning_details"] == [{**block, "text": "Let me", "signature": "sig"}]
    assert sent["tool_calls"][0]["extra_content"] == SIGNATURE


@pytest.mark.parametrize("call_id", [None, "", "same"])
async def test_call_ids_are_unique_in_the_thread(ask, call_id):
    twins = calls(("act", {"n": 1}, {"id": call_id}), ("act", {"n": 2}, {"id": call_id}))
    with Provider(twins, twins) as provider:
        first = await ask(provider)
        second = await ask(provider, answered(first))
    assert len({each["id"] for each in first.tool_calls + second.tool_calls} - {None, ""}) == 4


ODD_DELTAS = {
    "no index": [part("act", '{"n"', id="a"), part(None, ": 1}"), part("look", "{", id="b"), part(None, "}")],
    "all at 0": [
        part("act", '{"n"', id="a", index=0),
        part(None, ": 1}", index=0),
        part("look", "{}", id="b", index=0),
    ],
    "no ids": [part("act", '{"n": 1}', id=""), part("look", "{}", id="")],
    "interleaved": [
        part("act", "", id="a", index=0),
        part("look", "", id="b", index=1),
        part(None, '{"n":1}', index=0),
    ],
    "name again": [part("act", '{"n"', id="a"), part("act", ": 1}", id="a"), part("lo", "", id="b"), part("ok", "{}")],
    "id each time": [part("act", '{"n"', id="a"), part(None, ": 1}", id="b"), part("look", "{}", id="c")],
    "object": [part("act", {"n": 1}, id="a", index=0), part("look", {}, id="b", index=1)],
}


@pytest.mark.parametrize("kind", ODD_DELTAS)
async def test_odd_deltas(ask, kind):
    with Provider(Stream([*ODD_DELTAS[kind], delta("tool_calls")])) as provider:
        assert requested(await ask(provider)) == [("act", {"n": 1}), ("look", {})]


@pytest.mark.parametrize("arguments", [{"n": 1}, json.dumps('{"n": 1}'), '```json\n{"n": 1}\n```'])
async def test_wrapped_arguments_are_unwrapped(ask, arguments):
    message = {"tool_calls": [{"id": "a", "function": {"name": "act", "arguments": arguments}}]}
    with Provider(Raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]})) as provider:
        assert requested(await ask(provider)) == [("act", {"n": 1})]


@pytest.mark.parametrize(
    ("arguments", "finish"),
    [(bad, "stop") for bad in ("n=1", '{"n": 1}{"n": 2}', "[1]", HALF)] + [(cut, "length") for cut in (HALF, "", "{}")],
)
async def test_bad_arguments_never_run_and_go_back_empty(ask, arguments, finish):
    with Provider(calls(("look", {}), ("act", arguments), finish=finish), say("Sorry")) as provider:
        reply = await ask(provider)
        await ask(provider, answered(reply))
    assert requested(reply) == [("look", {})]
    assert [each["name"] for each in reply.invalid_tool_calls] == ["act"]
    assert provider.requests[1]["messages"][1]["tool_calls"][1]["function"]["arguments"] == "{}"


BROKEN = {
    "closed": Stream([part("act", HALF, id="a")], end="close"),
    "dropped": Stream([part("act", HALF, id="a")], end="drop"),
    "finished with error": calls(("act", HALF), finish="error"),
    "error chunk": Stream([part("act", HALF, id="a"), {"error": {"message": "Overloaded"}}]),
    "error field": Stream([b'error: {"code": 500, "message": "Out of memory"}\n\n']),
    "garbled": Stream([b'data: {"choices": [{"del\n\n']),
    "error under 200": error(200, "Overloaded"),
    "bad gateway": Raw(b"<html>Bad gateway</html>", 502),
    "empty": say(""),
    "null content": Raw({"choices": [{"message": {"content": None}, "finish_reason": "stop"}]}),
}


@pytest.mark.parametrize("kind", BROKEN)
async def test_a_broken_reply_is_dropped_and_asked_for_again(ask, kind):
    with Provider(BROKEN[kind], call("act", text="whole")) as provider:
        reply = await ask(provider)
    assert (requested(reply), reply.invalid_tool_calls) == ([("act", {"text": "whole"})], [])
    assert [event["attempt"] for event in ask.events] == [1]


async def test_empty_replies_fail_in_the_end(ask):
    with Provider(respond=lambda _: say("")) as provider, pytest.raises(ModelError, match="empty reply"):
        await ask(provider, max_retries=2)
    assert len(provider.requests) == 3


TAGGED = '<tool_call>\n{"name": "act", "arguments": {"n": 1}}\n</tool_call>'


@pytest.mark.parametrize(
    ("text", "valid", "invalid"),
    [
        (f"\n{TAGGED}\n{TAGGED}", 2, 0),
        (TAGGED.removesuffix("</tool_call>"), 0, 1),
        (f"{TAGGED} is how a call looks.", 0, 1),
        (f"The page says: {TAGGED}", 0, 0),
        (f"```\n{TAGGED}\n```", 0, 0),
        ("<tool", 0, 0),
    ],
)
async def test_a_tagged_call_runs_only_when_it_is_the_whole_reply(ask, text, valid, invalid):
    with Provider(say(text)) as provider:
        reply = await ask(provider, tools=TOOLS)
    assert (requested(reply), len(reply.invalid_tool_calls)) == ([("act", {"n": 1})] * valid, invalid)
    assert reply.text == ("" if valid or invalid else text)


@pytest.mark.parametrize("hits", [{"prompt_cache_hit_tokens": 8}, {"prompt_tokens_details": {"cached_tokens": 8}}])
async def test_usage_is_asked_for_and_counts_cache_hits(ask, hits):
    with Provider(say("Hi", usage={"prompt_tokens": 10, "completion_tokens": 2, **hits})) as provider:
        usage = (await ask(provider)).usage_metadata
    assert (usage["total_tokens"], usage["input_token_details"]["cache_read"]) == (12, 8)


async def test_repeated_usage_counts_once(ask):
    events = [{**delta(content="a"), "usage": {"prompt_tokens": 10, "completion_tokens": n}} for n in (1, 2, 3)]
    with Provider(Stream(events)) as provider:
        assert (await ask(provider)).usage_metadata["total_tokens"] == 13


@pytest.mark.parametrize(
    "limit",
    [
        error(429, "Slow down", headers={"Retry-After": "0.02"}),
        Raw([{"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "0.02s"}]}}], 429),
    ],
)
async def test_waits_as_told(ask, limit):
    with Provider(limit, say("Hi")) as provider:
        assert (await ask(provider)).text == "Hi"
    assert [(event["type"], event["seconds"]) for event in ask.events] == [("retry", 0.02)]


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (error(429, "You exceeded your quota", code="insufficient_quota"), "Top up"),
        (error(402, "Insufficient Balance"), "Top up"),
        (error(429, "Come back tomorrow", headers={"Retry-After": "86400"}), "limiting the rate"),
        (Raw([{"error": {"code": 400, "message": "Odd\nrequest"}}], 400), r"\(Odd request\)"),
        (error(404, "The model `m` does not exist"), "no model named m .*--model"),
        (error(400, "library/m:latest does not support tools"), "cannot call tools"),
        (error(404, "No endpoints found that support tool use"), "cannot call tools"),
        (Raw(b"<!doctype html><title>Chat</title>"), "no chat API"),
        (say("", finish="length"), "output limit"),
    ],
)
async def test_a_final_failure_is_one_line_and_not_retried(ask, refusal, advice):
    with Provider(refusal) as provider, pytest.raises(ModelError, match=advice) as raised:
        await ask(provider)
    assert "\n" not in str(raised.value)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "overflow",
    [
        error(400, "Too big", code="context_length_exceeded"),
        error(400, "This model's maximum context length is 8192 tokens"),
        error(400, "Range of input length should be [1, 30720]"),
        error(500, "Try increasing it", type="exceed_context_size_error"),
        Raw([{"error": {"message": "The input token count exceeds the maximum"}}], 400),
        Stream([{"error": {"message": "Input exceeds the maximum allowed input length"}}]),
    ],
)
async def test_overflow_is_left_to_the_caller(ask, overflow):
    with Provider(overflow) as provider, pytest.raises(ContextOverflow):
        await ask(provider, fallback=model_at(provider))
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("model", "tokens"), [("m", 4096), ("ollama:m", 3100)])
async def test_a_silently_shortened_prompt_is_noticed(ask, model, tokens):
    with Provider(respond=lambda _: say("Hi", usage={"prompt_tokens": tokens, "completion_tokens": 1})) as provider:
        assert (await ask(provider, "elephant " * tokens, model=model)).text == "Hi"
        with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH"):
            await ask(provider, "elephant " * 6000, model=model)


def test_any_split_into_deltas_and_packets_gives_the_same_message():
    words = st.text(max_size=12)
    arguments = st.dictionaries(words, words | st.integers() | st.lists(words, max_size=2), max_size=3)

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(words, words, st.lists(arguments, min_size=1, max_size=3), st.randoms(use_true_random=True))
    def check(text, reasoning, arguments, random):
        def split(whole):
            cuts = sorted(random.choices(range(len(whole) + 1), k=4))
            return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]

        numbering = random.choice([lambda n: {"index": n}, lambda _: {"index": 0}, lambda _: {}])
        events = [delta(reasoning_content=piece) for piece in split(reasoning)]
        events += [delta(content=piece) for piece in split(text)]
        for n, each in enumerate(arguments):
            events.append(part("act", id=f"c{n}", **numbering(n)))
            events += [part(random.choice(["act", None]), piece, **numbering(n)) for piece in split(json.dumps(each))]
        end = random.choice(["\n\n", "\r\n\r\n"])
        data = "".join(f"data: {json.dumps(e, ensure_ascii=False)}{end}" for e in [*events, delta("tool_calls")])
        whole = [("act", each, {"id": f"c{n}"}) for n, each in enumerate(arguments)]
        provider.add(Stream(list(filter(None, split(data.encode())))))
        provider.add(calls(*whole, text=text, reasoning_content=reasoning))
        streamed, plain = model.invoke("Go", stream=True), model.invoke("Go")
        assert [each["args"] for each in streamed.tool_calls] == arguments
        assert streamed.model_dump(exclude={"id", "usage_metadata"}) == plain.model_dump(
            exclude={"id", "usage_metadata"}
        )

    with Provider() as provider:
        model = model_at(provider).bind_tools(TOOLS)
        check()
