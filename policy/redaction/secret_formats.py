"""Finds keys by their shape alone, with gitleaks' rules. They are written for RE2, which runs in linear time."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Gitleaks lacks some of these, and knows the others only at today's exact length. Each starts with a literal, which
# `re` finds many times faster than a choice.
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
# These take in the text around a secret too. Pawl finds the same secrets without it.
_REPLACED = ("generic-api-key", "private-key", "curl-auth-header", "curl-auth-user")
_WINDOW, _OVERLAP = 2**16, 2**11


@dataclass
class _Rule:
    pattern: str
    keywords: list[str]

    @cached_property
    def regex(self) -> Any:
        import re2

        # The start of a name only slows the search. And in prose a key also ends at a comma or a bracket.
        pattern = self.pattern.replace(r"[\w.-]{0,50}?", "").replace(r"""[\x60'"\s;]|\\[nr]|$""", r"[^\w+/=-]|$")
        return re2.compile(pattern.encode())


@cache
def _gitleaks() -> tuple[list[_Rule], Any]:
    """The rules, and a matcher that tells whose keywords a text holds."""
    import re2

    # Importing the package that ships the rules would compile them all, for `re`.
    package = find_spec("secretscreen")
    if not (package and package.origin):
        raise ModuleNotFoundError("secretscreen, which holds the rules for masking, is missing. Install Pawl again.")
    entries = tomllib.loads(Path(package.origin).with_name("gitleaks.toml").read_text("utf-8"))["rules"]
    # A rule with a path holds only for files of that name, and a result has none.
    rules = [
        _Rule(each["regex"], each["keywords"]) for each in entries if not ("path" in each or each["id"] in _REPLACED)
    ]
    keywords = re2.Set.SearchSet()
    for rule in rules:
        keywords.Add(f"(?i){'|'.join(map(re.escape, rule.keywords))}")
    keywords.Compile()
    return rules, keywords


def private_keys(data: bytes) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(_PRIVATE_KEY, data))


def key_shapes(data: bytes) -> Iterator[tuple[int, int]]:
    """Where ASCII text has the shape of some service's key. It may yet be a placeholder, or a long name."""
    for start, rest in _PREFIXES.items():
        yield from (match.span() for match in re.finditer(rf"{start}(?<![\w-]{start}){rest}".encode(), data))
    rules, keywords = _gitleaks()
    # By windows, so that a keyword in one place does not have its rule run over all the text.
    for at in range(0, len(data), _WINDOW):
        end = at + _WINDOW + _OVERLAP
        for rule in (rules[index] for index in keywords.Match(data[at:end]) or ()):
            for match in rule.regex.finditer(data, at, end):
                if any(word.encode() in match[0].lower() for word in rule.keywords):
                    # The key is the longest group, unless the groups are mere pieces of it.
                    groups = (match.span(group + 1) for group, text in enumerate(match.groups(b"")) if len(text) >= 12)
                    yield max(groups, key=lambda span: span[1] - span[0], default=match.span())
