"""What a request names that no call has used yet. A small model tends to answer after its first step."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from ..nodes.state import is_from_user, last_turn
from ..tools.traits import trait
from .small_calls import REQUEST_CHARS, is_held, words

# A file name or address, or a number.
_LITERAL = re.compile(r"[a-z][\w-]*\.[a-z]{2,}|\d+", re.ASCII)
_STRAY_CALLS = 1


@dataclass(frozen=True)
class Progress:
    tools: Mapping[str, BaseTool]
    made: list[ToolCall] = field(default_factory=list)
    tools_left: list[str] = field(default_factory=list)
    literals_left: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, history: Sequence[AnyMessage], tools: Mapping[str, BaseTool]) -> Self:
        turn = last_turn(history)
        # After an error or a rejection, the model must be free to stop.
        if turn.superseded or not turn.results or any(r.status == "error" and not is_held(r) for r in turn.results):
            return cls(tools)
        start = max((at for at, message in enumerate(history) if is_from_user(message)), default=0)
        task = history[start:]
        request = task[0].text.casefold() if len(task[0].text) <= REQUEST_CHARS else ""
        ran = {message.tool_call_id for message in task if isinstance(message, ToolMessage) and not is_held(message)}
        calls = [call for message in task if isinstance(message, AIMessage) for call in message.tool_calls]
        made = [call for call in calls if call["id"] in ran]

        # A held call stays due until its tool is called again.
        due: list[str] = []
        for call in calls:
            if call["id"] not in ran:
                due.append(call["name"])
            elif call["name"] in due:
                due.remove(call["name"])
        used = {call["name"] for call in made}
        named = [name for name in _named_tools(request, tools) if name not in used]
        said = _LITERAL.findall(request)
        literals = [literal for literal in said if not any(_uses(c, literal) for c in made)]
        # A literal that no call can use must not keep the model going for ever.
        is_stuck = len(made) > len(set(said) - set(literals)) + _STRAY_CALLS
        return cls(tools, made, [*due, *named], [] if is_stuck else literals)

    @property
    def reminder(self) -> str | None:
        if self.tools_left:
            return f"Now call {self.tools_left[0]}."
        return "Now call the next tool." if self.literals_left else None

    def is_advanced_by(self, call: ToolCall) -> bool:
        """A needless reminder makes the model repeat a call or think one up, and that must not become a side effect."""
        if self._repeats(call):
            return False
        is_asked_for = call["name"] in self.tools_left or any(_uses(call, literal) for literal in self.literals_left)
        return is_asked_for or _only_reads(self.tools.get(call["name"]))

    def adds_again(self, call: ToolCall) -> bool:
        return call["name"] == "write_file" and bool(call["args"].get("append")) and self._repeats(call)

    def _repeats(self, call: ToolCall) -> bool:
        return any((call["name"], call["args"]) == (made["name"], made["args"]) for made in self.made)


def _named_tools(request: str, tools: Mapping[str, BaseTool]) -> list[str]:
    """`weather` points to get_weather, but `file` to no one tool. A word is too weak a reason for a side effect."""
    subjects = {name: name.rpartition("_")[2].casefold() for name in tools}
    counts, said = Counter(subjects.values()), words(_LITERAL.sub(" ", request))
    return [name for name, word in subjects.items() if word in said and counts[word] == 1 and _only_reads(tools[name])]


def _only_reads(tool: BaseTool | None) -> bool:
    return bool(trait(tool, "read_only"))


def _uses(call: ToolCall, literal: str) -> bool:
    return literal in json.dumps(call["args"], ensure_ascii=False, default=str).casefold()
