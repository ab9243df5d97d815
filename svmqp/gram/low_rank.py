"""K ≈ LLᵀ with few columns, by randomly pivoted Cholesky. It reads only the pivots' columns of K."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.operator import Gram
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices
from svmqp.runtime import Budget, spread

# Pivots are drawn this many at a time, and rows are updated this many at a time, so that both are matrix products.
PIVOTS_A_ROUND, ROWS_A_JOB = 96, 1024


@dataclass(frozen=True, eq=False)
class LowRank:
    """K − LLᵀ is positive semidefinite, and `remainder` is its diagonal."""

    L: Floats
    remainder: Floats


def low_rank(gram: Gram, rows: Indices, tolerance: float, most: int, budget: Budget) -> LowRank:
    """A factor of K[rows, rows], until no remainder exceeds `tolerance` or it has `most` columns.

    It has the precision of the Gram matrix's blocks.
    """
    remainder, rng = gram.diagonal[rows].astype(float), np.random.default_rng(0)
    L, rank = np.empty((len(rows), most), gram.block(rows[:1], rows[:1]).dtype), 0
    precision = float(np.finfo(L.dtype).eps)
    tolerance = max(tolerance, 256 * precision * float(np.median(remainder)))
    while rank < most and remainder.max() > tolerance and not budget.expired:
        # Each row is drawn in proportion to what is left of it, without replacement.
        keys = np.where(remainder > tolerance, rng.exponential(size=len(rows)) / remainder, np.inf)
        drawn = np.argsort(keys)[: min(PIVOTS_A_ROUND, most - rank)]
        drawn = drawn[keys[drawn] < np.inf]
        block = gram.block(rows[drawn], rows[drawn]) - L[drawn, :rank] @ L[drawn, :rank].T
        # Pivots far below the largest of their round would amplify the rounding in the other rows.
        triangle, order, count, _ = lapack.dpstrf(block, tol=max(tolerance, precision**0.3 * remainder.max()), lower=1)
        if not count:
            remainder[drawn] = np.minimum(remainder[drawn], tolerance)
            continue
        pivots, inverse = drawn[order[:count] - 1], lapack.dtrtri(np.tril(triangle[:count, :count]), lower=1)[0]
        _extend(L, rank, gram.block(rows[pivots], rows), L[pivots, :rank], inverse.astype(L.dtype), remainder)
        rank += count
    return LowRank(L[:, :rank], np.maximum(remainder, 0))


def _extend(L: Floats, rank: int, columns: Floats, known: Floats, inverse: Floats, remainder: Floats) -> None:
    def fill(span: slice) -> None:
        new = (columns[:, span].T - L[span, :rank] @ known.T) @ inverse.T
        # Products of smaller entries would be subnormal, and many times slower.
        L[span, rank : rank + len(known)] = new * (np.abs(new) > np.finfo(L.dtype).tiny ** 0.4)
        remainder[span] -= np.einsum("ij,ij->i", new, new)

    spread(fill, spans(len(L), ROWS_A_JOB))
