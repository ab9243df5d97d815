"""Polish: an active-set method from a solver's answer to the optimum, with β exactly on its bounds.

It takes Newton steps on the free variables, fixes those that block, releases those that violate, and
repeats until only rounding is left. No threshold decides a category.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import StandardDual, UnboundedError, midpoint
from svmqp.qp.iterate import Iterate
from svmqp.qp.scales import TINY, typical
from svmqp.qp.working_set import Sweep, WorkingSet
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


def polish(iterate: Iterate, budget: Budget, sweep: Sweep | None = None, slack: float = 0.0) -> Iterate:
    """The optimum, or as near as rounding and time allow; the certificate judges it. `iterate` is used up.

    `slack` is a violation to accept beyond rounding. Raises UnboundedError with a suspected ray.
    """
    iterate.balance()
    if not _converge(iterate, budget, sweep, slack):
        return iterate
    near, bounds = nearly_bounded(iterate)
    if len(near):
        trial = iterate.copy()
        trial.move(*_passed_within_rows(iterate, near, bounds))
        trial.balance()
        if _converge(trial, budget, None, slack, free_first=True):
            iterate = trial
        near, bounds = _near_bounds(iterate, _resolution(iterate))
        iterate.round_off(near, bounds)
    if iterate.dual.shares_rows:
        _cancel_within_rows(iterate)
    return iterate


def nearly_bounded(iterate: Iterate) -> tuple[Indices, Floats]:
    """The free variables of an optimum that may belong on a bound, and those bounds."""
    dual, unit = iterate.dual, iterate.unit()
    # A β that moves f by less than rounding is near its bound too, even if no other is larger.
    invisible = 16 * ROUNDING * unit / (dual.gram.diagonal.max() or np.inf)
    distance = max(NEAR_BOUND * np.abs(iterate.beta).max(), invisible)
    # Under a tiny weight's ridge, every β is small.
    return _near_bounds(iterate, distance / (1 + distance * dual.ridge / (NEAR_BOUND * unit)))


def _passed_within_rows(iterate: Iterate, variables: Indices, values: Floats) -> tuple[Indices, Floats]:
    """This move, with each change taken up by a free piece of the same row where there is one, so that f stays.

    Where a loss begins to curve at a kink, each row on that kink has a piece on its bound with a residual of 0.
    """
    dual, beta = iterate.dual, iterate.beta.copy()
    surplus = np.zeros(dual.size)
    surplus[variables], beta[variables] = beta[variables] - values, values
    taken = beta + dual.by_row(surplus)[dual.rows]
    takers = np.flatnonzero(
        (taken != beta) & (surplus == 0) & (dual.ridge == 0) & dual.is_free(beta) & dual.is_free(taken)
    )
    takers = takers[np.unique(dual.rows[takers], return_index=True)[1]]
    return np.append(variables, takers), np.append(values, taken[takers])


def _resolution(iterate: Iterate) -> Floats:
    """For each β, a change that is lost in the rounding of Σβ, of Σβφ and of its own residual."""
    dual, in_sum = iterate.dual, ROUNDING * np.abs(iterate.beta).sum()
    in_w = iterate.w_noise() / (dual.gram.magnitude[dual.rows] + TINY)
    return np.minimum(  # type: ignore[no-any-return]
        np.minimum(in_sum, in_w), (iterate.noise() + TINY) / (dual.ridge + TINY) + (dual.ridge == 0) * in_sum
    )


def _cancel_within_rows(iterate: Iterate) -> None:
    """Where a row's pieces cancel but for rounding, as α and α* can in a tube of width zero, make that exact."""
    dual = iterate.dual
    net = dual.by_row(iterate.beta)[dual.rows]
    is_lost = (net != 0) & (np.abs(net) <= 4 * _resolution(iterate)) & (np.abs(net) < np.abs(iterate.beta) / 2)
    candidates = np.flatnonzero(is_lost & dual.is_free(iterate.beta))
    if len(chosen := candidates[np.unique(dual.rows[candidates], return_index=True)[1]]):
        iterate.round_off(chosen, np.clip(iterate.beta[chosen] - net[chosen], dual.lower[chosen], dual.upper[chosen]))


def _near_bounds(iterate: Iterate, distance: Floats | float) -> tuple[Indices, Floats]:
    """The variables just off a bound or off 0, where the category changes too, and those values."""
    dual, beta = iterate.dual, iterate.beta
    ends = np.where(beta > 0, dual.upper, dual.lower)
    room = np.minimum(np.abs(beta), np.abs(ends - beta))
    near = np.flatnonzero((room > 0) & (room <= distance))
    return near, np.where(room[near] == np.abs(beta[near]), 0.0, ends[near])


def _violations(dual: StandardDual, beta: Floats, gradient: Floats) -> tuple[Floats, Mask]:
    """How hard each residual pushes its variable off its bound (negative if it holds it there), and who is free."""
    free, residual = dual.is_free(beta), gradient.copy()
    for k, group in enumerate(dual.groups[: len(dual.totals)]):
        if free[group].any():
            residual[group] -= gradient[group][free[group]].mean()
        else:
            residual[group] -= midpoint(*dual.offset_intervals(beta, gradient)[k])
    return np.where(beta < dual.upper, residual, -residual), free


