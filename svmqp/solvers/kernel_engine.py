"""The engine for kernels: SMO, and the second-order methods that take over where SMO would crawl.

SMO's steps grow with C and with the condition of the free block. Newton's grow with the cube of that block's size.
"""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.low_rank import fill_factor
from svmqp.gram.rows import sample
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.polish import NEGLIGIBLE
from svmqp.qp.scales import typical
from svmqp.runtime import Budget
from svmqp.solvers import kernel_newton, linear_system, newton, sampling, smo, subspace
from svmqp.solvers.newton import cold_start

# Up to this C·Kᵢᵢ SMO is quick. A far larger C is first solved at this one, which shows what the real one will cost.
EASY_STIFFNESS, PROBE_FROM = 256, 8
# Fitted on real and generated data. SMO takes this many pair steps for each unit of Σ|β|·Kᵢᵢ over the free variables.
STEPS_A_UNIT = 0.15
# Newton's whole run costs as many pair steps as these, times 1, n·m and m³, for m free variables of n.
NEWTON_COSTS = 3e4, 0.03, 2e-4
# After this many steps for each variable, SMO is in trouble, and K is tried for low rank on a sample of this size.
STEPS_A_VARIABLE, SAMPLE_ROWS, LOW_RANK = 12, 1000, 600


def run(dual: StandardDual, warm: tuple[Iterate, float] | None, budget: Budget, finest: float = NEGLIGIBLE) -> Iterate:
    """An iterate near the optimum. `warm` is what `starting.warm_start` gives."""

    def first_iterate() -> Iterate:
        return warm[0] if warm else cold_start(dual, budget)

    is_convex = dual.gram.definiteness.negative_eigenvalue is None
    engine, is_plain = _Engine(dual, finest, budget), dual.gram.feature_count < np.inf or not is_convex
    if not is_plain and not dual.has_bounds and linear_system.suits(dual, _stiffness(dual), budget):
        return engine.by_one_system(first_iterate())
    if dual.size <= smo.ONE_BLOCK or is_plain or budget.is_spent:
        smo.run_smo(start := first_iterate(), finest, budget)
        return start
    return engine.from_warm(*warm) if warm else engine.from_cold()


class _Engine:
    def __init__(self, dual: StandardDual, finest: float, budget: Budget) -> None:
        self.dual, self.finest, self.budget, self.patience = dual, finest, budget, STEPS_A_VARIABLE * dual.size

    def from_cold(self) -> Iterate:
        dual, budget = self.dual, self.budget
        if (rise := _stiffness(dual) / EASY_STIFFNESS) <= PROBE_FROM:
            guess = sampling.guess(dual, budget)
            return self.by_smo(cold_start(dual, budget) if guess is None else iterate_at(dual, guess, budget))
        easy = cold_start(dual.scaled(1 / rise), budget)
        smo.run_smo(easy, sampling.ROUGH, budget, lambda free: budget.steps > 4 * self.patience)
        found = self._by_newton(easy, rise) if _newton_is_faster(easy, rise) else None
        return found or self.by_smo(_times(easy, dual, rise if any(dual.totals) else 1.0))

    def from_warm(self, start: Iterate, factor: float) -> Iterate:
        if factor <= 1 or not _newton_is_faster(start, 1.0):
            return self.by_smo(start)
        return self._by_newton(_times(start, self.dual.scaled(1 / factor), 1 / factor), factor) or self.by_smo(start)

    def by_smo(self, iterate: Iterate) -> Iterate:
        """SMO, for no longer than a second-order method would take."""
        dual, finest, budget = self.dual, self.finest, self.budget
        if subspace.applies_to(dual):
            subspace.descend(iterate, 2 * finest, budget)  # polish allows `finest` on either side
            if iterate.violation() <= smo.attainable(iterate, 2 * finest):
                return iterate
        if not smo.run_smo(iterate, finest, budget, partial(self._is_crawling, budget.steps)):
            return iterate
        if (features := self._features) is not None:
            nearest = newton.run(cold_start(dual.on(features), budget), None, budget)
            return iterate_at(dual, nearest.beta, budget)
        if (found := self._by_newton(iterate, 1.0)) is None:
            smo.run_smo(iterate, finest, budget)
        return found or iterate

    def by_one_system(self, iterate: Iterate) -> Iterate:
        """A factorisation, unless K is of so low a rank that the first subspace steps are enough."""
        if subspace.applies_to(self.dual):
            subspace.descend(iterate, 2 * self.finest, self.budget, most_effort=1)
        linear_system.solve(iterate, 2 * self.finest, self.budget)
        return iterate

    def _is_crawling(self, first_step: int, free: int) -> bool:
        steps = self.budget.steps - first_step
        return steps > self.patience and (self._features is not None or steps > _newton_cost(self.dual, free))

    @cached_property
    def _features(self) -> FeatureGram | None:
        return _low_rank_features(self.dual, self.budget)

    def _by_newton(self, earlier: Iterate, factor: float) -> Iterate | None:
        beta = kernel_newton.descend(earlier, self.dual, factor, self.budget)
        return None if beta is None else iterate_at(self.dual, beta, self.budget)


def _times(iterate: Iterate, dual: StandardDual, factor: float) -> Iterate:
    """The iterate times a factor, as one of another dual. What was on a bound stays on it, if that scales too."""
    return iterate.moved_to(dual, dual.snapped(factor * iterate.beta), times=factor)


def _curvature(dual: StandardDual) -> float:
    return float(typical(dual.gram.diagonal[sample(dual.rows)])[0])


def _stiffness(dual: StandardDual) -> float:
    """C·Kᵢᵢ in margins, for a model that has a C and a margin."""
    if not dual.unit or dual.may_be_unbounded:
        return 0.0
    costs = np.minimum(sample(dual.upper - dual.lower) / dual.unit, 1 / sample(dual.ridge))
    return float(typical(costs)[0]) * _curvature(dual)


def _newton_is_faster(iterate: Iterate, rise: float) -> bool:
    """At `rise` times the C of this optimum."""
    dual = iterate.dual
    free = np.abs(iterate.beta[dual.is_free(iterate.beta)])
    smo_steps = STEPS_A_UNIT * rise * float(free.sum()) * _curvature(dual) / iterate.coarse_unit()
    return smo_steps > _newton_cost(dual, len(free))


def _newton_cost(dual: StandardDual, free: int) -> float:
    return float(np.dot(NEWTON_COSTS, (1, free * dual.size, float(free) ** 3)))


def _low_rank_features(dual: StandardDual, budget: Budget) -> FeatureGram | None:
    """Features that give K to rounding, if few will do, as for a smooth kernel in two or three dimensions."""
    gram, most = dual.gram, int(min(LOW_RANK, budget.memory / (32 * dual.gram.size)))
    for rows, rank in (
        (np.arange(0, gram.size, 1 + gram.size // SAMPLE_ROWS), most * 2 // 3),
        (np.arange(gram.size), most),
    ):
        L = np.empty((len(rows), rank))
        if (found := fill_factor(gram, rows, L, budget)) in (0, rank) or budget.expired:
            return None
    return FeatureGram(np.ascontiguousarray(L[:, :found]))
