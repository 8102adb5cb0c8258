"""What a notice says. Whatever a model or a tool wrote in it is masked, and stays text."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from ..checkpoints.records import Request
from ..common.text import head_and_tail, moment, visible

Mask = Callable[[str], str]

_TITLES = {
    "approval": "Pawl needs an approval",
    "question": "Pawl has a question",
    "uncertain": "Pawl needs a decision",
}
# Chat services cut a message at about 2,000 characters.
_QUOTED_CHARS = 1200
_PLACE_CHARS = 200
# Chat services act on these even in plain text: @name, <!channel>, <at id=…>, <a href=…>, <url|label> and [label](url).
_LIVE = re.compile(r"(?<![A-Za-z0-9])@|@(?=everyone|here)|<(?=[!#@]|at?\s|\w+:)|\](?=\()", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


class Message(NamedTuple):
    # Only our own words, since it becomes a mail's header.
    title: str
    body: str


def message_for(request: Request, place: str, how_to_answer: str, mask: Mask) -> Message:
    """How to answer comes first, where a service that cuts the message leaves it."""
    arguments = [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in ((name, _masked(value, mask)) for name, value in request.args.items())
        if name not in request.in_preview and request.kind != "question"
    ]
    call = "\n".join(filter(None, [request.tool, request.description, *arguments, request.preview]))
    # Masked before it is cut, since half of a secret would not be found. The margin tells it from our own words.
    quoted = "\n".join(f"│ {line}" for line in _inert(mask(call)).rstrip("\n").split("\n"))
    lines = [
        _inert(" ".join(mask(place).split()))[:_PLACE_CHARS],
        how_to_answer,
        *([f"It is declined at {moment(request.deadline)}."] if request.deadline else []),
        "",
        head_and_tail(quoted, _QUOTED_CHARS).replace("…]\n", "…]\n│ "),
    ]
    return Message(_TITLES[request.kind], "\n".join(lines))


def _masked(value: object, mask: Mask) -> object:
    """Before it becomes JSON, in which the letter of an escape would hide where a number or a key begins."""
    if isinstance(value, dict):
        return {mask(str(name)): _masked(each, mask) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value


def _inert(text: str) -> str:
    return _LIVE.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", visible(text))
