"""A waiting request, as text."""

from ...checkpoints.records import Request
from ...common.events import Arguments
from .text import as_json, visible

HEADINGS = {"approval": "Approval needed", "question": "Question", "uncertain": "Uncertain"}


def describe(request: Request) -> str:
    if request.kind == "question":
        return f"Question: {visible(request.description)}"
    heading = f"{HEADINGS[request.kind]}: {visible(request.tool)}. {visible(request.description)}"
    arguments = [f"  {visible(name)}: {as_json(value)}" for name, value in arguments_to_show(request).items()]
    return "\n".join(filter(None, [heading, *arguments, visible(request.preview.rstrip("\n"))]))


def arguments_to_show(request: Request) -> Arguments:
    """The arguments that the preview does not already show in full."""
    if request.kind == "question":
        return {}
    return {name: value for name, value in request.args.items() if name not in request.in_preview}


def commands_for(request: Request) -> str:
    first = f"pawl answer {request.id} TEXT" if request.kind == "question" else f"pawl approve {request.id}"
    return f"  {first}\n  pawl reject {request.id} -m WHY"
