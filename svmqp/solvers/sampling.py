"""A start for a large problem from the fit to a sample of its rows.

Where the classes overlap, most multipliers are on a bound, and the sample's f tells which. Kβ must then be computed in
float64 for the certificate in any case, and SMO is left with the rows near the margin.
"""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from svmqp.inputs import Floats
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import iterate_at
from svmqp.runtime import Budget
from svmqp.solvers import smo

# From this many rows on, one row in so many is drawn.
SAMPLE_FROM, ONE_IN = 8000, 6
# That fit needs only this relative violation, and is given up after these steps for each variable.
ROUGH, STEPS_A_VARIABLE = 0.03, 10


def guess(dual: StandardDual, budget: Budget) -> Floats | None:
    """A feasible β with every variable on the bound that the sample suggests."""
    if dual.gram.size < SAMPLE_FROM or dual.has_ridge or dual.may_be_unbounded:
        return None
    began, is_drawn = time.perf_counter(), np.random.default_rng(0).random(dual.gram.size) < 1 / ONE_IN
    rows, variables = np.flatnonzero(is_drawn), np.flatnonzero(is_drawn[dual.rows])
    # Each drawn row stands for those that were not, so that the sample has about the same w.
    small = dual.select(variables).scaled(ONE_IN)
    small = replace(small, gram=dual.gram.take(rows), rows=rows.searchsorted(small.rows), totals=dual.totals)
    most = STEPS_A_VARIABLE * small.size
    if any(group.start == group.stop for group in small.groups) or budget.allows(2 * most) < 2 * most:
        return None
    fit = iterate_at(small, small.balanced(np.zeros(small.size)), budget)
    gave_up = smo.run_smo(fit, ROUGH, budget, lambda free: budget.steps > most)
    if gave_up or budget.is_spent or budget.remaining < 4 * (time.perf_counter() - began):
        return None
    used, coef = small.terms(fit.beta)
    free = np.count_nonzero(small.is_free(fit.beta))
    if not len(used) - free > free:
        return None  # f says little about a free multiplier
    offsets = fit.reference + fit.offsets(np.zeros(small.size))
    residual = dual.target - offsets[dual.group_of] - dual.gram.rough().product(rows[used], coef)[dual.rows]
    return dual.balanced(np.where(residual > 0, dual.upper, dual.lower), residual)
