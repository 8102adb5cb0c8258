"""Every request is one that the provider takes. The scripted server fails the test otherwise."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from provider_ways import ask as ask
from provider_ways import model_at, tool_named
from scripted import Provider, Raw, Stream, call, error, say

from pawl.models.chat.conversation import chat_body
from pawl.models.chat.history import all_calls, repair, with_unique_call_ids
from pawl.models.chat.request import Recipient
from pawl.models.errors import ModelError
from pawl.models.presets import Preset

ACT = [tool_named("act")]
IMAGE = {"type": "image", "base64": "aW1hZ2U=", "mime_type": "image/png"}


def calling(*ids, name="act", **fields):
    return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": each} for each in ids], **fields)


def result(call_id, content="ok"):
    return ToolMessage(content, tool_call_id=call_id)


def response(*output, **fields):
    whole = {"id": "resp_1", "object": "response", "model": "gpt", "status": "completed", "output": output, **fields}
    return lambda body: Stream([{"type": "response.completed", "response": whole}]) if body["stream"] else Raw(whole)


def function_call(name, arguments):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": name, "arguments": arguments}


ANSWER = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Done", "annotations": []}]}


@pytest.mark.parametrize("model", ["gpt-5.3-codex", "gpt-6-sol"])
async def test_an_unknown_server_gets_chat_completions(ask, model):
    with Provider(say("Hi"), refuses=["responses"]) as provider:
        assert (await ask(provider, tools=ACT, model=model)).text == "Hi"


async def test_openais_newest_models_get_responses_and_the_thread_can_move_on(ask):
    options = {"tools": [tool_named("files.read")], "model": "openai:gpt-6-sol"}
    failed = Stream([{"type": "response.failed", "response": {"error": {"message": "Oops"}}}])
    first = lambda body: response(function_call(body["tools"][0]["name"], '{"n": 1}'))(body)  # noqa: E731
    with Provider(failed, first, response(ANSWER), say("Bye")) as provider:
        reply = await ask(provider, **options)
        history = [HumanMessage("Go"), reply, result("c1")]
        answer = await ask(provider, history, **options)
        await ask(provider, [*history, answer, HumanMessage("Thanks")])
    assert (reply.tool_calls[0]["name"], reply.tool_calls[0]["args"]) == ("files.read", {"n": 1})
    assert provider.paths == ["/v1/responses"] * 3 + ["/v1/chat/completions"]
    assert provider.requests[2]["input"][1]["name"] == provider.requests[2]["tools"][0]["name"]
    assert provider.requests[3]["messages"][3] == {"role": "assistant", "content": "Done"}


async def test_a_cut_off_call_from_responses_never_runs(ask):
    cut = response(function_call("act", '{"text": "ha'), incomplete_details={"reason": "max_output_tokens"})
    with Provider(cut) as provider:
        reply = await ask(provider, tools=ACT, model="openai:gpt-6-sol")
    assert (reply.tool_calls, len(reply.invalid_tool_calls)) == ([], 1)


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [("m", None, None), ("m", 0, 0), ("o1", None, None), ("o3", 0, None), ("gpt-6-sol", 0, None)],
)
async def test_temperature_only_when_given_and_accepted(ask, model, given, sent):
    with Provider(say("Hi")) as provider:
        await ask(provider, model=model, **({} if given is None else {"temperature": given}))
    assert provider.requests[0].get("temperature") == sent


@pytest.mark.parametrize(
    ("model", "field"), [("deepseek:", "max_tokens"), ("m", "max_tokens"), ("openai:", "max_completion_tokens")]
)
async def test_the_length_field_comes_from_the_preset(ask, model, field):
    with Provider(say("Hi")) as provider:
        await ask(provider, model=model, max_tokens=9)
    assert {key: value for key, value in provider.requests[0].items() if key.startswith("max")} == {field: 9}


async def test_one_system_message_comes_first(ask):
    with Provider(say("Hi"), refuses=["late_system"]) as provider:
        await ask(
            provider, [SystemMessage("One"), HumanMessage("Go"), SystemMessage([{"type": "text", "text": "Two"}])]
        )
    assert [message["content"] for message in provider.requests[0]["messages"]] == ["One\n\nTwo", "Go"]


async def test_history_is_repaired_before_it_is_sent(ask):
    with Provider(say("Hi")) as provider:
        await ask(provider, [result("orphan"), calling("a", "b"), HumanMessage("Stop"), result("b", "late")])
    sent = provider.requests[0]["messages"]
    assert [message.get("tool_call_id") for message in sent] == [None, "a", "b", None]
    assert sent[2]["content"] == "late"


async def test_odd_tool_names_are_renamed_and_restored(ask):
    names = ["a.b", "a/b", "a_b", "天气", "日历", "x" * 70, "x" * 71]
    with Provider(respond=lambda body: call(body["tool_choice"]["function"]["name"])) as provider:
        for name in names:
            history = [calling("a", name=name), result("a")]
            reply = await ask(provider, history, tools=list(map(tool_named, names)), tool_choice=name)
            assert reply.tool_calls[0]["name"] == name


async def test_arrays_get_items(ask):
    tool = tool_named("act", tags={"anyOf": [{"type": "array"}]}, rows={"type": "array", "items": {"type": "array"}})
    with Provider(say("Hi"), refuses=["array_without_items"]) as provider:
        await ask(provider, tools=[tool], model="gemini:")
    assert tool["function"]["parameters"]["properties"]["tags"] == {"anyOf": [{"type": "array"}]}


async def test_thinking_mode_is_streamed_and_never_forced(ask):
    with Provider(call("act"), refuses=["forced_tool_choice", "not_streaming"]) as provider:
        assert (await ask(provider, tools=ACT, tool_choice="any", model="qwen:")).tool_calls


async def test_no_tools_means_no_tool_options(ask):
    with Provider(say("Hi")) as provider:
        assert (await ask(provider, tools=[], tool_choice="auto")).text == "Hi"


async def test_an_image_moves_to_a_user_message_after_the_results(ask):
    with Provider(say("A cat")) as provider:
        await ask(provider, [calling("a", "b"), result("a", [{"type": "text", "text": "Shot"}, IMAGE]), result("b")])
    sent = provider.requests[0]["messages"]
    assert [message["role"] for message in sent] == ["assistant", "tool", "tool", "user"]
    assert sent[3]["content"][1]["image_url"]["url"].endswith(IMAGE["base64"])


async def test_another_models_calls_get_the_marks_that_a_provider_demands(ask):
    with Provider(say("Hi"), say("Hi")) as provider:
        for model in ("deepseek:", "gemini:"):
            await ask(provider, [calling("a"), result("a")], model=model)
    to_deepseek, to_gemini = (request["messages"][0] for request in provider.requests)
    assert to_deepseek["reasoning_content"] == ""
    assert "skip" in to_gemini["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


@pytest.mark.parametrize(
    ("refusal", "is_refused"),
    [
        ("`temperature` is deprecated for this model", lambda body: "temperature" in body),
        ("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", lambda body: "max_tokens" in body),
        ("Thinking mode does not support this tool_choice", lambda body: body["tool_choice"] != "auto"),
        ("enable_thinking must be set to false for non-streaming calls", lambda body: not body["stream"]),
        ("property 'reasoning_content' is unsupported", lambda body: "reasoning_content" in body["messages"][0]),
        ("Function call is missing a thought_signature", lambda body: "extra_content" not in str(body)),
        ("properties[tags].items: missing field", lambda body: "'items': {}" in str(body)),
        ("unknown variant `image_url`, expected `text`", lambda body: "image_url" in str(body)),
    ],
)
def test_an_unknown_servers_rule_is_learned_once(refusal, is_refused):
    history = [calling("a", additional_kwargs={"reasoning_content": "Hm"}), result("a", [IMAGE])]
    with Provider(respond=lambda body: error(400, refusal) if is_refused(body) else say("Hi")) as provider:
        model = model_at(provider, temperature=0, max_tokens=9, max_retries=0)
        bound = model.bind_tools([tool_named("act", tags={"type": "array"})], tool_choice="any")
        assert [bound.invoke(history).text for _ in range(2)] == ["Hi", "Hi"]
    assert len(provider.requests) == 3


def test_a_correction_that_does_not_help_is_forgotten():
    with Provider(error(400, "Bad temperature"), error(400, "Bad temperature"), say("Hi")) as provider:
        model = model_at(provider, temperature=0)
        with pytest.raises(ModelError, match="Bad temperature"):
            model.invoke("Go")
        model.invoke("Go")
    assert provider.requests[2]["temperature"] == 0


def test_repair_makes_any_history_valid_and_leaves_a_valid_one_alone():
    ids = st.sampled_from(["a", "b", "c", "", "pawl00001"])
    broken = ids.map(lambda each: [{"name": "act", "args": "{", "id": each}]) | st.just([])
    replies = st.builds(lambda valid, bad: calling(*valid, invalid_tool_calls=bad), st.lists(ids, max_size=3), broken)

    @settings(max_examples=100, deadline=None, derandomize=True, database=None)
    @given(st.lists(replies | ids.map(result) | st.just(HumanMessage("Go")), max_size=8), replies)
    def check(history, reply):
        before = [message.model_copy(deep=True) for message in history]
        repaired = repair(history)
        assert history == before
        assert repair(repaired) is repaired
        assert [m.type for m in repaired if m.type != "tool"] == [m.type for m in history if m.type != "tool"]
        unique = with_unique_call_ids(reply, repaired)
        grown = [*repaired, unique, *(result(each["id"]) for each in all_calls(unique))]
        assert repair(grown) is grown
        model.invoke([*grown, HumanMessage("Next")])

    with Provider(respond=lambda _: say("Hi")) as provider:
        model = model_at(provider)
        check()


def test_a_reused_id_keeps_each_result_with_its_own_call():
    repaired = repair([calling("a"), calling("a"), result("a", "second")])
    assert (repaired[1].status, repaired[3].content) == ("error", "second")


def test_a_conversation_that_grows_or_is_changed_in_place_is_sent_as_a_fresh_copy_would_be():
    texts = st.text(max_size=5)
    blocks = st.builds(
        lambda text, more: [{"type": "text", "text": text}, *more], texts, st.sampled_from([[], [IMAGE]])
    )
    messages = st.one_of(
        st.builds(HumanMessage, texts | blocks, name=st.none() | st.just("ann")),
        st.builds(SystemMessage, texts),
        st.builds(AIMessage, texts),
        st.builds(calling, st.just("a")),
        st.builds(result, st.just("a"), texts | blocks),
    )

    def spoil(message):
        if getattr(message, "tool_calls", None):
            message.tool_calls[0]["args"]["more"] = len(message.tool_calls[0]["args"])
        elif isinstance(message.content, list):
            message.content[0]["text"] += "!"
        elif message.type == "ai":
            message.additional_kwargs["reasoning_content"] = "Hm."
        else:
            message.content += "!"

    @settings(max_examples=150, deadline=None, derandomize=True, database=None)
    @given(st.lists(messages | st.integers(0, 9), max_size=10))
    def check(steps):
        history, recipient = [HumanMessage("Go")], Recipient(Preset(), "host", "model")
        for step in steps:
            spoil(history[step % len(history)]) if isinstance(step, int) else history.append(step)
            fresh = [message.model_copy(deep=True) for message in history]
            body = chat_body(history, {"model": "model"}, recipient)
            assert json.loads(body) == json.loads(chat_body(fresh, {"model": "model"}, recipient))

    check()
