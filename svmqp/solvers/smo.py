"""SMO by working sets: solve a small block, update the gradient by what changed, and shrink."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from svmqp.gram.operator import ROUNDING, Gram
from svmqp.gram.rows import sample
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate
from svmqp.qp.iterate.kernel import is_past_float64
from svmqp.qp.polish import SPARE_VARIABLES
from svmqp.runtime import Budget
from svmqp.solvers.pairs import STEPS_A_VARIABLE, pair_steps, solve_block
from svmqp.solvers.survey import survey

# Says whether SMO should stop, given the number of free variables.
GivesUp = Callable[[int], bool]
Ends = list[tuple[float, float]]
# A working set has this many of the worst violators, and up to as many free variables of the last one.
NEWCOMERS = 512
# A problem this small is one block, solved in float64 to the end.
ONE_BLOCK = 700
# A block is solved until its violation falls to this share; the rest of the data has changed by then.
BLOCK_SHARE = 0.1
# The violation, relative to the targets, at which the active set is nearly right and polish is faster...
ROUGH = 3e-3
# ...unless many variables are still in doubt. SMO then goes on, as far as float32 can see.
FINEST_ROUGH = 1e-6
# Steps in float32 are trusted to cut the violation by this much.
REFINEMENT = 1e-4
# A variable is set aside when it is held on its bound by this share of the current violation.
SHRINK_BAND = 0.15
# Each variable may be in this many working sets while the violation does not halve. Then polish takes over.
PATIENCE = 30
# A kernel value takes this many times as long in float64 as in float32.
FLOAT64_COST = 2.5


def sweep(dual: StandardDual, K: Floats, beta: Floats, gradient: Floats, tolerance: float) -> None:
    """Pair steps for polish, between its Newton steps. They may cost about as much as one factorisation."""
    pair_steps(dual, K, beta, gradient, tolerance, 0.0, _sweep_limit(dual))


def _sweep_limit(dual: StandardDual) -> int:
    return 2000 + dual.size * (4 + dual.size // 500)


def run_smo(iterate: Iterate, finest: float, budget: Budget, gives_up: GivesUp = lambda free: False) -> bool:
    """Move the iterate close enough to the optimum for polish. Says whether it gave up before.

    If the free variables are too many for polish to factor, SMO goes on to the relative violation `finest`.
    """
    dual, gram, tolerance, least = iterate.dual, None, max(ROUGH, finest), np.inf
    while not budget.is_spent:
        if dual.size <= ONE_BLOCK:
            _solve_as_one_block(iterate, budget)
            break
        search = _Search(iterate, gram := gram or dual.gram.rough(), tolerance, budget)
        converged = search.run(gives_up)
        iterate.move(np.arange(dual.size), search.beta)
        iterate.recentre()
        if search.gave_up or is_past_float64(dual, iterate.beta, iterate.coarse_unit()):
            return search.gave_up
        is_as_found = converged and iterate.violation() < 10 * search.tolerance
        fits_polish = search.free_count() < 0.8 * iterate.largest_working_set(budget.memory)
        if (violation := iterate.violation()) <= attainable(iterate, finest):
            break
        if fits_polish and (is_as_found or not converged):
            break
        if not violation < least / 2:
            if gram is dual.gram:
                break
            gram = dual.gram  # float32 has shown all that it can
        least = min(least, violation)
        tolerance = max(violation * REFINEMENT, finest / 2) if is_as_found else search.tolerance
    return False


def attainable(iterate: Iterate, violation: float) -> float:
    """This relative violation, plus the rounding in a typical residual."""
    return violation + float(np.median(sample(iterate.noise()))) / iterate.unit()


def _solve_as_one_block(iterate: Iterate, budget: Budget) -> None:
    dual, beta, most = iterate.dual, iterate.beta.copy(), budget.allows(STEPS_A_VARIABLE * iterate.dual.size)
    rounding = float(ROUNDING * (iterate.unit() + np.abs(iterate.values).mean()))
    budget.count(solve_block(dual, dual.gram.block(dual.rows, dual.rows), beta, iterate.gradient(), rounding, most))
    iterate.move(np.arange(dual.size), beta)


def near_margin(dual: StandardDual, beta: Floats, gradient: Floats, band: float, ends: Ends | None = None) -> Mask:
    """The variables that are not held on a bound by more than `band`. `ends` are the offset intervals, if known."""
    near = dual.is_free(beta)
    for g, end in zip(dual.groups, ends or dual.offset_intervals(beta, gradient), strict=True):
        near[g] |= (beta[g] < dual.upper[g]) & (gradient[g] > min(end) - band)
        near[g] |= (beta[g] > dual.lower[g]) & (gradient[g] < max(end) + band)
    return near


class _Search:
    """One descent from an iterate. `dual`, `part` and `gradient` cover the variables still active."""

    def __init__(self, iterate: Iterate, gram: Gram, tolerance: float, budget: Budget) -> None:
        self.whole = self.dual = iterate.dual
        self.gram, self.tolerance, self.budget, self.unit = gram, tolerance, budget, iterate.unit()
        self.beta, self.part, self.active = iterate.beta.copy(), iterate.beta.copy(), np.arange(self.dual.size)
        self.gradient = iterate.gradient()
        self.working: Indices = np.zeros(0, np.intp)
        self.gave_up, self.norm_set_aside, self.seconds_an_entry = False, 0.0, np.inf

    def run(self, gives_up: GivesUp) -> bool:
        """Says whether the active variables reached the tolerance."""
        peak, waited, rounds = np.inf, 0, 0
        while not self.budget.is_spent and not self.gave_up:
            dual, rounds = self.dual, rounds + 1
            surveys = [survey(self.part[g], self.gradient[g], dual.lower[g], dual.upper[g]) for g in dual.groups]
            ends = dual.ends((best[0], -best[1]) for best, _ in surveys)
            if not self.whole.unit:
                self.unit = abs(self.norm_set_aside - self.part @ self.gradient) / np.abs(self.beta).sum()
            violation = max(top - bottom for top, bottom in ends)
            self.budget.report("SMO", violation / self.unit)
            if not violation > self.tolerance * self.unit:
                in_doubt = np.count_nonzero(near_margin(dual, self.part, self.gradient, violation, ends))
                if self.tolerance <= FINEST_ROUGH or in_doubt <= 2 * SPARE_VARIABLES + 9 * self.free_count() // 8:
                    return True
                self.tolerance /= 4
            peak, waited = (violation, 0) if violation < peak / 2 else (max(peak, violation), waited + 1)
            if waited > PATIENCE * (1 + dual.size / (2 * NEWCOMERS)):
                return False
            if rounds % PATIENCE == 0 and is_past_float64(self.whole, self.beta, self.whole.unit or self.unit):
                return False
            if rounds % 3 == 0 and self._shrink(SHRINK_BAND * violation, ends):
                continue
            self._choose(surveys)
            if not self._solve_block():
                return False
            self.gave_up = gives_up(self.free_count())
        return False

    def free_count(self) -> int:
        return int(np.count_nonzero(self.dual.is_free(self.part)))

    def _shrink(self, band: float, ends: Ends) -> bool:
        near = near_margin(self.dual, self.part, self.gradient, band, ends)
        if not 0 < len(kept := np.flatnonzero(near)) <= 0.85 * self.dual.size:
            return False
        self.norm_set_aside -= float(self.part[~near] @ self.gradient[~near])
        self.working = kept.searchsorted(self.working[near[self.working]])
        self.dual, self.active = self.dual.select(kept), self.active[kept]
        self.part, self.gradient = self.part[kept], self.gradient[kept]
        return True

    def _choose(self, surveys: list[tuple[Floats, Indices]]) -> None:
        """The last set's free variables, which keeps steps from zigzagging, and the worst violators each way."""
        dual, previous = self.dual, self.working
        if dual.size <= 2 * NEWCOMERS:
            self.working = np.arange(dual.size)
            return
        kept = previous[(self.part[previous] > dual.lower[previous]) & (self.part[previous] < dual.upper[previous])]
        if len(kept) > NEWCOMERS:
            kept = np.random.default_rng(self.budget.steps).permutation(kept)[:NEWCOMERS]
        count, chosen = NEWCOMERS // (2 * len(dual.groups)), np.zeros(dual.size, bool)
        chosen[kept] = True
        for group, (best, whose) in zip(dual.groups, surveys, strict=True):
            for scores, variables in zip(best, group.start + whose, strict=True):
                scores = np.where(chosen[variables], -np.inf, scores)
                worst = scores.argpartition(-count)[-count:] if count < len(scores) else slice(None)
                chosen[variables[worst][scores[worst] > -np.inf]] = True
        self.working = np.flatnonzero(chosen)

    def _solve_block(self) -> bool:
        """Improve the working set and update the gradient. Says whether anything moved."""
        working, gram, budget = self.working, self.gram, self.budget
        block, moved, tolerance = self.dual.select(working), self.part[working], 0.9 * self.tolerance * self.unit
        share, most = BLOCK_SHARE * (block.size < self.dual.size), budget.allows(STEPS_A_VARIABLE * 2 * NEWCOMERS)
        K = gram.block(block.rows, block.rows)
        budget.count(pair_steps(block, K, moved, self.gradient[working], tolerance, share, most))
        change = moved - self.part[working]
        self.part[working] = self.beta[self.active[working]] = moved
        if not len(changed := np.flatnonzero(change)):
            return False
        began = time.perf_counter()
        self.gradient -= gram.product(block.rows[changed], change[changed], self.dual.rows)
        self.gradient[working] -= block.ridge * change
        if budget.seconds is not None:
            # Certifying the best answer so far takes a float64 pass, and that must fit in the time too.
            seconds = (time.perf_counter() - began) / (len(changed) * self.dual.size)
            self.seconds_an_entry = min(self.seconds_an_entry, seconds)
            budget.reserve(FLOAT64_COST * self.seconds_an_entry * self.whole.size * np.count_nonzero(self.beta))
        return True
