"""`ChatModel` as a LangChain chat model: addresses and keys, streaming, retries, and what it shares with ChatOpenAI."""

import asyncio
import subprocess
import sys
import threading
import time
import traceback

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import OpenAIRefusalError
from langchain_tests.unit_tests import ChatModelUnitTests
from provider_ways import ask as ask
from provider_ways import model_at, tool_named
from pydantic import BaseModel
from scripted import Provider, Stream, call, calls, delta, error, say

from pawl.common.errors import UsageError
from pawl.models.chat.model import ChatModel
from pawl.models.errors import ModelError
from pawl.models.presets import PRESETS

LOCAL = "http://127.0.0.1:1/v1"
CUT_SHORT = Stream([delta(content="Half")], end="drop")


class City(BaseModel):
    """A place."""

    name: str


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.chunks, self.first_heard = [], threading.Event()

    def on_llm_new_token(self, token, *, chunk, **_):
        self.chunks.append(chunk.message)
        self.first_heard.set()


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, preset in PRESETS.items():
        for variable in preset.address_variables:
            monkeypatch.delenv(variable, raising=False)
        if preset.key_variable:
            monkeypatch.setenv(preset.key_variable, f"{name}-key")


class TestStandard(ChatModelUnitTests):
    chat_model_class = ChatModel
    chat_model_params = {"model": "m", "base_url": LOCAL}
    init_from_env_params = ({"DEEPSEEK_API_KEY": "key"}, {"model": "deepseek:"}, {"openai_api_key": "key"})


def key_of(model):
    return model.openai_api_key and model.openai_api_key.get_secret_value()


@pytest.mark.parametrize(
    ("model", "base_url", "name", "key", "window"),
    [
        ("deepseek:deepseek-v4-pro", None, "deepseek-v4-pro", "deepseek-key", 1_000_000),
        ("deepseek-flash", "https://api.deepseek.com/v1/", "deepseek-flash", "deepseek-key", 1_000_000),
        ("qwen-plus", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "qwen-plus", "qwen-key", 128_000),
        ("gpt-4.1", None, "gpt-4.1", "openai-key", 1_047_576),
        ("ollama:qwen3:8b", None, "qwen3:8b", None, 4096),
        ("qwen3:8b", LOCAL, "qwen3:8b", None, 128_000),
        ("qwen:7b", LOCAL, "qwen:7b", None, 128_000),
        ("deepseek:", LOCAL, "deepseek-flash", None, 1_000_000),
        ("openai:m", LOCAL, "m", None, 128_000),
    ],
)
def test_name_and_address_choose_the_preset_and_key(model, base_url, name, key, window):
    built = ChatModel(model=model, base_url=base_url)
    assert (built.model_name, key_of(built), built.window) == (name, key, window)


def test_openais_key_follows_openai_base_url_and_goes_nowhere_else(monkeypatch):
    with Provider(say("Hi")) as named, Provider(say("Hi")) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", named.url)
        ChatModel(model="m").invoke("Go")
        model_at(other).invoke("Go")
    assert (named.headers[0]["Authorization"], other.headers[0]["Authorization"]) == ("Bearer openai-key", None)
    assert key_of(ChatModel(model="m", base_url=PRESETS["openai"].base_url)) is None


def test_an_empty_key_is_not_filled_from_the_environment():
    assert not key_of(ChatModel(model="deepseek:", api_key=""))


async def test_a_wrong_key_is_explained_and_never_shown(ask):
    secret = "sk-" + "wrong"
    with Provider(key="right") as provider, pytest.raises(ModelError, match="PAWL_API_KEY") as raised:
        await ask(provider, api_key=secret)
    assert secret not in "".join(traceback.format_exception(raised.value)) + repr(model_at(provider, api_key=secret))


async def test_a_key_may_come_from_a_function(ask):
    with Provider(say("Hi"), key="fresh") as provider:
        assert (await ask(provider, api_key=lambda: "fresh\n")).text == "Hi"


