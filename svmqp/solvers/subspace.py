"""A subspace method for a smooth loss with a kernel, where thousands of variables are free.

K has few eigenvalues far above the ridge, so a low-rank model LLᵀ ⪯ K nearly gives the optimum and its active set.
Each step goes to the model's optimum and takes one product with K, from which a symmetric rank-one update makes the
model exact along that step. That minimises the primal over a growing subspace. On a fixed active set, it is
preconditioned conjugate gradients.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import Gram
from svmqp.gram.rows import sample
from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate
from svmqp.qp.iterate.base import LARGEST_BLOCK
from svmqp.runtime import Budget
from svmqp.solvers import smo
from svmqp.solvers.low_rank_model import LowRankModel

# SMO is the quicker way to a first active set. It hands over at this relative violation, if few variables are in doubt.
HAND_OVER = 1.0
# A model of rank this many times the root of its size costs about as much to build as six products.
RANK_A_ROOT = 5.0
# After this many steps on a model in float32, the next is in float64, with twice the rank and twice the steps.
FIRST_STEPS = 64
# Where the model leaves this many ridges of K's diagonal, as of a narrow kernel at a large C, SMO is faster.
POOR_MODEL = 50


def applies_to(dual: StandardDual) -> bool:
    """Every variable needs a ridge. While they all fit one factorisation, SMO and polish are as fast."""
    return dual.size > LARGEST_BLOCK and bool(dual.ridge.all())


def descend(iterate: Iterate, tolerance: float, budget: Budget, most_effort: float = np.inf) -> None:
    """Move the iterate towards this relative violation, for as long as that goes well."""
    dual, effort, least = iterate.dual, 1, np.inf
    start = iterate.on(dual.on(dual.gram.rough()))
    if dual.has_bounds:
        smo.run_smo(start, HAND_OVER, budget)
    while effort <= most_effort and not budget.is_spent:
        goal, violation = smo.attainable(start, tolerance), start.violation()
        if not goal < violation < least / 2 or not (steps := _search(iterate, start, effort, goal, budget)):
            break
        start, effort, least = iterate, effort * (1 + (steps == FIRST_STEPS * effort)), violation
    if start is not iterate:
        iterate.move(np.arange(dual.size), start.beta)


def _search(iterate: Iterate, start: Iterate, effort: int, goal: float, budget: Budget) -> int:
    """Steps from `start` on the variables near the margin. Moves the iterate to their end, and counts them."""
    whole, beta, gradient = iterate.dual, start.beta.copy(), start.gradient()
    violation, tolerance = whole.violation(beta, gradient), goal * start.unit()
    active = np.flatnonzero(smo.near_margin(whole, beta, gradient, violation / 2))
    dual, gradient = whole.select(active).on(whole.gram if effort > 1 else whole.gram.rough()), gradient[active]
    room = int(budget.memory / (32 * dual.size))  # for columns of the model; each step adds one
    rank, most = min(int(effort * RANK_A_ROOT * dual.size**0.5), room), min(effort * FIRST_STEPS, room)
    model = LowRankModel(dual, beta[active], whole.totals - beta @ whole.members, rank, most, budget)
    if model.mean_remainder() > POOR_MODEL:
        return 0
    model.set_gradient(gradient)
    # The last point whose gradient is known in float64, and the longest step since then.
    known, known_gradient = iterate.beta, (start.target - iterate.target + iterate.gradient())[active]
    longest, steps, rate = float(np.linalg.norm(beta - known)), 0, 1.0
    while steps < most and violation > tolerance and not budget.is_spent:
        step, predicted = model.advance()
        budget.count(1)
        beta[active], length, steps = model.beta, float(np.linalg.norm(step)), steps + 1
        tolerance = max(tolerance, float(np.median(sample(whole.gram.noise(whole.rows, beta)))))  # it grows with β
        if violation * rate < tolerance / 2:
            break  # this step's product can be the last pass itself
        if length < smo.REFINEMENT * longest:
            change, known, longest = beta - known, beta.copy(), 0.0
            gradient = known_gradient - _times(whole.gram, whole, change, dual.rows) - dual.ridge * change[active]
            model.set_gradient(known_gradient := gradient)
        else:
            product, longest = _times(dual.gram, dual, step, dual.rows), max(longest, length)
            gradient = gradient - product - dual.ridge * step
            if not model.learn(step, product - predicted):
                model.set_gradient(gradient)
        before, violation = violation, dual.violation(model.beta, gradient)
        rate = violation / before
        budget.report("subspace steps", violation / start.coarse_unit())
    if np.isfinite(beta).all():
        iterate.move(np.arange(whole.size), whole.balanced(beta))
        iterate.recentre()
    return steps


def _times(gram: Gram, dual: StandardDual, step: Floats, rows: Indices) -> Floats:
    """K·step at these rows, scaled on the way so that float32 cannot underflow."""
    size = float(np.abs(step).max())
    return size * gram.product(*dual.terms(step / size), rows) if size else np.zeros(len(rows))
