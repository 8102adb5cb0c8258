"""Arithmetic as people type it, rewritten in Python's syntax. What could mean two things is refused."""

import re
import unicodedata

from .traits import NothingDone

_SYMBOLS = str.maketrans("×✕·⋅∗÷∕−–[]{}【】", "*****//--()()()") | str.maketrans({"^": "**", "π": " pi "})
_NUMBER = r"(?<![\w.])(\d+\.?\d*|\.\d+)"
_REWRITES = [
    (r"\s*=\s*\??$|\s*\?$", ""),
    (r"\bmath\.", ""),
    (r"(?<=%) ?of\b|(?<=[\d)])(?<!\b0)x(?=[\d(])|(?<=[\d)]) x (?=[\d(])", "*"),
    (r"\bmod\b", "%"),
    (r"√ ?(?=\()", " sqrt"),
    (rf"√ ?{_NUMBER}", r" sqrt(\1)"),
    (rf"{_NUMBER}!(?![!=])", r"factorial(\1)"),
    (rf"{_NUMBER} ?°", r"radians(\1)"),
]
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_NEEDS_SEVERAL = {"min", "max", "pow", "gcd", "lcm", "comb", "perm", "atan2", "hypot"}
_TAKES_SEVERAL = _NEEDS_SEVERAL | {"sum", "mean", "round", "log"}


def as_python(expression: str) -> str:
    """One line of ASCII. Raises `SyntaxError` for characters that have no place in arithmetic."""
    # Normalising alone would turn 2³ into 23.
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", r"^(\g<0>)", expression)
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = re.sub(r"(?<=\w)\(\[([^][]*)\]\)", r"(\1)", text)  # sum([1, 2]) is sum(1, 2).
    text = re.sub(r"(?<![\w.])[\d.]+(,[\d.]+)+", _read_commas, text.translate(_SYMBOLS))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    text = re.sub(rf"{_NUMBER} ?%(?! ?[\w(.])", _read_percentage, text)
    if not re.fullmatch(r"[\w .,()+\-*/%]+", text, re.ASCII):
        raise SyntaxError
    return text.strip()


def _read_commas(match: re.Match[str]) -> str:
    """A comma between digits groups thousands, or separates a function's arguments."""
    digits, before, after = match[0], match.string[: match.start()], match.string[match.end() :]
    function = _enclosing_function(before)
    if function not in _TAKES_SEVERAL:
        if _GROUPED.fullmatch(digits):
            return digits.replace(",", "")
    elif not re.search(r",0\d", digits):
        is_all_arguments = before.endswith("(") and after.startswith(")")
        may_group = re.search(r"(^|,)[1-9]\d{0,2},\d{3}(?!\d)", digits)
        if not may_group or (is_all_arguments and function in _NEEDS_SEVERAL and not re.search(r",\d\d?,", digits)):
            return digits
    raise NothingDone(
        f"The commas in {digits} are ambiguous. Write numbers like 1234.5, and put a space after a comma between them."
    )


def _enclosing_function(before: str) -> str:
    opened = []
    for name, bracket in re.findall(r"(\b\w+ ?)?(\()|\)", before):
        opened = [*opened, name.strip()] if bracket else opened[:-1]
    return opened[-1] if opened else ""


def _read_percentage(match: re.Match[str]) -> str:
    before, after = match.string[: match.start()].replace(" ", ""), match.string[match.end() :]
    # 200 + 10% is 220 on a desk calculator and 200.1 in a spreadsheet. Both agree on 1 + 10%.
    is_added = re.search(r"[\w)][+-]$", before) and not re.match(r" ?[*/]", after)
    if (is_added and not re.search(r"(^|\()1[+-]$", before)) or re.match(r" ?[+-][\w(.]", after):
        raise NothingDone(f"{match[0]} is ambiguous here. Write it like 200 * (1 + 0.1), or a remainder like 7 % (-3).")
    return f"({match[1]}/100)"
