"""How often the embedded model does a task right. Run: python benchmarks/small_models.py langchain pawl command"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import langchain.agents
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage, messages_from_dict
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError
from small_models_tasks import FILES, HIGHS, Task, half

import pawl
from pawl.nodes.state import as_messages
from pawl.tools.calculate import calculate
from pawl.tools.files.tools import file_tools
from pawl.tools.traits import NothingDone
from pawl.tools.weather import weather_tool

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from weather_service import WeatherService

MAX_STEPS, MAX_TOKENS = 6, 256


class Weather(WeatherService):
    def forecast(self, query: dict[str, str]) -> dict[str, Any]:
        reply: dict[str, Any] = super().forecast(query)
        reply["daily"]["temperature_2m_max"] = [HIGHS.get(float(query["latitude"]), 20.5)]
        return reply


@wrap_tool_call
def errors_as_results(request: Any, run: Callable[[Any], Any]) -> Any:
    """Without this, a tool's refusal would end LangChain's run, where Pawl's model may try again."""
    try:
        return run(request)
    except NothingDone as refusal:
        call = request.tool_call
        return ToolMessage(f"Error: {refusal}", name=call["name"], tool_call_id=call["id"], status="error")


def run_library(mode: str, prompt: str, folder: Path, weather: Weather) -> list[AnyMessage]:
    tools = [calculate, weather_tool(weather.forecast_url, weather.geocoding_url), *file_tools(folder, page_chars=2048)]
    model = pawl.local_model(max_tokens=MAX_TOKENS)
    if mode == "pawl":
        agent: Any = pawl.create_agent(model, tools)
    else:
        plain = ChatOpenAI(
            model=model.model_name,
            base_url=model.openai_api_base,
            api_key=model.openai_api_key,
            temperature=0,
            max_completion_tokens=MAX_TOKENS,
        )
        agent = langchain.agents.create_agent(plain, tools, middleware=[errors_as_results])
    messages: list[AnyMessage] = []
    with suppress(GraphRecursionError):
        for state in agent.stream({"messages": [prompt]}, {"recursion_limit": 2 * MAX_STEPS}, stream_mode="values"):
            messages = state["messages"]
    return messages


def run_command(prompt: str, folder: Path, weather: Weather) -> list[AnyMessage]:
    with tempfile.TemporaryDirectory() as home:
        services = {"PAWL_WEATHER_URL": weather.forecast_url, "PAWL_GEOCODING_URL": weather.geocoding_url}
        # Nothing listens there: these tasks need no web.
        services["PAWL_SEARCH_URL"] = "http://127.0.0.1:9"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PAWL_")}
        options = ["--model", "local", "--yes", "--json", "--max-steps", str(MAX_STEPS)]
        done = subprocess.run(
            [Path(sys.executable).with_name("pawl"), "run", *options, prompt],
            cwd=folder,
            env={**inherited, **services, "PAWL_HOME": home, "XDG_CONFIG_HOME": home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if done.returncode not in (0, 3, 4):
            sys.exit(f"The command broke, which says nothing about the model:\n{done.stderr.decode()}")
        with pawl.Agent(home=home) as agent:
            stored = agent.threads.messages(json.loads(done.stdout)["thread_id"])
        # The thread index gives look-alikes of LangChain's messages.
        messages = as_messages(messages_from_dict([{"type": each.type, "data": vars(each)} for each in stored]))
        # What is said at the step limit is not an answer.
        return messages[:-1] if done.returncode == 4 else messages


def fault(task: Task, messages: Sequence[AnyMessage], folder: Path) -> str | None:
    """Why the run fails its task, if it does."""
    answer = messages[-1]
    if not isinstance(answer, AIMessage) or answer.tool_calls or not answer.text.strip():
        return "no answer"
    results = [message for message in messages if isinstance(message, ToolMessage)]
    if results and task.kind == "no-tool":
        return "needless call"
    for tool, pattern in task.calls:
        if not any(r.name == tool and r.status == "success" and re.search(pattern, r.text) for r in results):
            return "missing or wrong call"
    found = {str(path.relative_to(folder)): path.read_text("utf-8") for path in folder.rglob("*") if path.is_file()}
    wanted = {name: re.escape(text.strip()) for name, text in FILES.items()} | dict(task.writes)
    if found.keys() != wanted.keys() or not all(_holds(f"^{wanted[name]}$", found[name]) for name in wanted):
        return "wrong files"
    return None if all(_holds(pattern, answer.text) for pattern in task.says) else "wrong answer"


def _holds(pattern: str, text: str) -> bool:
    without_separators = re.sub(r"(?<=\d),(?=\d{3})", "", text.strip())
    return bool(re.search(pattern, without_separators, re.IGNORECASE | re.DOTALL))


def attempt(mode: str, task: Task, weather: Weather, *, show: bool) -> str | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for file, text in FILES.items():
            (folder / file).write_text(text, "utf-8")
        where = (task.prompt, folder, weather)
        messages = run_command(*where) if mode == "command" else run_library(mode, *where)
        why = fault(task, messages, folder)
    if show and why:
        print(f"--- {why}")
        for message in messages:
            calls = [(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]
            print(f"{message.type}: {message.text[:300]!r}", *calls, flush=True)
    return why


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="+", choices=["langchain", "pawl", "command"])
    parser.add_argument("--tuning", action="store_true", help="run the tuning half, and show each failure")
    options = parser.parse_args()
    tasks = half("tuning" if options.tuning else "aside")
    totals = Counter(group for task in tasks for group in (task.kind, task.language))
    with Weather() as weather:
        for mode in options.modes:
            started = time.monotonic()
            faults = [attempt(mode, task, weather, show=options.tuning) for task in tasks]
            passed = [task for task, why in zip(tasks, faults, strict=True) if not why]
            passes = Counter(group for task in passed for group in (task.kind, task.language))
            print(f"{mode}: {len(passed)}/{len(tasks)} passed in {time.monotonic() - started:.0f} s")
            print("  passes:", ", ".join(f"{group} {passes[group]}/{total}" for group, total in totals.items()))
            print("  failures:", dict(Counter(filter(None, faults))), flush=True)


if __name__ == "__main__":
    main()
