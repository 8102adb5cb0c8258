"""`calculate`: exact fractions wherever they can be had, and floats without their noise elsewhere."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from .notation import as_python
from .traits import Builtin, NothingDone, read_only

MAX_EXPRESSION_CHARS = 5000
MAX_DIGITS = 4000
MAX_FACTORIAL = 1400
EXACT_DECIMALS = 40
# A float holds nearly 16 digits, and the last ones gather rounding errors.
SHOWN_DIGITS = 14
NOISE = 1e-15

Number = Fraction | float
_TOO_LARGE = 10**MAX_DIGITS


def _checked(value: Any) -> Number:
    """Every step's result passes through here, so no step is ever given a huge number."""
    if not isinstance(value, int | float | Fraction):
        raise TypeError
    if not abs(value) < _TOO_LARGE:
        raise OverflowError
    if isinstance(value, float):
        return value
    return _approximate(value) if value.denominator >= _TOO_LARGE else Fraction(value)


def _approximate(value: Number) -> float:
    if value and not float(value):
        raise OverflowError
    return float(value)


def _exact(value: Number) -> Fraction:
    """For rounding and remainders, which need every digit up to the point."""
    if isinstance(value, float) and abs(value) >= 10**SHOWN_DIGITS:
        raise OverflowError
    return _without_noise(value)


def _without_noise(value: Number) -> Fraction:
    return Fraction(f"{value:.{SHOWN_DIGITS}g}" if isinstance(value, float) else value)


def _add(left: Number, right: Number) -> Number:
    total = left + right
    return 0.0 if isinstance(total, float) and abs(total) < NOISE * abs(left) else total


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits_per_step = Fraction(math.log10(max(abs(base.numerator), base.denominator)))
        if digits_per_step * abs(exponent) <= MAX_DIGITS:
            return base**exponent.numerator
    if not base:
        return 0.0 ** float(exponent)
    if base < 0:
        exponent = Fraction(_whole(exponent))
    if abs(exponent) > 1e40:
        raise OverflowError
    # In floats, the base's rounding error would be multiplied by the exponent.
    context = Context(prec=60)
    result = float(context.power(*(context.divide(*value.as_integer_ratio()) for value in (base, exponent))))
    if not result:
        raise OverflowError
    return result


def _sqrt(value: Number) -> Number:
    if isinstance(value, Fraction):
        root = Fraction(math.isqrt(value.numerator), math.isqrt(value.denominator))
        if root * root == value:
            return root
    return math.sqrt(_approximate(value))


def _log(value: Number, base: Number | None = None) -> float:
    if base is None:
        raise NothingDone("log needs a base: write ln(x), log10(x) or log(x, base).")
    # As integers, even numbers beyond a float's range have a logarithm.
    return math.log(int(value) if value > 2**53 else value, base)


def _of_angle(function: Callable[[float], float]) -> Callable[[Number], float]:
    def apply(angle: Number) -> float:
        if abs(angle) > 1e9:
            raise OverflowError
        result = function(float(angle))
        if abs(result) * NOISE > 1:
            raise ValueError
        return 0.0 if abs(result) < NOISE * abs(angle) else result

    return apply


