"""`calculate`: an answer that is right to the digits shown, or an error that says what to change."""

from ..traits import Builtin, NothingDone, read_only
from .notation import parse

MAX_EXPRESSION_CHARS = 5000


def _calculate(expression: str) -> str:
    """Work out an arithmetic expression, such as (2 + 3) * 4^2 or sqrt(2)."""
    from .arithmetic import FUNCTIONS, MAX_DIGITS, Undecided, answer

    if len(expression) > MAX_EXPRESSION_CHARS:
        raise NothingDone(f"The expression is over {MAX_EXPRESSION_CHARS} characters. Work it out in parts.")
    try:
        return answer(*parse(expression))
    except ZeroDivisionError:
        problem = "That divides by zero. Check the expression."
    except ArithmeticError:
        problem = f"A number is too large or too small (the limit is {MAX_DIGITS} digits). Try logarithms."
    except ValueError:
        problem = "That has no real value. Check what each function and power is given."
    except Undecided:
        problem = (
            "That cannot be settled: a value is at or very near a point where the result jumps or is undefined, "
            "as in tan(pi/2) or floor(sqrt(2)^2). Simplify that part."
        )
    except (RecursionError, MemoryError, TimeoutError):
        problem = "The expression has too many steps. Work it out in parts, or add long lists with sum(a, b, c)."
    except (SyntaxError, TypeError):
        problem = f"Cannot read that. Use numbers like 1234.5, + - * / // % ^, ( ), pi, e and {', '.join(FUNCTIONS)}."
    raise NothingDone(problem)


calculate = read_only(Builtin.of(_calculate, name="calculate"))
