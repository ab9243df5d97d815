"""The engine for kernels: SMO, and the second-order methods that take over where SMO would crawl.

SMO's steps grow with C and with the condition of the free block. Newton's grow with the cube of that block's size.
"""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cache

import numpy as np

from svmqp.gram.cholesky import fill_factor
from svmqp.gram.held import FeatureGram
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.polish import SPARE_VARIABLES, excess_violation
from svmqp.runtime import Budget
from svmqp.solvers import kernel_newton, newton, smo
from svmqp.solvers.newton import cold_start, stiffness, typical_diagonal

# Up to this C·Kᵢᵢ SMO is quick. A C over `PROBE_FROM` times as large is first solved at this one, which shows its cost.
EASY_STIFFNESS = 256
PROBE_FROM = 8
# A fit that only shows the way to another needs this relative violation.
PROBE_TOLERANCE = 0.03
# Fitted on real and generated data. SMO takes this many pair steps for each unit of Σ|β|·Kᵢᵢ over the free variables.
STEPS_A_UNIT = 0.15
# Newton's whole run costs as many pair steps as these, times 1, n·m and m³, for m free variables of n.
NEWTON_COSTS = 3e4, 0.03, 2e-4
# After this many steps for each variable, SMO is in trouble.
STEPS_A_VARIABLE = 12
# On explicit features SMO runs only when it is asked for by name, so it is given this many.
EXPLICIT_STEPS = 200
# Otherwise K is then tried for a rank below this, at first on a sample of so many rows.
LOW_RANK = 600
RANK_SAMPLE = 1000
# From this many rows on, SMO starts from a fit to one row in so many.
SAMPLE_FROM = 8000
ONE_IN = 6
# Fitted on real data: least squares is solved by a factorisation up to this size, times this power of Kᵢᵢ / ridge.
EVEN_SIZE = 3000
EVEN_POWER = 0.3
# That is begun only if it would end in time at this many multiplications a second.
SLOW_MACHINE = 1e10
# Each further solve with the factor mends the rounding of the one before.
MOST_SOLVES = 4


def run(dual: StandardDual, warm: tuple[Iterate, float] | None, budget: Budget) -> Iterate:
    """An iterate near the optimum. `warm` is a start, with the factor by which it was scaled from an optimum."""
    is_convex = dual.gram.definiteness.negative_eigenvalue is None  # as second-order methods need
    is_explicit = dual.gram.feature_count < np.inf
    is_system = is_convex and not is_explicit and not dual.has_bounds and _suits_one_factor(dual, budget)
    is_plain = not is_convex or dual.size <= smo.ONE_BLOCK or budget.is_spent
    if not (is_system or is_plain or is_explicit):
        return _from_warm(*warm, budget) if warm else _from_cold(dual, budget)
    iterate = warm[0] if warm else cold_start(dual, budget)
    if is_system:
        _solve_linear_system(iterate, budget)
    elif is_plain:
        smo.descend(iterate, budget)
    elif smo.descend(iterate, budget, gives_up=lambda free: budget.steps > EXPLICIT_STEPS * dual.size):
        return newton.run(cold_start(dual, budget), budget)
    return iterate


def _from_cold(dual: StandardDual, budget: Budget) -> Iterate:
    if (rise := stiffness(dual) / EASY_STIFFNESS) <= PROBE_FROM:
        return _by_smo(_start_from_sample(dual, budget) or cold_start(dual, budget), budget)
    easy = cold_start(dual.scaled(1 / rise), budget)
    smo.descend(easy, budget, PROBE_TOLERANCE, lambda free: budget.steps > 4 * STEPS_A_VARIABLE * dual.size)
    if _newton_is_faster(easy, rise) and (found := kernel_newton.descend(easy, dual, rise, budget)):
        return found
    return _by_smo(_times(easy, dual, rise if any(dual.totals) or dual.nearest_zero.any() else 1.0), budget)


def _from_warm(start: Iterate, factor: float, budget: Budget) -> Iterate:
    if factor > 1 and _newton_is_faster(start, 1.0):
        earlier = _times(start, start.dual.scaled(1 / factor), 1 / factor)
        if found := kernel_newton.descend(earlier, start.dual, factor, budget):
            return found
    return _by_smo(start, budget)


def _by_smo(iterate: Iterate, budget: Budget) -> Iterate:
    """SMO, for no longer than a second-order method would take."""
    dual = iterate.dual
    first_step = budget.steps
    features = cache(lambda: _low_rank_features(dual, budget))

    def is_crawling(free: int) -> bool:
        steps = budget.steps - first_step
        return steps > STEPS_A_VARIABLE * dual.size and (features() is not None or steps > _newton_cost(dual, free))

    if not smo.descend(iterate, budget, gives_up=is_crawling):
        return iterate
    if gram := features():
        return iterate_at(dual, newton.run(cold_start(dual.on(gram), budget), budget).beta, budget)
    if found := kernel_newton.descend(iterate, dual, 1.0, budget):
        return found
    smo.descend(iterate, budget)
    return iterate


