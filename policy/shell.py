"""Shell syntax to words, so that a rule is matched on what would run and not on how it is spelt."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

Words = tuple[str, ...]

# Stands for an unquoted `*`, and for any word that is known only when the shell runs. No command can hold a NUL.
WILD = "\0"
MAX_CHARS = 20_000
# The most pipes, ampersands and here-documents in a line. On a broken one, parsing is quadratic in their number.
MAX_OPERATORS = 300

_OPERATORS = {"&&", "||", "|", ";", "&"}
_SEQUENCES = {"program", "list", "pipeline", "redirected_statement"}
_COMMANDS = {"command", "declaration_command", "unset_command"}
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\$`]|\\[^\n])*+)"|\\([^\n])|([^\s'"\\$`;&|<>(){}\[\]?]++)""")
# Not `&>`, which dash reads as the end of one command and the start of another.
_QUIET = re.compile(r"[12]?>&[12]|[12]?>>? ?/dev/null|< ?/dev/null")
# The grammar takes some of these for spaces, where a shell does not.
_ODD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ufeff\ud800-\udfff]")
_KEYWORDS = "! case coproc do done elif else esac fi for function if in select then time until while"
_WRAPPERS = "builtin busybox command coproc doas env exec find nice nohup setsid stdbuf sudo time timeout xargs"
_SHELLS = "bash dash eval ksh sh zsh"


@dataclass(frozen=True)
class PlainLine:
    """Simple commands and the operators between them, with nothing left for the shell to work out but `*`."""

    commands: tuple[Words, ...]
    operators: Words


def plain_line(text: str) -> PlainLine | None:
    """None for anything that is not known to be plain: the grammar and the shells disagree on many odd lines."""
    text = text.strip(" \t\n")
    if (root := _parse(text)) is None or root.has_error:
        return None
    source, end = text.encode(), 0
    commands: list[list[str]] = [[]]
    operators: list[str] = []
    for node in _walk(root, within=_SEQUENCES | {"command"}):
        if node.type in _SEQUENCES or node.type == "command":
            continue
        gap, token, end = source[end : node.start_byte], _text(node), node.end_byte
        if gap.strip(b" \t\n"):
            return None
        if b"\n" in gap and commands[-1]:
            commands.append([])
            operators.append(";")
        if token in _OPERATORS and commands[-1]:
            commands.append([])
            operators.append(token)
        elif commands[-1] and not gap:
            return None
        elif not (commands[-1] and _QUIET.fullmatch(token)):
            word = _word(token)
            if word is None or (not commands[-1] and ("=" in word or word in _KEYWORDS.split())):
                return None
            commands[-1].append(word)
    if not commands[-1] and operators[-1:] in ([";"], ["&"]):
        commands.pop()
    return PlainLine(tuple(map(tuple, commands)), tuple(operators)) if commands[-1] and end == len(source) else None


def commands_inside(text: str, depth: int = 3) -> Iterator[Words]:
    """Every command that can be seen, at any depth and behind `sudo` or `sh -c`. What cannot be read is WILD."""
    if line := plain_line(text):
        found = list(line.commands)
    else:
        root = _parse(text) if depth else None
        if root is None or root.has_error or re.search(r"\S\\\n|\n\\", text):
            yield (WILD,)
        found = [_words(node) for node in _walk(root) if node.type in _COMMANDS] if root else []
    for words in filter(None, found):
        # After a wrapper such as sudo, its options cannot be told from the command, so try each word as the start.
        for start in range(min(len(words), 16) if program(words) in _WRAPPERS.split() else 1):
            yield words[start:]
            if program(words[start:]) in _SHELLS.split():
                script = " ".join(word for word in words[start + 1 :] if not word.startswith("-"))
                yield from commands_inside(script, depth - 1) if depth and script else [(WILD,)]
                break


def program(words: Words) -> str:
    return words[0].rpartition("/")[2].casefold()


def word_fits(pattern: str, word: str) -> bool:
    return fnmatchcase(word, re.sub(r"[*?[]", r"[\g<0>]", pattern).replace(WILD, "*"))


def spelt(line: PlainLine) -> str:
    """The line as shell text again."""
    commands = (" ".join("*" if word == WILD else shlex.quote(word) for word in words) for words in line.commands)
    return " ".join(f"{text} {then}" for text, then in zip(commands, (*line.operators, ""), strict=False)).strip()


def _parse(text: str) -> "Node | None":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    if len(text) > MAX_CHARS or sum(map(text.count, ("|", "&", "<<"))) > MAX_OPERATORS or _ODD.search(text):
        return None
    return Parser(Language(tree_sitter_bash.language())).parse(text.encode()).root_node


def _walk(root: "Node", within: set[str] | None = None) -> Iterator["Node"]:
    """In source order, and without recursion, since a line can nest as deep as it is long."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        if within is None or node.type in within:
            stack += reversed(node.children)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _words(command: "Node") -> Words:
    nodes = [node for node in command.children if not node.type.endswith(("redirect", "assignment"))]
    # The grammar gives the arguments that follow a redirection to that redirection.
    if command.parent and command.parent.type == "redirected_statement":
        nodes += [node for each in command.parent.children for node in each.children_by_field_name("destination")[1:]]
    return tuple(WILD if (word := _word(_text(node))) is None else word for node in nodes)


def _word(token: str) -> str | None:
    """The token without its quoting, or None if the shell would do more to it than that."""
    pieces, at = [], 0
    while piece := _PIECE.match(token, at):
        single, double, escaped, bare = piece.groups("")
        if re.search("(?:^|[=:])~", bare):
            return None
        pieces.append(single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped + bare.replace("*", WILD))
        at = piece.end()
    return "".join(pieces) if 0 < at == len(token) and token[0] != "#" else None
