"""Arithmetic that is never silently off: a number is an exact fraction, or an interval that holds the true value."""

import ast
import math
import operator
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from decimal import Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, TypeVar

from mpmath import libmp
from mpmath.ctx_iv import MPIntervalContext

from ...common import compat
from ..traits import NothingDone

MAX_DIGITS = 4000
MAX_FACTORIAL = 1400
MAX_SECONDS = 5
EXACT_DECIMALS = 40
SHOWN_DIGITS = 14

# A `Fraction` or an `iv.mpf`, for which mpmath has no static type.
Number = Any
T = TypeVar("T")

_TOO_LARGE = 10**MAX_DIGITS
# Digits to work with. Each is tried until the interval is narrow enough to settle the answer.
_PRECISIONS = (40, 400, 2 * MAX_DIGITS + 100)
# Our own mpmath context, since changing the global one's precision would affect other code.
iv: Any = MPIntervalContext()
_precision_lock = threading.Lock()


class Undecided(Exception):
    """The ends of an interval lead to different answers."""


def answer(source: str, tree: ast.expr) -> str:
    """The value of `tree`, which was parsed from `source`, with only digits that are certain."""
    with _precision_lock:
        deadline = time.monotonic() + MAX_SECONDS
        for digits in _PRECISIONS:
            iv.dps = digits
            with suppress(Undecided):
                return _as_text(_evaluate(tree, source, deadline))
    raise Undecided


def _evaluate(tree: ast.expr, source: str, deadline: float) -> Number:
    def value(node: ast.expr) -> Number:
        match node:
            case ast.Constant(int() | float()):
                result = _literal(source[node.col_offset : node.end_col_offset])
            case ast.Name("pi" | "e" as name):
                result = +getattr(iv, name)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                result = _OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                result = _OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Name(name), [ast.List(arguments)] | arguments, []) if name in FUNCTIONS:
                result = FUNCTIONS[name](*map(value, arguments))
            case _:
                raise SyntaxError
        if time.monotonic() > deadline:
            raise TimeoutError
        return _checked(result)

    return value(tree)


def _literal(typed: str) -> Fraction:
    """From the digits as typed, because Python's parser has already rounded them to binary."""
    if typed.strip("0123456789_.e+-"):
        raise SyntaxError
    if abs((number := Decimal(typed)).adjusted()) > MAX_DIGITS:
        raise OverflowError
    return Fraction(number)


def _checked(value: Number) -> Number:
    """Every intermediate result passes through here, so no operation is ever given a huge number."""
    if isinstance(value, int | Fraction):
        if abs(value) >= _TOO_LARGE:
            raise OverflowError
        if value.denominator < _TOO_LARGE:
            return Fraction(value)
    size = abs(value := _interval(value))
    if size.a >= _TOO_LARGE or (size.a > 0 and size.b * _TOO_LARGE < 1):
        raise OverflowError
    if size.b >= _TOO_LARGE:
        raise Undecided
    return _ends(value)[0] if value.a == value.b else value


def _interval(value: Number) -> Number:
    return iv.mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def _ends(value: Number) -> list[Fraction]:
    if isinstance(value, Fraction):
        return [value, value]
    # An end can be so near zero that it would not fit in memory as a fraction.
    if any(exponent < -100 * MAX_DIGITS for _, _, exponent, _ in compat.interval_ends(value)):
        raise Undecided
    return [_fraction(end) for end in compat.interval_ends(value)]


def _fraction(binary: Any) -> Fraction:
    return Fraction(*map(int, libmp.to_rational(binary)))


def _certain(step_function: Callable[[Fraction], T], value: Number) -> T:
    low, high = map(step_function, _ends(value))
    if low != high:
        raise Undecided
    return low


def _sign(value: Number) -> int:
    return _certain(lambda end: (end > 0) - (end < 0), value)


def _whole(value: Number, limit: int = _TOO_LARGE) -> int:
    if _certain(math.floor, value) != (whole := _certain(math.ceil, value)):
        raise ValueError
    if abs(whole) > limit:
        raise OverflowError
    return whole