def _start_from_sample(dual: StandardDual, budget: Budget) -> Iterate | None:
    """A start with every variable on the bound that a fit to a sample of the rows suggests.

    Where the classes overlap, most multipliers are on a bound, and the sample's f tells which. Kβ must be computed in
    float64 for the certificate in any case, and SMO is left with the rows near the margin.
    """
    # A few variables may lack a bound to go to, as for a constraint or a penalised b. They take the sample's values.
    is_open = dual.is_hard | (dual.ridge > 0)
    if dual.gram.size < SAMPLE_FROM or np.count_nonzero(is_open) > SPARE_VARIABLES:
        return None
    began = time.perf_counter()
    is_drawn = np.random.default_rng(0).random(dual.gram.size) < 1 / ONE_IN
    is_drawn[dual.rows[is_open]] = True
    rows = np.flatnonzero(is_drawn)
    # Each drawn row stands for those that were not, so that the sample has about the same w.
    small = dual.select(np.flatnonzero(is_drawn[dual.rows])).scaled(ONE_IN)
    small = replace(small, gram=dual.gram.take(rows), rows=rows.searchsorted(small.rows), totals=dual.totals)
    most = STEPS_A_VARIABLE * small.size
    if not np.diff(small.edges).all() or budget.iterations < 2 * most:
        return None
    fit = cold_start(small, budget)
    gave_up = smo.descend(fit, budget, PROBE_TOLERANCE, lambda free: budget.steps > most)
    used, coef = small.terms(fit.beta)
    is_mostly_free = 2 * np.count_nonzero(small.is_free(fit.beta)) >= len(used)  # f says little about a free β
    if gave_up or is_mostly_free or budget.is_spent or budget.remaining < 4 * (time.perf_counter() - began):
        return None
    offsets = fit.reference + fit.offsets(np.zeros(small.size))
    residual = dual.target - dual.offset_at(offsets) - dual.gram.approximate().product(rows[used], coef)[dual.rows]
    beta = np.where(residual > 0, dual.upper, dual.lower)
    beta[is_open] = fit.beta[is_open[is_drawn[dual.rows]]]
    return iterate_at(dual, dual.balanced(beta, residual), budget)


def _suits_one_factor(dual: StandardDual, budget: Budget) -> bool:
    is_affordable = 10 * dual.size**2 < budget.memory and dual.size**3 / 6 < SLOW_MACHINE * budget.remaining
    return bool(is_affordable and dual.size <= EVEN_SIZE * stiffness(dual) ** EVEN_POWER)


def _solve_linear_system(iterate: Iterate, budget: Budget) -> None:
    """A dual without bounds, as of least squares, is (K + ridge)β + offsets = t, with the sums."""
    dual = iterate.dual
    budget.report("one linear system")
    everyone = np.arange(dual.size)
    factor = cache(lambda: kernel_newton.BorderedFactor(dual, dual.ridge, everyone))
    for _ in range(MOST_SOLVES):
        if budget.is_spent or excess_violation(iterate, 0.0) <= 0:
            return
        step = factor().solve(iterate.gradient(), dual.totals - iterate.beta @ dual.members)[0]
        iterate.move(everyone, iterate.beta + step)
        iterate.recentre()
        budget.count(1)


def _low_rank_features(dual: StandardDual, budget: Budget) -> FeatureGram | None:
    """Features that give K to rounding, if few will do, as for a smooth kernel in two or three dimensions."""
    rows = np.arange(dual.gram.size)
    most = int(min(LOW_RANK, budget.memory / (32 * len(rows))))
    for some, rank in (rows[:: 1 + len(rows) // RANK_SAMPLE], most * 2 // 3), (rows, most):
        L = np.empty((len(some), rank))
        if (found := fill_factor(dual.gram, some, L, budget)) in (0, rank) or budget.expired:
            return None
    return FeatureGram(np.ascontiguousarray(L[:, :found]))


def _times(iterate: Iterate, dual: StandardDual, factor: float) -> Iterate:
    """The iterate times a factor, as one of another dual. What was on a bound stays on it, if that scales too."""
    return iterate.moved_to(dual, dual.snapped(factor * iterate.beta), times=factor)


def _newton_is_faster(iterate: Iterate, rise: float) -> bool:
    """At `rise` times the C of this optimum."""
    dual = iterate.dual
    free = np.abs(iterate.beta[dual.is_free(iterate.beta)])
    smo_steps = STEPS_A_UNIT * rise * float(free.sum()) * typical_diagonal(dual) / iterate.coarse_unit()
    return smo_steps > _newton_cost(dual, len(free))


def _newton_cost(dual: StandardDual, free: int) -> float:
    return float(np.dot(NEWTON_COSTS, (1, free * dual.size, float(free) ** 3)))