def _round(value: Number, places: Number = Fraction(0)) -> Fraction:
    """Halves go away from zero, as taught at school."""
    scale = Fraction(10) ** _whole(places, MAX_DIGITS)
    return math.floor(abs(_exact(value)) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def _whole(value: Number, limit: int = _TOO_LARGE) -> int:
    if (exact := _exact(value)).denominator != 1:
        raise ValueError
    if abs(exact) > limit:
        raise OverflowError
    return exact.numerator


def _choices(count: Callable[[int, int], int]) -> Callable[[Number, Number], int]:
    return lambda n, k: count(_whole(n, 10**12), _whole(k, 10_000))


def _lcm(*values: Number) -> Number:
    result: Number = Fraction(1)
    for value in values:
        result = _checked(math.lcm(_whole(result), _whole(value)))
    return result


_OPERATORS = {
    ast.Add: _add,
    ast.Sub: lambda left, right: _add(left, -right),
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda left, right: _exact(left) // _exact(right),
    ast.Mod: lambda left, right: _exact(left) % _exact(right),
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "sum": lambda *values: sum(values),
    "mean": lambda *values: sum(values) / len(values),
    "round": _round,
    "floor": lambda value: math.floor(_exact(value)),
    "ceil": lambda value: math.ceil(_exact(value)),
    "sqrt": _sqrt,
    "pow": _power,
    "exp": lambda value: _power(math.e, value) if value < -700 else math.exp(value),
    "log": _log,
    "ln": lambda value: _log(value, math.e),
    "log2": lambda value: _log(value, 2.0),
    "log10": lambda value: _log(value, 10.0),
    "factorial": lambda value: math.factorial(_whole(value, MAX_FACTORIAL)),
    "comb": _choices(math.comb),
    "perm": _choices(math.perm),
    "gcd": lambda *values: math.gcd(*map(_whole, values)),
    "lcm": _lcm,
    **{name: _of_angle(getattr(math, name)) for name in ("sin", "cos", "tan")},
    **{name: getattr(math, name) for name in ("cbrt", "asin", "acos", "atan", "atan2", "hypot", "degrees", "radians")},
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def _evaluate(source: str) -> Number:
    from simpleeval import InvalidExpression, SimpleEval

    def literal(node: ast.Constant) -> Any:
        if type(node.value) is int:
            return node.value
        if not isinstance(node.value, float):
            raise TypeError
        # Read from the digits as typed, because the parser has already rounded them to binary.
        typed = Decimal(source[node.col_offset : node.end_col_offset])
        if abs(typed.adjusted()) > MAX_DIGITS:
            raise OverflowError
        return Fraction(typed)

    evaluator: Any = SimpleEval(_OPERATORS, _FUNCTIONS, _CONSTANTS)
    steps: dict[type, Any] = {kind: evaluator.nodes[kind] for kind in (ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)}
    steps[ast.Constant] = literal
    evaluator.nodes = {kind: lambda node, step=step: _checked(step(node)) for kind, step in steps.items()}
    try:
        return evaluator.eval(source, ast.parse(source, mode="eval").body)
    except InvalidExpression as error:
        raise SyntaxError from error


def _as_text(value: Number) -> str:
    exact = _without_noise(value)
    digits = SHOWN_DIGITS
    if isinstance(value, Fraction):
        whole_digits = len(str(abs(int(exact))))
        terminates = 10**EXACT_DECIMALS % exact.denominator == 0
        digits = whole_digits + EXACT_DECIMALS if terminates else max(digits, whole_digits + 4)
    context = Context(prec=digits)
    number = context.normalize(context.divide(exact.numerator, exact.denominator))
    return format(number, "f" if -10 < number.adjusted() < digits else "e")


def _calculate(expression: str) -> str:
    """Work out an arithmetic expression, such as (2 + 3) * 4^2 or sqrt(2)."""
    if len(expression) > MAX_EXPRESSION_CHARS:
        raise NothingDone(f"The expression is over {MAX_EXPRESSION_CHARS} characters. Work it out in parts.")
    try:
        return _as_text(_evaluate(as_python(expression)))
    except ZeroDivisionError:
        problem = "That divides by zero. Check the expression."
    except ArithmeticError:
        problem = (
            f"A number is too large or too small (limits: {MAX_DIGITS} digits if exact, else 1e308). Try logarithms."
        )
    except ValueError:
        problem = "That has no real value. Check what each function and power is given."
    except (RecursionError, MemoryError):
        problem = "The expression has too many steps. Work it out in parts, or add long lists with sum(a, b, c)."
    except (SyntaxError, TypeError):
        problem = f"Cannot read that. Use numbers, + - * / // % ^, brackets, pi, e and {', '.join(_FUNCTIONS)}."
    raise NothingDone(problem)


calculate = read_only(Builtin.of(_calculate, name="calculate"))
