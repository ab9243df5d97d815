"""The augmented Lagrangian method for a kernel. A step solves one system on the variables inside their box.

The number of steps hardly grows with C, whereas SMO's does.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.cholesky import cholesky
from svmqp.gram.held import CachedGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.polish import NEGLIGIBLE, SPARE_VARIABLES
from svmqp.qp.scales import typical
from svmqp.runtime import Budget
from svmqp.solvers.lagrangian import GROWTH, MOST_ROUNDS, Lagrangian, Proximal, Step, Variables

# σ starts at this many times C, so that the variables inside their box are hardly more than the free ones.
FIRST_PENALTY = 4.0


class _TooLargeError(Exception):
    """Too many variables are inside their box to factor their block."""


def descend(earlier: Iterate, dual: StandardDual, factor: float, budget: Budget) -> Iterate | None:
    """An iterate near the optimum of `dual`, if it gets there. `earlier` is near that of `dual.scaled(1 / factor)`.

    Each round raises C until it is the problem's own, and after that the penalty.
    """
    lagrangian = _KernelLagrangian(earlier, budget.memory / 2)
    unit = earlier.unit()
    costs = np.minimum(dual.upper - dual.lower, unit / dual.ridge) / factor
    share = np.minimum(np.where(costs > 0, costs, np.inf), np.abs(earlier.beta).max()) / unit
    penalty = FIRST_PENALTY
    beta = earlier.beta
    weight = np.zeros(dual.size)
    residual = earlier.target - earlier.values[dual.rows] - dual.offset_at(earlier.offsets(weight))
    with suppress(_TooLargeError, np.linalg.LinAlgError):
        for count in range(MOST_ROUNDS):
            rise = min(GROWTH, factor)
            factor /= rise
            beta = rise * beta
            penalty *= rise if rise > 1 or not count else GROWTH
            lagrangian.dual = stage = dual.scaled(1 / factor).on(lagrangian.dual.gram)
            v = Variables(
                dual.rows, dual.group_of, stage.lower, stage.upper, stage.ridge, share, beta, residual, weight
            )
            violation = lagrangian.minimise(v, penalty, False, NEGLIGIBLE * unit, budget).violation
            budget.report("Newton", violation / unit)
            in_doubt = np.count_nonzero(~dual.is_free(beta) & (np.abs(residual - dual.ridge * beta) < violation))
            # A higher penalty would turn the rounding in f into error in β.
            is_stiffest = ROUNDING * penalty * typical(share * dual.gram.diagonal[dual.rows])[0] * dual.size > 1
            if budget.is_spent or (factor == 1 and (in_doubt <= SPARE_VARIABLES or is_stiffest)):
                return iterate_at(dual, dual.balanced(np.clip(factor * beta, dual.lower, dual.upper)), budget)
    return None


class _KernelLagrangian(Lagrangian):
    """w is Σ(first + u)·φ, where `first` is the β that it began at. `z` holds u and Ku, and `outside` their parts from
    the variables that are not in the Newton system. Those seldom change, so a step needs few columns of K.
    """

    def __init__(self, iterate: Iterate, memory: float) -> None:
        dual = iterate.dual
        # Every step multiplies by nearly the same columns.
        super().__init__(dual.on(CachedGram(dual.gram, memory)), np.zeros((dual.gram.size, 0)))
        self.first = iterate.beta
        self.capacity = iterate.largest_working_set(memory)
        self.z, self.outside = np.zeros((2, 2, dual.size))

    def newton_step(self, v: Variables, proximal: Proximal) -> Step:
        dual = self.dual
        inside = v.weight != 0
        for group in dual.offset_groups:  # an offset needs some curvature, so the nearest variable always counts
            inside[group.start + np.abs(proximal.unclipped - proximal.point)[group].argmin()] = True
        if len(variables := np.flatnonzero(inside)) > self.capacity:
            raise _TooLargeError
        goal = proximal.point - self.first
        held = np.where(inside, 0, goal)
        self.outside = np.array([held, self.outside[1] + self._times(held - self.outside[0])])
        sums = dual.totals - (self.first + held) @ dual.members
        right = goal / proximal.rate + self.z[1] - self.outside[1]
        free = np.zeros(dual.size)
        free[variables], shifts = BorderedFactor(dual, 1 / proximal.rate, variables).solve(right[variables], sums)
        in_u, in_values = direction = self.outside + np.array([free, self._times(free)]) - self.z
        decrement = (goal - self.z[0]) @ in_values + (proximal.point @ dual.members - dual.totals) @ shifts
        return Step(direction, in_values + dual.members @ shifts, in_u @ in_values, decrement)

    def _times(self, coef: Floats) -> Floats:
        rows, coef = self.dual.terms(coef)
        return self.dual.gram.product(rows, coef)[self.dual.rows] if len(rows) else np.zeros(self.dual.size)


class BorderedFactor:
    """Solves (K + ridge)x + offsets = right, with each group's Σx given, on some variables.

    It keeps the sums through their Schur complement. See Nocedal and Wright, "Numerical Optimization", section 16.2.
    """

    def __init__(self, dual: StandardDual, ridge: Floats, variables: Indices) -> None:
        rows = dual.rows[variables]
        self.L = cholesky(dual.gram.block(rows, rows), ridge[variables])
        self.members = dual.members[variables]

    def solve(self, right: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """x and the offsets."""
        solved = lapack.dpotrs(self.L, np.column_stack([right, self.members]), lower=1)[0]
        x, per_offset = solved[:, 0], solved[:, 1:]
        offsets = np.linalg.solve(self.members.T @ per_offset, x @ self.members - sums)
        return x - per_offset @ offsets, offsets
