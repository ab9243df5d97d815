"""An active-set method for the standard dual in rational arithmetic.

The basis holds variables whose KKT matrix is non-singular, with at least one from each group. All others
stay where they are, nearly always on a bound. As in the simplex method, one violator enters at a time, and
after a step of length zero the lowest index enters and leaves (Bland's rule), so that ties cannot cycle.
"""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram.exact import echelon, exact_solve
from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.migration import retired_names
from svmqp.qp.dual import StandardDual, UnboundedError
from svmqp.qp.uniqueness import directions
from svmqp.runtime import Budget

# The most rows, and the highest rank of the Gram matrix. The digits of a solution grow with the rank.
EXACT_ROWS, EXACT_RANK = 2000, 200
# Where nobody asked for rational arithmetic, it gets this many seconds at most.
LAST_RESORT_SECONDS = 60.0


class NegativeCurvatureError(Exception):
    """The Gram matrix, read exactly, is not positive semidefinite."""


class _ActiveSet:
    def __init__(self, dual: StandardDual, guess: Floats, guessed_gradient: Floats) -> None:
        """`guess` is −1 or 1 where a variable starts on its lower or upper bound, ½ where it is free, and else 0."""
        self.dual, self.sums = dual, len(dual.totals)
        self.beta: Array = np.select([guess == -1, guess == 1], [dual.lower, dual.upper], 0) + Fraction(0)
        free = guess == 0.5
        for group, total in zip(dual.groups, dual.totals, strict=False):
            if missing := total - self.beta[group].sum():
                gain = guessed_gradient[group] * (1 if missing > 0 else -1)
                dual.fill(self.beta, group.start + np.lexsort((-gain, ~free[group])), missing)
        self.basis = self._independent(np.flatnonzero(free | (dual.is_free(self.beta) & (self.beta != 0))))
        self.gradient = dual.target - self.times_hessian(np.arange(dual.size), self.beta)

    def _independent(self, candidates: Indices) -> list[int]:
        """Variables with a ridge are always independent. Of the others, those whose columns are."""
        dual = self.dual
        absent = [group.start for k, group in enumerate(dual.groups[: self.sums]) if k not in dual.group_of[candidates]]
        candidates = np.concatenate([candidates, np.array(absent, np.intp)])
        curved, flat = candidates[dual.ridge[candidates] != 0], candidates[dual.ridge[candidates] == 0]
        return [*curved.tolist(), *(flat[echelon(self.kkt_rows(flat, flat))[1]].tolist() if len(flat) else [])]

    def kkt_rows(self, rows: Indices, cols: Indices) -> Array:
        """(K + ridge)[rows, cols], above one row a sum constraint that marks its members among `cols`."""
        dual = self.dual
        block = dual.gram.block(dual.rows[rows], dual.rows[cols])
        if dual.has_ridge:
            i, j = np.nonzero(rows[:, None] == cols)
            block[i, j] += dual.ridge[cols[j]]
        return np.vstack([block, dual.members[cols].T.astype(int).astype(object)])

    def times_hessian(self, variables: Indices, amounts: Array) -> Array:
        dual, used = self.dual, amounts != 0
        result = dual.gram.product(dual.rows[variables[used]], amounts[used])[dual.rows]
        result[variables] += dual.ridge[variables] * amounts
        return result

    def solve(self, right: Array) -> Array:
        """The step on the basis that the KKT system gives for this right-hand side."""
        basis, count = np.array(self.basis, np.intp), len(self.basis)
        if not count:
            return right
        left = self.kkt_rows(basis, basis)
        border = np.vstack([left[count:].T, np.zeros((self.sums, self.sums), object)])
        try:
            return exact_solve(np.hstack([left, border]), right)[:count]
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
        offsets = np.array([anchors[k] for k in range(self.sums)] or [0], object)
        return self.gradient - offsets[self.dual.group_of]  # type: ignore[no-any-return]

    def run(self, budget: Budget) -> bool:
        dual, stalled = self.dual, False
        while not budget.expired:
            budget.report("rational arithmetic")
            residual, basis = self.residual(), np.array(self.basis, np.intp)
            if residual[basis].any():
                direction = self.solve(np.concatenate([residual[basis], np.zeros(self.sums, object)]))
                blocker = self.advance(basis, direction, (direction * residual[basis]).sum())[1]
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


def solve_rationally(dual: StandardDual, guess: Floats, gradient: Floats, budget: Budget) -> Array | None:
    """The optimal β of a dual in Fractions, or None if time ran out. Raises UnboundedError with a ray."""
    search = _ActiveSet(dual, guess, gradient)
    return search.beta if search.run(budget) else None


def exact_ray(dual: StandardDual, ray: Floats) -> Array | None:
    """An exact ray near this one, if there is one: Σβφ = 0 and Σβ = 0, with every sign right."""
    ones = np.ones((len(dual.totals), dual.size), object)
    reduced, pivots = echelon(np.vstack([dual.gram.block(dual.rows, dual.rows), ones]))
    exact = np.array([Fraction(float(entry)) for entry in ray], object)
    exact[pivots] = Fraction(0)
    exact[pivots] = -reduced @ exact
    return exact if exact.any() and (exact * dual.target >= 0).all() else None


def rays_exist(dual: StandardDual, ray: Array, budget: Budget) -> Array | None:
    """Any exact ray of a dual, searched for from the rows of this one."""
    try:
        solve_rationally(dual, (ray != 0) / 2, np.zeros(dual.size), budget)
    except UnboundedError as error:
        return error.ray
    return None


def is_exactly_unique(dual: StandardDual, leeway: Mask) -> bool:
    """Whether no direction within the leeway keeps w and the sums: among the free rows, or leaving a bound."""
    if (cone := directions(dual, leeway)) is None:
        return True
    free = cone.target == 0
    if free.any() and not set(np.flatnonzero(free)) <= set(_ActiveSet(cone, free / 2, np.zeros(cone.size)).basis):
        return False
    return rays_exist(cone, free, Budget()) is None


if not TYPE_CHECKING:
    __getattr__ = retired_names(__name__)