async def test_wrong_addresses_are_explained(ask):
    with Provider() as provider, pytest.raises(ModelError, match=f"Try --base-url {provider.url}"):
        await ask(provider, base_url=provider.url.removesuffix("/v1"))
    with pytest.raises(ModelError, match="Cannot reach"):
        await ask(provider)
    with pytest.raises(UsageError, match="not a web address"):
        await ask(provider, base_url="localhost:8000")


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("response_format", [None, City])
def test_a_healthy_conversation_is_sent_as_chatopenai_sends_it(streaming, response_format):
    history = [
        SystemMessage("Be brief"),
        HumanMessage([{"type": "text", "text": "天气?"}, {"type": "image", "url": LOCAL}], name="ann"),
        AIMessage("", tool_calls=[{"name": "City", "args": {"name": "北京", "n": 2**70}, "id": "a"}]),
        ToolMessage("Sunny", tool_call_id="a"),
    ]
    fields = {"model": "gpt-4o", "api_key": "k", "streaming": streaming, "stream_usage": True, "max_tokens": 9}
    with Provider(respond=lambda _: say('{"name": "Paris"}')) as provider:
        for kind in (ChatOpenAI, ChatModel):
            model = kind(base_url=provider.url, temperature=0.2, extra_body={"top_k": 3}, **fields)
            model.bind_tools([City], tool_choice="any", response_format=response_format).invoke(history, stop=["x"])
    assert provider.requests[1] == provider.requests[0]


def test_a_message_changed_in_place_is_sent_as_it_now_is():
    question = HumanMessage([{"type": "text", "text": "old"}])
    reply = AIMessage("old", tool_calls=[{"name": "act", "args": {"paths": ["old"]}, "id": "a"}])
    history = [question, reply, ToolMessage("old", tool_call_id="a")]
    with Provider(say("Hi"), say("Hi")) as provider:
        model = model_at(provider)
        model.invoke(history)
        question.content[0]["text"] = reply.tool_calls[0]["args"]["paths"][0] = "new"
        reply.content = history[2].content = "new \udcff"
        model.invoke(history)
    assert "old" not in str(provider.requests[1]["messages"])


@pytest.mark.parametrize("streaming", [{}, {"streaming": True}])
@pytest.mark.parametrize("method", ["json_schema", "json_mode", "function_calling"])
def test_structured_output(method, streaming):
    reply = call("City", name="Paris") if method == "function_calling" else say('{"name": "Paris"}')
    with Provider(reply, reply, say(None, refusal="I cannot")) as provider:
        model = model_at(provider, **streaming).with_structured_output(City, method=method)
        assert model.invoke("Go") == list(model.stream("Go"))[-1] == City(name="Paris")
        with pytest.raises(OpenAIRefusalError):
            model.invoke("Go")


async def test_the_callers_own_client_headers_and_query_are_used(ask):
    with Provider(Stream([], end="drop"), say("Hi")) as provider, httpx.Client(headers={"X-Own": "1"}) as client:
        async with httpx.AsyncClient(headers={"X-Own": "1"}) as async_client:
            clients = {"http_client": client, "http_async_client": async_client}
            await ask(provider, default_headers={"X-Team": "a"}, default_query={"v": "2"}, **clients)
    assert (provider.headers[1]["X-Own"], provider.headers[1]["X-Team"]) == ("1", "a")
    assert provider.paths[1].endswith("?v=2")


async def test_a_proxy_is_used(ask):
    with Provider() as proxy, pytest.raises(ModelError):
        await ask(proxy, base_url=LOCAL, openai_proxy=proxy.url.removesuffix("/v1"))
    assert proxy.paths == [f"{LOCAL}/chat/completions"]


