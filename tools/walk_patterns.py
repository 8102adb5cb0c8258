"""Regular expressions, globs and ignore files. All are matched by RE2, in linear time, whoever wrote them."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..common.text import well_formed

# Takes a relative path and whether it is a folder. True: ignored; False: taken back in; None: no rule names it.
IgnoreRules = Callable[[str, bool], bool | None]

_TOKEN = re.compile(r"(?P<deep>(?<![^/])\*\*+(?:/|$))|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^]])*+\]|\\.|.", re.DOTALL)
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


class BadPattern(ValueError):
    """The message says what is wrong with it."""


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()


def line_regex(pattern: str) -> Any:
    """Matches within one line of UTF-8 bytes."""
    # RE2 spells \u4e00 as \x{4e00}.
    pattern = re.sub(r"\\u([0-9a-fA-F]{4})|\\.", lambda found: rf"\x{{{found[1]}}}" if found[1] else found[0], pattern)
    return _compile(f"(?m){pattern}", never_nl=True)


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """As a line of an ignore file, but with `{a,b}`."""
    regex = _compile(_translate(re.sub(r"^\./", "/", glob), braces=True), dot_nl=True)
    return lambda path: bool(regex.fullmatch(utf8(path)))


def ignore_rules(text: str) -> IgnoreRules:
    import re2

    rules, ignores = re2.Set.FullMatchSet(_options(dot_nl=True, max_mem=2**26)), []
    for line in text.replace("\r\n", "\n").split("\n"):
        bare = line.rstrip(" ")
        line = line[: len(bare) + bare.endswith("\\")]
        if (glob := line.removeprefix("!")).strip("/") and not line.startswith("#"):
            with suppress(re2.error):  # Git skips a malformed line too.
                rules.Add(utf8(("d" if glob.endswith("/") else "[df]") + _translate(glob.removesuffix("/"))))
                ignores.append(glob == line)
    try:
        rules.Compile()
    except re2.error as error:
        raise BadPattern("too many rules") from error

    def verdict(path: str, is_folder: bool) -> bool | None:
        matching = rules.Match(utf8(("d" if is_folder else "f") + path))
        return ignores[max(matching)] if matching else None

    return verdict


def _translate(glob: str, *, braces: bool = False) -> str:
    """A glob with no slash matches a name at any depth."""
    parts = ["" if "/" in glob else "(?:.*/)?"]
    depth = 0
    for found in _TOKEN.finditer(glob.removeprefix("/")):
        token = found[0]
        if found["deep"]:
            parts.append("(?:.*/)?" if token.endswith("/") else ".+")
        elif token.startswith("*"):
            parts.append("[^/]*")
        elif token == "?":
            parts.append("[^/]")
        elif token.startswith("[") and len(token) > 1:
            parts.append(re.sub(r"^\[[!^](\]?)(.*?)(-?)\]$", r"[^\1\2/\3]", token))
        elif braces and token in _BRACES and (depth or token == "{"):
            depth += (token == "{") - (token == "}")
            parts.append(_BRACES[token])
        else:
            parts.append(rf"\x{{{ord(token[-1]):x}}}")
    return "".join(parts)


def _compile(pattern: str, **settings: Any) -> Any:
    import re2

    try:
        return re2.compile(utf8(pattern), _options(**settings))
    except re2.error as error:
        reason = error.args[0]
        raise BadPattern(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from error


def _options(**settings: Any) -> Any:
    import re2

    options = re2.Options()
    for name, value in {"log_errors": False, "never_capture": True, **settings}.items():
        setattr(options, name, value)
    return options
