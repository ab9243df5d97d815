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
from svmqp.qp.working_set import FAST_CONVERGENCE
from svmqp.runtime import Budget
from svmqp.solvers.pairs import INDEX_MASK, STEPS_A_VARIABLE, pair_steps, solve_block
from svmqp.solvers.survey import mark_near, survey

# Says whether SMO should stop, given its steps so far and a way to count the free variables.
GivesUp = Callable[[int, Callable[[], int]], bool]
WORKING_SET = 1024
# A problem this small is one block, solved in float64 to the end.
ONE_BLOCK = 700
# A float64 block larger than this outgrows the cache.
LARGE_BLOCK = 1500
# A search that took fewer steps than this for each free variable has a well-conditioned free block.
EASY_STEPS = 7
# A block is solved until its violation falls to this share; the rest of the data has changed by then.
BLOCK_SHARE = 0.1
# The violation, relative to the targets, at which the active set is nearly right and polish is faster...
ROUGH = 3e-3
# ...unless many variables are still in doubt. SMO then goes on, as far as float32 can see.
FINEST_ROUGH = 1e-6
# One search in float32 is trusted to cut the violation by this much.
REFINEMENT = 1e-4
# A variable is set aside when it is held on its bound by this share of the current violation.
SHRINK_BAND = 0.15
# Rounds without halving the violation before polish takes over, for every four working sets of variables.
PATIENCE = 30
# Polish costs more with more free variables, so SMO also waits (their number / this)² rounds.
PATIENCE_ROOT = 150
# The violation jumps about, so progress is judged by its mean over this many rounds.
TREND_ROUNDS = 10


def sweep(dual: StandardDual, K: Floats, beta: Floats, gradient: Floats, tolerance: float) -> None:
    """Pair steps for polish, between its Newton steps. They may cost about as much as one factorisation."""
    pair_steps(dual, K, beta, gradient, tolerance, 0.0, _sweep_limit(dual))


