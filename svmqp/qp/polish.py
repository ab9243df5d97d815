"""Polish: an active-set method from a solver's answer to the optimum, with β exactly on its bounds.

It is the primal active-set method of Nocedal and Wright, "Numerical Optimization", section 16.5:

1. Take a Newton step on the free variables, and fix on its bound any that blocks the step.
2. Release the bounded variables whose KKT conditions are most violated.
3. Repeat until only rounding is left.

As in Scheinberg (2006), "An efficient implementation of an active set method for SVMs", the steps look only at a
working set near the margin. Each round chooses one, solves it, and then updates the gradient of all the rest.
No threshold decides a category.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import StandardDual, UnboundedError, midpoint
from svmqp.qp.iterate import Iterate
from svmqp.qp.scales import TINY
from svmqp.qp.working_set import WorkingSet
from svmqp.runtime import Budget

# A free β this close to a bound, relative to the largest β, is tried on the bound. If it does not belong
# there it violates the KKT conditions and is released, so this number affects only the time.
NEAR_BOUND = 1e-8
# Rounds in a row that may gain no more than rounding before polish gives up.
PATIENCE = 4
# A relative violation that the certificate does not see. Polish goes below it only while that is quick.
NEGLIGIBLE = TOLERANCE / 20
# However it fares, it stops after this many rounds, plus one for each variable.
MOST_ROUNDS = 100
# Beyond the free variables, a working set takes about this many that are closest to moving.
SPARE_VARIABLES = 150
# Steps on one working set before the rest of the data is consulted again.
STEPS_A_ROUND = 25
# With more variables than this, digits that the certificate will not use cost too much to work for.
MANY_VARIABLES = 2000


def polish(iterate: Iterate, budget: Budget, slack: float = 0.0) -> Iterate:
    """The optimum, or as near as rounding and time allow; the certificate judges it. `iterate` is used up.

    `slack` is a violation to accept beyond rounding. Raises UnboundedError with a suspected ray.
    """
    if not _converge(iterate, budget, slack):
        return iterate
    # A variable with a residual of 0 may belong on its bound, and yet end a little way off it.
    near, bounds = nearly_bounded(iterate)
    if len(near):
        trial = iterate.copy()
        trial.move(near, bounds)
        if _converge(trial, budget, slack, free_first=True):
            iterate = trial
        iterate.round_off(*_near_bounds(iterate, _resolution(iterate)))
    if iterate.dual.shares_rows:
        _cancel_within_rows(iterate)
    return iterate


def excess_violation(iterate: Iterate, tolerance: float = NEGLIGIBLE) -> float:
    """The KKT violation beyond rounding and a relative tolerance. A solver has converged when this is ≤ 0."""
    return iterate.dual.violation(iterate.beta, iterate.gradient(), iterate.noise() + tolerance * iterate.unit())


def _converge(iterate: Iterate, budget: Budget, slack: float, free_first: bool = False) -> bool:
    """The rounds. Says whether they reached the optimum. With `free_first`, the first step releases no variable."""
    dual = iterate.dual
    least = np.inf
    has_descended = True
    idle_rounds = negligible_rounds = 0
    for _ in range(MOST_ROUNDS + dual.size):
        iterate.balance()
        iterate.recentre()
        gradient = iterate.gradient()
        noise = iterate.noise() + slack
        if (violation := dual.violation(iterate.beta, gradient, noise)) <= 0:
            return True
        # Where w is about 0, all points are nearly on the margin, and each round only disturbs others.
        # Where some of its entries are 0, they would shrink for ever, and their rounding with them.
        has_halved = violation < least / 2
        relative = violation / iterate.unit()
        negligible_rounds += relative <= NEGLIGIBLE and not (has_halved and has_descended)
        if negligible_rounds > PATIENCE:
            return True
        if idle_rounds >= PATIENCE or budget.expired or not np.isfinite(violation) or _is_hopeless(iterate):
            break
        budget.report("polishing", relative)

        variables = choose_working_set(iterate, gradient, violation, budget.memory)
        working = iterate.working_set(variables, gradient, noise, careful=idle_rounds > 0)
        _solve_working_set(working, budget, free_first)
        step = working.beta - iterate.beta[variables]
        working.commit()
        has_descended = _is_descent(working, step, gradient[variables])
        idle_rounds = 0 if has_descended or has_halved else idle_rounds + 1
        least = min(least, violation)
        free_first = False
    return False


def choose_working_set(iterate: Iterate, gradient: Floats, violation: float, memory: float) -> Indices:
    """The free variables, or as many as fit the memory, and the bounded ones that are closest to moving."""
    dual = iterate.dual
    capacity = iterate.largest_working_set(memory)
    violations = _violations(dual, iterate.beta, gradient)
    free = dual.is_free(iterate.beta)
    spare = min(SPARE_VARIABLES + int(free.sum()) // 16, capacity // 8) // len(dual.groups)
    near = _worst(dual, iterate.beta < dual.upper, violations, ~free & (violations > -3 * violation), spare)
    if np.count_nonzero(free | near) > capacity:
        room = (capacity - int(near.sum())) // (2 * len(dual.groups))
        free = _worst(dual, violations > 0, np.abs(violations), free, room)
    return np.flatnonzero(free | near)


def _solve_working_set(working: WorkingSet, budget: Budget, free_first: bool) -> None:
    """Newton steps on the free variables, each time with the worst violators released."""
    dual = working.dual
    noise = working.noise / 2
    largest = 4 * np.abs(working.iterate.beta).sum()  # beyond this, `noise` no longer bounds the rounding
    rank = np.inf if dual.has_ridge else dual.gram.feature_count  # more free variables than this are dependent
    stuck_steps = 0
    for step in range(STEPS_A_ROUND):
        beta = working.beta.copy()
        if dual.violation(beta, working.gradient, noise) <= 0 or budget.expired:
            return
        moving = dual.is_free(beta)
        if step or not free_first:
            violations = _violations(dual, beta, working.gradient)
            # Released together, variables can block each other. The worst pair alone always moves.
            count = 1 if stuck_steps else 2 + int(min(moving.sum(), rank)) // 4
            moving |= _worst(dual, beta < dual.upper, violations, ~moving & (violations > noise), count)
        if np.count_nonzero(moving) > dual.members[moving].any():
            working.descend(np.flatnonzero(moving), budget)
        stuck_steps = stuck_steps + 1 if np.array_equal(beta, working.beta) else 0
        if stuck_steps == 2 or np.abs(working.beta).sum() > largest:
            return


def _violations(dual: StandardDual, beta: Floats, gradient: Floats) -> Floats:
    """How hard each residual pushes its variable off its bound. It is negative if it holds it there."""
    free = dual.is_free(beta)
    residual = gradient.copy()
    for k, group in enumerate(dual.groups[: len(dual.totals)]):
        on_margin = gradient[group][free[group]]
        residual[group] -= on_margin.mean() if len(on_margin) else midpoint(*dual.offset_intervals(beta, gradient)[k])
    return np.where(beta < dual.upper, residual, np.where(beta > dual.lower, -residual, -np.inf))


def _worst(dual: StandardDual, rising: Mask, violations: Floats, eligible: Mask, count: int) -> Mask:
    """The eligible variables that violate most: `count` each way in each group, so that the sums can hold."""
    return highest(dual, violations, eligible & rising, count) | highest(dual, violations, eligible & ~rising, count)


def highest(dual: StandardDual, scores: Floats, eligible: Mask, count: int) -> Mask:
    """In each group, the `count` eligible variables with the highest scores."""
    chosen = eligible.copy()
    for group in dual.groups:
        members = group.start + np.flatnonzero(eligible[group])
        if len(members) > count:
            chosen[members[np.argpartition(-scores[members], count)[count:]]] = False
    return chosen


def _is_descent(working: WorkingSet, step: Floats, gradient: Floats) -> bool:
    """Whether a step lowered the objective by more than rounding. `gradient` is that before the step."""
    dual = working.iterate.dual
    moved = np.flatnonzero(step)
    slope = working.dual.levelled((gradient + working.gradient)[moved] / 2, moved)
    noise = working.noise + dual.gram.noise(*dual.terms(working.iterate.beta))[working.dual.rows]
    return bool(step[moved] @ slope > np.abs(step) @ noise)


def _is_hopeless(iterate: Iterate) -> bool:
    """Whether more rounds are of no use. Raises UnboundedError where β has become a ray."""
    dual = iterate.dual
    if not iterate.beta.any():
        return False
    is_lost = iterate.is_past_float64()
    if dual.is_all_hard and (is_lost or iterate.is_flat()):
        raise UnboundedError(iterate.beta)
    # Without targets, w = 0 is the least that the objective can be. On a few rows, the finer test is worth passing.
    is_least = not dual.unit and (iterate.is_flat() if dual.size > SPARE_VARIABLES else iterate.is_zero())
    return is_least or (is_lost and dual.size > MANY_VARIABLES)


def nearly_bounded(iterate: Iterate) -> tuple[Indices, Floats]:
    """The free variables of an optimum that may belong on a bound, and those bounds."""
    dual = iterate.dual
    unit = iterate.unit()
    # A β that moves f by less than rounding is near its bound too, even if no other is larger.
    invisible = 16 * ROUNDING * unit / (dual.gram.diagonal.max() or np.inf)
    distance = max(NEAR_BOUND * np.abs(iterate.beta).max(), invisible)
    # Under a tiny weight's ridge, every β is small.
    return _near_bounds(iterate, distance / (1 + distance * dual.ridge / (NEAR_BOUND * unit)))


def _near_bounds(iterate: Iterate, distance: Floats) -> tuple[Indices, Floats]:
    """The variables just off a bound or off 0, where the category changes too, and those values."""
    dual = iterate.dual
    j = ((iterate.beta != dual.lower) & (iterate.beta != dual.upper)).nonzero()[0]
    beta, lower, upper = iterate.beta[j], dual.lower[j], dual.upper[j]
    zero = np.minimum(np.maximum(lower, 0.0), upper)
    caps = np.where(beta > zero, upper, lower)
    nearest = np.where(np.abs(beta - zero) <= np.abs(caps - beta), zero, caps)
    is_near = (beta != nearest) & (np.abs(beta - nearest) <= distance[j])
    return j[is_near], nearest[is_near]


def _resolution(iterate: Iterate) -> Floats:
    """For each β, a change that is lost in the rounding of Σβ, of Σβφ and of its own residual."""
    dual = iterate.dual
    in_sum = ROUNDING * np.abs(iterate.beta).sum()
    in_w = iterate.w_noise() / (dual.gram.magnitude[dual.rows] + TINY)
    resolution: Floats = np.fmin(np.minimum(in_sum, in_w), iterate.noise() / dual.ridge)
    return resolution


def _cancel_within_rows(iterate: Iterate) -> None:
    """Where a row's variables cancel but for rounding, as α and α* can in a tube of width zero, make that exact."""
    dual = iterate.dual
    beta = iterate.beta
    net = dual.by_row(beta)[dual.rows]
    is_lost = (net != 0) & (np.abs(net) < np.minimum(4 * _resolution(iterate), np.abs(beta) / 2))
    candidates = np.flatnonzero(is_lost & dual.is_free(beta))
    chosen = candidates[np.unique(dual.rows[candidates], return_index=True)[1]]  # one a row
    if len(chosen):
        iterate.round_off(chosen, np.clip(beta - net, dual.lower, dual.upper)[chosen])
