"""Polish: an active-set method from a solver's answer to the optimum, with β exactly on its bounds.

It takes Newton steps on the free variables, pins those that block, releases those that violate, and
repeats until only rounding is left. No threshold decides a category.
"""

from __future__ import annotations

import math

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.certificate import TOLERANCE, is_past_float64
from svmqp.qp.dual import StandardDual, UnboundedError, midpoint
from svmqp.qp.iterate import Point
from svmqp.qp.patch import FeaturePatch, MatrixPatch, Patch, Sweep
from svmqp.runtime import Budget

# A free β this close to a bound, relative to the largest β, is tried on the bound. If it does not belong
# there it violates the KKT conditions and is released, so this number affects only the time.
SUSPECT_DISTANCE = 1e-8
# Rounds in a row that may gain no more than rounding before polish gives up.
PATIENCE = 4
# A relative violation that the certificate does not see. Polish goes below it only while that is quick.
NEGLIGIBLE = TOLERANCE / 20
# However it fares, it stops after this many rounds, plus one for each variable.
MOST_ROUNDS = 100
# Beyond the free variables, a patch takes about this many that are closest to moving.
SPARE_VARIABLES = 150
# Steps on one patch before the rest of the data is consulted again.
STEPS_A_PATCH = 25
# A factorisation of this size takes under a second, which bounds the wait after Ctrl-C.
LARGEST_BLOCK = 5500
# With more variables than this, digits that the certificate will not use cost too much to work for.
MANY_VARIABLES = 2000


