"""Finds keys, tokens and passwords in text. A masked file cannot be rewritten, so ordinary code must not match.

Every pattern starts with a literal, which `re` finds many times faster than a choice, and only then looks behind.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

# Shorter values are stand-ins such as "EMPTY" or "ollama", and masking them would garble ordinary text.
MIN_KNOWN_CHARS = 8

_FORMATS = {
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
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:(?:[A-Za-z0-9+/]{1,39}+|(?!-----)[^A-Za-z0-9+/]){0,60}?(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40,}+=*)++"
    r"(?:.{0,120}?-----END [A-Z ]{0,40}-----|\s[A-Za-z0-9+/]++=*\Z)?"
)
_URL_PASSWORD = r"://([^\s:/@\[]{0,64}+):([^\s/@$<{%*\[][^\s/@]{5,128}+)@"
_VALUE = r"([\w+/.~!@#%^*-][\w+/.~!@#%^*=$-]{7,}+)"
_ASSIGNED = r"""(\\?["']?\]?[ \t]{0,20}(?::=|[=:])[ \t]{0,4}(?:\\?["'])?)""" + _VALUE
_KEY_KINDS = ("api", "secret", "access", "private", "account", "auth", "signing", "encryption", "master")
# Matched in lower case.
_NAMES = (
    "key(?:" + "|".join(f"(?<={kind}key)|(?<={kind}[_-]key)" for kind in _KEY_KINDS) + ")" + _ASSIGNED,
    "token" + _ASSIGNED,
    "secret" + _ASSIGNED,
    "passw(?:or)?d" + _ASSIGNED,
    "bearer( )" + _VALUE,
    "authorization(: basic )" + _VALUE,
)
_STAND_IN = re.compile(rb"(?i)example|your[_-]|change[_-]?(?:me|this)|placeholder|dummy|x{6}|\*{3}|\.{3}")
_REFERENCE = re.compile(rb"[A-Za-z_]+(?:[._-]\w+)++|[A-Z_]+|(?i:.*(?:password|secret|token|key))|[./~].*")


@cache
def _compiled() -> tuple[list[re.Pattern[bytes]], list[re.Pattern[bytes]]]:
    # A key may follow an escaped line end, as in JSON.
    formats = [rf"{start}(?:(?<![\w-]{start})|(?<=\\[nt]{start})){rest}" for start, rest in _FORMATS.items()]
    return [re.compile(each.encode()) for each in formats], [re.compile(each.encode()) for each in _NAMES]


def find_secrets(text: str, known: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Starts and ends, in no order and perhaps overlapping."""
    for value in known:
        at = text.find(value) if len(value) >= MIN_KNOWN_CHARS else -1
        while at >= 0:
            yield at, at + len(value)
            at = text.find(value, at + len(value))
    # One byte a character, so positions hold, and Chinese text is a boundary like any other.
    data = text.encode("ascii", "replace")
    formats, names = _compiled()
    for pattern in formats:
        for match in pattern.finditer(data):
            if not _STAND_IN.search(match[0]) and re.search(rb"[A-Z0-9]{2}|[a-z][A-Z]|[a-z][0-9][a-z]", match[0]):
                yield match.span()
    for match in re.finditer(_PRIVATE_KEY.encode(), data):
        yield match.span()
    for match in re.finditer(_URL_PASSWORD.encode(), data):
        if match[1] != match[2] and _is_literal(match[2]):
            yield match.span(2)
    lowered = data.lower()
    for pattern in names:
        for match in pattern.finditer(lowered):
            if _assigns_a_secret(data, match):
                yield match.span(2)


def _assigns_a_secret(data: bytes, match: re.Match[bytes]) -> bool:
    start, end = match.span(2)
    name, value, after = data[match.start() : match.start(1)], data[start:end], data[end : end + 1]
    if after in (b"(", b"[") or _STAND_IN.search(value):
        return False
    # In NAME=value, as the environment is written, even a weak password counts.
    if name.isupper() and match[1].rstrip(b"\"'") == b"=" and after != b"," and _is_literal(value):
        return True
    # Elsewhere it must look random, and more so if unquoted, where it may be a variable such as base64Token.
    quoted = match[1].endswith((b'"', b"'"))
    if len(value) < 16 or (not quoted and re.fullmatch(rb"[a-z]\w{0,20}(?:\.[A-Za-z_]\w{0,30}+)++", value)):
        return False
    return len(re.findall(rb"[A-Za-z][0-9]|[0-9][A-Za-z]", value[:200])) >= (2 if quoted else 3)


def _is_literal(value: bytes) -> bool:
    return not _STAND_IN.search(value) and not (
        _REFERENCE.fullmatch(value[:200]) and not re.search(rb"[0-9]{2}", value)
    )
