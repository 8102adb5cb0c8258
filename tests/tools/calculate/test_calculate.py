import math
import random
from decimal import Context, Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.tools.calculate import calculate
from pawl.tools.traits import NothingDone, trait

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

RESULTS = {
    "2^10": "1024", "1 + 2^3 * 2": "17", "-2^2": "-4", "2^3^2": "512", "2^-2": "0.25", "7 // 2": "3",
    "（１２＋３）×４÷５": "12", "3 − 1 = ?": "2", "１＋１＝": "2", "2 * π": "6.2831853071796",
    "sin(radians(30))": "0.5",
    "max(100, 200)": "200", "round(2.675,2)": "2.68", "sum([1, 2, 3])": "6", "mean(1,2)": "1.5", "10 % 3": "1",
    "10%4": "2", "7 % (-3)": "-2", "gcd(1071,462)": "21", "max(pi, 3)": "3.1415926535898", "floor(min(pi, 3))": "3",
    "ceil(log2(2^50+1))": "51", "ceil(log2(2^50))": "50", "floor(log10(999999999999999))": "14",
    "ceil(sqrt(10^14+1))": "10000001", "sqrt(10^16+1)-10^8": "0.000000005", "ln(1.0000000001)": "9.9999999995e-11",
    "10^-400*pi*10^300": "3.1415926535898e-100", "floor(pi*1e15)": "3141592653589793", "floor(1000^(1/3))": "10",
    "(exp(1e-3000) - 1) * 1e3000": "1", "sin(10^22)": "-0.85220084976719", "cbrt(-8)": "-2", "0^pi": "0",
    "degrees(acos(cos(pi)))": "180", "degrees(asin(1))": "90", "degrees(atan2(-1, -1))": "-135", "hypot(3, 4)": "5",
    "0.1 + 0.2": "0.3", "1.1 * 1.1": "1.21", "0.3 - 0.1 - 0.2": "0", "1/3": "0.33333333333333", "1/3 * 3": "1",
    "sqrt(2)^2 - 2": "0", "sin(pi)": "0", "floor(log(1000, 10))": "3", "ln(e)": "1", "log10(10^400)": "400",
    "round(2.5)": "3", "round(-2.5)": "-3", "round(1250, -2)": "1300", "math.sqrt(6.25)": "2.5",
    "1e3": "1000", "1e-12": "1e-12", "exp(100)": "2.6881171418161e+43", "1.0001^100000": "22015.456048552",
    "(1 + 1e-20)^(10^20)": "2.718281828459", "27^(1/3)": "3", "(-1)^(10^100+1)": "-1",
    "2^100": str(2**100), "factorial(100)": str(math.factorial(100)), "sqrt(10^60)": str(10**30),
    "10^20 / 3": "33333333333333333333.3333", "comb(52, 5)": "2598960", "gcd(12, 18) + lcm(4, 6)": "18",
}  # fmt: skip
REFUSALS = {
    "space after a comma": ["1,000 + 1", "0,123", "max(1,000, 2)", "round(1,234.5)", "sum(1,200)"],
    "only a remainder": ["30 / 15% of 200", "200 + 10%", "7%-3", "10% + 5", "15% (200)", "200 * (1 + 5%)"],
    "as radians": ["sin(180/2°)"],
    "as factorial": ["5!"],
    "roots and powers": ["2²^3", "√16"],
    "cannot be settled": ["tan(pi/2)", "1/sin(pi)", "floor(sqrt(2)^2)", "atan2(sin(pi), -1)"],
    "needs a base": ["log(100)"],
    "by zero": ["1/0", "5 % 0", "0^-1"],
    "no real value": ["sqrt(-1)", "(-8)^0.5", "ln(0)", "asin(2)", "factorial(2.5)"],
    "too large": [
        "9**9**9", "9^9^9^9", "factorial(10^9)", "1e999999999", "10^3999 * 10^3999", "0.5^(10^9)", "exp(10^5)",
        "round(1, 10^9)", "comb(10^9, 10^8)", "perm(10^12, 10000)", "1e3999 * pi^3", "exp(-10^5)", "pi^(10^3999)",
    ],
    "Cannot read": [
        "", "2 +", "2(3)", "1; 2", "1\n2", "2 # 3", "x = 1", "1 < 2", "1½", "1,5 + 1", "0x10",
        "3j", "sqrt", "sqrt(1, 2)",
        "'a' * 9", "__import__('os')", "pi.real", "True + 1", "1 if 1 else 2", "[1] * 3", "max()", "...",
    ],
    "in parts": ["1+" * 2000 + "1", "1" * 6000],
}  # fmt: skip


