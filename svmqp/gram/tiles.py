"""Kernel values of the form link(scale · a·b + shift(a) + shift(b)), and the NumPy back end that tiles them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from svmqp.gram.rows import (
    CACHE_ENTRIES,
    accurate_sum,
    blocked_sum,
    centred,
    nonzeros,
    row_arrays,
    spans,
    squared_norms,
    strips,
)
from svmqp.inputs import Array, Floats, Indices, Matrix, dense, frozen
from svmqp.runtime import spread

# Where γ‖x‖² is above this, expanding ‖a − b‖² loses three digits or more, so we subtract the points.
FAR = 1024.0
# exp of anything lower is below the rounding of any sum that has a diagonal term.
NEGLIGIBLE_EXPONENT = -50.0
# Up to this γ‖x‖², no partial product of an RBF value's factors leaves the range of float32.
FACTORED_SQUARE = 32.0
# With more factors a row, the exp that they save is a small part of the work.
MOST_FACTORS = 32
# With fewer points than this most lanes of a compiled loop would be empty, and one tile is quicker.
FEWEST_LANES = 4

# Points as compiled loops read them, always in the same types so that one compilation serves all.
DenseArrays = tuple[Array, Array]  # values and shifts
SparseArrays = tuple[Array, Array, Array, Array, int, int]  # row starts, columns, values, shifts, width, longest row


class Link(IntEnum):
    EXP = 0
    POWER = 1
    TANH = 2


@dataclass(frozen=True, eq=False)
class Points:
    """Rows ready for tiles. If some are FAR, `given` has them as they were before centring rounded them.

    `scale` is the RBF formula's if these rows are short enough for `factors`, and else 0.
    """

    X: Matrix
    shift: Floats
    given: Matrix | None = None
    scale: float = 0.0

    def __getitem__(self, rows: Indices) -> Points:
        return Points(self.X[rows], self.shift[rows], None if self.given is None else self.given[rows])

    def in_single_precision(self) -> Points:
        X = self.X.astype(np.float32)
        # Subtracting sparse points is slow, and float32 is only ever a guide.
        given = _contiguous(X) if isinstance(self.given, np.ndarray) else None
        return Points(X, self.shift.astype(np.float32), given, self.scale)

    @cached_property
    def dense_arrays(self) -> DenseArrays:
        return _contiguous(self.X), _contiguous(self.shift)

    @cached_property
    def given_arrays(self) -> DenseArrays:
        return _contiguous(self.given), _contiguous(self.shift)

    @cached_property
    def sparse_arrays(self) -> SparseArrays:
        X = sparse.csr_array(self.X)
        return *row_arrays(X), _contiguous(self.shift), X.shape[1], int(nonzeros(X).max())

    @cached_property
    def indicator_values(self) -> Floats | None:
        """v, if each column holds only 0 and one other value vₖ, as indicators do, and `factors` would pay."""
        X = self.X
        if not self.scale or isinstance(X, np.ndarray) or X.nnz > MOST_FACTORS * X.shape[0]:
            return None
        values = np.zeros(X.shape[1], X.dtype)
        values[X.indices] = X.data
        return values if np.array_equal(values[X.indices], X.data) else None

    def factors(self, indicator_values: Array) -> SparseArrays:
        """Against indicators b, an RBF value is exp(shift(a)) · exp(shift(b)) · Π exp(scale·vₖ·aₖ) over b's columns."""
        starts, columns, values, shift, width, longest = self.sparse_arrays
        factors = np.exp(self.scale * values * indicator_values[columns])
        return starts, columns, frozen(factors), frozen(np.exp(shift)), width, longest

    @cached_property
    def own_factors(self) -> SparseArrays:
        return self.factors(np.asarray(self.indicator_values))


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
        if shift.min() < -FAR:
            return Points(near, shift, dense(X) if isinstance(near, np.ndarray) else X)
        can_factor = shift.min() >= -FACTORED_SQUARE and not self.is_reduced
        return Points(near, shift, None, self.scale * bool(can_factor))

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
        for _ in range(self.degree - 1):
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


class Backend:
    """NumPy alone. It starts at once, so it serves the conic route, which must not wait for a compiler."""

    def block(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, out: Floats) -> Floats:
        """Write the kernel between A[rows] and B[cols] into `out`, and return that."""
        right = B[cols]

        def fill(span: slice) -> None:
            out[span] = formula.tile(A[rows[span]], right)

        spread(fill, strips(len(rows), len(cols)))
        return out

    def product(self, formula: Formula, A: Points, rows: Indices, B: Points, cols: Indices, coef: Floats) -> Floats:
        """`block` @ coef. Several functions at once only ever predict, and their sums need no bound."""
        result = np.empty((len(rows), *coef.shape[1:]))
        right = B[cols]

        def fill(span: slice) -> None:
            tile = formula.tile(A[rows[span]], right)
            result[span] = tile @ coef if coef.ndim > 1 else blocked_sum(coef, tile.T)

        spread(fill, strips(len(rows), len(cols)))
        return result

    def pick(self, matrix: Floats, lines: Indices, cols: Indices) -> Floats:
        """matrix[lines][:, cols]."""
        return matrix[lines[:, None], cols]

    def combine(self, matrix: Floats, lines: Indices, coef: Floats) -> Floats:
        """coef @ matrix[lines]."""
        parts = strips(len(lines) or 1, matrix.shape[1])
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
