"""`plan`: several calls and their dependencies in one reply. The plan node runs it; here is only its shape."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..checkpoints.records import PlanStep
from .traits import Builtin, NothingDone, read_only

MAX_STEPS = 200
_REFERENCE = re.compile(r"\{\{([\w-]+)\}\}")
_STEP = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "tool": {"type": "string"},
        "args": {"type": "object"},
        "after": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["id", "tool", "args"],
}


def _outside_the_graph(**_: Any) -> str:
    raise NothingDone("A plan can be run only by Pawl's graph.")


plan = read_only(
    Builtin(
        name="plan",
        description="Run several tool calls at once, each when the steps in its `after` are done. "
        "{{id}} in an argument stands for that step's result.",
        args_schema={
            "type": "object",
            "properties": {"steps": {"type": "array", "items": _STEP}},
            "required": ["steps"],
        },
        func=_outside_the_graph,
        metadata={"plan": True, "advanced": True},
    )
)


def parse_plan(arguments: dict[str, Any], tools: Collection[str]) -> list[PlanStep]:
    """The steps as given. Raises `NothingDone` for any fault, so that a bad plan never starts."""
    listed = arguments.get("steps")
    if not isinstance(listed, list) or not 0 < len(listed) <= MAX_STEPS:
        raise NothingDone(f"steps must be a list of 1 to {MAX_STEPS} steps.")
    steps = [_step(entry, tools) for entry in listed]
    ids = [step.id for step in steps]
    for step in steps:
        if ids.count(step.id) > 1:
            raise NothingDone(f"Two steps have the id {step.id}.")
        if unknown := set(step.needs).difference(ids):
            raise NothingDone(
                f"Step {step.id} refers to {min(unknown)}, an unknown step. "
                "If its braces are meant as text, make that call outside a plan."
            )
    try:
        TopologicalSorter({step.id: step.needs for step in steps}).prepare()
    except CycleError as error:
        raise NothingDone(f"The steps wait for each other in a cycle: {' → '.join(error.args[1])}.") from None
    return steps


def _step(entry: Any, tools: Collection[str]) -> PlanStep:
    fields = entry if isinstance(entry, dict) else {}
    step_id, tool, args, after = (
        fields.get("id"),
        fields.get("tool"),
        fields.get("args") or {},
        fields.get("after") or [],
    )
    if not (isinstance(step_id, str | int) and re.fullmatch(r"[\w-]{1,64}", str(step_id))):
        raise NothingDone("Each step needs an id of letters, digits, _ and -.")
    if not isinstance(tool, str) or tool not in tools:
        raise NothingDone(f"Step {step_id} cannot use the tool {tool}. The tools are: {', '.join(tools)}.")
    if not isinstance(args, dict) or not isinstance(after, list):
        raise NothingDone(f"In step {step_id}, args must be an object, and after a list of step ids.")
    return PlanStep(str(step_id), tool, args, sorted({*map(str, after), *references(args)}))


def references(args: dict[str, Any]) -> list[str]:
    """The ids of the steps whose values stand in these arguments."""
    return _REFERENCE.findall(json.dumps(args, ensure_ascii=False))


def filled(value: Any, result_of: Callable[[str], str]) -> Any:
    """The arguments with each `{{id}}` replaced, in one pass: braces inside a result stay text."""
    if isinstance(value, str):
        return _REFERENCE.sub(lambda reference: result_of(reference[1]), value)
    if isinstance(value, dict):
        return {name: filled(inner, result_of) for name, inner in value.items()}
    return [filled(inner, result_of) for inner in value] if isinstance(value, list) else value


def with_types(arguments: dict[str, Any], template: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    """An argument that is just one result becomes a number, list or object where its schema wants no text."""
    typed = dict(arguments)
    for name, written in template.items():
        # A schema may also be just `true`.
        wanted = schema.get("type", "string") if isinstance(schema := properties.get(name), dict) else "string"
        if isinstance(written, str) and _REFERENCE.fullmatch(written) and "string" not in wanted:
            with suppress(ValueError, RecursionError):
                typed[name] = json.loads(arguments[name])
    return typed
