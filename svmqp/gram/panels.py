"""The compiled loops behind kernel tiles.

A panel of points is laid out by feature, one point a lane. Each point of the other side then costs, for the
whole panel, one fused multiply-add for each of its stored values and one exp.

Both entry points add K(A[rows], B[cols]) @ coef to `sums` or, if `block` has rows, write Kᵀ into it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp.gram.lanes import (
    LANE_BYTES,
    LINE_BYTES,
    at_least,
    at_most,
    exp2,
    exp2m1,
    load,
    load_four,
    load_line,
    store,
    transposed,
)
from svmqp.gram.rows import SUMMED_ROWS
from svmqp.gram.tiles import NEGLIGIBLE_EXPONENT, Formula, Link
from svmqp.inputs import Array, Indices
from svmqp.runtime.jit import compiled, inlined

EXP, POWER, TANH, EXPM1 = int(Link.EXP), int(Link.POWER), int(Link.TANH), len(Link)
# What each link's argument is multiplied by, so that a power of two can stand in for exp.
BASES = {Link.EXP: 1 / math.log(2), Link.POWER: 1.0, Link.TANH: 2 / math.log(2)}
LOWEST_POWER = NEGLIGIBLE_EXPONENT * BASES[Link.EXP]
# Inner products are made for this many points, which stay in the L1 cache until the link is applied.
BATCH = 48
# The link's code, the degree, and the constant r in (t + r)^degree − r^degree.
Finish = tuple[int, int, float]
IDENTITY = POWER, 1, 0.0


def settings_of(formula: Formula) -> tuple[Finish, float, float]:
    """What both entry points need to know of the formula."""
    code = EXPM1 if formula.is_reduced and formula.link is Link.EXP else int(formula.link)
    return (code, formula.degree, formula.constant * formula.is_reduced), BASES[formula.link], formula.scale


@inlined
def _aligned(size: int, like: Array) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    memory = np.zeros(size + 64, like.dtype)
    return memory[(64 - np.intp(memory.ctypes.data) % 64) // like.itemsize :]


@inlined
def _exp(value: Any) -> Any:
    return exp2(at_most(at_least(value, LOWEST_POWER), 0.0))


@inlined
def _apply_link(finish: Finish, inner: Array, size: int) -> None:
    (link, degree, constant), lanes = finish, LANE_BYTES // inner.itemsize
    for place in range(0, size, lanes):
        value = load(inner, place)
        if link == EXP:
            value = _exp(value)
        elif link == EXPM1:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), 0.0))
        elif link == TANH:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), -LOWEST_POWER))
            value = value / (value + 2.0)
        else:
            factor, term = value + constant, value
            for _ in range(degree - 1):
                term = term * constant
                value = value * factor + term
        store(inner, place, value)


@inlined
def _finish(
    finish: Finish,
    inner: Array,
    stride: int,
    start: int,
    stop: int,
    coef: Array,
    totals: Array,
    block: Array,
    column: int,
    count: int,
) -> None:
    """Apply the link to a batch of inner products with `count` lanes in use, and sum or store the values.

    In a single sum, a term is rounded at most 8 times in its part, 6 times in `totals`, and 3 times by `_flush`.
    """
    lanes, line = LANE_BYTES // inner.itemsize, LINE_BYTES // inner.itemsize
    # The two common cases take one pass, in which the exps hide the time of the sums and stores.
    if finish[0] == EXP and coef.shape[1] == 1:
        for lane in range(0, stride, lanes):
            for first in range(start, stop, SUMMED_ROWS):
                part = load(totals, lane) * 0.0
                for j in range(first, min(first + SUMMED_ROWS, stop)):
                    part = _exp(load(inner, (j - start) * stride + lane)) * coef[np.uintp(j), 0] + part
                store(totals, lane, part + load(totals, lane))
        return
    if finish[0] == EXP and len(block) and count == line:
        for j in range(start, stop):
            for lane in range(0, line, lanes):
                store(block, j * block.shape[1] + column + lane, _exp(load(inner, (j - start) * stride + lane)))
        return
    if finish != IDENTITY:
        _apply_link(finish, inner, (stop - start) * stride)
    run = SUMMED_ROWS if coef.shape[1] == 1 else BATCH
    for k in range(coef.shape[1]):
        for first in range(start, stop, run):
            sums = load_line(inner, (first - start) * stride) * coef[np.uintp(first), k]
            for j in range(first + 1, min(first + run, stop)):
                sums = load_line(inner, (j - start) * stride) * coef[np.uintp(j), k] + sums
            store(totals, k * line, sums + load_line(totals, k * line))
    for j in range(start, stop if len(block) else start):
        if count == line:
            store(block, j * block.shape[1] + column, load_line(inner, (j - start) * stride))
        else:
            for lane in range(count):
                block[np.uintp(j), np.uintp(column + lane)] = inner[np.uintp((j - start) * stride + lane)]


@inlined
def _flush(totals: Array, sums: Array, first: int, count: int, is_last: bool) -> None:
    """Move the partial sums to `sums`. What that rounds away stays behind for next time, as in Kahan's sum."""
    line = LINE_BYTES // totals.itemsize
    for k in range(sums.shape[1]):
        for lane in range(count):
            row, place = np.uintp(first + lane), np.uintp(k * line + lane)
            before = sums[row, k]
            sums[row, k] = after = before + totals[place]
            totals[place] -= after - before
    if is_last:
        totals[:] = 0


