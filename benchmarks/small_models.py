"""How often the embedded model makes the right calls. Run: python benchmarks/small_models.py

The cases and their answers are the Berkeley Function Calling Leaderboard's (Apache 2.0), fetched on each run:
https://github.com/ShishirPatil/gorilla/tree/main/berkeley-function-call-leaderboard
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import langchain.agents
from langchain_core.tools import BaseTool, StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError

import pawl

DISTRIBUTION = "bfcl-eval==2026.3.23"
CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
MAX_TOKENS = 384
# Graph steps: enough for a reply and its calls, and for a second try.
RECURSION_LIMIT = 4
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}

# A function's name and its arguments. In an answer, each argument is a list of right values; "" means "may be absent".
Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    messages: list[dict[str, str]]
    functions: list[dict[str, Any]]
    answer: list[Call]


def sample(per_category: int, seed: int) -> list[Case]:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, DISTRIBUTION]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            draw = random.Random(seed).sample
            return [case for category in CATEGORIES for case in draw(_cases(wheel, category), per_category)]


def _cases(wheel: zipfile.ZipFile, category: str) -> list[Case]:
    def rows(folder: str) -> list[Any]:
        return [json.loads(line) for line in wheel.read(f"bfcl_eval/{folder}/BFCL_v4_{category}.json").splitlines()]

    # The right answer to an irrelevant request is to call nothing.
    labels = [] if category == "irrelevance" else rows("data/possible_answer")
    answers = {row["id"]: [pair for call in row["ground_truth"] for pair in call.items()] for row in labels}
    return [
        Case(row["id"], category, row["question"][0], row["function"], answers.get(row["id"], []))
        for row in rows("data")
    ]


def recording_tool(function: dict[str, Any], made: list[Call]) -> BaseTool:
    """The cases say nothing of results, so the run ends once its calls have run."""

    def record(**arguments: Any) -> str:
        made.append((function["name"], arguments))
        return "Done."

    return StructuredTool(
        name=function["name"].replace(".", "_"),
        description=function["description"],
        args_schema=_json_schema(function["parameters"]),
        func=record,
        return_direct=True,
    )


def _json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The cases name types as Python does."""
    converted = {**schema, "type": _JSON_TYPES.get(schema["type"], schema["type"])}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    if "properties" in schema:
        converted["properties"] = {name: _json_schema(field) for name, field in schema["properties"].items()}
    return converted


def is_right(made: list[Call], answer: list[Call]) -> bool:
    """Exactly the answer's calls, in any order."""
    return len(made) == len(answer) and any(
        all(
            name == wanted and _matches(args, right)
            for (name, args), (wanted, right) in zip(order, answer, strict=True)
        )
        for order in permutations(made)
    )


def _matches(value: Any, right: Any) -> bool:
    if isinstance(value, dict) and isinstance(right, dict):
        return value.keys() <= right.keys() and all(
            any(_matches(value.get(name, ""), choice) for choice in choices) for name, choices in right.items()
        )
    if isinstance(value, list) and isinstance(right, list):
        return len(value) == len(right) and all(map(_matches, value, right))
    if isinstance(value, str) and isinstance(right, str):
        return _loosely(value) == _loosely(right)
    return value == right


def _loosely(text: str) -> str:
    """The leaderboard, too, ignores case, spaces and this punctuation."""
    return re.sub(r"[-_ ,./*^]", "", text.lower())


def passes(create_agent: Any, model: Any, case: Case) -> bool:
    made: list[Call] = []
    agent = create_agent(model, [recording_tool(function, made) for function in case.functions])
    with suppress(GraphRecursionError):
        agent.invoke({"messages": case.messages}, {"recursion_limit": RECURSION_LIMIT})
    return is_right(made, case.answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-category", type=int, default=18, help="cases from each of the five categories")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cases = sample(options.per_category, options.seed)

    model = pawl.local_model(max_tokens=MAX_TOKENS)
    plain = ChatOpenAI(
        model=model.model_name,
        base_url=model.openai_api_base,
        api_key=model.openai_api_key,
        temperature=0,
        max_completion_tokens=MAX_TOKENS,
    )
    agents = {"LangChain": (langchain.agents.create_agent, plain), "Pawl": (pawl.create_agent, model)}
    passed = {name: Counter[str]() for name in agents}
    for case in cases:
        # One after the other, so that the server reads each prompt once.
        verdicts = {name: passes(*agent, case) for name, agent in agents.items()}
        print(case.id, verdicts, file=sys.stderr, flush=True)
        for name, verdict in verdicts.items():
            passed[name][case.category] += verdict
    for name, counts in passed.items():
        print(f"{name}: {counts.total()}/{len(cases)} passed", dict(counts))


if __name__ == "__main__":
    main()
