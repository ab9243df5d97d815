"""The Numba back end: compiled loops, spread over threads."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from svmqp.gram import panels
from svmqp.gram.backends import FEWEST_LANES, Backend
from svmqp.gram.lanes import LINE_BYTES
from svmqp.gram.rows import spans
from svmqp.gram.tiles import FAR, Formula, Points
from svmqp.inputs import Array, Floats, Indices, frozen
from svmqp.runtime import spread, worker_count
from svmqp.runtime.jit import compiled

# A job of this many multiplications repays a thread's start; one of the largest takes tens of milliseconds.
SMALLEST_JOB, LARGEST_JOB = 1 << 23, 1 << 31
# The same, for entries that are only read.
JOB_ENTRIES = 1 << 20
# An exp costs about as much as this many features.
LINK_COST = 16
# With more features than this a panel outgrows the cache.
MOST_DENSE_FEATURES = 4096
# From this many multiplications an entry, half of a symmetric block is quicker to copy than to compute.
MIRRORED_FROM = 64


class CompiledBackend(Backend):
    def block(
        self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats | None = None
    ) -> Floats:
        if not _suits(A, len(cols)):
            return super().block(formula, A, rows, B, cols, out)
        result = np.empty((len(rows), len(cols)), A.shift.dtype) if out is None else out
        far, no_coef, no_sums = _far(A, rows, B), np.empty((0, 0), result.dtype), np.empty((0, 0))
        subtract = len(far) == len(rows) > 0
        if subtract and not _can_subtract(A):
            return super().block(formula, A, rows, B, cols, result)
        _run(formula, B, cols, A, rows, no_coef, no_sums, result, subtract)
        if len(far) and not subtract:
            result[far] = self.block(formula, A, rows[far], B, cols)
        return result

    def product(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        far = _far(A, rows, B)
        subtract = len(far) == len(rows) > 0
        if not len(cols) or not _suits(B, len(rows)) or (subtract and not _can_subtract(B)):
            return super().product(formula, A, rows, B, cols, coef)
        weights = coef.reshape(len(cols), -1).astype(A.shift.dtype, order="C")
        sums = np.zeros((len(rows), weights.shape[1]))
        _run(formula, A, rows, B, cols, weights, sums, np.empty((0, 0), weights.dtype), subtract)
        result = sums.reshape(len(rows), *coef.shape[1:])
        if len(far) and not subtract:
            result[far] = self.product(formula, A, rows[far], B, cols, coef)
        return result

    def pick(self, matrix: Floats, lines: Indices, cols: Indices) -> Floats:
        result, matrix = np.empty((len(lines), len(cols)), matrix.dtype), frozen(matrix.view())
        parts = spans(len(lines), 1 + JOB_ENTRIES // (8 * len(cols) + 1))
        spread(lambda part: _gather(matrix, lines[part], cols, result[part]), parts)
        return result

    def combine(self, matrix: Floats, lines: Indices, coef: Floats) -> Floats:
        result, matrix = np.zeros(matrix.shape[1]), frozen(matrix.view())
        parts = spans(len(result), max(len(result) // worker_count() + 1, JOB_ENTRIES // (len(lines) + 1)))
        spread(lambda part: _add_rows(matrix, lines, coef, part.start, result[part]), parts)
        return result


def _suits(points: Points, lanes: int) -> bool:
    return lanes >= FEWEST_LANES and (points.X.shape[1] <= MOST_DENSE_FEATURES or not isinstance(points.X, np.ndarray))


def _can_subtract(points: Points) -> bool:
    is_dense = isinstance(points.given, np.ndarray) or isinstance(points.X, np.ndarray)
    return is_dense and points.X.shape[1] <= MOST_DENSE_FEATURES


def _far(A: Points, rows: Indices, B: Points) -> Indices:
    """Which of `rows` to evaluate by subtracting the points: those that need it, or all if many do."""
    # On sparse points float32, which is only ever a rough guide, does without.
    if A.given is None or B.given is None or (A.shift.itemsize < 8 and not _can_subtract(A)):
        return rows[:0]
    far = np.flatnonzero(A.shift[rows] < -FAR)
    return np.arange(len(rows)) if 2 * len(far) > len(rows) and _can_subtract(A) else far


def _work(points: Points) -> int:
    return int(LINK_COST + points.X.size // len(points.shift))


def _run(
    formula: Formula,
    A: Points,
    rows: Indices,
    B: Points,
    cols: Indices,
    coef: Array,
    sums: Array,
    block: Array,
    subtract: bool,
) -> None:
    if not len(rows) or not len(cols):
        return
    loop: Any
    if subtract:
        loop = partial(panels.dense_panels, A.given_arrays, B.given_arrays, True)
    elif isinstance(B.X, np.ndarray):
        loop = partial(panels.dense_panels, A.dense_arrays, B.dense_arrays, False)
    else:
        loop = partial(panels.sparse_panels, A.sparse_arrays, B.sparse_arrays)
    lanes = LINE_BYTES // A.shift.itemsize
    cost = len(cols) * _work(B)
    job = min(max(cost * len(rows) // 8, SMALLEST_JOB), LARGEST_JOB)
    jobs = spans(len(rows), lanes * math.ceil(len(rows) / lanes / max(1, cost * len(rows) // job)))
    is_mirrored = rows is cols and A is B and len(block) > 0 and _work(B) >= MIRRORED_FROM

    def fill(span: slice) -> None:
        needed = cols[: span.stop] if is_mirrored else cols
        loop(*panels.settings_of(formula), rows[span], needed, coef, sums[span], block, span.start)
        if is_mirrored:
            _mirror(block, span.start, len(needed))

    spread(fill, jobs[::-1] if is_mirrored else jobs)


@compiled
def _mirror(block: Array, start: int, stop: int) -> None:
    """block[start:stop, :start] = block[:start, start:stop].T, a few cache lines at a time."""
    for first in range(0, start, 32):
        for i in range(np.uintp(start), np.uintp(stop)):
            for j in range(np.uintp(first), np.uintp(min(first + 32, start))):
                block[i, j] = block[j, i]


@compiled
def _add_rows(matrix: Array, lines: Indices, coef: Floats, start: int, result: Floats) -> None:
    """Four rows at a time, as memory serves several streams twice as fast as one, added up by Kahan's method."""
    lost = np.zeros(len(result))
    stop = start + len(result)
    weights = np.append(coef, np.zeros(3))
    for k in range(0, len(lines), 4):
        i, j, m = min(k + 1, len(lines) - 1), min(k + 2, len(lines) - 1), min(k + 3, len(lines) - 1)
        a, b = matrix[lines[k], start:stop], matrix[lines[i], start:stop]
        c, d = matrix[lines[j], start:stop], matrix[lines[m], start:stop]
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for column in range(len(result)):
            before = result[column]
            term = lost[column] + p * a[column] + q * b[column] + r * c[column] + s * d[column]
            result[column] = after = before + term
            lost[column] = term - (after - before)


@compiled
def _gather(matrix: Array, rows: Indices, cols: Indices, result: Array) -> None:
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, len(rows) - 1), min(i + 2, len(rows) - 1), min(i + 3, len(rows) - 1)
        a, b, c, d = matrix[rows[i]], matrix[rows[j]], matrix[rows[k]], matrix[rows[m]]
        p, q, r, s = result[i], result[j], result[k], result[m]
        for place in range(len(cols)):
            column = np.uintp(cols[place])
            p[place], q[place], r[place], s[place] = a[column], b[column], c[column], d[column]
