"""Standing rules: `pay`, `github_*`, `run_command(npm *)`, `write_file(src/**)`, `fetch_url(example.com)`.

A rule that allows is read narrowly, and one that asks or forbids broadly, so that doubt never lets a call through.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from ..common.errors import UsageError
from ..common.globs import BadPattern, expand_braces
from .action import Action
from .hosts import HOST_PATTERN, host_touches
from .places import absolute, glob_touches
from .shell import WILD, PlainLine, Words, commands_inside, plain_line, program, word_fits

# The tools that take a pattern, and the kinds of action that it is matched against.
_KINDS = {
    "run_command": ("command", "unconfined"),
    "fetch_url": ("fetch",),
    "read_file": ("read",),
    "list_files": ("read",),
    "search_files": ("read",),
    "write_file": ("write",),
    "edit_file": ("write",),
}
# A pattern for read_file or write_file also applies to these tools, but a pattern for one of these only to itself.
_LESSER = {"edit_file", "list_files", "search_files"}
# An `ask` or `forbid` rule for one of these also applies to the tools that could do the same.
_SUBSTITUTES = {
    "read_file": ("list_files", "search_files"),
    "list_files": ("search_files",),
    "write_file": ("edit_file",),
    "edit_file": ("write_file",),
}


@dataclass(frozen=True)
class Rule:
    text: str
    tool: str
    pattern: str = ""
    # The pattern of a command rule, parsed.
    line: PlainLine | None = None

    def names(self, tool: str) -> bool:
        """Whether it is a rule for every call of this tool."""
        return not self.pattern and fnmatchcase(tool, self.tool)

    def has_pattern_for(self, tool: str, action: Action) -> bool:
        return bool(self.pattern) and action.kind in _KINDS[self.tool] and self.tool not in _LESSER - {tool}

    def holds_back(self, tool: str) -> bool:
        """Whether, as a rule that asks or forbids, it is about this tool."""
        names = [tool, *(name for name, substitutes in _SUBSTITUTES.items() if tool in substitutes)]
        return any(fnmatchcase(name, self.tool) for name in names)

    def touches(self, tool: str, action: Action, workspace: Path) -> bool:
        """The broad reading, for a rule that asks or forbids."""
        if not self.pattern:
            return self.holds_back(tool)
        if not (self.has_pattern_for(tool, action) or (self.holds_back(tool) and action.kind in _KINDS[self.tool])):
            return False
        if self.line:
            inside = list(commands_inside(action.target))
            return all(any(_resembles(pattern, words) for words in inside) for pattern in self.line.commands)
        if action.kind == "fetch":
            return host_touches(self.pattern, action.target)
        return glob_touches(self.pattern, workspace)(absolute(action.target, workspace))

    def check_braces(self) -> None:
        try:
            expand_braces("" if self.line else self.pattern)
        except BadPattern as error:
            raise _malformed(self.text, f"{error}, so use * or several rules") from None

    def may_be_hidden_in(self, command: str) -> bool:
        """Whether the line could turn out, once the shell has expanded it, to be one that this rule touches."""
        return self.line is not None and any(
            WILD in words[0] or (WILD in "".join(words) and _resembles(pattern[:1], words))
            for words in commands_inside(command)
            for pattern in self.line.commands
        )


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    text = text.strip()
    if not (match := re.fullmatch(r"([\w.:/*-]+)(?:\((.*)\))?", text, re.DOTALL)):
        raise _malformed(text, "write a tool's name, alone or with a pattern in brackets, such as run_command(npm *)")
    if match[2] is None:
        return Rule(text, text)
    tool, pattern = match[1], match[2].strip()
    if tool not in _KINDS:
        near = (meant := _likely_meant(tool)) and f"{meant}({pattern})"
        raise _malformed(text, f"only {', '.join(_KINDS)} take a pattern, so write {near or f'{tool} alone'}")
    if not pattern:
        raise _malformed(text, f"its brackets are empty, so fill them or write {tool} alone")
    if tool == "fetch_url" and not HOST_PATTERN.fullmatch(pattern.lower()):
        raise _malformed(text, "give only a host, such as example.com, *.example.com or localhost:5173")
    line = plain_line(pattern) if tool == "run_command" else None
    if tool == "run_command" and line is None:
        raise _malformed(text, "give plain words and *, with no variable, substitution, redirection or open quote")
    return Rule(text, tool, pattern, line)


def check_names(rules: Sequence[str], tools: Collection[str]) -> None:
    """Refuses a rule that looks like a misspelt tool name. Any other unknown name may be a tool of another task."""
    for rule in map(parse_rule, rules):
        if not (rule.pattern or "*" in rule.tool or rule.tool in (*tools, *_KINDS)) and (
            meant := _likely_meant(rule.tool, tools)
        ):
            way_out = f"no tool has that name. Write {meant}, or {rule.tool}* if it is for a tool of other tasks"
            raise _malformed(rule.text, way_out)


def _likely_meant(name: str, tools: Collection[str] = ()) -> str | None:
    """Only built-in names are matched loosely, since a user's or an MCP server's tools often have similar names."""
    name = _folded(name)
    respelt = [tool for tool in tools if _folded(tool) == name]
    shortened = [tool for tool in _KINDS if name in tool.split("_")]
    return next(iter([*respelt, *get_close_matches(name, _KINDS, 1, cutoff=0.9), *shortened]), None)


def _folded(name: str) -> str:
    return name.casefold().replace("-", "_")


def rules_covering(rules: Sequence[Rule], command: str) -> list[Rule]:
    """One rule for the whole line, or one for each command in it; none if any part is left over."""
    patterns = [(rule, rule.line) for rule in rules if rule.line]
    line = plain_line(command) if patterns else None
    if line is None or any(WILD in word for words in line.commands for word in words):
        return []
    for rule, pattern in patterns:
        same_shape = pattern.operators == line.operators and len(pattern.commands) == len(line.commands)
        if same_shape and all(map(_covers, pattern.commands, line.commands)):
            return [rule]
    singles = [(rule, pattern.commands[0]) for rule, pattern in patterns if len(pattern.commands) == 1]
    used = [next((rule for rule, pattern in singles if _covers(pattern, words)), None) for words in line.commands]
    return list(dict.fromkeys(filter(None, used))) if all(used) else []


def _covers(pattern: Words, words: Words) -> bool:
    """Word for word, but a last `*` stands for any number of them."""
    if pattern[-1] == WILD:
        pattern, words = pattern[:-1], words[: len(pattern) - 1]
    return len(pattern) == len(words) and all(map(word_fits, pattern, words))


def _resembles(pattern: Words, words: Words) -> bool:
    """The same program from any folder, with the pattern's words in order among its arguments."""
    rest = iter(words[1:])
    return word_fits(program(pattern), program(words)) and all(
        any(word_fits(wanted, word) for word in rest) for wanted in pattern[1:] if wanted != WILD
    )


def _malformed(text: str, way_out: str) -> UsageError:
    return UsageError(f"The rule {text!r} cannot be used: {way_out}.")