def test_text_and_reasoning_are_heard_while_the_reply_is_still_coming():
    listener, waited = Listener(), []
    pause = lambda: waited.append(listener.first_heard.wait(60))  # noqa: E731
    with Provider(Stream([delta(reasoning_content="Hm"), pause, delta(content="Hi"), delta("stop")])) as provider:
        reply = model_at(provider, streaming=True).invoke("Go", {"callbacks": [listener]})
    heard = [(chunk.text, chunk.additional_kwargs.get("reasoning_content"), chunk.id) for chunk in listener.chunks]
    assert heard == [("", "Hm", reply.id), ("Hi", None, reply.id), ("", None, reply.id)]
    assert waited == [True]


async def test_langgraph_streams_a_retry_as_a_new_message():
    with Provider(CUT_SHORT, say("All of it")) as provider:
        texts = {}
        async for chunk, _ in create_agent(model_at(provider)).astream({"messages": ["Go"]}, stream_mode="messages"):
            texts.setdefault(chunk.id, []).append(chunk.text)
    assert list(texts.values()) == [["Half"], ["All", " of", " it", ""]]


@pytest.mark.filterwarnings("ignore:.*beta")
def test_protocol_events_never_complete_a_cut_off_call():
    with Provider(calls(("act", {}), ("act", '{"text": "ha'), finish="length")) as provider:
        reply = model_at(provider).stream_events("Go", version="v3").output
    assert (len(reply.tool_calls), len(reply.invalid_tool_calls)) == (1, 1)


def test_a_plain_stream_cannot_take_text_back_so_it_raises():
    with Provider(CUT_SHORT) as provider, pytest.raises(ModelError, match="broke"):
        list(model_at(provider, fallback=model_at(provider)).stream("Go"))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("events", [[], [b": keep-alive\n\n", lambda: time.sleep(0.02)] * 3000])
async def test_a_stalled_stream_times_out(ask, events):
    with Provider(Stream(events, end="stall")) as provider, pytest.raises(ModelError, match="stopped answering"):
        await asyncio.wait_for(ask(provider, stall_timeout=0.05, max_retries=0), 30)


async def test_backoff_doubles(ask):
    with Provider(*[error(503, "Busy")] * 3, say("Hi")) as provider:
        await ask(provider, retry_delay=0.002)
    assert all(0.0015 * 2**n <= event["seconds"] <= 0.002 * 2**n for n, event in enumerate(ask.events))
    assert ["Busy" in event["reason"] for event in ask.events] == [True] * 3


@pytest.mark.parametrize("kind", [ChatModel, ChatOpenAI])
async def test_the_fallback_gets_the_same_tools(ask, kind):
    with Provider(error(503, "Busy"), error(402, "Pay")) as first, Provider(call("act")) as second:
        fallback = kind(model="spare", base_url=second.url, api_key="spare-key")
        reply = await ask(first, tools=[tool_named("act")], tool_choice="act", fallback=fallback)
    assert reply.tool_calls[0]["name"] == second.requests[0]["tool_choice"]["function"]["name"] == "act"
    assert (second.requests[0]["model"], second.headers[0]["Authorization"]) == ("spare", "Bearer spare-key")
    assert [event["attempt"] for event in ask.events] == [1, 2]


async def test_both_failures_are_named(ask):
    both = pytest.raises(ModelError, match=r"no credit.*fallback failed too.*API key")
    with Provider(error(402, "Pay"), error(401, "Who?")) as provider, both:
        await ask(provider, fallback=model_at(provider))


def test_one_model_serves_successive_event_loops():
    with Provider(respond=lambda _: say("Hi")) as provider:
        model = model_at(provider, max_retries=0)
        assert [asyncio.run(model.ainvoke("Go")).text for _ in range(2)] == ["Hi", "Hi"]


def test_presets_and_errors_import_nothing_heavy():
    code = "import sys, pawl.models.endpoint, pawl.models.errors; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"langchain_core", "httpx", "httpx2", "pydantic"} & set(loaded)
