"""Hides secrets and personal data in text."""

import re
from collections.abc import Iterable

from .personal_data import Finding, find_pii
from .secret_values import find_secrets

__all__ = ["Finding", "find_pii", "holds_mask", "mask_pii", "mask_secrets"]

_MASK = re.compile(r"\[masked:(?:secret|email|phone|card|id)\]")


def mask_secrets(text: str, known: Iterable[str] = ()) -> str:
    """`known` are exact values to hide wherever they stand, besides whatever looks like a key."""
    return _masked(text, [Finding(start, end, "secret") for start, end in sorted(find_secrets(text, known))])


def mask_pii(text: str) -> str:
    return _masked(text, find_pii(text))


def holds_mask(text: str) -> bool:
    return bool(_MASK.search(text))


def _masked(text: str, findings: list[Finding]) -> str:
    """Findings come in order, and those that overlap share one mask."""
    pieces, done = [], 0
    for start, end, kind in findings:
        if start >= done:
            pieces += (text[done:start], f"[masked:{kind}]")
        done = max(done, end)
    return "".join((*pieces, text[done:]))
