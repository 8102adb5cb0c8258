"""CPU that the model client spends on a request and on a streamed chunk. Run: python benchmarks/model_client.py"""

import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from pawl import ChatModel

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from provider_ways import tool_named
from scripted import Provider, call, say

CHUNKS = 3000


def serve(pipe: Connection) -> None:
    """In a process of its own, so that its CPU is not counted."""
    with Provider(respond=lambda body: call("t0", n=1) if body["messages"][1:] else say("w " * CHUNKS)) as provider:
        pipe.send(provider.url)
        pipe.recv()


def history(rounds: int) -> list[BaseMessage]:
    messages: list[BaseMessage] = [HumanMessage("Go")]
    for n in range(rounds):
        messages.append(AIMessage("", tool_calls=[{"name": "t0", "args": {"n": n}, "id": f"c{n}"}]))
        messages.append(ToolMessage("word " * 380, tool_call_id=f"c{n}"))
    return messages


def median_seconds(model: Any, messages: list[BaseMessage], *listeners: BaseCallbackHandler) -> float:
    times = []
    for _ in range(21):
        start = time.process_time()
        model.invoke(messages, {"callbacks": list(listeners)})
        times.append(time.process_time() - start)
    return statistics.median(times)


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    settings: dict[str, Any] = {"model": "m", "base_url": ours.recv(), "api_key": "none", "streaming": True}
    for kind in (ChatOpenAI, ChatModel):
        model = kind(**settings).bind_tools([tool_named(f"t{n}", n={"type": "integer"}) for n in range(15)])
        short, long = (median_seconds(model, history(rounds)) * 1e3 for rounds in (10, 200))
        quiet, heard = (median_seconds(model, history(0), *on) * 1e6 / CHUNKS for on in ([], [BaseCallbackHandler()]))
        print(f"{kind.__name__}: {short:.1f} ms at 10 rounds, {long:.1f} ms at 200;", end=" ")
        print(f"{quiet:.0f} µs a chunk, {heard:.0f} µs with a listener")
