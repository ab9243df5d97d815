"""A small problem with the same optimum as a large one, so that CVXPY can check the large one.

Rows near a kink of the loss stay, and rows with α = 0 go. The others are grouped by the stretch of the loss that they
lie on, and each group becomes one point: its centroid in feature space, weighted by α. That point adds to w just what
its rows did, so the optimum stays where it was only if every row was on the stretch that it was said to be on.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from svmqp.analysis.reports import table_of
from svmqp.gram.operator import Gram
from svmqp.inputs import Floats, Indices
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.solvers.attempt import Attempt

# Of each group, this many rows stay as they are: those nearest the margin, which set the ends of b's interval.
NEIGHBOURS = 25
# A problem is declared whole up to this many rows with a kernel, or feature values without: a few seconds.
WHOLE_ROWS, WHOLE_ENTRIES = 800, 100_000
# Past these, even the aggregate would take CVXPY minutes.
MOST_ROWS, MOST_ENTRIES = 2500, 1_000_000


def fits_cvxpy(gram: Gram, rows: int, most_rows: int, most_entries: int) -> bool:
    """The solvers factor a dense matrix as wide as the rows or the features, whichever are fewer."""
    has_few_features = gram.feature_count <= most_rows and gram.root().size * rows / gram.size <= most_entries
    return has_few_features or rows <= most_rows


def _groups(optimum: Solution) -> Indices:
    """A number for each row. Rows share one if they have one label, and the same variables on the same bounds."""
    problem = optimum.problem
    dual = problem.standard_dual
    beta = problem._variables_of(optimum._declared_coef)
    states = np.zeros((dual.block_of[-1] + 1, problem.size))
    states[dual.block_of, dual.rows] = np.select([beta == dual.lower, beta == dual.upper, beta > 0], [1, 2, 3], 4)
    keys = np.vstack([states, np.sign(optimum._declared_coef), problem._coef_of(np.ones(problem.size))])
    return np.unique(keys, axis=1, return_inverse=True)[1].ravel()


def margin_rows(optimum: Solution) -> Indices:
    """The rows that an aggregate keeps as they are."""
    problem = optimum.problem
    dual = problem.standard_dual
    is_kept = np.asarray(optimum._movable.any(axis=(0, 1)))
    gradient = dual.target - (optimum._declared_decision - problem.own_terms())[dual.rows]
    # A variable that is not at a kink is nearest to one where its gradient is most like that of those that can move.
    distances = np.where(problem._variables_of(optimum._declared_coef) < dual.upper, -gradient, gradient)
    columns = {"group": _groups(optimum)[dual.rows], "block": dual.block_of, "distance": distances}
    others = table_of(columns, dual.rows)[~is_kept[dual.rows]]
    nearest = others.sort_values("distance").groupby(["group", "block"]).head(NEIGHBOURS)
    return np.union1d(np.flatnonzero(is_kept), nearest.index)


class Aggregate:
    """Row k of `small` is the mean of the original rows with the weights `means[k]`. The `kept` rows come first.

    Where the loss is curved, a centroid pays less than its rows did, by `shortfall` in all.
    """

    def __init__(self, optimum: Solution, kept: Indices) -> None:
        self.original = problem = optimum.problem
        self.kept = kept
        coef = optimum._declared_coef
        labels = problem.size + _groups(optimum)
        labels[kept] = kept
        masses = coef.copy()
        masses[kept] = 1
        rows = np.flatnonzero(masses)
        _, first, owners = np.unique(labels[rows], return_index=True, return_inverse=True)
        totals = np.bincount(owners, masses[rows])
        self.means = sparse.csr_array((masses[rows] / totals[owners], (owners, rows)), (len(first), problem.size))
        # Along one stretch a multiplier per unit of weight is linear in f, so the centroid's is the mean of its rows'.
        weights = totals / (self.means @ (masses / problem.sample_weight))
        small = problem._on_points(rows[first], problem.gram.of_means(self.means), sample_weight=weights)
        self.small = small._remade(None, **problem.averaged(self.means, small.gram))
        self.shortfall = _conjugates(self.small, (self.means != 0) @ coef) - _conjugates(problem, coef)

    def lift(self, attempt: Attempt) -> Raw:
        """The small problem's answer on all rows: each row takes its share of its centroid's multiplier."""
        coef = attempt.coef @ self.means
        values = self.original.gram.at_rows(np.nan_to_num(coef), attempt.w)
        values[self.kept] = attempt.values[: len(self.kept)]
        lifted = replace(attempt, objective=attempt.objective + self.shortfall, coef=coef, values=values)
        return Raw._of(self.original, lifted)


def _conjugates(problem: Problem, coef: Floats) -> float:
    """Σ Cᵢ L*(αᵢ/Cᵢ). At the optimum the loss is Σαu less this, and a centroid keeps Σαu."""
    dual = problem.standard_dual
    beta = problem._variables_of(coef)
    return float(beta @ (dual.ridge * beta / 2 - dual.shift) / dual.objective_divisor)
