"""Kernel tiles in compiled code, for narrow or sparse data. Wide dense data is faster by BLAS.

A panel of points is laid out by feature, one point a lane. Each point of the other side then costs one
fused multiply-add for each of its non-zero entries, and one exp, for the whole panel.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp.inputs import Array, Floats, Indices
from svmqp.kernels.lanes import LANE_BYTES, at_least, at_most, exp2, load, store
from svmqp.kernels.tiles import FAR, NEGLIGIBLE_EXPONENT, WIDE_FEATURES, Link, Points, Tiles, spans
from svmqp.runtime import spread
from svmqp.runtime.jit import compiled

LOG2_E = 1 / math.log(2)
LOWEST_POWER = NEGLIGIBLE_EXPONENT * LOG2_E
EXP, POWER = int(Link.EXP), int(Link.POWER)
# Partial sums move to float64 after this many terms, which keeps their rounding small.
RUN = 256
# A job of this many kernel values repays a thread's start; one of the largest takes a few milliseconds.
SMALLEST_JOB, LARGEST_JOB = 1 << 18, 1 << 24
# With fewer points than this, most lanes would be empty.
FEWEST_LANES = 8


@compiled
def _aligned(size: int, like: Array) -> Array:
    """Zeros that start on a cache line, so that no load straddles two."""
    memory = np.zeros(size + 64, like.dtype)
    return memory[(64 - np.intp(memory.ctypes.data) % 64) // like.itemsize :]


@compiled
def _evaluate(
    link: int, degree: int, scale: float, width: int, A: Any, rows: Indices, B: Any, cols: Indices,
    coef: Array, sums: Array, block: Array, block_start: int,
) -> None:  # fmt: skip
    """Add K(A[rows], B[cols]) @ coef to `sums` or, if `block` has rows, write Kᵀ into it from a column."""
    a_starts, a_features, a_values, a_shift = A
    b_starts, b_features, b_values, b_shift = B
    lanes, outputs = LANE_BYTES // a_shift.itemsize, coef.shape[1]
    base = LOG2_E if link == EXP else 1.0 if link == POWER else 2 * LOG2_E
    longest = 0
    for row in rows:
        longest = max(longest, a_starts[row + 1] - a_starts[row])
    # Line 0 stays zero, for features that the panel lacks; line 1 holds the shifts.
    panel = _aligned((2 + min(width, lanes * longest)) * lanes, a_shift)
    line_of = np.zeros(width, np.uint32)
    totals = _aligned(max(outputs, 1) * lanes, a_shift)
    for first in range(0, len(rows), lanes):
        members, lines = rows[first : first + lanes], 2
        for lane, row in enumerate(members):
            panel[lanes + lane] = base * a_shift[row]
            for p in range(a_starts[row], a_starts[row + 1]):
                if line_of[a_features[p]] == 0:
                    line_of[a_features[p]] = lines * lanes
                    lines += 1
                panel[line_of[a_features[p]] + lane] = base * scale * a_values[p]
        for run in range(0, len(cols), RUN):
            for j in range(run, min(run + RUN, len(cols))):
                col = np.uintp(cols[j])
                value = load(panel, lanes) + base * b_shift[col]
                for p in range(np.uintp(b_starts[col]), np.uintp(b_starts[col + np.uintp(1)])):
                    value = load(panel, line_of[b_features[p]]) * b_values[p] + value
                if link == EXP:
                    value = exp2(at_most(at_least(value, LOWEST_POWER), 0.0))
                elif link == POWER:
                    inner = value
                    for _ in range(degree - 1):
                        value = value * inner
                else:
                    value = exp2(at_most(at_least(value, LOWEST_POWER), -LOWEST_POWER))
                    value = (value + -1.0) / (value + 1.0)
                if not len(block):
                    for k in range(outputs):
                        store(totals, k * lanes, value * coef[j, k] + load(totals, k * lanes))
                elif len(members) == lanes:
                    store(block, j * block.shape[1] + block_start + first, value)
                else:
                    store(totals, 0, value)
                    for lane in range(len(members)):
                        block[j, block_start + first + lane] = totals[lane]
            for k in range(outputs):
                for lane in range(len(members)):
                    sums[first + lane, k] += totals[k * lanes + lane]
            totals[:] = 0
        panel[: lines * lanes] = 0
        if lines - 2 == width:
            line_of[:] = 0
        else:
            for row in members:
                for p in range(a_starts[row], a_starts[row + 1]):
                    line_of[a_features[p]] = 0


def _as_rows(points: Points) -> tuple[Array, Array, Array, Array]:
    """The points in compressed-row form, in one set of types so that one compilation serves all."""
    if "rows" not in points.scratch:
        X, (count, width) = points.X, points.X.shape
        if isinstance(X, np.ndarray):
            features = np.empty((count, width), np.uint32)
            features[:] = np.arange(width, dtype=np.uint32)
            parts = np.arange(count + 1) * width, features.ravel(), X.ravel()
        else:
            parts = X.indptr.astype(np.intp), X.indices.astype(np.uint32), X.data
        views = tuple(part.view() for part in (*parts, points.shift))
        for view in views:
            view.flags.writeable = False
        points.scratch["rows"] = views
    return points.scratch["rows"]  # type: ignore[no-any-return]


class CompiledTiles(Tiles):
    def _suits(self, A: Points, B: Points) -> bool:
        return B.X.shape[1] < WIDE_FEATURES or not (isinstance(A.X, np.ndarray) or isinstance(B.X, np.ndarray))

    def _far(self, points: Points, rows: Indices) -> Indices:
        """Which rows need the careful route. float32 is only ever a rough guide, and does without."""
        if "far" not in points.scratch:
            points.scratch["far"] = self.link is Link.EXP and points.shift.itemsize == 8 and points.shift.min() < -FAR
        return np.flatnonzero(points.shift[rows] < -FAR) if points.scratch["far"] else rows[:0]

    def _run(self, A: Points, rows: Indices, B: Points, cols: Indices, coef: Array, sums: Array, block: Array) -> None:
        lanes, work = LANE_BYTES // A.shift.itemsize, len(rows) * len(cols)
        job = min(max(work // 8, SMALLEST_JOB), LARGEST_JOB)
        settings = int(self.link), self.degree, self.scale, A.X.shape[1]
        left, right = _as_rows(A), _as_rows(B)

        def fill(span: slice) -> None:
            _evaluate(*settings, left, rows[span], right, cols, coef, sums[span], block, span.start)

        if work:
            spread(fill, spans(len(rows), lanes * (1 + job // (lanes * len(cols)))))

    def block(self, A: Points, rows: Indices, B: Points, cols: Indices) -> Floats:
        if not self._suits(A, B):
            return super().block(A, rows, B, cols)
        result = np.empty((len(rows), len(cols)), A.shift.dtype)
        self._run(B, cols, A, rows, np.empty((0, 0), result.dtype), np.empty((0, 0)), result)
        if len(far := self._far(A, rows)):
            result[far] = super().block(A, rows[far], B, cols)
        return result

    def product(self, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        far = self._far(A, rows)
        if len(rows) - len(far) < FEWEST_LANES or not len(cols) or not self._suits(A, B):
            return super().product(A, rows, B, cols, coef)
        weights = coef.reshape(len(cols), -1).astype(A.shift.dtype, order="C")
        sums = np.zeros((len(rows), weights.shape[1]))
        self._run(A, rows, B, cols, weights, sums, np.empty((0, 0), weights.dtype))
        result = sums.reshape(len(rows), *coef.shape[1:])
        if len(far):
            result[far] = super().product(A, rows[far], B, cols, coef)
        return result