@inlined
def _run_length(coef: Array) -> int:
    """How many terms a partial sum takes. Equal terms round alike, so the solvers' sums need short runs."""
    return BATCH if coef.shape[1] == 1 else 5 * BATCH


@inlined
def _six(array: Array, start: int) -> tuple[Any, ...]:
    part = array[start:]
    return part[0], part[1], part[2], part[3], part[4], part[5]


@inlined
def _inner_products(
    panel: Array, X: Array, cols: Array, shifts: Array, start: int, stop: int, inner: Array, used: int
) -> None:
    """Six points at once fill the registers, and share each load from the panel."""
    lanes, width = LANE_BYTES // X.itemsize, X.shape[1]
    for j in range(start, stop, 6):
        a, b, c, d, e, f = _six(cols, j)
        own = _six(shifts, j)
        for lane in range(0, used if LANE_BYTES < LINE_BYTES else lanes, lanes):
            origin = lane * (width + 1)
            shift = load(panel, origin + width * lanes)
            p, q, r = shift + own[0], shift + own[1], shift + own[2]
            s, t, u = shift + own[3], shift + own[4], shift + own[5]
            for k in range(width):
                line = load(panel, origin + k * lanes)
                p, q, r = line * X[a, k] + p, line * X[b, k] + q, line * X[c, k] + r
                s, t, u = line * X[d, k] + s, line * X[e, k] + t, line * X[f, k] + u
            for place, total in enumerate((p, q, r, s, t, u)):
                store(inner, (j - start + place) * used + lane, total)


@inlined
def _distances(panel: Array, X: Array, cols: Indices, factor: float, inner: Array, used: int) -> None:
    lanes, width = LANE_BYTES // X.itemsize, X.shape[1]
    for j, col in enumerate(cols):
        for lane in range(0, used, lanes):
            total = load(panel, lane * (width + 1)) * 0.0
            for k in range(width):
                difference = load(panel, lane * (width + 1) + k * lanes) + -X[np.uintp(col), k]
                total = difference * difference + total
            store(inner, j * used + lane, total * factor)


@inlined
def _transpose(X: Array, shifts: Array, rows: Indices, factor: float, base: float, panel: Array) -> None:
    """Lay the rows out a vector at a time: all of its features, and then its shifts."""
    lanes, width, last = LANE_BYTES // X.itemsize, X.shape[1], len(rows) - 1
    for first in range(0, len(rows), 4):
        origin = first // lanes * lanes * width + first
        four = rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]
        a, b, c, d = four[0] * width, four[1] * width, four[2] * width, four[3] * width
        for start in range(0, width if width >= 4 else 0, 4):
            k = min(start, width - 4)  # the last square may overlap the one before
            square = load_four(X, a + k), load_four(X, b + k), load_four(X, c + k), load_four(X, d + k)
            for step, values in enumerate(transposed(square)):
                store(panel, origin + (k + step) * lanes, values * factor)
        for lane, row in enumerate(four):
            panel[np.uintp(origin + width * lanes + lane)] = base * shifts[np.uintp(row)]
            for k in range(width if width < 4 else 0):
                panel[origin + k * lanes + lane] = factor * X[row, k]


