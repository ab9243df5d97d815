"""SMO by working sets: solve a small block, update the gradient by what changed, and shrink."""

from __future__ import annotations

import time

import numpy as np

from svmqp.inputs import Floats, Indices
from svmqp.kernels.gram import ROUNDING, Gram
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.point import Point
from svmqp.qp.polish import largest_face
from svmqp.runtime import Budget
from svmqp.solvers.pairs import pair_steps

WORKING_SET = 512
# A problem this small is one block, solved in float64 to the end.
ONE_BLOCK = 700
# Pair steps allowed for each variable of a block. More would mean a block that Newton steps solve better.
STEPS_A_VARIABLE = 20
# The violation, relative to the targets, at which the active set is nearly right and polish is faster.
ROUGH = 3e-3
# A variable is set aside when it is held on its bound by this share of the current violation.
SHRINK_BAND = 0.3
# Rounds without halving the violation, for each working set's worth of variables, before polish takes over.
PATIENCE = 30
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)


def sweep(dual: StandardDual, K: Floats, beta: Floats, gradient: Floats, tolerance: float) -> None:
    """Pair steps for polish, between its Newton steps. They may cost about as much as one factorisation."""
    pair_steps(dual, K, beta, gradient, tolerance, 0.0, dual.size * (4 + dual.size // 500))


def run_smo(point: Point, slack_share: float, budget: Budget) -> int:
    """Move the point close enough to the optimum for polish. Returns the number of pair steps."""
    dual = point.dual
    everything = np.arange(dual.size)
    if dual.size <= ONE_BLOCK:
        beta, tolerance = point.beta.copy(), float(ROUNDING * (point.unit() + np.abs(point.values).max()))
        K = dual.gram.block(dual.rows, dual.rows)
        steps = (
            0
            if budget.expired
            else pair_steps(dual, K, beta, point.gradient(), tolerance, 0.0, STEPS_A_VARIABLE * dual.size)
        )
        point.move(everything, beta)
        return steps
    search = _Search(dual, budget)
    gram = dual.gram.rough()
    for _ in range(3):
        beta = point.beta.copy()
        converged = search.descend(gram, beta, point.gradient(), ROUGH)
        point.move(everything, beta)
        if not converged or point.violation() < 10 * ROUGH:
            break
        gram = dual.gram if search.drifted else gram
    free = np.count_nonzero((point.beta > dual.lower) & (point.beta < dual.upper))
    if free > 0.8 * largest_face(dual, budget):
        # The free block is too large to factor, so SMO must go all the way. Each pass refines the last.
        while (
            not budget.expired and (violation := point.violation()) > slack_share + point.noise().max() / point.unit()
        ):
            beta = point.beta.copy()
            search.descend(gram, beta, point.gradient(), max(violation * 1e-4, slack_share / 2), patient=True)
            point.move(everything, beta)
            if point.violation() > violation / 2:
                if gram is dual.gram:
                    break
                gram = dual.gram
    return search.steps


class _Search:
    def __init__(self, dual: StandardDual, budget: Budget) -> None:
        self.dual, self.budget, self.steps, self.drifted = dual, budget, 0, False
        self.seconds_an_entry = 0.0
        # At the start all gradients tie; a fixed shuffle spreads the first choices over the data.
        self.jitter = np.random.default_rng(0).random(dual.size)

    def descend(self, gram: Gram, beta: Floats, gradient: Floats, tolerance: float, patient: bool = False) -> bool:
        """Update β in place until the variables still active violate by less than `tolerance`, relatively."""
        dual, active, part = self.dual, np.arange(self.dual.size), beta
        working: Indices = np.zeros(0, np.intp)
        least, waited, aside = np.inf, 0, 0.0
        gradient = gradient + self.jitter * (1e-3 * tolerance * dual.target_size)
        start = beta.copy()
        for round_number in range(1, 10**9):
            rising = np.where(part < dual.upper, gradient, -np.inf)
            falling = np.where(part > dual.lower, gradient, np.inf)
            ends = [(rising[g].max(initial=-np.inf), falling[g].min(initial=np.inf)) for g in dual.groups]
            unit = dual.target_size or abs(aside - part @ gradient) / np.abs(beta).sum()
            violation = max(top - bottom for top, bottom in ends)
            least, waited = (violation, 0) if violation < least / 2 else (least, waited + 1)
            if not violation > tolerance * unit or self._must_stop(beta, waited, patient):
                break
            self.budget.report("SMO", violation / unit)
            if round_number % 3 == 0:
                keep = np.empty(dual.size, bool)
                for g, (top, bottom) in zip(dual.groups, ends, strict=True):
                    band = SHRINK_BAND * violation
                    keep[g] = (rising[g] > min(top, bottom) - band) | (falling[g] < max(top, bottom) + band)
                if np.count_nonzero(keep) < 0.85 * dual.size:
                    aside -= part[~keep] @ gradient[~keep]
                    working, kept = (np.cumsum(keep) - 1)[working[keep[working]]], np.flatnonzero(keep)
                    dual = dual.select(kept)
                    active, part, gradient, rising, falling = (
                        a[kept] for a in (active, part, gradient, rising, falling)
                    )
            working = _choose(dual, part, rising, falling, working)
            block, moved = dual.select(working), part[working]
            share = 0.1 if dual.size > WORKING_SET else 0.0
            K = gram.block(block.rows, block.rows)
            steps = pair_steps(
                block,
                K,
                moved,
                gradient[working],
                0.9 * tolerance * unit,
                share,
                STEPS_A_VARIABLE * WORKING_SET,
            )
            self.steps += steps
            change = moved - part[working]
            part[working] = beta[active[working]] = moved
            changed = np.flatnonzero(change)
            if not len(changed):
                break
            began = time.perf_counter()
            gradient -= gram.product(block.rows[changed], change[changed], dual.rows)
            gradient[working] -= block.ridge * change
            if round_number == 2:
                self.seconds_an_entry = (time.perf_counter() - began) / (len(changed) * dual.size)
        travelled = float(np.linalg.norm((beta - start) * self.dual.gram.magnitude[self.dual.rows]))
        self.drifted = bool(10 * SINGLE_ROUNDING * travelled * self.dual.gram.magnitude.mean() > ROUGH * unit)
        return bool(violation <= tolerance * unit)

    def _must_stop(self, beta: Floats, waited: int, patient: bool) -> bool:
        dual, budget = self.dual, self.budget
        if budget.seconds is not None:
            # Certifying the best answer so far takes a float64 pass, and that must fit in the time too.
            if budget.remaining < 2 * self.seconds_an_entry * dual.size * np.count_nonzero(beta):
                budget.expire()
            if budget.expired:
                return True
        if dual.may_be_unbounded and dual.gram.noise(dual.rows, beta).min() > ROUNDING_LIMIT:
            return True
        return waited > PATIENCE * (1 + dual.size // (4 * WORKING_SET)) * (10 if patient else 1)


def _choose(dual: StandardDual, beta: Floats, rising: Floats, falling: Floats, previous: Indices) -> Indices:
    """The last set's free variables, which keeps steps from zigzagging, and the worst violators each way."""
    if dual.size <= WORKING_SET:
        return np.arange(dual.size)
    kept = previous[(beta[previous] > dual.lower[previous]) & (beta[previous] < dual.upper[previous])]
    if len(kept) > WORKING_SET // 2:
        kept = np.random.default_rng(len(kept)).permutation(kept)[: WORKING_SET // 2]
    rising[kept], falling[kept] = -np.inf, np.inf
    count = (WORKING_SET - len(kept)) // (2 * len(dual.groups))
    chosen = np.zeros(dual.size, bool)
    chosen[kept] = True
    for group in dual.groups:
        for scores in (-rising[group], falling[group]):
            best = np.argpartition(scores, count)[:count] if count < len(scores) else np.arange(len(scores))
            chosen[group.start + best[scores[best] < np.inf]] = True
    return np.flatnonzero(chosen)
