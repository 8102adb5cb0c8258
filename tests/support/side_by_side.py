"""Plays one scenario on LangChain's `create_agent` and on Pawl's, each against a provider with the same script.

A plugin for its fixtures, and also imported for its helpers: PYTEST_DONT_REWRITE
"""

import asyncio
import dataclasses
import re
from functools import cache

import httpx
import pytest
from langchain.agents import create_agent as stock_create_agent
from langchain_core.messages import BaseMessage
from langchain_openai import ChatOpenAI
from langgraph.types import Command, Send
from pydantic import BaseModel
from scripted import Provider

import pawl

THREAD = {"configurable": {"thread_id": "t"}}
HELLO = {"messages": [("user", "Hello")]}
_RANDOM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_INCIDENTAL = {"timestamp", "created_at", "counters_since_delta_snapshot"}
_MESSAGE_FIELDS = {"type", "content", "name", "tool_calls", "tool_call_id", "status", "artifact"}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def pay(to: str, amount: int) -> str:
    """Send money."""
    return f"paid {amount} to {to}"


def decide(*decisions):
    return Command(resume={"decisions": [{"type": one} if isinstance(one, str) else one for one in decisions]})


def results(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


@cache
def _clients():
    """Shared, since each new client loads the certificates again."""
    return {"http_client": httpx.Client(trust_env=False), "http_async_client": httpx.AsyncClient(trust_env=False)}


_loop = cache(asyncio.new_event_loop)


@dataclasses.dataclass
class Side:
    """One implementation, called either the blocking or the async way."""

    provider: Provider
    is_async: bool
    create: object = pawl.create_agent
    client: type = ChatOpenAI

    def model(self, name="scripted", **options):
        options = {"api_key": "k", "max_retries": 0, "stream_usage": True, **_clients(), **options}
        return self.client(model=name, base_url=self.provider.url, **options)

    def agent(self, *tools, model=None, **options):
        return self.create(model or self.model(), list(tools), **options)

    def wait(self, awaitable):
        return _loop().run_until_complete(awaitable)

    def call(self, target, method, *args, **options):
        if self.is_async:
            return self.wait(getattr(target, f"a{method}")(*args, **options))
        return getattr(target, method)(*args, **options)

    def collect(self, target, method, *args, **options):
        if self.is_async:
            return self.drain(getattr(target, f"a{method}")(*args, **options))
        return list(getattr(target, method)(*args, **options))

    def drain(self, items):
        async def drained():
            return [item async for item in items]

        return self.wait(drained())

    def invoke(self, agent, input=HELLO, config=THREAD, **options):
        return self.call(agent, "invoke", input, config, **options)

    def stream(self, agent, input=HELLO, config=THREAD, **options):
        return self.collect(agent, "stream", input, config, **options)


def plain(value):
    """Comparable data, without the ids and times that differ from run to run."""
    if isinstance(value, BaseMessage):
        return plain(value.model_dump(include=_MESSAGE_FIELDS))
    if isinstance(value, BaseModel):
        return {type(value).__name__: plain(dict(value))}
    if isinstance(value, Send):
        return plain([value.node, value.arg])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key not in _INCIDENTAL}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return _RANDOM.sub("*", value) if isinstance(value, str) else value


def _differences(theirs, ours, path=""):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from _differences(theirs.get(key, ...), ours.get(key, ...), f"{path}/{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        yield from _differences(dict(enumerate(theirs)), dict(enumerate(ours)), path)
    elif theirs != ours:
        yield f"{path}: LangChain has {theirs!r}, Pawl has {ours!r}"


@dataclasses.dataclass
class Both:
    is_async: bool
    client: type

    def play(self, script, scenario):
        """What the scenario returned and what the provider was sent: first for LangChain, then for Pawl."""
        for create, client in (stock_create_agent, ChatOpenAI), (pawl.create_agent, self.client):
            with Provider(*script) as provider:
                yield scenario(Side(provider, self.is_async, create, client)), provider.requests

    def same(self, script, scenario):
        """Both must send and return the same, and use the whole script. Returns what Pawl's side returned."""
        (expected, expected_requests), (actual, requests) = self.play(script, scenario)
        found = list(_differences(plain([expected, expected_requests]), plain([actual, requests])))
        assert not found, "\n".join(found)
        assert len(requests) == len(script)
        return actual

    def differ(self, script, scenario):
        """What each side returned or raised."""

        def outcome(side):
            try:
                return scenario(side)
            except Exception as error:
                return error
            finally:
                side.provider.violations.clear()

        return [returned for returned, _ in self.play(script, outcome)]


WAYS = {
    "sync-ChatOpenAI": Both(False, ChatOpenAI),
    "async-ChatModel": Both(True, pawl.ChatModel),
    "async-ChatOpenAI": Both(True, ChatOpenAI),
    "sync-ChatModel": Both(False, pawl.ChatModel),
}


@pytest.fixture(params=list(WAYS)[:2])
def both(request):
    """Each mode and each client once, which is enough where they do not interact."""
    return WAYS[request.param]


@pytest.fixture(params=WAYS)
def every_way(request):
    return WAYS[request.param]


@pytest.fixture(params=["sync", "async"])
def ours(request):
    with Provider() as provider:
        yield Side(provider, request.param == "async")
