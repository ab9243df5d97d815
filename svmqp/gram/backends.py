"""The loops behind Gram matrices: their interface, the NumPy back end, and the choice of the compiled one."""

from __future__ import annotations

from functools import cache

import numpy as np

from svmqp.gram.rows import accurate_sum, blocked_sum, spans
from svmqp.gram.tiles import Formula, Points
from svmqp.inputs import Floats, Indices
from svmqp.runtime import spread

# One tile of this shape fits in the L2 cache.
TILE_ROWS, TILE_COLS = 128, 512
# With fewer points than this most lanes of a compiled loop would be empty, and one tile is quicker.
FEWEST_LANES = 4


class Backend:
    """NumPy alone. It starts at once, so it serves the conic route, which must not wait for a compiler."""

    def block(
        self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats | None = None
    ) -> Floats:
        """The kernel between A[rows] and B[cols]."""
        result = np.empty((len(rows), len(cols)), A.shift.dtype) if out is None else out
        row_spans, col_spans = _tiling(len(rows), len(cols))
        strips, mirrored = [(span, B[cols[span]]) for span in col_spans], rows is cols and A is B

        def fill(job: tuple[slice, slice, Points]) -> None:
            span, col_span, right = job
            result[span, col_span] = tile = formula.tile(A[rows[span]], right)
            if mirrored and col_span.stop <= span.start:
                result[col_span, span] = tile.T

        jobs = [(span, *strip) for span in row_spans for strip in strips]
        spread(fill, [job for job in jobs if not mirrored or job[1].start <= job[0].start])
        return result

    def product(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        """`block(formula, A, rows, B, cols) @ coef`, summed in float64."""
        result = np.zeros((len(rows), *coef.shape[1:]))
        row_spans, col_spans = _tiling(len(rows), len(cols))
        strips = [(B[cols[span]], coef[span].astype(A.shift.dtype)) for span in col_spans]
        # Several functions at once are only ever predicted with, and need no bound.
        summed = blocked_sum if coef.ndim == 1 else lambda weights, tile: weights.T @ tile

        def fill(span: slice) -> None:
            left = A[rows[span]]
            parts = [summed(weights, formula.tile(left, right).T) for right, weights in strips]
            result[span] = accurate_sum(np.array(parts, float)).T

        spread(fill, row_spans)
        return result

    def pick(self, matrix: Floats, lines: Indices, cols: Indices) -> Floats:
        """matrix[lines][:, cols]."""
        return matrix[lines[:, None], cols]

    def combine(self, matrix: Floats, lines: Indices, coef: Floats) -> Floats:
        """coef @ matrix[lines]."""
        parts = spans(len(lines) or 1, 64 + TILE_ROWS * TILE_COLS // matrix.shape[1])
        return accurate_sum(np.array([blocked_sum(coef[span], matrix[lines[span]]) for span in parts]))


NUMPY = Backend()


@cache
def fastest_backend() -> Backend:
    """The compiled back end, unless Numba is switched off. This imports Numba."""
    from svmqp.runtime.jit import IS_ENABLED

    if not IS_ENABLED:
        return NUMPY
    from svmqp.gram.compiled import CompiledBackend

    return CompiledBackend()


def _tiling(rows: int, cols: int) -> tuple[list[slice], list[slice]]:
    height = min(TILE_COLS if cols <= TILE_ROWS else TILE_ROWS, rows or 1)
    # A few rows take the columns in longer strips.
    return spans(rows, height), spans(cols, max(TILE_COLS, TILE_ROWS * TILE_COLS // height))
