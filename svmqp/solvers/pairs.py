"""SMO's inner loop: exact minimisation along one pair of variables at a time, on a block held in memory.

Platt (1998), with the second-order choice of the pair by Fan, Chen and Lin (2005).
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import Gram
from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled, inlined

# A score's low bits carry its index, so that finding the best is a maximum of integers, which vectorises.
INDEX_MASK = (1 << 13) - 1
# The curvature given to a flat pair, relative to the diagonal; the box then ends its step.
LEAST_CURVATURE = 1e-12
# In the choice of a partner it counts as no more than this, or a row with a tiny weight would wait for ever.
MOST_CURVATURE = 1e4
# Scores are float32 and are squared, so below this their scale is renewed.
SMALLEST_SCORE = 1e-8
# Pair steps allowed for each variable of a block. More would mean a block that Newton steps solve better.
STEPS_A_VARIABLE = 20
# A group's turn has a step for this many of its variables. Else one constraint would take half of all steps.
VARIABLES_A_STEP = 64


@inlined
def _ranked(score: np.float32, index: int) -> np.int32:
    return np.int32((np.float32(score).view(np.int32) & np.int32(~INDEX_MASK)) | np.int32(index))


@inlined
def _first_choice(members: range, gradient: Floats, rising: Floats, level: float, scale: float) -> int:
    """The variable that can rise with the highest gradient above `level`."""
    best = np.int32(0)
    for k in members:
        best = max(best, _ranked(np.float32(max(gradient[k] + rising[k] - level, 0.0) * scale), k))
    return np.uintp(best & INDEX_MASK)  # type: ignore[return-value]


@inlined
def _second_choice(
    members: range,
    i: int,
    gradient: Floats,
    falling: Floats,
    K: Array,
    halves: Array,
    scale: float,
    norm: float,
) -> tuple[int, float]:
    """The partner for i with the greatest second-order gain, and the greatest gap in gradient to any partner.

    `halves` is half the diagonal of K + ridge, times `norm`.
    """
    best = widest = np.int32(0)
    top, own, inverse, least = gradient[i], halves[i], np.float32(norm), np.float32(LEAST_CURVATURE)
    for k in members:
        gap = np.float32(max(top - gradient[k] - falling[k], 0.0) * scale)
        curvature = max(own + halves[k] - np.float32(K[i, k] * inverse), least)
        best = max(best, _ranked(gap * gap / curvature, k))
        widest = max(widest, np.float32(gap).view(np.int32))
    return np.uintp(best & INDEX_MASK), np.int32(widest).view(np.float32) / scale  # type: ignore[return-value]


@compiled
def _steps(
    blocks: Array,
    betas: Floats,
    gradients: Floats,
    lowers: Floats,
    uppers: Floats,
    ridge: Floats,
    edges: Indices,
    tolerance: float,
    share: float,
    limit: int,
    steps: Indices,
    scratch: Floats,
    halves: Array,
) -> None:
    size = np.uintp(len(ridge))
    groups = len(edges) - 1
    # Added to the gradient, these hide the variables that cannot move that way.
    rising, falling = scratch[0], scratch[1]
    # For each group, the lowest gradient that can fall, and the scale of its scores.
    lows, scales = scratch[2], scratch[3]
    for problem in range(len(blocks)):
        K, beta, gradient = blocks[problem], betas[problem], gradients[problem]
        lower, upper = lowers[problem], uppers[problem]
        largest = violation = 0.0
        least_ridge = np.inf
        for group in range(groups):
            top = -np.inf
            lows[group] = np.inf
            for k in range(np.uintp(edges[group]), np.uintp(edges[group + 1])):
                rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
                falling[k] = 0.0 if beta[k] > lower[k] else np.inf
                largest = max(largest, abs(np.float64(K[k, k])))
                least_ridge = min(least_ridge, ridge[k])
                lows[group] = min(lows[group], gradient[k] + falling[k])
                top = max(top, gradient[k] + rising[k])
            violation = max(violation, top - lows[group])
        # The huge ridge of a row with a tiny weight must not set the scale for the others.
        norm = 1 / (largest + least_ridge) if largest + least_ridge > 0 else 1.0
        for k in range(size):
            halves[k] = min((K[k, k] + ridge[k]) * norm / 2, MOST_CURVATURE)
        for group in range(groups):
            scales[group] = 1 / violation
        stop = max(tolerance, share * violation)
        settled = group = turn = 0
        while violation > stop and settled < 2 * groups and steps[problem] < limit:
            if settled or turn <= 0:
                group = (group + 1) % groups
                turn = edges[group + 1] - edges[group]
            turn -= VARIABLES_A_STEP
            settled += 1
            if edges[group] == edges[group + 1]:
                continue
            members = range(np.uintp(edges[group]), np.uintp(edges[group + 1]))
            scale = scales[group]
            i = _first_choice(members, gradient, rising, lows[group] - stop, scale)
            j, gap = _second_choice(members, i, gradient, falling, K, halves, scale, norm)
            lows[group] = gradient[i] - gap
            if gap <= stop or rising[i] < 0:
                continue
            settled = 0
            if gap * scale < SMALLEST_SCORE:
                scales[group] = 1 / gap
                continue
            curvature = max(np.float64(K[i, i]) + K[j, j] - 2.0 * K[i, j] + ridge[i] + ridge[j], LEAST_CURVATURE / norm)
            room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
            step = min((gradient[i] - gradient[j]) / curvature, min(room_i, room_j))
            beta[i] = upper[i] if step == room_i else min(beta[i] + step, upper[i])
            beta[j] = lower[j] if step == room_j else max(beta[j] - step, lower[j])
            for k in range(size):
                gradient[k] -= step * (K[i, k] - K[j, k])
            gradient[i] -= step * ridge[i]
            gradient[j] += step * ridge[j]
            for k in (i, j):
                rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
                falling[k] = 0.0 if beta[k] > lower[k] else np.inf
            steps[problem] += 1


def solve_stack(
    K: Array,
    beta: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    ridge: Floats,
    edges: Indices,
    tolerance: float,
    share: float,
    limit: int,
) -> Indices:
    """`pair_steps` on each of a stack of problems, which share the ridge and the groups. Returns their steps."""
    steps = np.zeros(len(K), np.intp)
    scratch = np.empty((4, len(ridge) + len(edges)))
    halves = np.empty(len(ridge), np.float32)
    _steps(K, beta, gradient, lower, upper, ridge, edges, tolerance, share, limit, steps, scratch, halves)
    return steps


def pair_block(dual: StandardDual, gram: Gram) -> Array:
    """K for `pair_steps`. Where a group keeps no sum, a last point φ = 0 takes up what a single step adds to it."""
    rows = dual.rows if len(dual.totals) == len(dual.groups) else np.append(dual.rows, 0)
    K = gram.block(rows, rows)
    K[dual.size :] = K[:, dual.size :] = 0
    return K


def pair_steps(
    dual: StandardDual,
    K: Array,
    beta: Floats,
    gradient: Floats,
    tolerance: float,
    share: float,
    limit: int,
    budget: Budget,
) -> None:
    """Update β and the gradient until the violation is `tolerance`, or `share` of what it was."""
    columns = np.array([beta, gradient, dual.lower, dual.upper, dual.ridge])
    edges = dual.edges
    if len(K) > dual.size:
        columns = np.column_stack([columns, (0, 0, -np.inf, np.inf, 0)])
        edges = np.append(edges[:-1], len(K))
    moved, slopes, lower, upper, ridge = columns[:, None]
    steps = solve_stack(K[None], moved, slopes, lower, upper, ridge[0], edges, tolerance, share, budget.allows(limit))
    budget.count(int(steps[0]))
    beta[:], gradient[:] = columns[:2, : dual.size]