def _sweep_limit(dual: StandardDual) -> int:
    return 2000 + dual.size * (4 + dual.size // 500)


def run_smo(
    iterate: Iterate,
    finest: float,
    budget: Budget,
    limit: float,
    gives_up: GivesUp | None = None,
    near: Mask | None = None,
) -> int:
    """Move the iterate close enough to the optimum for polish, in at most `limit` pair steps. Returns their number.

    If the free variables are too many for polish to factor, SMO goes on to the relative violation `finest`.
    `near` marks the variables to begin with, if not all.
    """
    dual, everything, steps = iterate.dual, np.arange(iterate.dual.size), 0
    if budget.expired or limit <= 0:
        return 0
    if dual.size <= ONE_BLOCK:
        return _solve_as_one_block(iterate, limit)
    gram, tolerance, least = dual.gram.rough(), max(ROUGH, finest), np.inf
    while True:
        search = _Search(iterate, gram, tolerance, budget, steps)
        if near is not None:
            search.shrink(near)
        near, converged = None, search.run(limit, gives_up)
        iterate.move(everything, search.beta)
        iterate.recentre()
        steps, violation = search.steps, iterate.violation()
        is_as_found = converged and violation < 10 * search.tolerance
        if budget.expired or search.is_stopped or is_past_float64(dual, iterate.beta, iterate.coarse_unit()):
            return steps
        if is_as_found and tolerance == ROUGH and (search.was_easy() or not search.fits_polish()):
            steps += _refine_in_memory(iterate, gram, finest, budget, limit - steps)
            violation = iterate.violation()
        if violation <= finest + np.median(sample(iterate.noise())) / iterate.unit():
            return steps
        if search.fits_polish() and (is_as_found or not converged):
            return steps
        if not violation < least / 2:
            if gram is dual.gram:
                return steps
            gram = dual.gram  # float32 has shown all that it can
        least = min(least, violation)
        tolerance = max(violation * REFINEMENT, finest / 2) if is_as_found else search.tolerance


def _refine_in_memory(iterate: Iterate, gram: Gram, finest: float, budget: Budget, limit: float) -> int:
    """With thousands of free variables, pair steps on their rough block beat factoring it, while they converge."""
    dual, steps, violation = iterate.dual, 0, iterate.violation()
    ends = dual.offset_intervals(iterate.beta, gradient := iterate.gradient())
    near = np.flatnonzero(near_margin(dual, iterate.beta, gradient, ends, 2 * violation * iterate.unit()))
    if not LARGE_BLOCK < len(near) <= INDEX_MASK or 10 * len(near) ** 2 > budget.memory:
        return 0
    part = dual.select(near)
    K = gram.block(part.rows, part.rows)
    while violation > finest and not budget.expired and steps < limit:
        budget.report("SMO", violation)
        beta, tolerance = iterate.beta[near], finest * iterate.unit() / 2
        steps += pair_steps(
            part, K, beta, iterate.gradient()[near], tolerance, REFINEMENT, int(min(_sweep_limit(part), limit - steps))
        )
        iterate.move(near, beta)
        before, violation = violation, iterate.violation()
        if violation > before / FAST_CONVERGENCE:
            break
    return steps


def _solve_as_one_block(iterate: Iterate, limit: float) -> int:
    dual, beta = iterate.dual, iterate.beta.copy()
    rounding = float(ROUNDING * (iterate.unit() + np.abs(iterate.values).mean()))
    steps = solve_block(dual, dual.gram.block(dual.rows, dual.rows), beta, iterate.gradient(), rounding, limit)
    iterate.move(np.arange(dual.size), beta)
    return steps


def near_margin(
    dual: StandardDual, beta: Floats, gradient: Floats, ends: list[tuple[float, float]], band: float
) -> Mask:
    """The variables that are not held on a bound by more than `band`."""
    near = np.empty(dual.size, bool)
    for part, end in zip(dual.groups, ends, strict=True):
        mark_near(
            beta[part], gradient[part], dual.lower[part], dual.upper[part], min(end) - band, max(end) + band, near[part]
        )
    return near


class _Search:
    """One descent from an iterate. `dual`, `part` and `gradient` cover the variables still active."""

    def __init__(self, iterate: Iterate, gram: Gram, tolerance: float, budget: Budget, steps: int) -> None:
        self.whole = self.dual = iterate.dual
        self.unit, self.capacity = iterate.unit(), iterate.largest_working_set(budget.memory)
        self.gram, self.tolerance, self.budget = gram, tolerance, budget
        self.beta, self.part, self.active = iterate.beta.copy(), iterate.beta.copy(), np.arange(self.dual.size)
        # At the start all gradients tie; a fixed jitter spreads the first choices over the data.
        jitter = np.random.default_rng(0).random(self.dual.size) * REFINEMENT * min(tolerance, FINEST_ROUGH)
        self.gradient = iterate.gradient() + jitter * self.unit * bool(self.dual.unit)
        self.is_stopped = False  # by the caller
        self.working: Indices = np.zeros(0, np.intp)
        self.steps, self.norm_set_aside, self.seconds_an_entry = steps, 0.0, np.inf

    def run(self, limit: float, gives_up: GivesUp | None) -> bool:
        """Says whether the active variables reached the tolerance."""
        trend, peak, waited, rounds = 0.0, np.inf, 0, 0
        while not self._is_out_of_time():
            if self.steps >= limit or (gives_up and rounds and gives_up(self.steps, self._free_count)):
                self.is_stopped = True
                break
            dual, rounds = self.dual, rounds + 1
            surveys = [survey(self.part[g], self.gradient[g], dual.lower[g], dual.upper[g]) for g in dual.groups]
            ends = dual.ends((best[0], -best[1]) for best, _ in surveys)
            if not self.whole.unit:
                self.unit = abs(self.norm_set_aside - self.part @ self.gradient) / np.abs(self.beta).sum()
            unit = self.unit
            violation = max(top - bottom for top, bottom in ends)
            self.budget.report("SMO", violation / unit)
            trend += (violation - trend) / min(rounds, TREND_ROUNDS)
            peak, waited = (trend, 0) if trend < peak / 2 else (max(peak, trend), waited + 1)
            if not violation > self.tolerance * unit:
                if self.tolerance <= FINEST_ROUGH or not self._has_many_in_doubt(ends, violation):
                    return True
                self.tolerance /= 4
            patience = PATIENCE * (1 + dual.size // (4 * WORKING_SET))
            if waited > patience and waited > patience + min(self._free_count() / PATIENCE_ROOT, 60) ** 2:
                return False
            if rounds % PATIENCE == 0 and is_past_float64(self.whole, self.beta, self.whole.unit or unit):
                return False
            if rounds % 3 == 0 and self.shrink(
                near_margin(dual, self.part, self.gradient, ends, SHRINK_BAND * violation)
            ):
                continue
            self._choose(surveys)
            if not self._solve_block(0.9 * self.tolerance * unit, limit - self.steps):
                return False
        return False

    def _free_count(self) -> int:
        return int(np.count_nonzero(self.dual.is_free(self.part)))

    def was_easy(self) -> bool:
        free = self._free_count()
        return free > LARGE_BLOCK and self.steps < EASY_STEPS * free

    def fits_polish(self) -> bool:
        return self._free_count() < 0.8 * self.capacity

    def _is_out_of_time(self) -> bool:
        if self.budget.seconds is not None and self.seconds_an_entry < np.inf:
            # Certifying the best answer so far takes a float64 pass, and that must fit in the time too.
            entries = self.whole.size * np.count_nonzero(self.beta)
            if self.budget.remaining < 2 * self.seconds_an_entry * entries:
                self.budget.expire()
        return self.budget.expired

    def _has_many_in_doubt(self, ends: list[tuple[float, float]], violation: float) -> bool:
        free, near = (
            self._free_count(),
            np.count_nonzero(near_margin(self.dual, self.part, self.gradient, ends, violation)),
        )
        return bool(near - free > 2 * SPARE_VARIABLES + free // 8)

    def shrink(self, near: Mask) -> bool:
        if not 0 < np.count_nonzero(near) <= 0.85 * self.dual.size:
            return False
        kept, place = np.flatnonzero(near), np.full(self.dual.size, -1)
        place[kept] = np.arange(len(kept))
        self.norm_set_aside -= float(self.part[place < 0] @ self.gradient[place < 0])
        self.working = place[self.working][place[self.working] >= 0]
        self.dual, self.active = self.dual.select(kept), self.active[kept]
        self.part, self.gradient = self.part[kept], self.gradient[kept]
        return True

    def _choose(self, surveys: list[tuple[Floats, Indices]]) -> None:
        """The last set's free variables, which keeps steps from zigzagging, and the worst violators each way."""
        dual, previous = self.dual, self.working
        if dual.size <= WORKING_SET:
            self.working = np.arange(dual.size)
            return
        kept = previous[(self.part[previous] > dual.lower[previous]) & (self.part[previous] < dual.upper[previous])]
        if len(kept) > WORKING_SET // 2:
            kept = np.random.default_rng(self.steps).permutation(kept)[: WORKING_SET // 2]
        count, chosen = (WORKING_SET - len(kept)) // (2 * len(dual.groups)), np.zeros(dual.size, bool)
        chosen[kept] = True
        for group, (best, whose) in zip(dual.groups, surveys, strict=True):
            for scores, variables in zip(best, group.start + whose, strict=True):
                scores = np.where(chosen[variables], -np.inf, scores)
                worst = scores.argpartition(-count)[-count:] if count < len(scores) else slice(None)
                chosen[variables[worst][scores[worst] > -np.inf]] = True
        self.working = np.flatnonzero(chosen)

    def _solve_block(self, tolerance: float, limit: float) -> bool:
        """Improve the working set and update the gradient. Says whether anything moved."""
        working, gram = self.working, self.gram
        block, moved = self.dual.select(working), self.part[working]
        share, most = BLOCK_SHARE * (self.dual.size > WORKING_SET), int(min(STEPS_A_VARIABLE * WORKING_SET, limit))
        K = gram.block(block.rows, block.rows)
        self.steps += pair_steps(block, K, moved, self.gradient[working], tolerance, share, most)
        change = moved - self.part[working]
        self.part[working] = self.beta[self.active[working]] = moved
        if not len(changed := np.flatnonzero(change)):
            return False
        began = time.perf_counter()
        self.gradient -= gram.product(block.rows[changed], change[changed], self.dual.rows)
        self.gradient[working] -= block.ridge * change
        seconds = time.perf_counter() - began
        self.seconds_an_entry = min(self.seconds_an_entry, seconds / (len(changed) * self.dual.size))
        return True
