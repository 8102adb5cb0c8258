"""The tools of the fault benchmark. Each logs its start and its end, which is the record that a trial is judged by."""

import os
import time
from typing import Any
from uuid import uuid4

from langchain_core.tools import StructuredTool

import pawl

SUBTASK = "Do your part."


def log(*words: str) -> None:
    with open(os.environ["FAULTS_LOG"], "a") as file:
        file.write(" ".join(words) + "\n")


def _work(label: str) -> str:
    log("start", label)
    time.sleep(0.05)
    return _result("end", label)


def _result(event: str, label: str) -> str:
    result = f"result-{uuid4().hex}"
    log(event, label, result)
    return result


@pawl.read_only
def look(label: str) -> str:
    """Change nothing."""
    return _work(label)


def note(label: str) -> str:
    """A side effect that needs no approval."""
    return _work(label)


def pay(label: str) -> str:
    """A side effect that needs approval."""
    return _work(label)


def delegating_to(child: Any) -> StructuredTool:
    """The tool is no effect in itself: only what the child does is counted."""

    def delegate(label: str) -> str:
        """Have a sub-agent do the work."""
        child.invoke({"messages": [("user", SUBTASK)]})
        return _result("returned", label)

    async def adelegate(label: str) -> str:
        await child.ainvoke({"messages": [("user", SUBTASK)]})
        return _result("returned", label)

    return StructuredTool.from_function(delegate, adelegate)


TOOLS = [look, note, pay]
# The command loads this file under a name of its own, just before it runs the graph.
if __name__.startswith("pawl_tools"):
    log("live")
