import math
import time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.tools.calculate import calculate
from pawl.tools.traits import NothingDone, trait

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

RESULTS = {
    "2^10": "1024", "1 + 2^3 * 2": "17", "-2^2": "-4", "2^3^2": "512", "2^-2": "0.25", "7 // 2": "3",
    "（１２＋３）×４÷５": "12", "[1 + 2] * {3 − 1}": "6", "321 x 123 = ?": "39483", "１＋１＝": "2", "0x10": "16",
    "2³ + 10⁻¹": "8.1", "√16 + √(9)": "7", "5!": "120", "sin(30°)": "0.5", "2 * π": "6.2831853071796",
    "1,234,567.5 + 1，000": "1235567.5", "sqrt(1,000,000)": "1000", "max((1,000), 2)": "1000",
    "max(100,200)": "200", "round(2.675,2)": "2.68", "sum([1, 2, 3])": "6", "mean(1,2)": "1.5",
    "15% of 200": "30", "200 * (1 + 5%)": "210", "200 - 10% * 200": "180", "10 % 3": "1", "10 mod 4": "2",
    "0.1 + 0.2": "0.3", "1.1 * 1.1": "1.21", "0.3 - 0.1 - 0.2": "0", "1/3": "0.33333333333333", "1/3 * 3": "1",
    "sqrt(2)^2 - 2": "0", "sin(pi)": "0", "floor(log(1000, 10))": "3", "ln(e)": "1", "log10(10^400)": "400",
    "round(2.5)": "3", "round(-2.5)": "-3", "round(1250, -2)": "1300", "math.sqrt(6.25)": "2.5",
    "1e3": "1000", "1e-12": "1e-12", "exp(100)": "2.6881171418161e+43", "1.0001^100000": "22015.456048552",
    "(1 + 1e-20)^(10^20)": "2.718281828459", "27^(1/3)": "3", "(-2)^ln(e^3)": "-8",
    "2^100": str(2**100), "factorial(100)": str(math.factorial(100)), "sqrt(10^60)": str(10**30),
    "10^20 / 3": "33333333333333333333.3333", "comb(52, 5)": "2598960", "gcd(12, 18) + lcm(4, 6)": "18",
}  # fmt: skip
REFUSALS = {
    "ambiguous": ["1,5 + 1", "1.234,56", "0,123", "max(1,000, 2)", "round(1,234.5)", "sum(1,200)", "200 + 10%", "7%-3"],
    "needs a base": ["log(100)"],
    "by zero": ["1/0", "5 % 0", "0^-1"],
    "no real value": ["sqrt(-1)", "(-8)^0.5", "ln(0)", "tan(pi/2)", "factorial(2.5)"],
    "too large": [
        "9**9**9", "9^9^9^9", "factorial(10^9)", "1e999999999", "10^3999 * 10^3999", "0.5^(10^9)", "exp(1000)",
        "round(1, 10^9)", "comb(10^9, 10^8)", "perm(10^12, 10000)", "1e308 * pi", "exp(-1000)", "floor(pi*1e15)",
    ],
    "Cannot read": [
        "", "2 +", "2(3)", "1; 2", "1\n2", "2 # 3", "x = 1", "1 < 2", "1½", "5!!", "3j", "sqrt", "sqrt(1, 2)",
        "'a' * 9", "__import__('os')", "pi.real", "True + 1", "1 if 1 else 2",
    ],
    "in parts": ["1+" * 2000 + "1", "1" * 6000],
}  # fmt: skip


def run(expression):
    return calculate.invoke({"expression": expression})


@pytest.mark.parametrize(("expression", "result"), RESULTS.items(), ids=range(len(RESULTS)))
def test_results(expression, result):
    assert run(expression) == result


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_are_quick_and_say_why(message):
    for expression in REFUSALS[message]:
        started = time.process_time()
        with pytest.raises(NothingDone, match=message):
            pytest.fail(f"{expression} gave {run(expression)}")
        assert time.process_time() - started < 1, expression


def test_is_read_only():
    assert trait(calculate, "read_only")


@seeded
@given(st.integers(-(10**40), 10**40), st.integers(0, 10**40), st.integers(0, 20))
def test_integers_are_exact(a, b, power):
    assert run(f"{a:,} + {b:,} × {b}^{power} =") == str(a + b * b**power)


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