def run(expression):
    return calculate.invoke({"expression": expression})


@pytest.mark.parametrize(("expression", "result"), RESULTS.items(), ids=range(len(RESULTS)))
def test_results(expression, result):
    assert run(expression) == result


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_say_why(message):
    for expression in REFUSALS[message]:
        with pytest.raises(NothingDone, match=message):
            pytest.fail(f"{expression} gave {run(expression)}")


def test_is_read_only():
    assert trait(calculate, "read_only")


@seeded
@given(st.integers(-(10**40), 10**40), st.integers(0, 10**40), st.integers(0, 20))
def test_integers_are_exact(a, b, power):
    assert run(f"{a} + {b} × {b}^{power} =") == str(a + b * b**power)


@seeded
@given(*[st.decimals(-(10**6), 10**6, places=4)] * 3)
def test_decimals_are_exact(a, b, c):
    assert Decimal(run(f"{a} * {b} - {c}")) == a * b - c


@seeded
@given(st.lists(st.sampled_from([*"0129.,+-*/^()%!e ²√", "pi", "max(", "round(", "sqrt(", "ln(", "999"]), max_size=12))
def test_any_input_gives_a_number_or_a_message(tokens):
    try:
        assert Decimal(run("".join(tokens))).is_finite()
    except NothingDone as refusal:
        assert str(refusal).endswith(".")


def random_expression(rng, depth):
    """An expression, and its value by the standard library's decimals, which share no code with mpmath."""
    if not depth:
        text = rng.choice([f"{rng.randint(1, 99)}", f"{rng.randint(1, 999)}e{rng.randint(-25, 25)}", "1", "0.1"])
        return text, Decimal(text)
    (a, x), (b, y) = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    text, value = rng.choice([
        (f"({a} + {b})", lambda: x + y), (f"({a} - {b})", lambda: x - y), (f"({a} * {b})", lambda: x * y),
        (f"({a} / {b})", lambda: x / y), (f"sqrt({a})", x.sqrt), (f"ln({a})", x.ln), (f"log10({a})", x.log10),
        (f"exp({a})", x.exp), (f"({a} ^ {b})", lambda: x**y), (f"max({a}, {b})", lambda: max(x, y)),
        (f"ln(1 + {a})", lambda: (1 + x).ln()), (f"(sqrt({a} + 1) - sqrt({a}))", lambda: (x + 1).sqrt() - x.sqrt()),
        (f"ceil({a})", lambda: x.to_integral_value("ROUND_CEILING")),
    ])  # fmt: skip
    result = value()
    if not result.is_finite() or abs(result.adjusted()) > 100:
        raise OverflowError
    return text, result


def test_every_digit_shown_agrees_with_an_independent_oracle():
    rng, tried, answered = random.Random(1), 0, 0
    while tried < 400:
        with localcontext(Context(prec=400)):
            try:
                expression, truth = random_expression(rng, rng.randint(1, 3))
            except ArithmeticError:
                continue
            tried += 1
            try:
                shown = Decimal(run(expression))
            except NothingDone:
                continue
            answered += 1
            last_place = min(shown.as_tuple().exponent, truth.adjusted() - 13)
            assert abs(shown - truth) <= Decimal("0.5000001").scaleb(last_place), expression
    assert answered > 390


@seeded
@given(st.sampled_from(["sin", "cos", "tan", "asin", "acos", "atan", "cbrt"]), st.integers(-64, 64))
def test_other_functions_agree_with_the_c_library(name, n):
    assert float(run(f"{name}({n}/64)")) == pytest.approx(getattr(math, name)(n / 64), rel=1e-13)