def _worst(dual: StandardDual, rising: Mask, violations: Floats, eligible: Mask, count: int) -> Mask:
    """The eligible variables that violate most: `count` each way in each group, so that the sums can hold."""
    if np.count_nonzero(eligible) <= count:
        return eligible
    chosen = np.zeros(dual.size, bool)
    for group in dual.groups:
        for way in (rising, ~rising):
            members = group.start + np.flatnonzero((eligible & way)[group])
            if len(members) > count:
                members = members[np.argpartition(-violations[members], count)[:count]]
            chosen[members] = True
    return chosen


def _choose(iterate: Iterate, gradient: Floats, violation: float, capacity: int) -> Indices:
    dual = iterate.dual
    violations, free = _violations(dual, iterate.beta, gradient)
    free_count = int(np.count_nonzero(free))
    spare = min(SPARE_VARIABLES + free_count // 16, capacity // 8) // len(dual.groups)
    near = _worst(dual, iterate.beta < dual.upper, violations, ~free & (violations > -3 * violation), spare)
    if free_count + np.count_nonzero(near) > capacity:
        room = (capacity - int(np.count_nonzero(near))) // (2 * len(dual.groups))
        free = _worst(dual, violations > 0, np.abs(violations), free, room)
    return np.flatnonzero(free | near)


def _is_hopeless(iterate: Iterate) -> bool:
    """Whether more rounds are of no use. Raises UnboundedError where β has become a ray."""
    dual = iterate.dual
    if not iterate.beta.any():
        return False
    is_lost = iterate.is_past_float64()
    if dual.may_be_unbounded and (is_lost or iterate.is_flat()):
        raise UnboundedError(iterate.beta)
    # Without targets, w = 0 is the least that the objective can be. On a few rows, the finer test is worth passing.
    is_least = not dual.unit and (iterate.is_flat() if dual.size > SPARE_VARIABLES else iterate.is_zero())
    return is_least or (is_lost and dual.size > MANY_VARIABLES)


def _converge(iterate: Iterate, budget: Budget, sweep: Sweep | None, slack: float, free_first: bool = False) -> bool:
    dual, idle, stagnant, least, has_gained = iterate.dual, 0, 0, np.inf, True
    for _ in range(MOST_ROUNDS + dual.size):
        iterate.recentre()
        gradient, noise = iterate.gradient(), iterate.noise() + slack
        if (violation := dual.violation(iterate.beta, gradient, noise)) <= 0:
            return True
        # Where w is about 0, all points are nearly on the margin, and each round only disturbs others.
        # Where some of its entries are 0, they would shrink for ever, and their rounding with them.
        stagnant += (least / 2 <= violation or not has_gained) and violation <= NEGLIGIBLE * iterate.unit()
        if stagnant > PATIENCE:
            return True
        if idle >= PATIENCE or budget.expired or not np.isfinite(violation) or _is_hopeless(iterate):
            return False
        budget.report("polishing", violation / iterate.unit())
        variables = _choose(iterate, gradient, violation, iterate.largest_working_set(budget.memory))
        working = iterate.working_set(variables, gradient, noise, careful=idle > 0)
        before = working.beta.copy()
        _solve(working, budget, sweep, free_first)
        working.commit()
        iterate.balance()
        has_gained = _has_gained(working, working.beta - before, gradient[variables])
        idle = 0 if has_gained or violation < least / 2 else idle + 1
        least, free_first = min(least, violation), False
    return False


def _has_gained(working: WorkingSet, step: Floats, gradient: Floats) -> bool:
    """Whether a step lowered the objective by more than rounding, which also moves w by as much as Σβφ errs."""
    dual, slope = working.iterate.dual, (gradient + working.gradient) / 2
    for group in working.dual.groups[: len(dual.totals)]:
        slope[group] -= np.abs(step[group]) @ slope[group] / (np.abs(step[group]).sum() or 1.0)
    noise = working.noise + dual.gram.noise(*dual.terms(working.iterate.beta))[working.dual.rows]
    return bool(step @ slope > np.abs(step) @ noise)


def _solve(working: WorkingSet, budget: Budget, sweep: Sweep | None, free_first: bool) -> None:
    dual, noise = working.dual, working.noise / 2
    size, is_stuck = np.abs(working.iterate.beta).sum(), False
    for step in range(STEPS_A_ROUND):
        is_converging = sweep is not None and working.sweep(sweep, float(typical(noise)[0]) / 2)
        if dual.violation(working.beta, working.gradient, noise) <= 0 or budget.expired:
            return
        if is_converging:
            continue
        violations, members = _violations(dual, working.beta, working.gradient)
        if step or not free_first:
            # Released together, variables can block each other. The worst pair alone always moves.
            count = 1 if is_stuck else 2 + int(np.count_nonzero(members)) // 4
            members = members | _worst(
                dual, working.beta < dual.upper, violations, ~members & (violations > noise), count
            )
        before = working.beta.copy()
        if np.count_nonzero(members) > bool(dual.totals):
            working.descend(np.flatnonzero(members), budget)
        was_stuck, is_stuck = is_stuck, np.array_equal(before, working.beta)
        if was_stuck and is_stuck:
            return
        if np.abs(working.beta).sum() > 4 * size:
            return  # β has outgrown the bound on the rounding
