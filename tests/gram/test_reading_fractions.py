"""How a float is read as a rational number."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp import SoftMargin, solve_exactly
from svmqp.gram.exact import decimal_fraction


@given(st.integers(-10_000, 10_000), st.integers(1, 10_000))
def test_float_nearest_to_a_simple_fraction_is_that_fraction(p, q):
    assert decimal_fraction(p / q) == decimal_fraction(np.float64(p / q)) == Fraction(p, q)


@given(st.integers(-(10**7), 10**7), st.integers(-30, 30))
def test_short_decimal_stays_a_decimal(digits, exponent):
    text = f"{digits}e{exponent}"
    assert decimal_fraction(float(text)) == Fraction(text)


@pytest.mark.parametrize("value", [0.333, 0.333333333333, np.nextafter(1 / 3, 1), 0.1 + 0.2, 5e-324, 1.7e308])
def test_float_that_is_only_near_a_fraction_is_its_decimal(value):
    assert decimal_fraction(value) == Fraction(str(value))


def test_random_floats_are_not_taken_for_fractions():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-9, 9, 3000)
    assert all(decimal_fraction(value) == Fraction(str(value)) for value in values)


def test_solve_exactly_reads_a_third():
    # Both multipliers would be 2 without their bound.
    assert solve_exactly(SoftMargin([[0], [1]], [-1, 1], C=1 / 3)).alpha == (Fraction(1, 3), Fraction(1, 3))
