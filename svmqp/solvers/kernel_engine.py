"""The engine for kernels: SMO, and the second-order methods that take over where SMO would crawl.

SMO's steps grow with C and with the condition of the free block. Newton's grow with the cube of that block's size.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.low_rank import fill_factor
from svmqp.gram.rows import sample
from svmqp.inputs import Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.scales import TINY, typical
from svmqp.runtime import Budget
from svmqp.solvers import kernel_newton, newton, sampling, smo, sparse_steps, subspace
from svmqp.solvers.starting import cold_start

# Up to this C·Kᵢᵢ SMO is quick. A far larger C is first solved at this one, which shows what the real one will cost.
EASY_STIFFNESS, PROBE_FROM, ROUGH_PROBE = 256, 8, 0.03
# Fitted on real and generated data. SMO takes this many pair steps for each unit of Σ|β|·Kᵢᵢ over the free variables.
STEPS_A_UNIT = 0.35
# Newton's whole run costs as many pair steps as these, times 1, n·m, m² and m³, for m free variables of n.
NEWTON_COSTS = 1e5, 0.1, 0.5, 2e-4
# After this many steps for each variable, SMO is in trouble, and K is tried for low rank on a sample of this size.
STEPS_A_VARIABLE, SAMPLE_ROWS, LOW_RANK = 12, 1000, 600


def run(dual: StandardDual, warm: tuple[Iterate, float] | None, finest: float, budget: Budget) -> tuple[Iterate, int]:
    """An iterate near the optimum, and the number of steps. `warm` is what `starting.warm_start` gives."""
    is_convex = dual.gram.definiteness.negative_eigenvalue is None
    if dual.size <= smo.ONE_BLOCK or dual.gram.feature_count < np.inf or not is_convex or budget.expired:
        start = warm[0] if warm else cold_start(dual, budget)
        return start, smo.run_smo(start, finest, budget, budget.iterations)
    engine = _Engine(dual, finest, budget)
    # With a hard margin the steps could follow a ray for ever, which only the dense route watches for.
    is_bounded = budget.iterations == np.inf and not dual.may_be_unbounded
    if is_bounded and (K := dual.gram.neighbours(dual.rows)) is not None:
        return engine.by_sparse_steps(_eased(*warm) if warm else cold_start(dual, budget), K), engine.steps
    return engine.from_warm(*warm) if warm else engine.from_cold(), engine.steps


class _Engine:
    def __init__(self, dual: StandardDual, finest: float, budget: Budget) -> None:
        self.dual, self.finest, self.budget, self.steps = dual, finest, budget, 0
        self.patience, self.has_crawled = STEPS_A_VARIABLE * dual.size, False

    def from_cold(self) -> Iterate:
        dual = self.dual
        if (rise := _stiffness(dual) / EASY_STIFFNESS) <= PROBE_FROM:
            if guess := sampling.guess(dual, self.budget):
                return self._by_smo(iterate_at(dual, guess[0], self.budget), near=guess[1])
            return self._by_smo(cold_start(dual, self.budget))
        easy = cold_start(dual.scaled(1 / rise), self.budget)
        self._run_smo(easy, ROUGH_PROBE, 4 * self.patience)
        found = self._by_newton(easy, rise) if _newton_is_faster(easy, rise) else None
        return found or self._by_smo(_times(easy, dual, rise if any(dual.totals) else 1.0))

    def from_warm(self, start: Iterate, factor: float) -> Iterate:
        if factor <= 1 or not _newton_is_faster(start, 1.0):
            return self._by_smo(_eased(start, factor))
        return self._by_newton(_times(start, self.dual.scaled(1 / factor), 1 / factor), factor) or self._by_smo(start)

    def by_sparse_steps(self, iterate: Iterate, K: Any) -> Iterate:
        self.steps, violation = sparse_steps.descend(iterate, K, self.budget)
        return iterate if violation <= self.finest * iterate.unit() else self._by_smo(iterate)

    def _by_smo(self, iterate: Iterate, near: Mask | None = None) -> Iterate:
        """SMO, for no longer than a second-order method would take."""
        if subspace.applies_to(self.dual):
            self.steps += subspace.descend(iterate, 2 * self.finest, self.budget, self.budget.iterations - self.steps)
            if iterate.violation() <= 2 * self.finest:
                return iterate
        self._run_smo(iterate, self.finest, np.inf, gives_up=self._is_crawling, near=near)
        if not self.has_crawled:
            return iterate
        if (found := self._by_low_rank() or self._by_newton(iterate, 1.0)) is None:
            self._run_smo(iterate, self.finest, np.inf)
        return found or iterate

    def _run_smo(self, iterate: Iterate, tolerance: float, most: float, **options: Any) -> None:
        limit = min(most, self.budget.iterations - self.steps)
        self.steps += smo.run_smo(iterate, tolerance, self.budget, limit, **options)

    def _is_crawling(self, steps: int, free_count: Callable[[], int]) -> bool:
        if steps > self.patience:
            self.has_crawled = self._features is not None or steps > _newton_cost(self.dual, free_count())
        return self.has_crawled

    @cached_property
    def _features(self) -> FeatureGram | None:
        return _low_rank_features(self.dual, self.budget) if self.budget.iterations == np.inf else None

    def _by_newton(self, earlier: Iterate, factor: float) -> Iterate | None:
        limit = self.budget.iterations - self.steps
        beta, count = kernel_newton.descend(earlier, self.dual, factor, self.budget, limit)
        self.steps += count
        return None if beta is None else iterate_at(self.dual, beta, self.budget)

    def _by_low_rank(self) -> Iterate | None:
        dual = self.dual
        if (features := self._features) is None:
            return None
        start = cold_start(dual.on(features), self.budget)
        nearest, count = newton.run_newton(start, None, self.finest, self.budget)
        self.steps += count
        return iterate_at(dual, nearest.beta, self.budget)


def _times(iterate: Iterate, dual: StandardDual, factor: float) -> Iterate:
    """The iterate times a factor, as one of another dual. What was on a bound stays on it, if that scales too."""
    beta = factor * iterate.beta
    for bound in (dual.lower, dual.upper):
        beta = np.where(np.abs(beta - bound) <= 4 * np.spacing(np.abs(bound)), bound, beta)
    return iterate.moved_to(dual, beta, times=factor)


def _eased(start: Iterate, factor: float) -> Iterate:
    """The best point between `start`, where all β rose with C, and that where only the bounded ones did.

    Where most support vectors are free, as under a narrow kernel, those hardly change with C.
    """
    dual, is_free = start.dual, start.dual.is_free(start.beta)
    bounded = np.flatnonzero(~is_free & (start.beta != 0))
    if factor <= 1 or np.count_nonzero(is_free) < len(bounded):
        return start
    other = _times(start, dual, 1 / factor)
    other.move(bounded, start.beta[bounded])
    other.balance()
    step, slope = other.beta - start.beta, start.gradient()
    length = min(float(step @ slope) / (float(step @ (slope - other.gradient())) + TINY), 1.0)
    return start.towards(other, length) if length > 0 else start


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
    return float(np.dot(NEWTON_COSTS, (1, free * dual.size, free**2, float(free) ** 3)))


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
