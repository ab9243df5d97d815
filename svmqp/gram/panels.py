"""The compiled loops behind kernel tiles.

A panel of points is laid out by feature, one point a lane. Each point of the other side then costs, for the
whole panel, one fused multiply-add for each of its stored values and one exp.

Both entry points add K(A[rows], B[cols]) @ coef to `sums` or, if `block` has rows, write Kᵀ into it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp.gram.lanes import LANE_BYTES, at_least, at_most, exp2, exp2m1, load, store
from svmqp.gram.tiles import NEGLIGIBLE_EXPONENT, Formula, Link
from svmqp.inputs import Array, Indices
from svmqp.runtime.jit import compiled

EXP, POWER, TANH, EXPM1 = int(Link.EXP), int(Link.POWER), int(Link.TANH), len(Link)
# What each link's argument is multiplied by, so that a power of two can stand in for exp.
BASES = {Link.EXP: 1 / math.log(2), Link.POWER: 1.0, Link.TANH: 2 / math.log(2)}
LOWEST_POWER = NEGLIGIBLE_EXPONENT * BASES[Link.EXP]
# Inner products are made for this many points, which stay in the L1 cache until the link is applied.
BATCH = 24
# Partial sums move to float64 after this many terms, which keeps their rounding small.
RUN = 10 * BATCH
# Rows are transposed this many at a time, which fills whole cache lines.
TRANSPOSED = 16
# The link's code, the degree, and the constant r in (t + r)^degree − r^degree.
Finish = tuple[int, int, float]


def settings_of(formula: Formula) -> tuple[Finish, float, float]:
    """The first three arguments of both entry points."""
    code = EXPM1 if formula.is_reduced and formula.link is Link.EXP else int(formula.link)
    return (code, formula.degree, formula.constant * formula.is_reduced), BASES[formula.link], formula.scale


@compiled
def _aligned(size: int, like: Array) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    memory = np.zeros(size + 64, like.dtype)
    return memory[(64 - np.intp(memory.ctypes.data) % 64) // like.itemsize :]


@compiled
def _finish(
    finish: Finish,
    inner: Array,
    start: int,
    stop: int,
    coef: Array,
    totals: Array,
    block: Array,
    column: int,
    count: int,
) -> None:
    """Apply the link to a batch of inner products with `count` lanes in use, and sum or store the values."""
    (link, degree, constant), lanes = finish, LANE_BYTES // inner.itemsize
    for j in range(start, stop):
        value = load(inner, (j - start) * lanes)
        if link == EXP:
            value = exp2(at_most(at_least(value, LOWEST_POWER), 0.0))
        elif link == EXPM1:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), 0.0))
        elif link == POWER:
            factor, term = value + constant, value
            for _ in range(degree - 1):
                term = term * constant
                value = value * factor + term
        else:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), -LOWEST_POWER))
            value = value / (value + 2.0)
        if not len(block):
            for k in range(coef.shape[1]):
                store(totals, k * lanes, value * coef[j, k] + load(totals, k * lanes))
        elif count == lanes:
            store(block, j * block.shape[1] + column, value)
        else:
            store(totals, 0, value)
            for lane in range(count):
                block[j, column + lane] = totals[lane]


@compiled
def _flush(totals: Array, sums: Array, first: int, count: int) -> None:
    lanes = LANE_BYTES // totals.itemsize
    for k in range(sums.shape[1]):
        for lane in range(count):
            sums[first + lane, k] += totals[k * lanes + lane]
            totals[k * lanes + lane] = 0


@compiled
def _inner_products(panel: Array, X: Array, shifts: Array, cols: Indices, base: float, inner: Array) -> None:
    """Six points at once fill the registers, and share each load from the panel."""
    lanes, width, last = LANE_BYTES // X.itemsize, X.shape[1], len(cols) - 1
    for j in range(0, len(cols), 6):
        a, b, c = np.uintp(cols[j]), np.uintp(cols[min(j + 1, last)]), np.uintp(cols[min(j + 2, last)])
        d, e, f = np.uintp(cols[min(j + 3, last)]), np.uintp(cols[min(j + 4, last)]), np.uintp(cols[min(j + 5, last)])
        shift = load(panel, width * lanes)
        p, q, r = shift + base * shifts[a], shift + base * shifts[b], shift + base * shifts[c]
        s, t, u = shift + base * shifts[d], shift + base * shifts[e], shift + base * shifts[f]
        for k in range(width):
            line = load(panel, k * lanes)
            p, q, r = line * X[a, k] + p, line * X[b, k] + q, line * X[c, k] + r
            s, t, u = line * X[d, k] + s, line * X[e, k] + t, line * X[f, k] + u
        for place, total in enumerate((p, q, r, s, t, u)):
            store(inner, (j + place) * lanes, total)


@compiled
def _distances(panel: Array, X: Array, cols: Indices, factor: float, inner: Array) -> None:
    lanes = LANE_BYTES // X.itemsize
    for j, col in enumerate(cols):
        total = load(panel, 0) * 0.0
        for k in range(X.shape[1]):
            difference = load(panel, k * lanes) + -X[np.uintp(col), k]
            total = difference * difference + total
        store(inner, j * lanes, total * factor)


@compiled
def dense_panels(
    finish: Finish,
    base: float,
    scale: float,
    A: Any,
    rows: Indices,
    B: Any,
    cols: Indices,
    coef: Array,
    sums: Array,
    block: Array,
    column: int,
    subtract: bool,
) -> None:
    """With `subtract`, the RBF exponent comes from the differences, which keeps its digits far from the centre."""
    (a_values, a_shift), (b_values, b_shift) = A, B
    factor = 1.0 if subtract else base * scale
    lanes, width = LANE_BYTES // a_shift.itemsize, a_values.shape[1]
    panel, inner = _aligned((width + 1) * lanes, a_shift), _aligned(BATCH * lanes, a_shift)
    totals = _aligned(max(coef.shape[1], 1) * lanes, a_shift)
    for first in range(0, len(rows), lanes):
        count = min(lanes, len(rows) - first)
        for lane in range(count):
            panel[width * lanes + lane] = base * a_shift[rows[first + lane]]
        for part in range(0, count, TRANSPOSED):
            for k in range(width):
                for lane in range(part, min(part + TRANSPOSED, count)):
                    panel[np.uintp(k * lanes + lane)] = factor * a_values[np.uintp(rows[np.uintp(first + lane)]), k]
        for start in range(0, len(cols), BATCH):
            stop = min(start + BATCH, len(cols))
            if subtract:
                _distances(panel, b_values, cols[start:stop], -base * scale / 2, inner)
            else:
                _inner_products(panel, b_values, b_shift, cols[start:stop], base, inner)
            _finish(finish, inner, start, stop, coef, totals, block, column + first, count)
            if stop % RUN == 0 or stop == len(cols):
                _flush(totals, sums, first, count)


@compiled
def sparse_panels(
    finish: Finish,
    base: float,
    scale: float,
    A: Any,
    rows: Indices,
    B: Any,
    cols: Indices,
    coef: Array,
    sums: Array,
    block: Array,
    column: int,
) -> None:
    (a_starts, a_features, a_values, a_shift, width), (b_starts, b_features, b_values, b_shift, _) = A, B
    lanes, longest = LANE_BYTES // a_shift.itemsize, 0
    for row in rows:
        longest = max(longest, a_starts[row + 1] - a_starts[row])
    # Line 0 stays zero, for the features that the panel lacks; line 1 holds the shifts.
    panel, inner = _aligned((2 + min(width, lanes * longest)) * lanes, a_shift), _aligned(BATCH * lanes, a_shift)
    totals, line_of = _aligned(max(coef.shape[1], 1) * lanes, a_shift), np.zeros(width, np.uint32)
    for first in range(0, len(rows), lanes):
        members, lines = rows[first : first + lanes], 2
        for lane, row in enumerate(members):
            panel[lanes + lane] = base * a_shift[row]
            for p in range(a_starts[row], a_starts[row + 1]):
                if line_of[a_features[p]] == 0:
                    line_of[a_features[p]] = lines * lanes
                    lines += 1
                panel[line_of[a_features[p]] + lane] = base * scale * a_values[p]
        for start in range(0, len(cols), BATCH):
            stop = min(start + BATCH, len(cols))
            for j in range(start, stop):
                col = np.uintp(cols[j])
                value = load(panel, lanes) + base * b_shift[col]
                for p in range(np.uintp(b_starts[col]), np.uintp(b_starts[col + np.uintp(1)])):
                    value = load(panel, line_of[b_features[p]]) * b_values[p] + value
                store(inner, (j - start) * lanes, value)
            _finish(finish, inner, start, stop, coef, totals, block, column + first, len(members))
            if stop % RUN == 0 or stop == len(cols):
                _flush(totals, sums, first, len(members))
        for lane, row in enumerate(members):
            for p in range(a_starts[row], a_starts[row + 1]):
                panel[line_of[a_features[p]] + lane] = 0
        for row in members:
            for p in range(a_starts[row], a_starts[row + 1]):
                line_of[a_features[p]] = 0
