"""Plain arithmetic as a syntax tree. What could mean two things is refused."""

import ast
import re

from ..traits import NothingDone

# Not Unicode normalisation, which would turn 2³ into 23.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_SYMBOLS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": " pi "})
# Python would accept some of these, but as a remainder or as two arguments.
_REFUSED = {
    r"% ?([-+*/),]|of\b|$)|\d%[ (]": "% is only a remainder, as in 7 % 3 or 7 % (-3). Write 15% of 200 as (0.15 * 200)",
    r"(?<![\d.])\d{1,3},\d{3}(?!\d)": "Write numbers like 1234.5, and put a space after a comma between two numbers",
    "°": "Write an angle of 30° as radians(30)",
    "!": "Write 5! as factorial(5)",
    "[√⁰¹²³⁴-⁹]": "Write roots and powers like sqrt(2) and 2^3",
}


def parse(expression: str) -> tuple[str, ast.expr]:
    """The expression in Python's syntax, and its tree. Raises `SyntaxError` or `NothingDone`."""
    text = expression.translate(_FULL_WIDTH).translate(_SYMBOLS).lower().replace("math.", "")
    text = " ".join(text.split()).rstrip("=? ")
    for pattern, advice in _REFUSED.items():
        if re.search(pattern, text):
            raise NothingDone(f"Use plain arithmetic. {advice}.")
    if not re.fullmatch(r"[\w .,()[\]+\-*/%]+", text, re.ASCII):
        raise SyntaxError
    return text, ast.parse(text, mode="eval").body
