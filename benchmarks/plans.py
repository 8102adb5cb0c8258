"""Plans against a step-by-step loop, with a scripted model that takes 500 ms a call: `python benchmarks/plans.py`."""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

import pawl

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from scripted import Provider, call, calls, say

MODEL_SECONDS = 0.5
# For each step: the seconds that its tool takes, and the steps that it needs.
Task = dict[str, tuple[float, str]]
TASKS: dict[str, Task] = {
    "chain of 6": {name: (0.2, need) for name, need in zip("abcdef", ["", *"abcde"], strict=True)},
    "diamond": {"a": (0.3, ""), "b": (0.6, "a"), "c": (0.2, "a"), "d": (0.3, "bc")},
    "uneven branches": {
        "a": (1.2, ""),
        "b": (0.3, ""),
        "c": (0.3, "b"),
        "d": (0.3, "c"),
        "e": (0.3, "d"),
        "f": (0.2, "ae"),
    },
    "fan out and in": {**dict.fromkeys("abcdef", (0.5, "")), "g": (0.3, "abc"), "h": (0.3, "def"), "i": (0.3, "gh")},
    "two pipelines": {
        "a": (0.8, ""),
        "b": (0.2, "a"),
        "c": (0.2, "b"),
        "d": (0.2, ""),
        "e": (0.2, "d"),
        "f": (0.8, "e"),
    },
}


def work(name: str, seconds: float, inputs: str = "") -> str:
    """One step of a task."""
    time.sleep(seconds)
    return name


def arguments(task: Task, name: str) -> dict[str, Any]:
    return {"name": name, "seconds": task[name][0]}


def critical_path(task: Task) -> float:
    @cache
    def ends(name: str) -> float:
        return task[name][0] + max(map(ends, task[name][1]), default=0)

    return max(map(ends, task))


def as_plan(task: Task) -> list[Any]:
    steps = [
        {
            "id": name,
            "tool": "work",
            "args": {**arguments(task, name), "inputs": " ".join(f"{{{{{need}}}}}" for need in needs)},
        }
        for name, (_, needs) in task.items()
    ]
    return [call("plan", steps=steps)]


def one_by_one(task: Task) -> list[Any]:
    return [call("work", **arguments(task, name)) for name in task]


def in_waves(task: Task) -> list[Any]:
    replies, done = [], set()
    while ready := [name for name, (_, needs) in task.items() if name not in done and done.issuperset(needs)]:
        replies.append(calls(*(("work", arguments(task, name)) for name in ready)))
        done.update(ready)
    return replies


def timed(replies: list[Any], *, with_pawl: bool) -> float:
    script = iter([say("Warm."), *replies, say("Done.")])

    def respond(_: Any) -> Any:
        time.sleep(MODEL_SECONDS)
        return next(script)

    with Provider(respond=respond) as provider, tempfile.TemporaryDirectory() as folder:
        model: Any = {"model": "scripted", "base_url": provider.url, "api_key": "none"}
        if with_pawl:
            saver = pawl.SqliteCheckpointer(Path(folder, "threads.db"))
            agent: Any = pawl.create_agent(pawl.ChatModel(**model), [work, pawl.plan], checkpointer=saver)
        else:
            agent = create_agent(ChatOpenAI(**model), [work])
        agent.invoke({"messages": [("user", "hello")]}, {"configurable": {"thread_id": "warm"}})
        started = time.perf_counter()
        messages = agent.invoke({"messages": [("user", "go")]}, {"configurable": {"thread_id": "timed"}})["messages"]
        seconds = time.perf_counter() - started
    assert messages[-1].text == "Done."
    assert all(message.status == "success" for message in messages if message.type == "tool")
    return seconds


def main() -> None:
    print("| Task | Pawl | ÷ critical path | Step by step | In waves |\n|---|---|---|---|---|")
    totals = [0.0, 0.0, 0.0]
    for name, task in TASKS.items():
        times = [timed(script(task), with_pawl=script is as_plan) for script in (as_plan, one_by_one, in_waves)]
        totals = [total + seconds for total, seconds in zip(totals, times, strict=True)]
        # The two model calls are left out of both sides of the ratio.
        ratio = (times[0] - 2 * MODEL_SECONDS) / critical_path(task)
        print(f"| {name} | {times[0]:.2f} s | {ratio:.2f} | {times[1]:.2f} s | {times[2]:.2f} s |")
    print(
        f"| All | {totals[0]:.1f} s | | {totals[1] / totals[0]:.1f}× as long | {totals[2] / totals[0]:.1f}× as long |"
    )


if __name__ == "__main__":
    main()
