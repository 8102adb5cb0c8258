"""The tools of the fault benchmark. Each logs its start and its end, which is the record that a trial is judged by."""

import os
import time
from uuid import uuid4

import pawl


def log(*words: str) -> None:
    with open(os.environ["FAULTS_LOG"], "a") as file:
        file.write(" ".join(words) + "\n")


def _work(label: str) -> str:
    log("start", label)
    time.sleep(0.05)
    result = f"result-{uuid4().hex}"
    log("end", label, result)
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


TOOLS = [look, note, pay]
# The command loads this file under a name of its own, just before it runs the graph.
if __name__.startswith("pawl_tools"):
    log("live")
