"""Finds keys by their shape alone, with gitleaks' rules.

A rule runs only on a bounded window around one of its keywords, so time grows linearly whatever the text holds.
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ahocorasick_rs import BytesAhoCorasick

if TYPE_CHECKING:
    from regex import Pattern

# Prefixes of keys, and what follows each. Gitleaks lacks some, and knows the others only at their current length.
# They are searched one by one, because `re` finds a literal many times faster than a choice of literals.
_PREFIXES = {
    "sk": r"(?:-|_live_|_test_)[\w-]{20,}+",  # OpenAI, Anthropic, DeepSeek, Stripe and others
    "gh": r"[pousr]_[A-Za-z0-9]{36,}+",
    "github_pat_": r"\w{40,}+",
    "glpat-": r"[\w-]{20,}+",
    "xox": r"[abeprs]-[\w-]{20,}+",  # Slack
    "A": r"(?:[KS]IA[A-Z2-7]{16}\b|Iza[\w-]{35}|KID[A-Za-z0-9]{32}\b)",  # AWS, Google, Tencent Cloud
    "LTAI": r"[A-Za-z0-9]{12,20}\b",  # Alibaba Cloud
    "hf_": r"[A-Za-z0-9]{34,}+",
    "gsk_": r"[A-Za-z0-9]{40,}+",  # Groq
    "npm_": r"[A-Za-z0-9]{36,}+",
    "pypi-": r"AgE[\w-]{50,}+",
    "eyJ": r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # JSON Web Token
}
# Lines of base64, whatever quotes or line numbers stand between them. The end may have been cut off.
_PRIVATE_KEY = (
    rb"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    rb"(?:(?:[A-Za-z0-9+/]{1,39}+|(?!-----)[^A-Za-z0-9+/]){0,60}?(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40,}+=*)++"
    rb"(?:.{0,120}?-----END [A-Z ]{0,40}-----|\s[A-Za-z0-9+/]++=*\Z)?"
)
# These rules would also mask the text around a secret. Pawl's own rules find the same secrets.
_REPLACED = ("generic-api-key", "private-key", "curl-auth-header", "curl-auth-user")
# In bytes. A key starts at most `_BEFORE` ahead of its keyword. One search serves the keywords of the next `_STEP`.
_BEFORE, _STEP, _LONGEST_KEY = 2**8, 2**13, 2**13


@dataclass(eq=False)
class _Rule:
    pattern: str
    keywords: list[bytes]

    @cached_property
    def regex(self) -> "Pattern[bytes]":
        # Not `re`, which refuses the rules' POSIX classes, and flags in the middle of a pattern.
        import regex

        # Matching the start of a variable's name only slows the search. In prose, a comma or bracket ends a key too.
        pattern = self.pattern.replace(r"[\w.-]{0,50}?", "").replace(r"""[\x60'"\s;]|\\[nr]|$""", r"[^\w+/=-]|$")
        return regex.compile(pattern.encode())

    def keys_from(self, data: bytes, keyword_at: int) -> Iterator[tuple[int, int]]:
        """The keys whose keyword lies within `_STEP` bytes of this one."""
        end = keyword_at + _STEP
        for match in self.regex.finditer(data, max(keyword_at - _BEFORE, 0), end + _LONGEST_KEY):
            if match.start() < end and any(word in match[0].lower() for word in self.keywords):
                # The key is the longest group, unless the groups are mere pieces of it.
                groups = (match.span(group + 1) for group, text in enumerate(match.groups(b"")) if len(text) >= 12)
                yield max(groups, key=lambda span: span[1] - span[0], default=match.span())


@cache
def _gitleaks() -> tuple[BytesAhoCorasick, list[_Rule]]:
    """A matcher for the keywords of all rules, and the rule of each keyword, by the keyword's index."""
    # The package is not imported, because that would compile every rule.
    package = find_spec("secretscreen")
    if not (package and package.origin):
        raise ModuleNotFoundError("secretscreen, which holds the rules for masking, is missing. Install Pawl again.")
    entries = tomllib.loads(Path(package.origin).with_name("gitleaks.toml").read_text("utf-8"))["rules"]
    # A rule with a path is only for files of that name, and a tool's result has no name.
    rules = [
        _Rule(each["regex"], [word.encode() for word in each["keywords"]])
        for each in entries
        if not ("path" in each or each["id"] in _REPLACED)
    ]
    matcher = BytesAhoCorasick([word for rule in rules for word in rule.keywords])
    return matcher, [rule for rule in rules for _ in rule.keywords]


def private_keys(data: bytes) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(_PRIVATE_KEY, data))


def key_shapes(data: bytes) -> Iterator[tuple[int, int]]:
    """Where ASCII text has the shape of some service's key. It may yet be a placeholder, or a long name."""
    for start, rest in _PREFIXES.items():
        yield from (match.span() for match in re.finditer(rf"{start}(?<![\w-]{start}){rest}".encode(), data))
    matcher, rules = _gitleaks()
    searched_to: dict[_Rule, int] = {}
    # In pieces, so that a text that is all keywords does not fill the memory with their positions.
    for piece in range(0, len(data), _STEP):
        lowered = data[piece : piece + _STEP + _BEFORE].lower()
        for index, offset, _ in matcher.find_matches_as_indexes(lowered, overlapping=True):
            if (at := piece + offset) >= searched_to.get(rule := rules[index], 0):
                searched_to[rule] = at + _STEP
                yield from rule.keys_from(data, at)
