"""SMO by working sets: solve a small block, update the gradient by what changed, and shrink.

The decomposition and the shrinking follow Joachims (1999), "Making large-scale SVM learning practical".
"""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from svmqp.gram.operator import ROUNDING, Gram
from svmqp.inputs import Mask
from svmqp.qp.iterate import Iterate
from svmqp.qp.iterate.kernel import is_past_float64
from svmqp.qp.polish import NEGLIGIBLE, SPARE_VARIABLES, choose_working_set, excess_violation, highest
from svmqp.runtime import Budget
from svmqp.solvers.pairs import STEPS_A_VARIABLE, pair_block, pair_steps

# Says whether SMO should stop, given the number of free variables.
GivesUp = Callable[[int], bool]
# A working set has this many of the worst violators, and up to as many free variables of the last one.
NEWCOMERS = 512
FEW_MEMBERS = 16
# A problem this small is one block, solved in float64 to the end.
ONE_BLOCK = 700
# A block is solved until its violation falls to this share; the rest of the data has changed by then.
BLOCK_SHARE = 0.1
# The violation, relative to the targets, at which the active set is nearly right and polish is faster...
HAND_OVER = 3e-3
# ...unless many variables are still in doubt. SMO then goes on, as far as float32 can see.
FLOAT32_VIOLATION = 1e-6
# With this many free variables, pair steps on their block may be faster than polish's factorisation.
MANY_FREE = 1000
# They are, as long as steps that cost as much as one factorisation cut the violation by this factor.
FAST_CONVERGENCE = 30
# If SMO took fewer steps than this for each, the block is well conditioned, and float32 will do in half the memory.
EASY_STEPS = 7
# Steps in float32 are trusted to cut the violation by this much.
REFINEMENT = 1e-4
# A variable is set aside when it is held on its bound by this share of the current violation.
SHRINK_BAND = 0.15
# Each variable may be in this many working sets while the violation does not halve. Then polish takes over.
PATIENCE = 30
# A kernel value takes this many times as long in float64 as in float32.
FLOAT64_COST = 2.5


def descend(
    iterate: Iterate, budget: Budget, finest: float = NEGLIGIBLE, gives_up: GivesUp = lambda free: False
) -> bool:
    """Move the iterate close enough to the optimum for polish. Says whether it gave up before.

    If the free variables are too many for polish to factor, SMO goes on to the relative violation `finest`.
    """
    dual = iterate.dual
    if budget.is_spent:
        return False
    if dual.size <= ONE_BLOCK:
        _solve_as_one_block(iterate, budget)
        return False
    gram = dual.gram.approximate()
    tolerance = max(HAND_OVER, finest)
    least = np.inf
    first_step = budget.steps
    while not budget.is_spent:
        search = _Search(iterate, gram, tolerance, budget)
        has_converged = search.run(gives_up)
        iterate.move(np.arange(dual.size), search.beta)
        iterate.recentre()
        if search.gave_up or is_past_float64(dual, iterate.beta, iterate.coarse_unit()):
            return search.gave_up
        violation = dual.violation(iterate.beta, iterate.gradient()) / iterate.unit()
        # In float64 the violation may be far above what the search saw: from rounding, or from what it set aside.
        is_confirmed = has_converged and violation < 10 * search.tolerance
        free = search.free_count()
        fits_polish = free < 0.8 * iterate.largest_working_set(budget.memory)
        if excess_violation(iterate, finest) <= 0 or (fits_polish and not has_converged):
            break
        if fits_polish and is_confirmed:
            if free > MANY_FREE:
                gram = gram if budget.steps - first_step < EASY_STEPS * free else dual.gram
                del search  # and with it any float32 copy of the points that is no longer needed
                _solve_free_block(iterate, gram, finest, budget)
            break
        if not violation < least / 2:
            if gram is dual.gram:
                break
            gram = dual.gram  # float32 has shown all that it can
        least = min(least, violation)
        tolerance = max(violation * REFINEMENT, finest / 2) if is_confirmed else search.tolerance
    return False


def _solve_as_one_block(iterate: Iterate, budget: Budget) -> None:
    dual = iterate.dual
    beta = iterate.beta.copy()
    K = pair_block(dual, dual.gram)
    rounding = float(ROUNDING * (iterate.unit() + np.abs(iterate.values).mean()))
    pair_steps(dual, K, beta, iterate.gradient(), rounding, 0.0, STEPS_A_VARIABLE * dual.size, budget)
    iterate.move(np.arange(dual.size), beta)


