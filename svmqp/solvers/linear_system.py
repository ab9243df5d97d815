"""A dual without bounds, as of least squares, is one linear system: (K + ridge)β + offsets = t, with the sums."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.cholesky import cholesky
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate
from svmqp.runtime import Budget
from svmqp.solvers import smo

# Fitted on real data: a factorisation beats iterating up to this size, times this power of Kᵢᵢ / ridge.
EVEN_SIZE, EVEN_POWER = 2000, 0.3
# A factorisation is begun only if it would end in time at this many multiplications a second.
SLOW_MACHINE = 1e10
# Each further solve mends the rounding of the one before.
MOST_SOLVES = 6


def suits(dual: StandardDual, stiffness: float, budget: Budget) -> bool:
    is_affordable = 10 * dual.size**2 < budget.memory and dual.size**3 / 6 < SLOW_MACHINE * budget.remaining
    return bool(is_affordable and dual.size <= EVEN_SIZE * stiffness**EVEN_POWER)


def solve(iterate: Iterate, tolerance: float, budget: Budget) -> None:
    """Move the iterate to this relative violation, by one Cholesky factor and iterative refinement.

    `BorderedFactor` solves the same system, but holds a second, larger copy so that variables can enter.
    """
    dual, least, triangle = iterate.dual, np.inf, None
    for _ in range(MOST_SOLVES):
        if budget.is_spent or not smo.attainable(iterate, tolerance) < (violation := iterate.violation()) < least / 2:
            return
        budget.report("one linear system", violation)
        if triangle is None:
            triangle = cholesky(dual.gram.block(dual.rows, dual.rows), dual.ridge)
        solved = lapack.dpotrs(triangle, np.column_stack([iterate.gradient(), dual.members]), lower=1)[0]
        beta, per_offset = iterate.beta + solved[:, 0], solved[:, 1:]
        offsets = np.linalg.solve(dual.members.T @ per_offset, beta @ dual.members - dual.totals)
        iterate.move(np.arange(dual.size), beta - per_offset @ offsets)
        iterate.recentre()
        budget.count(1)
        least = violation
