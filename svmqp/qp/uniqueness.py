"""Whether the multipliers are unique. w always is, so the question is whether they can move and keep w and the sums."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from svmqp.errors import TooLargeError
from svmqp.gram.operator import DENSE_ROWS
from svmqp.inputs import Array, Floats, Mask, dense
from svmqp.qp.dual import Block, StandardDual

# A singular value below this share of the largest is zero but for rounding.
RANK_TOLERANCE = 1e-11


def movable_rows(dual: StandardDual, beta: Array, on_margin: Mask) -> Mask:
    """For each group, the rows whose multiplier can rise, and those where it can fall, with no change in the loss.

    Only a variable on its margin can move, and not one with a ridge, which its residual determines.
    """
    movable = np.zeros((len(dual.groups), 2, dual.gram.size), bool)
    j = (on_margin & (dual.ridge == 0)).nonzero()[0]
    ways, chosen = np.array([beta[j] < dual.upper[j], beta[j] > dual.lower[j]], bool).nonzero()
    movable[dual.group_of[j[chosen]], ways, dual.rows[j[chosen]]] = True
    return movable


def directions(dual: StandardDual, movable: Mask) -> StandardDual | None:
    """The ways in which the multipliers can move, as a dual whose rays they are. None if no row can move."""
    summed, unsummed = np.split(movable, [len(dual.totals)])
    if (summed.any(axis=1).sum(axis=0) > 1).any():
        # A tube of width zero puts a row on the margins of two groups, so only the sum of all is fixed.
        summed = np.logical_or.reduce(summed, keepdims=True)
    groups = list(enumerate(part for part in summed if part.any()))
    blocks = [
        Block(rises | falls, np.where(falls, -np.inf, 0), np.where(rises, np.inf, 0), 1 * rises - 1 * falls, group=k)
        for k, (rises, falls) in [*groups, *((None, part) for part in unsummed if part.any())]
    ]
    return StandardDual.unchecked(dual.gram, blocks, (0,) * len(groups)) if blocks else None


def is_unique(dual: StandardDual, movable: Mask) -> bool:
    cone = directions(dual, movable)
    if cone is None:
        return True
    if dual.gram.strictly_definite:
        # Distinct points are independent, so multipliers can move only between copies of a point.
        _, points, counts = np.unique(dual.gram.first_copies()[cone.rows], return_inverse=True, return_counts=True)
        copied = np.flatnonzero(counts[points] > 1)
        if not len(copied):
            return True
        cone = cone.select(copied)
        shape = (len(copied), len(counts))
        features = sparse.csr_array((np.ones(len(copied)), (np.arange(len(copied)), points[copied])), shape)
    else:
        _require_small(0 if dual.gram.feature_count < np.inf else cone.size)
        features = dual.gram.root(cone.rows)
    matrix = sparse.hstack([sparse.csr_array(features), sparse.csr_array(cone.members)], format="csr")
    return not _has_direction(matrix[:, np.unique(matrix.indices)], cone.target)


def _require_small(size: int) -> None:
    if size > DENSE_ROWS:
        raise TooLargeError(
            f"deciding whether α is unique needs the rank of {size:,} points on the margin, and the limit is "
            f"{DENSE_ROWS:,}. w and the decision function are unique in any case."
        )


def _has_direction(matrix: sparse.csr_array, ways: Floats) -> bool:
    """Whether some d ≠ 0 has dᵀ·matrix = 0 and ways · d ≥ 0 in every entry."""
    from scipy.optimize import linprog

    free = ways == 0
    if not matrix.shape[1]:
        return True
    if np.count_nonzero(free) > matrix.shape[1]:
        return True
    _require_small(min(matrix.shape))
    columns = dense(matrix) / sparse.linalg.norm(matrix, axis=0)
    left, values, _ = linalg.svd(columns, full_matrices=False)
    span = left[:, values > RANK_TOLERANCE]
    if span.shape[1] == len(ways):
        return False
    if free.any() and np.linalg.matrix_rank(columns[free], RANK_TOLERANCE) < np.count_nonzero(free):
        return True
    # The directions form a cone, so Σ ways·d, held to at most 1, reaches either 0 or 1.
    bounds = np.column_stack([np.where(ways > 0, 0, -np.inf), np.where(ways < 0, 0, np.inf)])
    result = linprog(-ways, A_ub=ways[None], b_ub=[1], A_eq=span.T, b_eq=np.zeros(span.shape[1]), bounds=bounds)
    return bool(result.status == 0 and -result.fun > 0.5)
