"""A waiting request, as text."""

import time

from ...checkpoints.records import Request
from ...common.events import Arguments
from .rows import roughly
from .text import as_json, visible

HEADINGS = {"approval": "Approval needed", "question": "Question", "uncertain": "Uncertain"}


def describe(request: Request) -> str:
    if request.kind == "question":
        return f"Question: {visible(request.description)}\n{deadline_of(request)}".removesuffix("\n")
    heading = f"{HEADINGS[request.kind]}: {visible(request.tool)}. {visible(request.description)}"
    arguments = [f"  {visible(name)}: {as_json(value)}" for name, value in arguments_to_show(request).items()]
    return "\n".join(filter(None, [heading, deadline_of(request), *arguments, visible(request.preview.rstrip("\n"))]))


def arguments_to_show(request: Request) -> Arguments:
    """The arguments that the preview does not already show in full."""
    if request.kind == "question":
        return {}
    return {name: value for name, value in request.args.items() if name not in request.in_preview}


def commands_for(request: Request) -> str:
    return "\n".join(f"  {each}" for each in request.commands)


def deadline_of(request: Request) -> str:
    if request.deadline is None:
        return ""
    when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(request.deadline))
    if request.is_expired:
        return f"Its deadline, {when}, has passed: it can no longer be approved."
    return f"Its deadline is in {roughly(request.deadline - time.time())}, at {when}."
