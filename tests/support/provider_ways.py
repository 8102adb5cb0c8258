"""The `ask` fixture runs a test once for each way of calling a model."""

import functools
import operator

import pytest
from langchain_core.messages import message_chunk_to_message

from pawl.common.events import listening
from pawl.models.chat.model import ChatModel


def model_at(provider, **fields):
    return ChatModel(**{"model": "m", "base_url": provider.url, "retry_delay": 0, **fields})


def tool_named(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


class Ask:
    def __init__(self, way):
        self.way, self.events = way, []

    async def __call__(self, provider, messages="Go", tools=None, tool_choice=None, **fields):
        if self.way.endswith("streaming"):
            fields["streaming"] = True
        model = model_at(provider, **fields)
        model = model if tools is None else model.bind_tools(tools, tool_choice=tool_choice)
        with listening(self.events.append):
            if "invoke" in self.way:
                return await model.ainvoke(messages) if self.way.startswith("a") else model.invoke(messages)
            chunks = [c async for c in model.astream(messages)] if self.way == "astream" else model.stream(messages)
            return message_chunk_to_message(functools.reduce(operator.add, chunks))


@pytest.fixture(params=["invoke", "ainvoke", "invoke streaming", "ainvoke streaming", "stream", "astream"])
def ask(request):
    return Ask(request.param)
