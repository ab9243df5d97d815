"""Kernel values of the form link(scale · a·b + shift(a) + shift(b)), one tile at a time."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.gram.rows import CACHE_ENTRIES, centred, row_arrays, spans, squared_norms
from svmqp.inputs import Array, Floats, Indices, Matrix, dense, frozen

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
    """Rows ready for tiles. If some are FAR, `given` has them as they were before centring rounded them."""

    X: Matrix
    shift: Floats
    given: Matrix | None = None

    def __getitem__(self, rows: Indices) -> Points:
        chosen: Indices | slice = rows
        # A run of rows needs no copy.
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
            if len(rows) == len(self.shift):
                return self
            chosen = slice(rows[0], rows[-1] + 1)
        return Points(self.X[chosen], self.shift[chosen], None if self.given is None else self.given[chosen])

    def in_single_precision(self) -> Points:
        X = self.X.astype(np.float32)
        return Points(X, self.shift.astype(np.float32), None if self.given is None else X)

    # What compiled loops read, always in the same types so that one compilation serves all.

    @cached_property
    def dense_arrays(self) -> tuple[Array, Array]:
        return _contiguous(self.X), _contiguous(self.shift)

    @cached_property
    def given_arrays(self) -> tuple[Array, Array]:
        return _contiguous(self.given), _contiguous(self.shift)

    @cached_property
    def sparse_arrays(self) -> tuple[Any, ...]:
        return *row_arrays(sparse.csr_array(self.X)), _contiguous(self.shift), self.X.shape[1]


def _contiguous(matrix: Matrix) -> Array:
    return frozen(np.ascontiguousarray(dense(matrix)).view())


@dataclass(frozen=True)
class Formula:
    """exp(−scale/2 · ‖a − b‖²), (scale · a·b + constant)^degree or tanh(scale · a·b + constant).

    If `is_reduced`, the value at a = b = 0 is taken off, and what is left keeps its digits however small it is.
    """

    link: Link
    scale: float
    constant: float = 0.0
    degree: int = 1
    is_reduced: bool = False

    def points(self, X: Matrix, centre: Floats) -> Points:
        near = centred(X, centre)
        if self.link is not Link.EXP:
            return Points(near, np.full(X.shape[0], 0.0 if self.is_reduced else self.constant / 2))
        shift = -self.scale / 2 * squared_norms(near)
        return Points(near, shift, X if shift.min() < -FAR else None)

    def apply_link(self, tile: Floats) -> Floats:
        if self.link is Link.EXP:
            # Clipping keeps exp off its slow path and the products off subnormal numbers.
            np.minimum(np.maximum(tile, NEGLIGIBLE_EXPONENT, out=tile), 0, out=tile)
            return (np.expm1 if self.is_reduced else np.exp)(tile, out=tile)
        if self.link is Link.TANH:
            return np.tanh(tile, out=tile)
        result = tile.copy()
        if self.is_reduced:
            # Dₖ = (t + r)ᵏ − rᵏ obeys Dₖ₊₁ = (t + r)Dₖ + t·rᵏ, in which nothing cancels.
            for k in range(1, self.degree):
                result = (tile + self.constant) * result + tile * self.constant**k
            return result
        for bit in bin(self.degree)[3:]:
            result *= result
            if bit == "1":
                result *= tile
        return result

    def tile(self, A: Points, B: Points) -> Floats:
        """The kernel between all of A and all of B, in the precision of the points."""
        # SciPy is far quicker with the sparse matrix on the left.
        is_mixed = isinstance(A.X, np.ndarray) and not isinstance(B.X, np.ndarray)
        tile = (B.X @ A.X.T).T if is_mixed else dense(A.X @ B.X.T)
        tile *= self.scale
        tile += A.shift[:, None]
        tile += B.shift
        if A.given is not None and B.given is not None:
            # The most that rounding can have lowered an exponent that is not negligible.
            doubt = (4 * A.X.shape[1] + 14) * np.finfo(tile.dtype).eps * A.shift
            rows, cols = np.nonzero(tile > np.where(A.shift < -FAR, NEGLIGIBLE_EXPONENT + doubt, np.inf)[:, None])
            for span in spans(len(rows), CACHE_ENTRIES // min(A.X.shape[1], 512)):
                i, j = rows[span], cols[span]
                tile[i, j] = -self.scale / 2 * squared_norms(A.given[i] - B.given[j])
        return self.apply_link(tile)
