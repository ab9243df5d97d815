"""An active-set method for the standard dual in rational arithmetic.

The basis holds variables whose KKT matrix is non-singular, with at least one from each group. All others
stay where they are, nearly always on a bound. As in the simplex method, one violator enters at a time, and
after a step of length zero the lowest index enters and leaves (Bland's rule), so that ties cannot cycle.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.gram.exact import echelon, exact_solve
from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.dual import StandardDual, UnboundedError, midpoint
from svmqp.runtime import Budget


@dataclass(frozen=True, eq=False)
class ExactOptimum:
    """β, with `values` (f − b at each row) and the residuals, all in Fractions and checked."""

    beta: Array
    values: Array
    residual: Array
    offsets: Array
    intervals: list[tuple[Any, Any]]
    objective: Fraction


class NegativeCurvatureError(Exception):
    """The Gram matrix, read exactly, is not positive semidefinite."""


class _ActiveSet:
    def __init__(self, dual: StandardDual, guess: Floats, guessed_gradient: Floats) -> None:
        """`guess` is each |β| as a share of its cap (½ if free), from which we start."""
        self.dual = dual
        bounded = np.where(guess >= 1, dual.caps, 0)
        self.beta: Array = dual.signs * bounded + Fraction(0)
        free = (guess > 0) & (guess < 1)
        for group, total in zip(dual.groups, dual.totals, strict=True):
            missing = total - self.beta[group].sum()
            gain = guessed_gradient[group] * (1 if missing > 0 else -1)
            if missing:
                dual.fill(self.beta, group.start + np.lexsort((-gain, ~free[group])), missing)
        self.basis = self._independent(np.flatnonzero(free | dual.is_free(self.beta)))
        self.gradient = dual.target - self.times_hessian(np.arange(dual.size), self.beta)

    def _independent(self, candidates: Indices) -> list[int]:
        groups = self.dual.group_of
        absent = [group.start for k, group in enumerate(self.dual.groups) if k not in groups[candidates]]
        candidates = np.concatenate([candidates, np.array(absent, np.intp)])
        return [int(j) for j in candidates[echelon(self.kkt_rows(candidates, candidates))[1]]]

    def kkt_rows(self, rows: Indices, cols: Indices) -> Array:
        """(K + ridge)[rows, cols], above one row a group that marks its members among `cols`."""
        dual = self.dual
        block = dual.gram.block(dual.rows[rows], dual.rows[cols])
        if dual.has_ridge:
            block = block + (rows[:, None] == cols) * dual.ridge[cols]
        members = np.arange(len(dual.groups))[:, None] == dual.group_of[cols]
        return np.vstack([block, members.astype(int).astype(object)])

    def times_hessian(self, variables: Indices, amounts: Array) -> Array:
        dual, used = self.dual, amounts != 0
        result = dual.gram.product(dual.rows[variables[used]], amounts[used])[dual.rows]
        result[variables] += dual.ridge[variables] * amounts
        return result

    def solve(self, right: Array) -> Array:
        """The step on the basis that the KKT system gives for this right-hand side."""
        basis, groups = np.array(self.basis), len(self.dual.groups)
        left = self.kkt_rows(basis, basis)
        border = np.vstack([left[-groups:].T, np.zeros((groups, groups), object)])
        try:
            return exact_solve(np.hstack([left, border]), right)[:-groups]
        except ZeroDivisionError:
            raise NegativeCurvatureError from None

    def advance(self, variables: Indices, direction: Array, slope: Fraction) -> tuple[Fraction, int | None]:
        """Take the best step along the direction. Returns its length, and the variable that blocked it."""
        dual = self.dual
        change = self.times_hessian(variables, direction)
        curvature = direction @ change[variables]
        if curvature < 0:
            raise NegativeCurvatureError
        length, blocker = slope / curvature if curvature else np.inf, None
        for j, rate in sorted(zip(variables.tolist(), direction, strict=True)):
            bound = dual.upper[j] if rate > 0 else dual.lower[j]
            if rate and abs(bound) != np.inf and (room := (bound - self.beta[j]) / rate) < length:
                length, blocker = room, j
        if length == np.inf:
            ray = np.zeros(dual.size, object)
            ray[variables] = direction
            raise UnboundedError(ray)
        if length:
            self.beta[variables] += length * direction
            self.gradient -= length * change
        return length, blocker  # type: ignore[return-value]

    def residual(self) -> Array:
        """g − b, with each b read from a basic variable."""
        anchors = {self.dual.group_of[j]: self.gradient[j] for j in self.basis}
        offsets = np.array([anchors[k] for k in range(len(anchors))], object)
        return self.gradient - offsets[self.dual.group_of]  # type: ignore[no-any-return]

    def run(self, budget: Budget) -> bool:
        dual, stalled = self.dual, False
        while not budget.expired:
            budget.report("rational arithmetic")
            residual, basis = self.residual(), np.array(self.basis)
            if residual[basis].any():
                direction = self.solve(np.concatenate([residual[basis], np.zeros(len(dual.groups), object)]))
                blocker = self.advance(basis, direction, direction @ residual[basis])[1]
            else:
                movable = np.where(residual > 0, self.beta < dual.upper, self.beta > dual.lower)
                violators = np.flatnonzero(movable & (residual != 0))
                if not len(violators):
                    return True
                entering = int(violators[0 if stalled else np.abs(residual[violators]).argmax()])
                follow = self.solve(-self.kkt_rows(basis, np.array([entering]))[:, 0])
                self.basis.append(entering)
                direction = np.array([*follow, Fraction(1)]) * (1 if residual[entering] > 0 else -1)
                length, blocker = self.advance(np.array(self.basis), direction, abs(residual[entering]))
                stalled = length == 0
            if blocker is not None:
                self.basis.remove(blocker)
        return False


def solve_rationally(dual: StandardDual, guess: Floats, gradient: Floats, budget: Budget) -> ExactOptimum | None:
    """The exact optimum of a dual in Fractions, or None if time ran out. Raises UnboundedError with a ray."""
    search = _ActiveSet(dual, guess, gradient)
    return _checked(dual, search.beta) if search.run(budget) else None


def _checked(dual: StandardDual, beta: Array) -> ExactOptimum:
    """Recompute everything from β alone, and verify feasibility and the KKT conditions exactly."""
    support = np.flatnonzero(beta)
    values = dual.gram.product(dual.rows[support], beta[support])
    gradient = dual.target - values[dual.rows] - dual.ridge * beta
    intervals = dual.offset_intervals(beta, gradient)
    in_box = (dual.lower <= beta).all() and (beta <= dual.upper).all()
    sums = tuple(beta[group].sum() for group in dual.groups)
    if not (in_box and sums == dual.totals and all(low <= high for low, high in intervals)):
        raise AssertionError("the rational solver stopped at a point that is not optimal")
    offsets = np.array([midpoint(*interval) for interval in intervals], object)
    objective = (dual.target + gradient) @ beta / 2
    return ExactOptimum(beta, values, gradient - offsets[dual.group_of], offsets, intervals, objective)


def exact_ray(dual: StandardDual, ray: Floats) -> Array | None:
    """An exact ray near this one, if there is one: Σβφ = 0 and Σβ = 0, with every sign right."""
    ones = np.ones((1, dual.size), object)
    reduced, pivots = echelon(np.vstack([dual.gram.block(dual.rows, dual.rows), ones]))
    exact = np.array([Fraction(float(entry)) for entry in ray], object)
    exact[pivots] = Fraction(0)
    exact[pivots] = -reduced @ exact
    return exact if exact.any() and (exact * dual.signs >= 0).all() else None


def rays_exist(dual: StandardDual, ray: Floats, budget: Budget) -> Array | None:
    """Any exact ray of a hard-margin dual, searched for from the rows of this one."""
    try:
        solve_rationally(dual, (ray != 0) / 2, np.zeros(dual.size), budget)
    except UnboundedError as error:
        return error.ray
    return None
