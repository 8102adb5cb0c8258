"""Each job at a tenth of its size and in full, on a scripted model: `python benchmarks/large/scenes.py [SCENE]...`."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))

from scripted import Provider, Reply, calls, say
from warm import Process, command

import pawl

Call = tuple[str, dict[str, Any]]
# A row's name, what to run (a function, or the command's arguments), and words that must then reach the user or model.
Jobs = Iterator[tuple[str, Callable[[], None] | list[str], str]]

MCP_SERVER = """
import sys
from mcp.server.mcpserver import MCPServer

def find(query: str, limit: int = 10) -> str:
    "Find the records that match a query."
    return "found " + query

server = MCPServer("many")
for number in range(int(sys.argv[1])):
    server.add_tool(find, name=f"find_{number}")
server.run()
"""


def model(body: dict[str, Any]) -> Reply:
    """Makes the calls that the task lists, then repeats the end of the last message."""
    last = body["messages"][-1]
    text = str(last["content"])
    if last["role"] == "user" and text.startswith("[["):
        return calls(*json.JSONDecoder().raw_decode(text)[0])
    return say(f"Saw: {text[-600:]}")


def run(*wanted: Call) -> list[str]:
    return ["run", "--yes", json.dumps(wanted) if wanted else "hi"]


def sums(count: int, start: int = 0) -> list[Call]:
    return [("calculate", {"expression": f"{start + number} * 1000"}) for number in range(1, count + 1)]


def writes(count: int, folder: str) -> list[Call]:
    return [("write_file", {"path": f"{folder}/{number}.txt", "content": "text"}) for number in range(count)]


def write_log(name: str, megabytes: int) -> None:
    lines = (
        f"{number:09} GET /orders/{number % 997:03} took 12 ms, status 200\n" for number in range(megabytes * 20_000)
    )
    with open(name, "w") as file:
        file.writelines(lines)
        file.write("the needle\n")


def baseline(_: int) -> Jobs:
    yield "No input: `run hi`", run(), "Saw"


def file(tenths: int) -> Jobs:
    write_log("big.log", 10 * tenths)
    yield "100 MB file: first page", run(("read_file", {"path": "big.log"})), "offset"
    yield "100 MB file: last line", run(("read_file", {"path": "big.log", "line": 200_000 * tenths})), "the needle"
    yield "100 MB file: search", run(("search_files", {"pattern": "ne+dle"})), "the needle"


def workspace(tenths: int) -> Jobs:
    for number in range(5000 * tenths):
        path = Path(f"src/{number // 1000}/{number // 50}/{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("value = 1\n" * 40 if number else "the needle\n")
    Path(".gitignore").write_text("*.pyc\nbuild/\n")
    yield "50,000 files: start", run(), "Saw"
    yield "50,000 files: list", run(("list_files", {})), "src/"
    yield "50,000 files: search", run(("search_files", {"pattern": "ne+dle"})), "the needle"
    yield "50,000 files: a command", run(("run_command", {"command": "echo $((6 * 7))000"})), "42000"


def output(tenths: int) -> Jobs:
    printing = f"yes 'one more line of a long build log' | head -c {tenths}00000000; echo $((6 * 7))000"
    yield "A command prints 1 GB", run(("run_command", {"command": printing})), "42000"


def batch(tenths: int) -> Jobs:
    yield "100 calls: free", run(*sums(10 * tenths)), f"{tenths}0000"
    yield "100 calls: writes under `--yes`", run(*writes(10 * tenths, "yes")), "Saw"
    os.environ["COUNT"] = str(10 * tenths)
    yield "100 calls: approved one by one (`Agent`)", approve_each, "Saw"


def approve_each() -> None:
    with pawl.Agent() as agent:
        result = agent.run(json.dumps(writes(int(os.environ["COUNT"]), "asked")))
        while result.pending:
            result = agent.approve(result.pending[0].id)
        print(result.answer)


def mcp(tenths: int) -> Jobs:
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER, 20 * tenths]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"many": server}}))
    Process(command, "trust").ended()
    yield "200 MCP tools: one call", run((f"many__find_{20 * tenths - 1}", {"query": "it"})), "found it"


def thread(tenths: int) -> Jobs:
    os.environ["COUNT"] = str(5 * tenths)
    yield "5,000 messages: making them (`Agent`)", converse, "Saw"
    yield "5,000 messages: a new one", [*run(), "-t", "long"], "Saw"
    for name in ("show", "export", "trace"):
        yield f"5,000 messages: `{name}`", [name, "long"], "calculate"
    yield "5,000 messages: `fork`", ["fork", "long"], "-"
    yield "5,000 messages: search", ["threads", "--search", "485000"], "long"


def converse() -> None:
    with pawl.Agent() as agent:
        for turn in range(int(os.environ["COUNT"])):
            print(agent.run(json.dumps(sums(97, 97 * turn)), "long").answer)


def pipe(tenths: int) -> Jobs:
    write_log("stdin", tenths)
    yield "10 MB of piped input", run(), "Saw"


def measure(job: Callable[[], None] | list[str], expected: str) -> str:
    """Runs the job in a child, whose use of the machine the kernel then reports."""
    with tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            os.dup2(os.open("stdin" if os.path.exists("stdin") else os.devnull, os.O_RDONLY), 0)
            os.dup2(printed.fileno(), 1)
            sys.stdin = open(0)  # noqa: SIM115
            job() if callable(job) else command(*job)
            sys.exit()
        _, status, used = os.wait4(child, 0)
        printed.seek(0)
        text = printed.read()
    assert status == 0 and expected in text, text[-2000:]
    return f"{used.ru_utime + used.ru_stime:.2f} s, {used.ru_maxrss / 1024:.0f} MB"


def settle_in(folder: str, provider: Provider) -> None:
    os.mkdir(f"{folder}/work")
    os.chdir(f"{folder}/work")
    os.environ.update(PAWL_HOME=f"{folder}/home", XDG_CONFIG_HOME=folder)
    os.environ.update(PAWL_MODEL="scripted", PAWL_BASE_URL=provider.url)


def play(scene: Callable[[int], Jobs], tenths: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, Provider(respond=model) as provider:
        settle_in(folder, provider)
        rows = {name: Process(measure, job, expected).wait(600).json() for name, job, expected in scene(tenths)}
        os.chdir(Path(__file__).parent)
        return rows


def main() -> None:
    print("| Job | A tenth | In full |\n|---|---|---|")
    for scene in (baseline, file, workspace, output, batch, mcp, thread, pipe):
        if scene.__name__ in sys.argv or len(sys.argv) == 1:
            small, large = play(scene, 1), play(scene, 10)
            print(*(f"| {name} | {small[name]} | {large[name]} |" for name in small), sep="\n", flush=True)


if __name__ == "__main__":
    main()
