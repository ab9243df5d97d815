"""Kernel tiles by compiled loops, spread over threads."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svmqp.gram.rows import row_arrays
from svmqp.gram.tiles import FAR, Points, Tiles, spans
from svmqp.inputs import Array, Floats, Indices, dense, frozen
from svmqp.runtime import spread

# A job of this many multiplications repays a thread's start; one of the largest takes tens of milliseconds.
SMALLEST_JOB, LARGEST_JOB = 1 << 23, 1 << 31
# An exp costs about as much as this many features.
LINK_COST = 16
# With fewer points than this most lanes would be empty, and with more features a panel outgrows the cache.
FEWEST_LANES, MOST_DENSE_FEATURES = 4, 4096


def _layout(points: Points, as_dense: bool) -> tuple[Any, ...]:
    """The arrays that the loops read, in one set of types so that one compilation serves all."""
    if as_dense not in points.scratch:
        shift = frozen(points.shift.view())
        if as_dense:
            points.scratch[as_dense] = frozen(np.ascontiguousarray(dense(points.X)).view()), shift
        else:
            points.scratch[as_dense] = *row_arrays(sparse.csr_array(points.X)), shift, points.X.shape[1]
    return points.scratch[as_dense]  # type: ignore[no-any-return]


class CompiledTiles(Tiles):
    def _suits(self, points: Points, lanes: int) -> bool:
        return lanes >= FEWEST_LANES and (points.X.shape[1] <= MOST_DENSE_FEATURES or sparse.issparse(points.X))

    def _far(self, points: Points, rows: Indices, other: Points) -> Indices:
        """Which rows the sparse loop would get wrong. float32 is only ever a rough guide, and does without."""
        if isinstance(other.X, np.ndarray) or points.shift.itemsize < 8 or not self.reaches_far(points):
            return rows[:0]
        return np.flatnonzero(points.shift[rows] < -FAR)

    def _run(self, A: Points, rows: Indices, B: Points, cols: Indices, coef: Array, sums: Array, block: Array) -> None:
        from svmqp.gram import panels
        from svmqp.gram.lanes import LANE_BYTES

        if not len(rows) or not len(cols):
            return
        is_dense = isinstance(B.X, np.ndarray)
        loop: Any = panels.dense_panels if is_dense else panels.sparse_panels
        options = (self.reaches_far(A) and self.reaches_far(B),) if is_dense else ()
        settings = int(self.link), self.degree, panels.BASES[self.link], self.scale
        left, right, lanes = _layout(A, is_dense), _layout(B, is_dense), LANE_BYTES // A.shift.itemsize
        cost = len(cols) * (LINK_COST + B.X.size // len(B.shift))
        job = min(max(cost * len(rows) // 8, SMALLEST_JOB), LARGEST_JOB)

        def fill(span: slice) -> None:
            loop(*settings, left, rows[span], right, cols, coef, sums[span], block, span.start, *options)

        spread(fill, spans(len(rows), lanes * max(1, round(job / (lanes * cost)))))

    def block(self, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats | None = None) -> Floats:
        if not self._suits(A, len(cols)):
            return super().block(A, rows, B, cols, out)
        result = np.empty((len(rows), len(cols)), A.shift.dtype) if out is None else out
        self._run(B, cols, A, rows, np.empty((0, 0), result.dtype), np.empty((0, 0)), result)
        if len(far := self._far(A, rows, A)):
            result[far] = super().block(A, rows[far], B, cols)
        return result

    def product(self, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        far = self._far(A, rows, B)
        if len(far) == len(rows) or not len(cols) or not self._suits(B, len(rows)):
            return super().product(A, rows, B, cols, coef)
        weights = coef.reshape(len(cols), -1).astype(A.shift.dtype, order="C")
        sums = np.zeros((len(rows), weights.shape[1]))
        self._run(A, rows, B, cols, weights, sums, np.empty((0, 0), weights.dtype))
        result = sums.reshape(len(rows), *coef.shape[1:])
        if len(far):
            result[far] = super().product(A, rows[far], B, cols, coef)
        return result