@compiled
def dense_panels(
    A: Any,
    B: Any,
    subtract: bool,
    finish: Finish,
    base: float,
    scale: float,
    rows: Indices,
    cols: Indices,
    coef: Array,
    sums: Array,
    block: Array,
    column: int,
) -> None:
    """With `subtract`, the RBF exponent comes from the differences, which keeps its digits far from the centre."""
    (a_values, a_shift), (b_values, b_shift) = A, B
    lanes, line = LANE_BYTES // a_shift.itemsize, LINE_BYTES // a_shift.itemsize
    panel, inner = _aligned((a_values.shape[1] + 1) * line, a_shift), _aligned(BATCH * line, a_shift)
    totals = _aligned(coef.shape[1] * line, a_shift)
    # The last six points may run past the end.
    padded, shifts = np.zeros(len(cols) + 5, np.uintp), np.zeros(len(cols) + 5, b_shift.dtype)
    for j, col in enumerate(cols):
        padded[j], shifts[j] = col, base * b_shift[col]
    for first in range(0, len(rows), line):
        count = min(line, len(rows) - first)
        used = (count + lanes - 1) // lanes * lanes
        _transpose(a_values, a_shift, rows[first : first + count], 1.0 if subtract else base * scale, base, panel)
        for start in range(0, len(cols), BATCH):
            stop = min(start + BATCH, len(cols))
            if subtract:
                _distances(panel, b_values, cols[start:stop], -base * scale / 2, inner, used)
            else:
                _inner_products(panel, b_values, padded, shifts, start, stop, inner, used)
            _finish(finish, inner, used, start, stop, coef, totals, block, column + first, count)
            if stop % _run_length(coef) == 0 or stop == len(cols):
                _flush(totals, sums, first, count, stop == len(cols))


@compiled
def sparse_panels(
    A: Any,
    B: Any,
    finish: Finish,
    base: float,
    scale: float,
    rows: Indices,
    cols: Indices,
    coef: Array,
    sums: Array,
    block: Array,
    column: int,
) -> None:
    (a_starts, a_features, a_values, a_shift, width), (b_starts, b_features, b_values, b_shift, _) = A, B
    lanes, longest = LINE_BYTES // a_shift.itemsize, 0
    for row in rows:
        longest = max(longest, a_starts[row + 1] - a_starts[row])
    # Line 0 stays blank, for the features that the panel lacks; line 1 holds the shifts.
    panel, inner = _aligned((2 + min(width, lanes * longest)) * lanes, a_shift), _aligned(BATCH * lanes, a_shift)
    totals, line_of = _aligned(coef.shape[1] * lanes, a_shift), np.zeros(width, np.uint32)
    # What each panel has written, so that clearing it needs no second walk through the rows.
    places, features = np.empty(lanes * longest, np.uint32), np.empty(lanes * longest, np.uint32)
    factor = a_shift.dtype.type(base * scale)
    for first in range(0, len(rows), lanes):
        count, free, written = min(lanes, len(rows) - first), 2 * lanes, np.uintp(0)
        for lane in range(count):
            row = np.uintp(rows[np.uintp(first + lane)])
            panel[np.uintp(lanes + lane)] = base * a_shift[row]
            for p in range(np.uintp(a_starts[row]), np.uintp(a_starts[row + np.uintp(1)])):
                feature = a_features[p]
                if line_of[feature] == 0:
                    line_of[feature], free = free, free + lanes
                place = np.uintp(line_of[feature] + lane)
                panel[place], places[written], features[written] = factor * a_values[p], place, feature
                written += np.uintp(1)
        for start in range(0, len(cols), BATCH):
            stop = min(start + BATCH, len(cols))
            for j in range(start, stop):
                col = np.uintp(cols[np.uintp(j)])
                value = load_line(panel, lanes) + base * b_shift[col]
                for p in range(np.uintp(b_starts[col]), np.uintp(b_starts[col + np.uintp(1)])):
                    value = load_line(panel, line_of[b_features[p]]) * b_values[p] + value
                store(inner, (j - start) * lanes, value)
            _finish(finish, inner, lanes, start, stop, coef, totals, block, column + first, count)
            if stop % _run_length(coef) == 0 or stop == len(cols):
                _flush(totals, sums, first, count, stop == len(cols))
        for p in range(written):
            panel[places[p]], line_of[features[p]] = 0, 0