def largest_face(dual: StandardDual, budget: Budget) -> int:
    """The most variables that polish can move at once. A block needs room for three copies."""
    block = min(LARGEST_BLOCK, math.isqrt(int(budget.memory) // 32))
    if isinstance(dual.gram, FeatureGram) and (width := dual.gram.features.shape[1]) < block / 8:
        return max(block, int(budget.memory) // (64 * width))
    return block


def round_to_bounds(dual: StandardDual, beta: Floats, residual: Floats, unit: float) -> Floats:
    """Guess an interior-point answer's active set: of a residual and a distance, the smaller one is zero."""
    beta = np.clip(beta, dual.lower, dual.upper)
    bounds = np.where(residual > 0, dual.upper, dual.lower)
    on_bound = np.abs(bounds - beta) * unit <= np.abs(residual) * np.abs(beta).max()
    return np.where(on_bound, bounds, beta)


def polish(point: Point, budget: Budget, sweep: Sweep | None = None, slack: float = 0.0) -> None:
    """Move the point to the optimum, or as near as rounding and time allow; the certificate judges it.

    `slack` is a violation to accept beyond rounding. Raises UnboundedError with a suspected ray.
    """
    point.balance()
    if not _converge(point, budget, sweep, slack):
        return
    dual = point.dual
    # A β that moves f by less than rounding is suspect too, even if no other is larger.
    invisible = ROUNDING * dual.target_size / (dual.gram.diagonal.max() or np.inf)
    suspects, bounds = _near_bounds(point, max(SUSPECT_DISTANCE * np.abs(point.beta).max(), 16 * invisible))
    if len(suspects):
        trial = point.copy()
        trial.move(suspects, bounds)
        trial.balance()
        if _converge(trial, budget, None, slack, free_first=True):
            vars(point).update(vars(trial))
        # What is left within the rounding of the sums is dust. It is below the rounding of w too, so w stays.
        dust, bounds = _near_bounds(point, ROUNDING * np.abs(point.beta).sum())
        if len(dust) and not dual.has_ridge:
            point.move(dust, bounds, point.w)
    if dual.is_paired:
        _cancel_pairs(point)


def _cancel_pairs(point: Point) -> None:
    """In a tube of width zero a row's α and α* may both be free. If they cancel, make them cancel exactly."""
    dual = point.dual
    net = dual.by_row(point.beta)[dual.rows]
    is_pair = dual.is_free(point.beta) & (dual.by_row(1.0 * (point.beta != 0))[dual.rows] == 2)
    is_dust = (np.abs(net) <= 4 * ROUNDING * np.abs(point.beta).sum()) & is_pair
    if len(dust := np.flatnonzero(is_dust & (net * dual.signs > 0))):
        point.move(dust, point.beta[dust] - net[dust], point.w)


def _near_bounds(point: Point, distance: float) -> tuple[Indices, Floats]:
    below, above = point.beta - point.dual.lower, point.dual.upper - point.beta
    room = np.minimum(below, above)
    near = np.flatnonzero((room > 0) & (room <= distance))
    return near, np.where(below[near] < above[near], point.dual.lower[near], point.dual.upper[near])


def _urges(dual: StandardDual, beta: Floats, gradient: Floats) -> tuple[Floats, Mask]:
    """How strongly each variable on a bound is pushed off it (negative if held there), and who is free."""
    free = dual.is_free(beta)
    residual = gradient.copy()
    for group, interval in zip(dual.groups, dual.offset_intervals(beta, gradient), strict=True):
        residual[group] -= gradient[group][free[group]].mean() if free[group].any() else midpoint(*interval)
    return np.where(beta < dual.upper, residual, -residual), free


def _strongest(dual: StandardDual, beta: Floats, urges: Floats, eligible: Mask, count: int) -> Mask:
    """The eligible variables with the strongest urges: `count` each way in each group, so sums can hold."""
    if np.count_nonzero(eligible) <= count:
        return eligible
    chosen = np.zeros(dual.size, bool)
    rising = beta < dual.upper
    for group in dual.groups:
        for way in (rising, ~rising):
            members = group.start + np.flatnonzero((eligible & way)[group])
            if len(members) > count:
                members = members[np.argpartition(-urges[members], count)[:count]]
            chosen[members] = True
    return chosen


def _choose(point: Point, gradient: Floats, violation: float, capacity: int) -> Indices:
    dual = point.dual
    urges, free = _urges(dual, point.beta, gradient)
    free_count = int(np.count_nonzero(free))
    spare = min(SPARE_VARIABLES + free_count // 16, capacity // 8) // len(dual.groups)
    near = _strongest(dual, point.beta, urges, ~free & (urges > -3 * violation), spare)
    room = (capacity - np.count_nonzero(near)) // (2 * len(dual.groups))
    if free_count + np.count_nonzero(near) > capacity:
        # Too many to move at once: take those that pull hardest either way.
        free = _strongest(dual, np.where(urges > 0, dual.lower, dual.upper), np.abs(urges), free, int(room))
    return np.flatnonzero(free | near)


def _converge(point: Point, budget: Budget, sweep: Sweep | None, slack: float, free_first: bool = False) -> bool:
    dual, idle, dithering, least = point.dual, 0, 0, np.inf
    for _ in range(MOST_ROUNDS + dual.size):
        gradient, noise = point.gradient(), point.noise() + slack
        violation = dual.violation(point.beta, gradient, noise)
        # Where w is about 0, all points are nearly on the margin, and each round only stirs up others.
        dithering += least / 2 <= violation <= NEGLIGIBLE * point.unit()
        if violation <= 0 or dithering > PATIENCE:
            return True
        if not dual.target_size and point.w is not None and point.is_flat():
            return False  # without targets, w = 0 is the least that the objective can be
        if point.w is None and point.beta.any():
            is_hopeless = is_past_float64(dual, point.beta, point.unit())
            if dual.may_be_unbounded and (is_hopeless or point.is_flat()):
                raise UnboundedError(point.beta)
            if is_hopeless and dual.size > MANY_VARIABLES:
                return False
        if idle >= PATIENCE or budget.expired or not np.isfinite(violation):
            return False
        budget.report("polishing", violation / point.unit())
        variables = _choose(point, gradient, violation, largest_face(dual, budget))
        if point.w is None:
            patch: Patch = MatrixPatch(point, variables, gradient, noise)
        else:
            patch = FeaturePatch(point, variables, gradient, noise, careful=idle > 0)
        before = patch.beta.copy()
        _settle(patch, budget, sweep, free_first)
        step, slope = patch.beta - before, (gradient[variables] + patch.gradient) / 2
        for group in patch.dual.groups:
            slope[group] -= np.abs(step[group]) @ slope[group] / (np.abs(step[group]).sum() or 1.0)
        patch.commit()
        point.balance()
        # Rounding also moves w by as much as Σβφ errs, and undoing that is no progress.
        gained = step @ slope > np.abs(step) @ (patch.noise + dual.gram.noise(*dual.terms(point.beta))[patch.dual.rows])
        idle = 0 if gained or violation < least / 2 else idle + 1
        least, free_first = min(least, violation), False
    return False


def _settle(patch: Patch, budget: Budget, sweep: Sweep | None, free_first: bool) -> None:
    dual, noise = patch.dual, patch.noise / 2
    size, is_stuck = np.abs(patch.point.beta).sum(), False
    for step in range(STEPS_A_PATCH):
        closing_in = sweep is not None and patch.sweep(sweep, float(noise.min()))
        if dual.violation(patch.beta, patch.gradient, noise) <= 0 or budget.expired:
            return
        if closing_in:
            continue
        urges, members = _urges(dual, patch.beta, patch.gradient)
        if step or not free_first:
            # Released together, variables can block each other. The worst pair alone always moves.
            count = 1 if is_stuck else 2 + int(np.count_nonzero(members)) // 4
            members = members | _strongest(dual, patch.beta, urges, ~members & (urges > noise), count)
        before = patch.beta.copy()
        if np.count_nonzero(members) > 1:
            patch.descend(np.flatnonzero(members), budget)
        is_stuck = np.array_equal(before, patch.beta)
        if np.abs(patch.beta).sum() > 4 * size:
            return  # β has outgrown the estimate of the noise