def _solve_free_block(iterate: Iterate, gram: Gram, finest: float, budget: Budget) -> None:
    """Solve polish's working sets by pair steps, for as long as those converge fast."""
    least = np.inf
    while 0 < (excess := excess_violation(iterate, finest)) < least / 2:
        least = excess
        gradient = iterate.gradient()
        variables = choose_working_set(iterate, gradient, excess, budget.memory)
        block = iterate.dual.select(variables)
        K = pair_block(block, gram)
        beta, gradient = iterate.beta[variables], gradient[variables]
        rounding = max(float(np.median(iterate.noise()[variables])) / 2, excess * float(np.finfo(K.dtype).eps) * 8)
        before = np.inf
        while (violation := block.violation(beta, gradient)) > rounding:
            if budget.is_spent or not violation < before / FAST_CONVERGENCE:
                return
            # These do polish's work, and so do not count towards max_iter.
            pair_steps(block, K, beta, gradient, rounding / 2, 0.0, 2000 + len(K) * (4 + len(K) // 500), Budget())
            before = violation
        del K  # before the next is made
        iterate.move(variables, beta)


class _Search:
    """One descent from an iterate. `dual`, `part` and `gradient` cover the variables that are still `active`."""

    def __init__(self, iterate: Iterate, gram: Gram, tolerance: float, budget: Budget) -> None:
        self.whole = self.dual = iterate.dual
        self.gram = gram
        self.tolerance = tolerance
        self.budget = budget
        self.unit = iterate.unit()
        self.beta = iterate.beta.copy()
        self.part = iterate.beta.copy()
        self.gradient = iterate.gradient()
        self.active = np.arange(self.dual.size)
        self.working = self.active[:0]
        self.gave_up = False
        self.norm_set_aside = 0.0
        self.seconds_an_entry = np.inf

    def run(self, gives_up: GivesUp) -> bool:
        """Says whether the active variables reached the tolerance."""
        peak = np.inf
        waited = rounds = 0
        while not self.budget.is_spent and not self.gave_up:
            dual = self.dual
            rounds += 1
            ends = dual.offset_intervals(self.part, self.gradient)
            if not self.whole.unit:
                self.unit = abs(self.norm_set_aside - self.part @ self.gradient) / np.abs(self.beta).sum()
            violation = max(top - bottom for top, bottom in ends)
            self.budget.report("SMO", violation / self.unit)
            if not violation > self.tolerance * self.unit:
                in_doubt = np.count_nonzero(self._near_margin(violation, ends))
                if self.tolerance <= FLOAT32_VIOLATION or in_doubt <= 2 * SPARE_VARIABLES + 9 * self.free_count() // 8:
                    return True
                self.tolerance /= 4
            peak, waited = (violation, 0) if violation < peak / 2 else (max(peak, violation), waited + 1)
            if waited > PATIENCE * (1 + dual.size / (2 * NEWCOMERS)):
                return False
            if rounds % PATIENCE == 0 and is_past_float64(self.whole, self.beta, self.whole.unit or self.unit):
                return False
            if rounds % 3 == 0 and self._shrink(self._near_margin(SHRINK_BAND * violation, ends)):
                continue
            self._choose()
            if not self._solve_block():
                return False
            self.gave_up = gives_up(self.free_count())
        return False

    def free_count(self) -> int:
        return int(np.count_nonzero(self.dual.is_free(self.part)))

    def _near_margin(self, band: float, ends: list[tuple[float, float]]) -> Mask:
        """The variables that are not held on a bound by more than `band`. `ends` are each group's offsets."""
        dual = self.dual
        near = dual.is_free(self.part)
        for g, end in zip(dual.groups, ends, strict=True):
            near[g] |= (self.part[g] < dual.upper[g]) & (self.gradient[g] > min(end) - band)
            near[g] |= (self.part[g] > dual.lower[g]) & (self.gradient[g] < max(end) + band)
        return near

    def _shrink(self, near: Mask) -> bool:
        """Set the other variables aside, if they are enough to repay the copying."""
        if not 0 < len(kept := np.flatnonzero(near)) <= 0.85 * self.dual.size:
            return False
        self.norm_set_aside -= float(self.part[~near] @ self.gradient[~near])
        self.working = kept.searchsorted(self.working[near[self.working]])
        self.dual = self.dual.select(kept)
        self.active = self.active[kept]
        self.part = self.part[kept]
        self.gradient = self.gradient[kept]
        return True

    def _choose(self) -> None:
        """The last set's free variables, which keeps steps from zigzagging, and the worst violators each way."""
        dual = self.dual
        if dual.size <= 2 * NEWCOMERS:
            self.working = np.arange(dual.size)
            return
        kept = self.working[dual.is_free(self.part)[self.working]]
        if len(kept) > NEWCOMERS:
            kept = np.random.default_rng(self.budget.steps).permutation(kept)[:NEWCOMERS]
        chosen = np.zeros(dual.size, bool)
        chosen[kept] = True
        # A group of a few variables, as of a constraint, leaves its share to the others.
        count = NEWCOMERS // (2 * int(np.count_nonzero(np.diff(dual.edges) > FEW_MEMBERS)))
        for sign, bounds in (1, dual.upper), (-1, dual.lower):
            chosen |= highest(dual, sign * self.gradient, ~chosen & (self.part != bounds), count)
        self.working = np.flatnonzero(chosen)

    def _solve_block(self) -> bool:
        """Improve the working set and update the gradient. Says whether anything moved."""
        working = self.working
        block = self.dual.select(working)
        K = pair_block(block, self.gram)
        moved = self.part[working]
        tolerance = 0.9 * self.tolerance * self.unit
        share = BLOCK_SHARE * (block.size < self.dual.size)
        most = STEPS_A_VARIABLE * 2 * NEWCOMERS
        pair_steps(block, K, moved, self.gradient[working], tolerance, share, most, self.budget)
        change = moved - self.part[working]
        self.part[working] = self.beta[self.active[working]] = moved
        if not len(changed := np.flatnonzero(change)):
            return False
        began = time.perf_counter()
        self.gradient -= self.gram.product(block.rows[changed], change[changed], self.dual.rows)
        self.gradient[working] -= block.ridge * change
        if self.budget.seconds is not None:
            # Certifying the best answer so far takes a float64 pass, and that must fit in the time too.
            seconds = (time.perf_counter() - began) / (len(changed) * self.dual.size)
            self.seconds_an_entry = min(self.seconds_an_entry, seconds)
            self.budget.reserve(FLOAT64_COST * self.seconds_an_entry * self.whole.size * np.count_nonzero(self.beta))
        return True
