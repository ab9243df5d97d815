"""The engine for kernels: SMO, and the second-order methods that take over where SMO would crawl.

SMO's steps grow with C and with the condition of the free block. Newton's grow with the cube of that block's size.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.low_rank import low_rank
from svmqp.gram.rows import sample
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.scales import typical
from svmqp.runtime import Budget
from svmqp.solvers import kernel_newton, newton, smo

# Up to this C·Kᵢᵢ SMO is quick. A far larger C is first solved at this one, which shows what the real one will cost.
EASY_STIFFNESS, PROBE_FROM, ROUGH_PROBE = 256, 8, 0.03
# Fitted on real and generated data. SMO takes this many pair steps for each unit of Σ|β|·Kᵢᵢ over the free variables.
STEPS_A_UNIT = 0.35
# Newton's whole run costs as many pair steps as these, times 1, n·m, m² and m³, for m free variables of n.
NEWTON_COSTS = 1e5, 0.1, 0.5, 2e-4
# After this many steps for each variable, SMO is in trouble, and K is tried for low rank on a sample of this size.
STEPS_A_VARIABLE, SAMPLE_ROWS, LOW_RANK = 12, 1000, 600


def run(start: Iterate, factor: float | None, finest: float, budget: Budget) -> tuple[Iterate, int]:
    """An iterate near the optimum, and the number of steps.

    `start` is an earlier optimum times `factor`, by which C has risen; without a factor it is any feasible point.
    """
    is_convex = start.dual.gram.definiteness.negative_eigenvalue is None
    if start.dual.size <= smo.ONE_BLOCK or len(start.weights) or not is_convex or budget.expired:
        return start, smo.run_smo(start, finest, budget, budget.iterations)
    engine = _Engine(start.dual, finest, budget)
    return engine.from_cold(start) if factor is None else engine.from_warm(start, factor), engine.steps


class _Engine:
    def __init__(self, dual: StandardDual, finest: float, budget: Budget) -> None:
        self.dual, self.finest, self.budget, self.steps = dual, finest, budget, 0
        self.patience = STEPS_A_VARIABLE * dual.size

    def from_cold(self, start: Iterate) -> Iterate:
        dual = self.dual
        if (rise := _stiffness(dual) / EASY_STIFFNESS) <= PROBE_FROM:
            return self._by_smo(start)
        easy = iterate_at(scaled := dual.scaled(1 / rise), scaled.balanced(np.zeros(dual.size)), self.budget)
        self._smo_settles(easy, ROUGH_PROBE, 4 * self.patience)
        found = self._by_newton(easy, rise) if _smo_cost(easy) * rise > _newton_cost(easy) else None
        return found or self._by_smo(_times(easy, dual, rise if any(dual.totals) else 1.0))

    def from_warm(self, start: Iterate, factor: float) -> Iterate:
        if factor <= 1 or _smo_cost(start) <= _newton_cost(start):
            return self._by_smo(start)
        return self._by_newton(_times(start, self.dual.scaled(1 / factor), 1 / factor), factor) or self._by_smo(start)

    def _by_smo(self, iterate: Iterate) -> Iterate:
        """SMO, for no longer than a second-order method would take."""
        if self._smo_settles(iterate, self.finest, self.patience):
            return iterate
        if found := self._by_low_rank():
            return found
        if not self._smo_settles(iterate, self.finest, _newton_cost(iterate)):
            if found := self._by_newton(iterate, 1.0):
                return found
            self._smo_settles(iterate, self.finest, np.inf)
        return iterate

    def _smo_settles(self, iterate: Iterate, tolerance: float, most: float) -> bool:
        """Whether SMO ended within `most` steps, or the budget did."""
        count = smo.run_smo(iterate, tolerance, self.budget, min(np.ceil(most), self.budget.iterations - self.steps))
        self.steps += count
        return count < most

    def _by_newton(self, earlier: Iterate, factor: float) -> Iterate | None:
        limit = self.budget.iterations - self.steps
        beta, count = kernel_newton.descend(earlier, self.dual, factor, self.budget, limit)
        self.steps += count
        return None if beta is None else iterate_at(self.dual, beta, self.budget)

    def _by_low_rank(self) -> Iterate | None:
        dual = self.dual
        if self.budget.iterations < np.inf or (features := _low_rank_features(dual, self.budget)) is None:
            return None
        start = iterate_at(dual.on(features), dual.balanced(np.zeros(dual.size)))
        nearest, count = newton.run_newton(start, None, self.finest, self.budget)
        self.steps += count
        return iterate_at(dual, nearest.beta, self.budget)


def _times(iterate: Iterate, dual: StandardDual, factor: float) -> Iterate:
    """The iterate times a factor, as one of another dual. What was on a bound stays on it, if that scales too."""
    beta = factor * iterate.beta
    for bound in (dual.lower, dual.upper):
        beta = np.where(np.abs(beta - bound) <= 4 * np.spacing(np.abs(bound)), bound, beta)
    return iterate.moved_to(dual, beta, times=factor)


def _curvature(dual: StandardDual) -> float:
    return float(typical(dual.gram.diagonal[sample(dual.rows)])[0])


def _stiffness(dual: StandardDual) -> float:
    """C·Kᵢᵢ in margins, for a model that has a C and a margin."""
    if not dual.unit or dual.may_be_unbounded:
        return 0.0
    costs = np.minimum(sample(dual.upper - dual.lower) / dual.unit, 1 / sample(dual.ridge))
    return float(typical(costs)[0]) * _curvature(dual)


def _smo_cost(iterate: Iterate) -> float:
    free = np.abs(iterate.beta[iterate.dual.is_free(iterate.beta)])
    return STEPS_A_UNIT * float(free.sum()) * _curvature(iterate.dual) / iterate.coarse_unit()


def _newton_cost(iterate: Iterate) -> float:
    free = int(np.count_nonzero(iterate.dual.is_free(iterate.beta)))
    return float(np.dot(NEWTON_COSTS, (1, free * iterate.dual.size, free**2, float(free) ** 3)))


def _low_rank_features(dual: StandardDual, budget: Budget) -> FeatureGram | None:
    """Features that give K to rounding, if few will do, as for a smooth kernel in two or three dimensions."""
    gram, most = dual.gram, int(min(LOW_RANK, budget.memory / (32 * dual.gram.size)))
    for rows, rank in (
        (np.arange(0, gram.size, 1 + gram.size // SAMPLE_ROWS), most * 2 // 3),
        (np.arange(gram.size), most),
    ):
        factor = low_rank(gram, rows, 0.0, rank, budget)
        if factor.L.shape[1] in (0, rank) or budget.expired:
            return None
    return FeatureGram(np.ascontiguousarray(factor.L))