def _alike(operation: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    """Exact if both numbers are, and on intervals otherwise."""
    return lambda *pair: operation(*(pair if all(isinstance(x, Fraction) for x in pair) else map(_interval, pair)))


_add, _subtract, _multiply = _alike(operator.add), _alike(operator.sub), _alike(operator.mul)


def _divide(left: Number, right: Number) -> Number:
    if not _sign(right):
        raise ZeroDivisionError
    return _alike(operator.truediv)(left, right)


def _floor_divide(left: Number, right: Number) -> Fraction:
    return Fraction(_certain(math.floor, _divide(left, right)))


def _exact_power(base: Number, exponent: Number) -> Fraction | None:
    """None unless the power is a fraction of a bearable size."""
    if not (isinstance(base, Fraction) and isinstance(exponent, Fraction)):
        return None
    parts, degree = base.as_integer_ratio(), exponent.denominator
    if degree > 1:
        if base < 0 or degree > 100:
            return None
        base = Fraction(*(_whole_root(part, degree) for part in parts))
        if (base**degree).as_integer_ratio() != parts:
            return None
    digits = Fraction(math.log10(max(abs(base.numerator), base.denominator))) * abs(exponent.numerator)
    return base**exponent.numerator if digits <= MAX_DIGITS else None


def _whole_root(number: int, degree: int) -> int:
    """The nearest whole number to the root."""
    root = libmp.mpf_nthroot(libmp.from_int(number), degree, number.bit_length() // degree + 20)
    return round(_fraction(root))


def _power(base: Number, exponent: Number) -> Number:
    if (exact := _exact_power(base, exponent)) is not None:
        return exact
    if isinstance(exponent, Fraction) and exponent.denominator == 1 and 0 <= exponent <= 1000:
        return _interval(base) ** exponent.numerator
    if not (sign := _sign(base)):
        return base ** _sign(exponent)
    sign = -1 if sign < 0 and _whole(exponent) % 2 else 1
    return sign * _exp(_multiply(exponent, _ln(abs(base))))


def _exp(value: Number) -> Number:
    if _certain(lambda end: end > 3 * MAX_DIGITS, abs(value)):
        raise OverflowError
    return iv.exp(_interval(value))


def _sqrt(value: Number) -> Number:
    if _certain(lambda end: end < 0, value):
        raise ValueError
    return _exact_power(value, Fraction(1, 2)) or iv.sqrt(_interval(value))


def _ln(value: Number) -> Number:
    if _sign(value) <= 0:
        raise ValueError
    return iv.log(_interval(value))


def _log(value: Number, base: Number | None = None) -> Number:
    if base is None:
        raise NothingDone("log needs a base: write ln(x), log10(x) or log(x, base).")
    result = _divide(_ln(value), _ln(base))
    nearest = Fraction(round(_ends(result)[0]))
    return nearest if isinstance(value, Fraction) and _exact_power(base, nearest) == value else result


def _atan2(y: Number, x: Number) -> Number:
    # Left of the origin, the angle jumps from pi to -pi where y turns negative.
    if _ends(x)[0] < 0 and _certain(lambda end: end < 0, y):
        return -_atan2(-y, x)
    if _ends(x)[1] < 0:
        return iv.pi - _atan2(y, -x)
    return iv.atan2(_interval(y), _interval(x))


def _other_side(value: Number) -> Number:
    """The other leg of a right triangle whose hypotenuse is 1."""
    return _sqrt(_subtract(Fraction(1), _power(value, Fraction(2))))


def _round(value: Number, places: Number = Fraction(0)) -> Fraction:
    """Halves go away from zero, as taught at school."""
    scale = Fraction(10) ** _whole(places, MAX_DIGITS)
    return _certain(lambda end: math.trunc(end * scale + Fraction(1 if end > 0 else -1, 2)), value) / scale


def _extreme(choose: Callable[..., Fraction], first: Number, *rest: Number) -> Number:
    low, high = map(choose, zip(*map(_ends, [first, *rest]), strict=True))
    return low if low == high else iv.mpf([_interval(low).a, _interval(high).b])


def _fold(operation: Callable[[Number, Number], Number]) -> Callable[..., Number]:
    return lambda first, *rest: reduce(lambda left, right: _checked(operation(left, right)), rest, first)


_sum = _fold(_add)
_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _multiply,
    ast.Div: _divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: lambda left, right: _subtract(left, _multiply(right, _floor_divide(left, right))),
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "min": lambda *values: _extreme(min, *values),
    "max": lambda *values: _extreme(max, *values),
    "sum": _sum,
    "mean": lambda *values: _sum(*values) / len(values),
    "round": _round,
    "floor": lambda value: _certain(math.floor, value),
    "ceil": lambda value: _certain(math.ceil, value),
    "sqrt": _sqrt,
    "cbrt": lambda value: _sign(value) * _power(abs(value), Fraction(1, 3)),
    "hypot": lambda *values: _sqrt(_sum(*(_power(value, Fraction(2)) for value in values))),
    "pow": _power,
    "exp": _exp,
    "log": _log,
    "ln": _ln,
    "log2": lambda value: _log(value, Fraction(2)),
    "log10": lambda value: _log(value, Fraction(10)),
    "factorial": lambda value: math.factorial(_whole(value, MAX_FACTORIAL)),
    "comb": lambda n, k: math.comb(_whole(n, 10**12), _whole(k, 10_000)),
    "perm": lambda n, k: math.perm(_whole(n, 10**12), _whole(k, 10_000)),
    "gcd": lambda *values: math.gcd(*map(_whole, values)),
    "lcm": lambda *values: _fold(lambda left, right: math.lcm(_whole(left), _whole(right)))(Fraction(1), *values),
    "sin": lambda angle: iv.sin(_interval(angle)),
    "cos": lambda angle: iv.cos(_interval(angle)),
    "tan": lambda angle: iv.tan(_interval(angle)),
    "asin": lambda value: _atan2(value, _other_side(value)),
    "acos": lambda value: _atan2(_other_side(value), value),
    "atan": lambda value: _atan2(value, Fraction(1)),
    "atan2": _atan2,
    "degrees": lambda angle: _interval(angle) * 180 / iv.pi,
    "radians": lambda angle: _interval(angle) * iv.pi / 180,
}


def _as_text(value: Number) -> str:
    if not isinstance(value, Fraction):
        # No interval proves that sin(pi) is 0, but one can show that its first `MAX_DIGITS` decimals are.
        if 0 in value and abs(value).b * _TOO_LARGE < 1:
            return "0"
        return _certain(lambda end: _rounded(end, SHOWN_DIGITS), value)
    whole_digits = len(str(abs(int(value))))
    terminates = 10**EXACT_DECIMALS % value.denominator == 0
    return _rounded(value, whole_digits + EXACT_DECIMALS if terminates else max(SHOWN_DIGITS, whole_digits + 4))


def _rounded(value: Fraction, digits: int) -> str:
    context = Context(prec=digits)
    number = context.normalize(context.divide(value.numerator, value.denominator))
    return format(number, "f" if -10 < number.adjusted() < digits else "e")
