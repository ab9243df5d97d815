"""The Numba back end: compiled loops, spread over threads.

A panel of points is laid out by feature, one point a lane. Each point of the other side then costs, for the
whole panel, one fused multiply-add for each of its stored values and one exp.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from svmqp.gram.lanes import (
    LANE_BYTES,
    LINE_BYTES,
    LINK_BYTES,
    at_least,
    at_most,
    exp2,
    exp2m1,
    load,
    load_line,
    load_link,
    store,
)
from svmqp.gram.rows import SUMMED_ROWS, spans
from svmqp.gram.tiles import (
    FAR,
    FEWEST_LANES,
    NEGLIGIBLE_EXPONENT,
    Backend,
    DenseArrays,
    Formula,
    Link,
    Points,
    SparseArrays,
)
from svmqp.inputs import Array, Floats, Indices, frozen
from svmqp.runtime import spread, worker_count
from svmqp.runtime.jit import compiled, inlined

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
# Inner products are made for this many points, which stay in the L1 cache until the link is applied.
BATCH = 48
# They are made six at a time, and the last six may run past the end.
PADDING = np.zeros(5, np.intp)

EXP, POWER, TANH = map(int, Link)
EXPM1 = len(Link)
# What each link's argument is multiplied by, so that a power of two can stand in for exp.
BASES = {Link.EXP: 1 / math.log(2), Link.POWER: 1.0, Link.TANH: 2 / math.log(2)}
LOWEST_POWER = NEGLIGIBLE_EXPONENT * BASES[Link.EXP]
# The link's code, the degree, and the constant r in (t + r)^degree − r^degree.
Finish = tuple[int, int, float]
# A degree of 0 applies no link.
IDENTITY = POWER, 0, 0.0
# The link, its base, and the formula's scale.
Settings = tuple[Finish, float, float]
# Add K @ coef by way of `totals` to `sums` or, if `block` has rows, write Kᵀ into it from this `column` on.
Output = tuple[Array, Array, Array, Array, int]


class CompiledBackend(Backend):
    def block(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats) -> Floats:
        far = _far(A, rows, B)
        subtract = len(far) == len(rows)
        if not len(rows) or not _suits(A, len(cols), subtract):
            return super().block(formula, A, rows, B, cols, out)
        _run(formula, B, cols, A, rows, subtract, np.empty((0, 0), out.dtype), np.empty((0, 0)), out)
        if len(far) and not subtract:
            out[far] = self.block(formula, A, rows[far], B, cols, out[far])
        return out

    def product(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        far = _far(A, rows, B)
        subtract = len(far) == len(rows)
        if not len(cols) or not _suits(B, len(rows), subtract):
            return super().product(formula, A, rows, B, cols, coef)
        result = np.zeros((len(rows), *coef.shape[1:]))
        weights = coef.reshape(len(cols), -1).astype(A.shift.dtype, order="C")
        _run(formula, A, rows, B, cols, subtract, weights, result.reshape(len(rows), -1), weights[:0])
        if len(far) and not subtract:
            result[far] = self.product(formula, A, rows[far], B, cols, coef)
        return result

    def pick(self, matrix: Floats, lines: Indices, cols: Indices) -> Floats:
        result = np.empty((len(lines), len(cols)))
        parts = spans(len(lines), 1 + JOB_ENTRIES // (8 * len(cols) + 1))
        spread(lambda part: _gather(frozen(matrix.view()), lines[part], cols, result[part]), parts)
        return result

    def combine(self, matrix: Floats, lines: Indices, coef: Floats) -> Floats:
        result, lost = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[1])
        padding = np.zeros(-len(lines) % 4, np.intp)
        lines = np.append(lines, padding)
        coef = np.append(coef, padding)
        parts = spans(len(result), max(len(result) // worker_count() + 1, JOB_ENTRIES // (len(lines) + 1)))
        spread(lambda part: _add_rows(frozen(matrix.view()), lines, coef, part.start, result[part], lost[part]), parts)
        return result


def _suits(points: Points, lanes: int, subtract: bool) -> bool:
    """Whether the loops take these points. They cannot subtract sparse ones."""
    X = points.given if subtract else points.X
    return lanes >= FEWEST_LANES and (X.shape[1] <= MOST_DENSE_FEATURES if isinstance(X, np.ndarray) else not subtract)


def _far(A: Points, rows: Indices, B: Points) -> Indices:
    """Which of `rows` to evaluate by subtracting the points: those that need it, or all if most do."""
    if A.given is None or B.given is None:
        return rows[:0]
    far = np.flatnonzero(A.shift[rows] < -FAR)
    return np.arange(len(rows)) if 2 * len(far) > len(rows) else far


def _run(
    formula: Formula,
    A: Points,
    rows: Indices,
    B: Points,
    cols: Indices,
    subtract: bool,
    coef: Array,
    sums: Array,
    block: Array,
) -> None:
    """Choose the loop, and give each thread some panels of A[rows]."""
    code = EXPM1 if formula.is_reduced and formula.link is Link.EXP else int(formula.link)
    settings = (code, formula.degree, formula.constant * formula.is_reduced), BASES[formula.link], formula.scale
    if subtract:
        loop = partial(_dense, settings, A.given_arrays, B.given_arrays, True)
    elif isinstance(B.X, np.ndarray):
        loop = partial(_dense, settings, A.dense_arrays, B.dense_arrays, False)
    elif A.scale and B.indicator_values is not None:
        left = A.own_factors if A is B else A.factors(B.indicator_values)
        loop = partial(_sparse, (IDENTITY, 1.0, 1.0), left, B.own_factors, True)
    else:
        loop = partial(_sparse, settings, A.sparse_arrays, B.sparse_arrays, False)
    cost = LINK_COST + B.X.size // len(B.shift)
    work = len(rows) * len(cols) * cost
    jobs = max(1, min(work // SMALLEST_JOB, 8), work // LARGEST_JOB)
    lanes = LINE_BYTES // A.shift.itemsize
    is_mirrored = rows is cols and A is B and len(block) > 0 and cost >= MIRRORED_FROM

    def fill(span: slice) -> None:
        output = coef, np.empty(coef.shape[1] * lanes, coef.dtype), sums[span], block, span.start
        loop(rows[span], cols[: span.stop] if is_mirrored else cols, output)
        if is_mirrored:
            block[span, : span.start] = block[: span.start, span].T

    spread(fill, spans(len(rows), lanes * math.ceil(len(rows) / lanes / jobs))[::-1])


def _lines(count: int, like: Array) -> Array:
    """Lines of zeros that start on a cache line, so that no load straddles two."""
    memory = np.zeros((count + 1) * LINE_BYTES // like.itemsize, like.dtype)
    return memory[-memory.ctypes.data % 64 // like.itemsize :]


def _dense(
    settings: Settings, A: DenseArrays, B: DenseArrays, subtract: bool, rows: Indices, cols: Indices, output: Output
) -> None:
    """With `subtract`, the RBF exponent comes from the differences, which keeps its digits far from the centre."""
    finish, base, scale = settings
    X, shifts = B
    padded = np.concatenate((cols, PADDING), dtype=np.uintp, casting="unsafe")
    factor = X.dtype.type(1.0 if subtract else base * scale)
    decay = -base * scale / 2 if subtract else None
    memory = _lines(BATCH + X.shape[1] + 1, X)
    _dense_panels(finish, A, rows, factor, base, X, padded, base * shifts[padded], decay, memory, output)


def _sparse(
    settings: Settings, A: SparseArrays, B: SparseArrays, multiply: bool, rows: Indices, cols: Indices, output: Output
) -> None:
    """With `multiply`, values and shifts are `Points.factors`, so a kernel value is a product of them."""
    _, _, values, _, width, longest = A
    # Line 0 stays blank, for the features that the panel lacks; line 1 holds the shifts.
    panel = _lines(2 + min(width, LINE_BYTES // values.itemsize * longest), values)
    if multiply:
        panel[:] = 1
    line_of = np.zeros(width, np.uint32)
    _sparse_panels(settings, A, B, multiply, rows, cols, panel, line_of, _lines(BATCH, values), output)


@inlined
def _finish(
    finish: Finish, inner: Array, stride: int, start: int, size: int, output: Output, first: int, count: int
) -> None:
    """Apply the link to `size` points' inner products with the `count` rows from `first` on, and sum or store them.

    In a sum, a term is rounded at most 8 times in its part and 6 times in `totals`. Those go to `sums` by Kahan's
    method, which leaves behind what it rounds away, and errs by as much as 3 more roundings.
    """
    link, degree, constant = finish
    coef, totals, sums, block, column = output
    line = LINE_BYTES // inner.itemsize
    for place in range(0, size * stride if degree else 0, LINK_BYTES // inner.itemsize):
        value = load_link(inner, place)
        if link == EXP:
            value = exp2(at_most(at_least(value, LOWEST_POWER), 0.0))
        elif link == EXPM1:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), 0.0))
        elif link == TANH:
            value = exp2m1(at_most(at_least(value, LOWEST_POWER), -LOWEST_POWER))
            value = value / (value + 2.0)
        else:
            factor = value + constant
            term = value
            for _ in range(degree - 1):
                term = term * constant
                value = value * factor + term
        store(inner, place, value)
    for k in range(coef.shape[1]):
        for lead in range(0, size, SUMMED_ROWS):
            part = load_line(inner, lead * stride) * coef[np.uintp(start + lead), k]
            for j in range(lead + 1, min(lead + SUMMED_ROWS, size)):
                part = load_line(inner, j * stride) * coef[np.uintp(start + j), k] + part
            store(totals, k * line, part + load_line(totals, k * line) if start + lead else part)
        for lane in range(count):
            row = np.uintp(first + lane)
            entry = np.uintp(k * line + lane)
            before = sums[row, k]
            sums[row, k] = after = before + totals[entry]
            totals[entry] -= after - before
    for j in range(size if len(block) else 0):
        if count == line:
            store(block, (start + j) * block.shape[1] + column + first, load_line(inner, j * stride))
        else:
            for lane in range(count):
                block[start + j, column + first + lane] = inner[j * stride + lane]


@inlined
def _transpose(A: DenseArrays, rows: Indices, factor: float, base: float, panel: Array) -> None:
    """Lay the rows out a vector at a time: all of its features, and then its shifts.

    It reads four rows at once, as memory serves several streams faster than one.
    """
    X, shifts = A
    lanes = LANE_BYTES // X.itemsize
    width = X.shape[1]
    last = len(rows) - 1
    for first in range(0, len(rows), 4):
        origin = first // lanes * lanes * width + first
        four = rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]
        for k in range(width):
            for lane in range(4):
                panel[np.uintp(origin + k * lanes + lane)] = factor * X[np.uintp(four[lane]), k]
        for lane in range(4):
            panel[origin + width * lanes + lane] = base * shifts[four[lane]]


@compiled
def _dense_panels(
    finish: Finish,
    A: DenseArrays,
    rows: Indices,
    factor: float,
    base: float,
    X: Array,
    cols: Array,
    shifts: Array,
    decay: float | None,
    inner: Array,
    output: Output,
) -> None:
    """`inner` takes a batch of inner products or, with a `decay`, of that times ‖a − b‖². The panel follows them."""
    lanes = LANE_BYTES // X.itemsize
    line = LINE_BYTES // X.itemsize
    width = X.shape[1]
    panel = inner[BATCH * line :]
    end = len(cols) - len(PADDING)
    for first in range(0, len(rows), line):
        count = min(line, len(rows) - first)
        used = (count + lanes - 1) // lanes * lanes
        _transpose(A, rows[first : first + count], factor, base, panel)
        for start in range(0, end, BATCH):
            stop = min(start + BATCH, end)
            if decay is not None:
                _distances(panel, X, cols[start:stop], decay, inner, used)
            else:
                # Six points at once fill the registers, and share each load from the panel.
                for j in range(start, stop, 6):
                    a, b, c, d, e, f = cols[j], cols[j + 1], cols[j + 2], cols[j + 3], cols[j + 4], cols[j + 5]
                    for lane in range(0, used if LANE_BYTES < LINE_BYTES else lanes, lanes):
                        origin = lane * (width + 1)
                        shift = load(panel, origin + width * lanes)
                        p, q, r = shift + shifts[j], shift + shifts[j + 1], shift + shifts[j + 2]
                        s, t, u = shift + shifts[j + 3], shift + shifts[j + 4], shift + shifts[j + 5]
                        for k in range(width):
                            feature = load(panel, origin + k * lanes)
                            p, q, r = feature * X[a, k] + p, feature * X[b, k] + q, feature * X[c, k] + r
                            s, t, u = feature * X[d, k] + s, feature * X[e, k] + t, feature * X[f, k] + u
                        for place, total in enumerate((p, q, r, s, t, u)):
                            store(inner, (j - start + place) * used + lane, total)
            _finish(finish, inner, used, start, stop - start, output, first, count)


@inlined
def _distances(panel: Array, X: Array, cols: Array, decay: float, inner: Array, used: int) -> None:
    lanes = LANE_BYTES // X.itemsize
    width = X.shape[1]
    for j, col in enumerate(cols):
        for lane in range(0, used, lanes):
            total = load(panel, lane * (width + 1)) * 0.0
            for k in range(width):
                difference = load(panel, lane * (width + 1) + k * lanes) + -X[col, k]
                total = difference * difference + total
            store(inner, j * used + lane, total * decay)


@inlined
def _entries(starts: Array, row: int) -> range:
    return range(np.uintp(starts[np.uintp(row)]), np.uintp(starts[np.uintp(row + 1)]))


@compiled
def _sparse_panels(
    settings: Settings,
    A: SparseArrays,
    B: SparseArrays,
    multiply: bool,
    rows: Indices,
    cols: Indices,
    panel: Array,
    line_of: Array,
    inner: Array,
    output: Output,
) -> None:
    finish, base, scale = settings
    a_starts, a_features, a_values, a_shift, _, _ = A
    b_starts, b_features, b_values, b_shift, _, _ = B
    lanes = LINE_BYTES // a_shift.itemsize
    for first in range(0, len(rows), lanes):
        own_rows = rows[first : first + lanes]
        free = 2 * lanes
        for lane, row in enumerate(own_rows):
            panel[lanes + lane] = base * a_shift[row]
            for p in _entries(a_starts, row):
                feature = a_features[p]
                if line_of[feature] == 0:
                    line_of[feature] = free
                    free += lanes
                panel[np.uintp(line_of[feature] + lane)] = base * scale * a_values[p]
        for start in range(0, len(cols), BATCH):
            stop = min(start + BATCH, len(cols))
            for j in range(start, stop):
                col = cols[np.uintp(j)]
                if multiply:
                    value = load_line(panel, lanes) * b_shift[np.uintp(col)]
                    for p in _entries(b_starts, col):
                        value = load_line(panel, line_of[b_features[p]]) * value
                else:
                    value = load_line(panel, lanes) + base * b_shift[np.uintp(col)]
                    for p in _entries(b_starts, col):
                        value = load_line(panel, line_of[b_features[p]]) * b_values[p] + value
                store(inner, (j - start) * lanes, value)
            _finish(finish, inner, lanes, start, stop - start, output, first, len(own_rows))
        for place in range(free):
            panel[np.uintp(place)] = multiply
        for row in own_rows:
            for p in _entries(a_starts, row):
                line_of[a_features[p]] = 0


@compiled
def _add_rows(matrix: Array, lines: Indices, coef: Floats, start: int, result: Floats, lost: Floats) -> None:
    """Four rows at a time, as memory serves several streams twice as fast as one, added up by Kahan's method."""
    stop = start + len(result)
    for k in range(0, len(lines), 4):
        a, b = matrix[lines[k], start:stop], matrix[lines[k + 1], start:stop]
        c, d = matrix[lines[k + 2], start:stop], matrix[lines[k + 3], start:stop]
        p, q, r, s = coef[k], coef[k + 1], coef[k + 2], coef[k + 3]
        for column in range(len(result)):
            before = result[column]
            term = lost[column] + p * a[column] + q * b[column] + r * c[column] + s * d[column]
            result[column] = after = before + term
            lost[column] = term - (after - before)


@compiled
def _gather(matrix: Array, lines: Indices, cols: Indices, result: Array) -> None:
    for i, line in enumerate(lines):
        for j, col in enumerate(cols):
            result[i, j] = matrix[np.uintp(line), np.uintp(col)]
