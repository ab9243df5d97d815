"""A small problem with the same optimum as a large one, so that CVXPY can check the large one.

Rows near a kink of the loss stay, and rows with α = 0 go. The others are grouped by the stretch of the loss that they
lie on, and each group becomes one point: its centroid in feature space, weighted by α. That point pulls on w just as
its rows did, so the optimum stays where it was only if every row was on the stretch that it was said to be on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.gram.operator import Gram
from svmqp.inputs import Floats, Indices
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem
from svmqp.qp.attempt import Attempt

# Of each group, this many rows stay as they are: those nearest the margin, which set the ends of b's interval.
NEIGHBOURS = 25
# A problem is declared whole up to this many rows with a kernel, or feature values without: a few seconds.
WHOLE_ROWS, WHOLE_ENTRIES = 800, 100_000
# Past these, even the aggregate would take CVXPY minutes.
MOST_ROWS, MOST_ENTRIES = 2500, 1_000_000


def fits_cvxpy(gram: Gram, rows: Indices, most_rows: int, most_entries: int) -> bool:
    """The solvers factor a dense matrix as wide as the rows or the features, whichever are fewer."""
    has_few_features = gram.feature_count <= most_rows and gram.root().size * len(rows) / gram.size <= most_entries
    return has_few_features or len(rows) <= most_rows


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Row k of `small` is the mean of the original rows with the weights `means[k]`.

    Where the loss is curved, a centroid pays less than its rows did, by `shortfall` in all.
    """

    original: Problem
    small: Problem
    means: sparse.csr_array
    kept: Indices
    shortfall: float

    def lift(self, attempt: Attempt) -> Attempt:
        """The small problem's answer on all rows: each row takes its share of its centroid's multiplier."""
        coef = attempt.coef @ self.means
        values = self.original.gram.at_rows(np.nan_to_num(coef), attempt.w)
        values[self.kept] = attempt.values[: len(self.kept)]
        return replace(attempt, objective=attempt.objective + self.shortfall, coef=coef, values=values)


def _groups(optimum: Solution) -> list[Indices]:
    """The rows with weight, by their label and by which of their variables are on which bound."""
    problem, dual = optimum.problem, optimum.problem.standard_dual
    beta = problem.variables_of(optimum.declared_coef)
    states = np.select([beta == dual.lower, beta == dual.upper, beta > 0], [1, 2, 3], 4)
    keys = np.zeros((dual.block_of[-1] + 3, problem.size), int)
    keys[dual.block_of, dual.rows] = states
    keys[-2], keys[-1] = np.sign(optimum.declared_coef), problem.orientation(np.ones(problem.size))
    rows = np.flatnonzero(problem.has_weight)
    kinds = np.unique(keys[:, rows], axis=1, return_inverse=True)[1].ravel()
    return [rows[kinds == kind] for kind in range(kinds.max() + 1)]


def margin_rows(optimum: Solution) -> Indices:
    """The rows that an aggregate keeps as they are."""
    problem, dual, kept = optimum.problem, optimum.problem.standard_dual, np.asarray(optimum.leeway.any(axis=(0, 1)))
    values = optimum.declared_decision - problem.own_terms() - optimum.offsets.b
    gradient = dual.target - values[dual.rows]
    # A variable that is not at a kink is nearest to one where its gradient is most like that of those that can move.
    beta = problem.variables_of(optimum.declared_coef)
    nearness = np.where(beta < dual.upper, gradient, -gradient)
    for rows in _groups(optimum):
        for block in range(dual.block_of[-1] + 1):
            members = np.flatnonzero(np.isin(dual.rows, rows) & (dual.block_of == block) & ~kept[dual.rows])
            kept[dual.rows[members[np.argsort(-nearness[members])[:NEIGHBOURS]]]] = True
    return np.flatnonzero(kept)


def aggregate(optimum: Solution, kept: Indices) -> Aggregate:
    problem, coef = optimum.problem, optimum.declared_coef
    clusters = [rest for rows in _groups(optimum) if coef[rest := np.setdiff1d(rows, kept)].any()]
    shares = [coef[rows] / coef[rows].sum() for rows in clusters]
    # Along one stretch a multiplier per unit of weight is linear in f, so the centroid's is the mean of its rows'.
    weights = [
        coef[rows].sum() / (share @ (coef[rows] / problem.sample_weight[rows]))
        for rows, share in zip(clusters, shares, strict=True)
    ]
    owner = np.repeat(np.arange(len(kept) + len(clusters)), [1] * len(kept) + [len(rows) for rows in clusters])
    entries = np.concatenate([np.ones(len(kept)), *shares]), (owner, np.concatenate([kept, *clusters]))
    means = sparse.csr_array(entries, (len(kept) + len(clusters), problem.size))
    leaders = np.concatenate([kept, [rows[0] for rows in clusters]]).astype(np.intp)
    all_weights = np.append(problem.sample_weight[kept], weights)
    small = problem.on_points(leaders, problem.gram.of_means(means), sample_weight=all_weights)
    small = small.sharing_points(**problem.averaged(means, small.gram))
    shortfall = _conjugates(small, (means != 0) @ coef) - _conjugates(problem, coef)
    return Aggregate(problem, small, means, kept, shortfall)


def _conjugates(problem: Problem, coef: Floats) -> float:
    """Σ Cᵢ L*(αᵢ/Cᵢ). At the optimum the loss is Σαu less this, and a centroid keeps Σαu."""
    dual, beta = problem.standard_dual, problem.variables_of(coef)
    return float(beta @ (dual.ridge * beta / 2 - dual.shift) / dual.objective_divisor)
