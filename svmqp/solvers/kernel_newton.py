"""The augmented Lagrangian method of `newton`, for a kernel. With w = Σvφ, a step solves one system on the variables
inside their box. The number of steps hardly grows with C, whereas SMO's does.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.cached import CachedGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate
from svmqp.qp.polish import SPARE_VARIABLES
from svmqp.qp.scales import typical
from svmqp.runtime import Budget
from svmqp.solvers.bordered import BorderedFactor
from svmqp.solvers.lagrangian import INNER_ACCURACY, MOST_ROUNDS, MOST_STEPS
from svmqp.solvers.line_search import FULL_STEP, line_search

# C rises by this factor a round until it is the problem's own, and after that the penalty σ does.
GROWTH = 4.0
# σ starts at this many times C, so that the variables inside their box are hardly more than the free ones.
STIFFNESS = 4.0


def descend(earlier: Iterate, dual: StandardDual, factor: float, budget: Budget) -> Floats | None:
    """β near the optimum of `dual`, if it gets there. `earlier` is near that of `dual.scaled(1 / factor)`."""
    dual = dual.on(CachedGram(dual.gram, budget.memory / 2))  # every step multiplies by nearly the same columns
    inner, beta, unit = _Inner(earlier, budget), earlier.beta, earlier.unit()
    costs = np.minimum(dual.upper - dual.lower, unit / dual.ridge) / factor
    sigma = STIFFNESS / unit * np.minimum(costs, np.abs(beta).max())
    for count in range(MOST_ROUNDS):
        rise = min(GROWTH, factor)
        factor, beta, sigma = factor / rise, rise * beta, sigma * (rise if rise > 1 or not count else GROWTH)
        if (response := inner.minimise(dual.scaled(1 / factor), beta, sigma)) is None:
            break
        violation, beta = float((np.abs(response - beta) / sigma).max()), response
        budget.report("Newton", violation / unit)
        in_doubt = np.count_nonzero(~dual.is_free(beta) & (np.abs(inner.residual - dual.ridge * beta) < violation))
        # A stiffer penalty would turn the rounding in f into error in β.
        is_stiffest = ROUNDING * typical(sigma * dual.gram.diagonal[dual.rows])[0] * dual.size > 1
        if budget.is_spent or (factor == 1 and (in_doubt <= SPARE_VARIABLES or is_stiffest)):
            return dual.balanced(np.clip(factor * beta, dual.lower, dual.upper))
    return None


class _Inner:
    """The inner problem. `v`, `values` = Kv and `held` are measured from the first β; `residual` is t − w·φ − b."""

    def __init__(self, iterate: Iterate, budget: Budget) -> None:
        dual, offsets = iterate.dual, iterate.offsets(np.zeros(iterate.dual.size))
        self.first, self.budget, self.capacity = iterate.beta, budget, iterate.largest_working_set(budget.memory / 2)
        self.residual = iterate.target - iterate.values[dual.rows] - offsets[dual.group_of]
        self.v, self.values, self.held, self.held_values = np.zeros((4, dual.size))

    def minimise(self, dual: StandardDual, beta: Floats, sigma: Floats) -> Floats | None:
        """The responses, or None if too many are inside their box to factor."""
        damping = 1 / (1 + sigma * dual.ridge)
        rate, previous, factor = sigma * damping, None, None
        for step in range(MOST_STEPS + 1):
            level = (beta + sigma * self.residual) * damping
            response = np.minimum(np.maximum(level, dual.lower), dual.upper)
            inside = level == response
            if (
                step == MOST_STEPS
                or self.budget.is_spent
                or (previous is not None and np.array_equal(previous, inside))
            ):
                break
            if np.count_nonzero(curved := _with_nearest(dual, inside, level - response)) > self.capacity:
                return None
            if factor is None or not factor.follow(curved):
                factor = BorderedFactor(dual, 1 / rate, curved)
            step_v, step_values, shifts = self._newton_step(dual, factor, response, curved, rate)
            change, quadratic = step_values + dual.members @ shifts, float(step_v @ step_values)
            linear = float((self.first + self.v) @ step_values + shifts @ dual.totals)
            slope, moved = linear - float(response @ change), response - beta
            if not slope < 0 or (step and -slope < INNER_ACCURACY * (moved @ (moved / sigma))):
                break
            length = line_search(level, rate, change, dual.lower, dual.upper, linear, quadratic, slope)
            self.v, self.values = self.v + length * step_v, self.values + length * step_values
            self.residual = self.residual - length * change
            self.budget.count(1)
            previous = inside if abs(length - 1) < FULL_STEP else None
        return response

    def _newton_step(
        self, dual: StandardDual, factor: BorderedFactor, response: Floats, inside: Mask, rate: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The steps in v, in Kv and in the offsets that would be optimal if no variable left or entered the box."""
        goal = response - self.first
        held = np.where(inside, 0, goal)
        self.held, self.held_values = held, self.held_values + _times(dual, held - self.held)
        sums = dual.totals - (self.first + held) @ dual.members
        free, shifts = factor.solve(goal / rate + self.values - self.held_values, sums)
        return held + free - self.v, self.held_values + _times(dual, free) - self.values, shifts


def _times(dual: StandardDual, coef: Floats) -> Floats:
    rows, coef = dual.terms(coef)
    return dual.gram.product(rows, coef)[dual.rows] if len(rows) else np.zeros(dual.size)


def _with_nearest(dual: StandardDual, inside: Mask, excess: Floats) -> Mask:
    """An offset needs some curvature, so a group with no variable inside takes the nearest."""
    inside = inside.copy()
    for group in dual.groups:
        inside[group.start + np.abs(excess[group]).argmin()] = True
    return inside
