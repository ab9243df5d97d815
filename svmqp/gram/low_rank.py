"""K ≈ LLᵀ with few columns, by randomly pivoted Cholesky. It reads only the pivots' columns of K."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.operator import Gram
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices
from svmqp.runtime import Budget, spread

# Pivots are taken this many at a time, and rows are updated this many at a time, so that both are matrix products.
PIVOTS_A_ROUND, ROWS_A_JOB = 96, 1024
# Rows are drawn in proportion to what is left of their diagonal, this many for each pivot.
CANDIDATES = 3


def fill_factor(gram: Gram, rows: Indices, L: Floats, budget: Budget) -> int:
    """Write columns of L until it is full or only rounding is left of K[rows, rows]. Returns their number.

    K − LLᵀ stays positive semidefinite. L must have the precision of the Gram matrix's blocks.
    """
    remainder, rng, rank = gram.diagonal[rows].astype(float), np.random.default_rng(0), 0
    precision = float(np.finfo(L.dtype).eps)
    tolerance = 256 * precision * float(np.median(remainder))
    while rank < L.shape[1] and len(left := np.flatnonzero(remainder > tolerance)) and not budget.expired:
        count = min(CANDIDATES * PIVOTS_A_ROUND, len(left))
        drawn = left[(rng.exponential(size=len(left)) / remainder[left]).argpartition(count - 1)[:count]]
        known, chances = L[drawn, :rank], np.minimum(count * remainder[drawn] / remainder[left].sum(), 1)
        block = (gram.block(rows[drawn], rows[drawn]) - known @ known.T).astype(float)
        order, triangle = _best_pivots(block, chances, min(PIVOTS_A_ROUND, L.shape[1] - rank), precision)
        if not len(order):
            break
        inverse = lapack.dtrtri(triangle, lower=1)[0].astype(L.dtype)
        _extend(gram, rows, L[:, : rank + len(order)], drawn[order], inverse, remainder)
        rank += len(order)
    return rank


def _best_pivots(block: Floats, chances: Floats, most: int, precision: float) -> tuple[Indices, Floats]:
    """The candidates that take most from the trace of the whole remainder, and the Cholesky factor of their block.

    The other candidates are a sample of its rows, each drawn with its chance.
    """
    squares = (block / (largest := np.abs(block).max())) ** 2
    gains = squares @ (1 / chances) + squares.diagonal() * (1 - 1 / chances)
    scales = np.where(block.diagonal() > 0, np.sqrt(gains * largest) / block.diagonal(), 0)
    scaled = block * scales * scales[:, None]
    # Pivots far below the largest of their round would amplify the rounding in the other rows.
    triangle, order, count, _ = lapack.dpstrf(scaled, tol=precision**0.3 * scaled.max(), lower=1)
    order = order[: (count := min(count, most))] - 1
    return order, np.tril(triangle[:count, :count]) / scales[order, None]


def _extend(gram: Gram, rows: Indices, L: Floats, pivots: Indices, inverse: Floats, remainder: Floats) -> None:
    """Write the last columns of L, one for each pivot."""
    rank = L.shape[1] - len(pivots)
    known, columns = L[pivots, :rank], gram.block(rows, rows[pivots])

    def fill(span: slice) -> None:
        new = (columns[span] - L[span, :rank] @ known.T) @ inverse.T
        # Products of smaller entries would be subnormal, and many times slower.
        L[span, rank:] = new * (np.abs(new) > np.finfo(L.dtype).tiny ** 0.4)
        remainder[span] -= np.einsum("ij,ij->i", new, new)

    spread(fill, spans(len(L), ROWS_A_JOB))
    remainder[pivots] = 0
