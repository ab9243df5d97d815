"""Whether α is unique. w always is, so the question is whether β can move and keep w and the sums."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from svmqp.errors import TooLargeError
from svmqp.gram.exact import echelon
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, Gram, factor
from svmqp.gram.rows import without_empty_columns
from svmqp.inputs import Floats, Indices, Mask, dense
from svmqp.qp.dual import StandardDual

# A singular value this small, with every column scaled to length one, is zero but for rounding.
RANK_TOLERANCE = 1e-11


def is_unique(dual: StandardDual, beta: Floats, on_margin: Mask) -> bool:
    """Only variables on the margin can move, and those on a bound only away from it."""
    if dual.has_ridge:
        return True
    variables = np.flatnonzero(on_margin)
    ways = (beta < dual.upper).astype(float)[variables] - (beta > dual.lower)[variables]  # 0: either way
    rows, groups = dual.rows[variables], dual.group_of[variables]
    if len(np.unique(rows)) < len(rows):
        # A tube of width zero puts both of a row's variables on the margin. Only their sum matters.
        rows, first = np.unique(rows, return_index=True)
        net, caps = dual.by_row(beta)[rows], dual.caps[variables[first]]
        ways, groups = (net <= -caps).astype(float) - (net >= caps), np.zeros(len(rows), np.intp)
    if beta.dtype == object:
        # The echelon form has the Gram block's null space, and its exact rank survives rounding.
        features = echelon(dual.gram.block(rows, rows))[0].T.astype(float)
    elif dual.gram.strictly_definite:
        # Distinct points are independent, so β can move only between copies of a point.
        _, points, counts = np.unique(dual.gram.first_copies()[rows], return_inverse=True, return_counts=True)
        copied = counts[points] > 1
        ways, groups, points = ways[copied], groups[copied], points[copied]
        features = sparse.csr_array(
            (np.ones(len(points)), (np.arange(len(points)), points)), (len(points), len(counts))
        )
    else:
        features = _features(dual.gram, rows)
    if not len(ways):
        return True
    sums = (groups[:, None] == np.unique(groups)).astype(float)
    matrix = sparse.hstack([sparse.csr_array(features), sparse.csr_array(sums)], format="csr")
    return not _has_direction(matrix[:, np.unique(matrix.indices)], ways)


def sensitivity(dual: StandardDual, margin: Indices) -> float:
    """The relative error in α that rounding can cause, along the directions in which α is determined."""
    if len(margin) < 2:
        return 0.0
    features = dense(without_empty_columns(_features(dual.gram, dual.rows[margin]))[0])
    values = np.linalg.svd(dual.levelled(features, margin), compute_uv=False)
    curvatures = np.append(values[values > 16 * ROUNDING * values[0]] ** 2, [0.0] * dual.has_ridge)
    return float(ROUNDING * values[0] ** 2 / (curvatures + dual.ridge[margin].min()).min(initial=np.inf))


def _features(gram: Gram, rows: Indices) -> Floats:
    if isinstance(gram, FeatureGram):
        return gram.features[rows]  # type: ignore[no-any-return]
    _require_small(len(rows))
    return factor(gram.block(rows, rows)) if len(rows) else np.zeros((0, 1))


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
