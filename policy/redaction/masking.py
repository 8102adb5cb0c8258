"""Hides secrets and personal data in text."""

import re
from collections.abc import Callable, Iterable

from .personal_data import Finding, find_pii
from .secret_values import find_secrets

__all__ = [
    "Find",
    "Finding",
    "find_pii",
    "holds_mask",
    "mask_cut_ends",
    "mask_pii",
    "mask_secrets",
    "masked",
    "secrets_in",
]

# Finds what must be hidden in a text, in order.
Find = Callable[[str], list[Finding]]

_MASK = re.compile(r"\[masked:(?:secret|email|phone|card|id)\]")


def mask_secrets(text: str, known: Iterable[str] = ()) -> str:
    """`known` are exact values to hide wherever they stand, besides whatever looks like a key."""
    return masked(text, secrets_in(text, known))


def secrets_in(text: str, known: Iterable[str] = ()) -> list[Finding]:
    return [Finding(start, end, "secret") for start, end in sorted(find_secrets(text, known))]


def mask_cut_ends(text: str, start: int, end: int, find: Find) -> str:
    """`text[start:end]`, with any secret that either end cuts through masked: half of one would not be found later."""
    cut = [each for each in find(text) if any(each.start < at < each.end for at in (start, end))]
    return masked(text[start:end], [Finding(max(first - start, 0), last - start, kind) for first, last, kind in cut])


def mask_pii(text: str) -> str:
    return masked(text, find_pii(text))


def holds_mask(text: str) -> bool:
    return bool(_MASK.search(text))


def masked(text: str, findings: list[Finding], *, keep_lines: bool = False) -> str:
    """Findings come in order, and those that overlap share one mask."""
    pieces, done = [], 0
    for start, end, kind in findings:
        if start >= done:
            pieces += (text[done:start], f"[masked:{kind}]")
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join((*pieces, text[done:]))
