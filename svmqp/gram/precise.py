"""Sums of kernel values in more than float64's precision, for when the bound on a plain product is too loose.

A number is a `Pair`, the unevaluated sum of two floats (Dekker, "A floating-point technique for extending the
available precision", 1971). With u for UNIT, `add` errs by at most 4u²(|x| + |y|), and `times` by 9u²|xy|.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from svmqp.gram.operator import STRIP_ENTRIES, UNIT
from svmqp.gram.rows import accurate_sum, spans, squared_norms
from svmqp.inputs import Floats, Matrix, dense

Pair = tuple[Floats, Floats]
# The arithmetic makes many temporary arrays. At this length they stay in cache.
PAIR_ENTRIES = 1 << 13
# The table of eᵗ − 1 has this many entries for each unit of t.
TABLE_STEPS = 1024


def as_pair(values: Floats | float) -> Pair:
    return np.asarray(values), np.zeros(())


def two_sum(a: Floats, b: Floats) -> Pair:
    total = a + b
    kept = total - a
    return total, (a - (total - kept)) + (b - kept)


def _halves(a: Floats) -> Pair:
    """Two parts of 26 bits, whose products are exact."""
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def add(x: Pair | Floats, y: Pair | Floats) -> Pair:
    high, low = two_sum(x[0], y[0])
    return two_sum(high, low + x[1] + y[1])


def times(x: Pair | Floats, y: Pair) -> Pair:
    high = x[0] * y[0]
    a, b = _halves(x[0])
    c, d = _halves(y[0])
    return two_sum(high, a * c - high + a * d + b * c + b * d + (x[0] * y[1] + x[1] * y[0]))


def power(x: Pair, degree: int) -> Pair:
    return reduce(times, [x] * degree)


def _expm1_of_sum(x: Pair | Floats, y: Pair) -> Pair:
    """eˢ⁺ᵗ − 1, from x = eˢ − 1 and y = eᵗ − 1."""
    return add(add(x, y), times(x, y))


@cache
def _table() -> Floats:
    """eᵗ − 1 for t = 0, −1/1024, … > −64, as two rows. Each step doubles it."""
    table = np.zeros((2, 1))
    for step in range(16):
        value = Fraction(Context(prec=40).exp(Decimal(-(2**step) / TABLE_STEPS))) - 1
        pair = np.array(float(value)), np.array(float(value - Fraction(float(value))))
        table = np.hstack([table, _expm1_of_sum(table, pair)])
    return table


def expm1(t: Pair) -> Pair:
    """eᵗ − 1 for t ≤ 0, to within 2⁻¹⁹u, and to within 2⁻⁸u of its own size.

    The table leaves a rest r with |r| ≤ min(2⁻¹¹, |t|), and the series in it errs by at most 4ur².
    """
    high = np.fmin(np.fmax(t[0], -63), 0)
    places = np.rint(high * -TABLE_STEPS).astype(np.intp)
    rest, low = two_sum(high + places / TABLE_STEPS, t[1] * (high == t[0]))
    series = two_sum(rest, low + rest * rest * np.polyval([1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2], rest))
    return _expm1_of_sum(_table().take(places, axis=1), series)


def _split_rows(X: Matrix) -> tuple[Matrix, Matrix]:
    """X = high + low. A row of `high` is a power of two times a whole vector of length at most about 2²⁶."""
    pivots = (X != 0) * (2.0**28 * np.sqrt(squared_norms(X)))[:, None]
    high = X + pivots - pivots
    return high, X - high


def inner_products(A: Matrix, B: Matrix, as_distances: bool) -> Callable[[slice], Pair]:
    """a·b, or else a·b − ½‖a‖² − ½‖b‖², between some rows of A and all of B.

    Products of high parts are exact in any order (Ozaki, Ogita, Oishi and Rump, 2012). With at most d nonzeros
    in a row, ‖low‖ ≤ 2⁻²⁵√d‖a‖, so an inner product errs by less than `inner_error(d)`·‖a‖‖b‖.
    """
    B_high, B_low = _split_rows(B)

    def shift(X: Matrix, high: Matrix, low: Matrix) -> Floats:
        return -0.5 * np.array(two_sum(squared_norms(high), (low * (X + high)).sum(axis=1)))

    right = shift(B, B_high, B_low)

    def strip(span: slice) -> Pair:
        high, low = _split_rows(A[span])
        inner = two_sum(dense(high @ B_high.T), dense(low @ B.T + high @ B_low.T))
        return add(add(inner, shift(A[span], high, low)[:, :, None]), right) if as_distances else inner

    return strip


def inner_error(terms: int) -> float:
    return float((terms + 2) ** 1.5 * 2**-24 * UNIT)


def precise_sums(
    strip: Callable[[slice], Pair], count: int, coef: Floats, link: Callable[[Pair], Pair] = lambda pair: pair
) -> tuple[Floats, Floats]:
    """link(strip) @ coef on `count` rows, and a bound on the error that the products and the sum add."""
    sums, sizes = np.empty((2, count))
    for span in spans(count, 1 + STRIP_ENTRIES // 4 // (len(coef) + 1)):
        high, low = np.broadcast_arrays(*strip(span))
        for part in spans(len(high), 1 + PAIR_ENTRIES // (len(coef) + 1)):
            terms, rests = times(link((high[part], low[part])), as_pair(coef))
            sums[span][part] = accurate_sum(terms.T) + rests.sum(axis=1)
            sizes[span][part] = np.abs(terms).sum(axis=1)
    return sums, 3 * UNIT * np.abs(sums) + 6 * ((len(coef) + 2) * UNIT) ** 2 * sizes
