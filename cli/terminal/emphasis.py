"""Emphasis begins and ends only at the edge of a word, so that `2*3`, `*.log` and `138****1234` keep their stars.

CommonMark would drop them. Where stars could be either, they are text. `servers/page/emphasis.js` has the same rule.
"""

import re

from markdown_it.rules_inline import StateInline, emphasis

# Chinese, Japanese and Korean put no space around a bold word, so for bold each of their characters is an edge.
_CJK = "\u2e80-\ud7ff\uff00-\uffef"
_LETTER, _SPACED_LETTER = r"[^\W_]", rf"[^\W_{_CJK}]"
# Punctuation that can be inside a word, as in `src/*` or `(1+2)*3`.
_JOINER = r"[!-)+-/:-@\[-`{-~）]"
_CONTEXT_CHARS = 20


def emphasis_at_word_edges(state: StateInline, silent: bool) -> bool:
    """Stands in for markdown-it's `emphasis` rule."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before = state.src[max(start - _CONTEXT_CHARS, 0) : start]
    after = state.src[state.pos : min(state.pos + _CONTEXT_CHARS, state.posMax)]
    opens, closes = _edges(before, state.src[start : state.pos], after)
    for delimiter in state.delimiters[known:]:
        delimiter.open, delimiter.close = opens and bool(after[:1].strip()), closes and bool(before[-1:].strip())
    return True


def _edges(before: str, marker: str, after: str) -> tuple[bool, bool]:
    """Whether `marker` may open emphasis, and whether it may close it."""
    is_bold = marker in ("**", "***")
    if len(marker) > 1 and not is_bold:
        return False, False
    letter = _SPACED_LETTER if is_bold else _LETTER
    starts_word = not re.search(rf"{letter}{_JOINER}*\Z", before)
    ends_word = not re.match(f"{_JOINER}*{letter}", after)
    if not is_bold:
        # Before other punctuation, as in `*.log`, a lone star is a wildcard.
        opens_aside = not before[-1:].strip() and re.match(r'[(\["“（`]', after)
        return starts_word and bool(re.match(letter, after) or opens_aside), ends_word
    # Bold may also end before a suffix, as in `**Pawl**'s`. `**/` is a wildcard.
    has_suffix = re.match(letter, before[-1:]) and not re.match(letter, after)
    return (
        bool(starts_word or re.match(f"[{_CJK}]", after)) and not after.startswith("/"),
        bool(ends_word or re.match(f"[{_CJK}]", before[-1:]) or has_suffix),
    )
