"""A small problem with the same optimum as a large one, so that CVXPY can check the large one.

Rows near the margin stay, rows with α = 0 go, and the bounded rows of each sign become one point: their
centroid in feature space, with their summed weight. The loss is convex, so the small optimum is a lower
bound on the large one, and it is equal only if the partition was right.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import Definiteness, Gram
from svmqp.gram.stored import StoredGram
from svmqp.inputs import Floats, Indices
from svmqp.problems import Problem
from svmqp.qp.dual import Category
from svmqp.solution import Solution
from svmqp.solvers.attempt import Attempt

# Of the rows off the margin, the nearest this many of each sign and category stay as they are. They include
# those that set the ends of b's interval.
NEIGHBOURS = 25
# A problem is declared whole up to this many rows with a kernel, or feature values without: a few seconds.
WHOLE_ROWS, WHOLE_ENTRIES = 800, 100_000
# Past these, even the aggregate would take CVXPY minutes.
MOST_ROWS, MOST_ENTRIES = 2500, 1_000_000


def fits_cvxpy(gram: Gram, rows: Indices, most_rows: int, most_entries: int) -> bool:
    if isinstance(gram, FeatureGram):
        # The solvers factor a dense matrix as wide as the rows or the features, whichever are fewer.
        entries = gram.features.size * len(rows) / gram.size
        return len(rows) <= most_rows / 2 or (entries <= most_entries and gram.features.shape[1] <= most_rows)
    return len(rows) <= most_rows


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Row k of `small` is the mean of the original rows with the weights `means[k]`."""

    original: Problem
    small: Problem
    means: sparse.csr_array
    kept: Indices

    def lift(self, attempt: Attempt) -> Attempt:
        """The small problem's answer on all rows: each row takes its share of its centroid's multiplier."""
        dual, small = self.original.standard_dual, self.small.standard_dual
        by_sign = np.zeros((2, self.small.size))
        by_sign[(small.signs > 0).astype(int), small.rows] = attempt.beta
        beta = (by_sign @ self.means)[(dual.signs > 0).astype(int), dual.rows]
        if isinstance(dual.gram, FeatureGram):
            return replace(attempt, beta=beta, values=dual.gram.features @ attempt.w)
        support = np.flatnonzero(beta)
        values = dual.gram.compiled().product(dual.rows[support], np.nan_to_num(beta[support]))
        values[self.kept] = attempt.values[: len(self.kept)]
        return replace(attempt, beta=beta, values=values)


def margin_rows(optimum: Solution) -> Indices:
    """The rows that an aggregate keeps as they are."""
    dual, answer = optimum.problem.standard_dual, optimum.optimum
    gradient = dual.target - answer.decision[dual.rows]
    kept = answer.on_margin.copy()
    for sign in (1, -1):
        for is_zero in (True, False):
            members = np.flatnonzero((dual.signs == sign) & ((answer.beta == 0) == is_zero) & ~answer.on_margin)
            nearness = gradient[members] * sign * (-1 if is_zero else 1)
            kept[members[np.argsort(nearness)[:NEIGHBOURS]]] = True
    return np.unique(dual.rows[kept])


def aggregate(optimum: Solution, kept: Indices) -> Aggregate:
    problem = optimum.problem
    bounded = optimum.categories == Category.BOUNDED.value
    bounded[kept] = False
    clusters = [rows for sign in (1, -1) if len(rows := np.flatnonzero(bounded & (sign * optimum.dual_coef > 0)))]
    weights = np.concatenate([problem.sample_weight[kept], [problem.sample_weight[rows].sum() for rows in clusters]])
    members = np.concatenate([kept, *clusters])
    owner = np.repeat(np.arange(len(weights)), [1] * len(kept) + [len(rows) for rows in clusters])
    means = sparse.csr_array(
        (problem.sample_weight[members] / weights[owner], (owner, members)), (len(weights), problem.size)
    )
    leaders = np.concatenate([kept, [rows[0] for rows in clusters]]).astype(np.intp)
    fields: dict[str, Floats] = {"sample_weight": weights}
    if "y" in problem.row_fields:
        fields["y"] = means @ vars(problem)["y"]
    gram = _gram_of_means(problem.gram, means, kept, clusters)
    return Aggregate(problem, problem.on_gram(leaders, gram, **fields), means, kept)


def _gram_of_means(
    gram: Gram, means: sparse.csr_array, kept: Indices, clusters: list[Indices]
) -> FeatureGram | StoredGram:
    if isinstance(gram, FeatureGram):
        return FeatureGram(means @ gram.features)
    gram, count = gram.compiled(), len(kept)
    K = np.empty((means.shape[0],) * 2)
    K[:count, :count] = gram.block(kept, kept)
    members = np.concatenate([kept, *clusters])
    for k, rows in enumerate(clusters, count):
        K[k] = K[:, k] = means[:, members] @ gram.product(rows, means[[k]].toarray()[0, rows], members)
    return StoredGram((K + K.T) / 2, Definiteness())
