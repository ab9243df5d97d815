"""Kernel values of the form link(scale · a·b + shift(a) + shift(b)), a cache-sized tile at a time."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.gram import rows as row_tools
from svmqp.inputs import Floats, Indices, Matrix, dense
from svmqp.runtime import spread

# One tile of this shape fits in the L2 cache. Wide data is bound by arithmetic, and prefers larger tiles.
TILE_ROWS, TILE_COLS, WIDE_FEATURES = 128, 512, 128
# Where γ‖x‖² is above this, expanding ‖a − b‖² loses three digits or more, so we subtract the points.
FAR = 1024.0
# exp of anything lower is below the rounding of any sum that has a diagonal term.
NEGLIGIBLE_EXPONENT = -50.0


class Link(IntEnum):
    EXP = 0
    POWER = 1
    TANH = 2


@dataclass(frozen=True, eq=False)
class Points:
    """Rows ready for tiles. `scratch` keeps what compiled code derives from them."""

    X: Matrix
    shift: Floats

    def __getitem__(self, rows: Indices) -> Points:
        # A run of rows needs no copy.
        if len(rows) == len(self.shift) and np.array_equal(rows, np.arange(len(rows))):
            return self
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
            return Points(self.X[rows[0] : rows[-1] + 1], self.shift[rows[0] : rows[-1] + 1])
        return Points(self.X[rows], self.shift[rows])

    def astype(self, dtype: Any) -> Points:
        return Points(self.X.astype(dtype), self.shift.astype(dtype))

    @cached_property
    def scratch(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def lowest_shift(self) -> float:
        return float(self.shift.min(initial=0))

    def __reduce__(self) -> tuple[Any, ...]:
        return Points, (self.X, self.shift)


@dataclass(frozen=True)
class Tiles:
    """Evaluates one kernel with NumPy, in the precision of the points."""

    link: Link
    scale: float
    constant: float = 0.0
    degree: int = 1

    def points(self, X: Matrix) -> Points:
        if self.link is Link.EXP:
            return Points(X, -self.scale / 2 * row_tools.squared_norms(X))
        return Points(X, np.full(X.shape[0], self.constant / 2))

    def reaches_far(self, points: Points) -> bool:
        return self.link is Link.EXP and points.lowest_shift < -FAR

    def apply_link(self, tile: Floats) -> Floats:
        if self.link is Link.EXP:
            # Clipping keeps exp off its slow path and the products off subnormal numbers.
            return np.exp(np.clip(tile, NEGLIGIBLE_EXPONENT, 0, out=tile), out=tile)
        if self.link is Link.TANH:
            return np.tanh(tile, out=tile)
        result = tile.copy()
        for bit in bin(self.degree)[3:]:
            result *= result
            if bit == "1":
                result *= tile
        return result

    def tile(self, A: Points, B: Points) -> Floats:
        # SciPy is far quicker with the sparse matrix on the left.
        tile = (
            (B.X @ A.X.T).T if isinstance(A.X, np.ndarray) and not isinstance(B.X, np.ndarray) else dense(A.X @ B.X.T)
        )
        tile *= self.scale
        tile += A.shift[:, None]
        tile += B.shift
        if self.reaches_far(A):
            self._redo_far_pairs(tile, A, B)
        return self.apply_link(tile)

    def _redo_far_pairs(self, tile: Floats, A: Points, B: Points) -> None:
        doubt = 64 * np.finfo(tile.dtype).eps * A.shift
        floor = np.where(A.shift < -FAR, NEGLIGIBLE_EXPONENT + doubt, np.inf)
        rows, cols = np.nonzero(tile > floor[:, None])
        step = TILE_ROWS * TILE_COLS // min(A.X.shape[1], TILE_COLS)
        for start in range(0, len(rows), step):
            i, j = rows[start : start + step], cols[start : start + step]
            tile[i, j] = -self.scale / 2 * row_tools.squared_norms(A.X[i] - B.X[j])

    def block(self, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats | None = None) -> Floats:
        """The kernel between A[rows] and B[cols]."""
        result = np.empty((len(rows), len(cols)), A.shift.dtype) if out is None else out
        row_spans, col_spans = _spans(A, len(rows), len(cols))
        strips = [(span, B[cols[span]]) for span in col_spans]
        mirrored = rows is cols and A is B

        def fill(job: tuple[slice, slice, Points]) -> None:
            span, col_span, right = job
            result[span, col_span] = tile = self.tile(A[rows[span]], right)
            if mirrored and col_span.stop <= span.start:
                result[col_span, span] = tile.T

        jobs = [(span, *strip) for span in row_spans for strip in strips]
        spread(fill, [job for job in jobs if not mirrored or job[1].start <= job[0].start])
        return result

    def product(self, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        """`block(A, rows, B, cols) @ coef`, summed in float64."""
        result = np.zeros((len(rows), *coef.shape[1:]))
        row_spans, col_spans = _spans(A, len(rows), len(cols))
        strips = [(B[cols[span]], coef[span].astype(A.shift.dtype)) for span in col_spans]

        def fill(span: slice) -> None:
            left = A[rows[span]]
            for right, weights in strips:
                result[span] += self.tile(left, right) @ weights

        spread(fill, row_spans)
        return result


def spans(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _spans(A: Points, rows: int, cols: int) -> tuple[list[slice], list[slice]]:
    tall = A.X.shape[1] >= WIDE_FEATURES or cols <= TILE_ROWS
    height = min(TILE_COLS if tall else TILE_ROWS, rows or 1)
    # A few rows, as in predicting one point, take the columns in longer strips.
    return spans(rows, height), spans(cols, max(TILE_COLS, TILE_ROWS * TILE_COLS // height))
