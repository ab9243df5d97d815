"""Cholesky factors of nearly singular matrices: whole, pivoted, or of low rank."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from svmqp.gram.operator import ROUNDING, Gram
from svmqp.gram.rows import spans, squared_norms
from svmqp.inputs import Floats, Indices
from svmqp.runtime import Budget, spread

# The side of a tile, and the size from which tiles repay their calls. They do not depend on the number of threads,
# so neither does the result.
TILE, TILED_FROM = 192, 1000
# A round of the low-rank factorisation chooses its pivots among this many rows.
CANDIDATES = 192


def cholesky(K: Floats, ridge: Floats) -> Floats:
    """The lower factor of K + ridge, in K's memory, with the least jitter that makes it definite."""
    size = len(K)
    diagonal = K.diagonal() + ridge
    scale = np.abs(diagonal) + ROUNDING * (np.abs(K.diagonal() + ridge.min()).mean() or 1.0)
    jitter = ROUNDING * (4 + size / 4)
    while True:
        K.flat[:: size + 1] = diagonal + jitter * scale
        triangle, failed = try_cholesky(K)
        if not failed or not np.isfinite(jitter):
            return triangle
        # LAPACK wrote over one triangle only, so the other restores it.
        for row in range(size):
            K[row, row + 1 :] = K[row + 1 :, row]
        jitter *= 100


def try_cholesky(K: Floats) -> tuple[Floats, bool]:
    """The lower factor, in K's memory and from its upper triangle alone, and whether a pivot failed."""
    if len(K) >= TILED_FROM:
        return K.T, _factor_by_tiles(K)
    triangle, failed = lapack.dpotrf(K.T, lower=1, overwrite_a=1, clean=0)
    return triangle, bool(failed)


def _factor_by_tiles(K: Floats) -> bool:
    """Write Lᵀ over K's upper triangle, and say whether a pivot failed. NumPy's products let other threads run."""

    def remainder(rows: slice, cols: slice) -> Floats:
        return (K[rows, cols] - K[: rows.start, rows].T @ K[: rows.start, cols]).T

    def finish(rows: slice, corner: Floats, cols: slice) -> None:
        K[rows, cols] = blas.dtrsm(1.0, corner, remainder(rows, cols), side=1, lower=1, trans_a=1, overwrite_b=1).T

    size = len(K)
    for rows in spans(size, TILE):
        corner, failed = lapack.dpotrf(remainder(rows, rows), lower=1, overwrite_a=1)
        if failed:
            return True
        K[rows, rows] = corner.T + np.tril(K[rows, rows], -1)
        if (rest := size - rows.stop) > 0:
            # An even number of equal strips, at most 512 wide, shares out well.
            width = math.ceil(rest / (2 * math.ceil(rest / 1024)))
            spread(partial(finish, rows, corner), [slice(k, k + width) for k in range(rows.stop, size, width)])
    return False


def fill_factor(gram: Gram, rows: Indices, L: Floats, budget: Budget) -> int:
    """Write columns of L until it is full or only rounding is left of K[rows, rows] − LLᵀ. Returns their number.

    This is randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2022), with a block of pivots a round.
    It reads only the pivots' columns of K.
    """
    remainder = gram.diagonal[rows]
    tolerance = 64 * ROUNDING * np.median(remainder)
    rng = np.random.default_rng(0)
    rank = 0
    while rank < L.shape[1] and len(left := np.flatnonzero(remainder > tolerance)) and not budget.expired:
        drawn = left[np.argsort(rng.exponential(size=len(left)) / remainder[left])[:CANDIDATES]]
        block = gram.block(rows[drawn], rows[drawn]) - L[drawn, :rank] @ L[drawn, :rank].T
        # Pivots far below the largest of their round would amplify the rounding in the other rows.
        triangle, order, count, _ = lapack.dpstrf(block, tol=max(1e-4 * block.max(), tolerance / 2), lower=1)
        if not (count := min(count, L.shape[1] - rank)):
            break
        pivots = drawn[order[:count] - 1]
        columns = gram.block(rows, rows[pivots]) - L[:, :rank] @ L[pivots, :rank].T
        L[:, rank : rank + count] = new = solve_triangular(triangle[:count, :count], columns.T, lower=True).T
        remainder -= squared_norms(new)
        remainder[pivots] = 0
        rank += count
    return rank
