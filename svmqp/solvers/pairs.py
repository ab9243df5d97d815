"""SMO's inner loop: exact minimisation along one pair of variables at a time, on a block held in memory.

Platt (1998), with the second-order choice of the pair by Fan, Chen and Lin (2005).
"""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled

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
# A problem of a stack has no polish to fall back on cheaply, so it gets this many more steps, to this violation.
LEAST_STEPS = 5000
STACK_TOLERANCE = 1e-14


@compiled
def _ranked(score: float | np.floating, index: int) -> np.int32:
    return np.int32((np.float32(score).view(np.int32) & np.int32(~INDEX_MASK)) | np.int32(index))


@compiled
def _first_choice(gradient: Floats, rising: Floats, level: float, scale: float) -> int:
    """The variable that can rise with the highest gradient above `level`."""
    best = np.int32(0)
    for k in range(len(gradient)):
        best = max(best, _ranked(max(gradient[k] + rising[k] - level, 0.0) * scale, k))
    return int(best & INDEX_MASK)


@compiled
def _second_choice(
    top: float,
    gradient: Floats,
    falling: Floats,
    row: Array,
    halves: Array,
    half: float,
    scale: float,
    norm: float,
) -> tuple[int, float]:
    """The partner with the greatest second-order gain, and the greatest gap in gradient to any partner.

    `halves` and `half` are half the diagonal of K + ridge, times `norm`.
    """
    best = widest = np.int32(0)
    own, inverse, least = np.float32(half), np.float32(norm), np.float32(LEAST_CURVATURE)
    for k in range(len(gradient)):
        gap = np.float32(max(top - gradient[k] - falling[k], 0.0) * scale)
        curvature = max(own + halves[k] - np.float32(row[k] * inverse), least)
        best = max(best, _ranked(gap * gap / curvature, k))
        widest = max(widest, np.float32(gap).view(np.int32))
    return int(best & INDEX_MASK), float(np.int32(widest).view(np.float32)) / scale


@compiled
def _steps(
    K: Array,
    ridge: Floats,
    beta: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    edges: Indices,
    tolerance: float,
    share: float,
    limit: int,
) -> int:
    """See `pair_steps`. Returns the number of steps."""
    size = len(beta)
    groups = len(edges) - 1
    # Added to the gradient, these hide the variables that cannot move that way.
    rising, falling = np.empty(size), np.empty(size)
    largest = 0.0
    least_ridge = np.inf
    for k in range(size):
        rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
        falling[k] = 0.0 if beta[k] > lower[k] else np.inf
        largest = max(largest, abs(K[k, k]))
        least_ridge = min(least_ridge, ridge[k])
    # The huge ridge of a row with a tiny weight must not set the scale for the others.
    norm = 1 / (largest + least_ridge) if largest + least_ridge > 0 else 1.0
    halves = np.empty(size, np.float32)
    lows = np.full(groups, np.inf)  # each group's lowest gradient that can fall
    violation = 0.0
    for group in range(groups):
        top = -np.inf
        for k in range(edges[group], edges[group + 1]):
            halves[k] = min((K[k, k] + ridge[k]) * norm / 2, MOST_CURVATURE)
            lows[group] = min(lows[group], gradient[k] + falling[k])
            top = max(top, gradient[k] + rising[k])
        violation = max(violation, top - lows[group])
    stop = max(tolerance, share * violation)
    if violation <= stop:
        return 0
    scales = np.full(groups, 1 / violation)
    settled = steps = group = 0
    while settled < 2 * groups and steps < limit:
        group = (group + 1) % groups
        settled += 1
        start, end = edges[group], edges[group + 1]
        if start == end:
            continue
        part = gradient[start:end]
        scale = scales[group]
        i = start + _first_choice(part, rising[start:end], lows[group] - stop, scale)
        j, gap = _second_choice(
            gradient[i], part, falling[start:end], K[i, start:end], halves[start:end], halves[i], scale, norm
        )
        j += start
        lows[group] = gradient[i] - gap
        if gap <= stop or rising[i] < 0:
            continue
        settled = 0
        if gap * scale < SMALLEST_SCORE:
            scales[group] = 1 / gap
            continue
        curvature = max(float(K[i, i]) + K[j, j] - 2.0 * K[i, j] + ridge[i] + ridge[j], LEAST_CURVATURE / norm)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((gradient[i] - gradient[j]) / curvature, room_i, room_j)
        beta[i] = upper[i] if step == room_i else min(beta[i] + step, upper[i])
        beta[j] = lower[j] if step == room_j else max(beta[j] - step, lower[j])
        row_i, row_j = K[i], K[j]
        for k in range(size):
            gradient[k] -= step * (row_i[k] - row_j[k])
        gradient[i] -= step * ridge[i]
        gradient[j] += step * ridge[j]
        for k in (i, j):
            rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
            falling[k] = 0.0 if beta[k] > lower[k] else np.inf
        steps += 1
    return steps


@compiled
def solve_stack(K: Array, target: Floats, lower: Floats, upper: Floats, beta: Floats, steps: Indices) -> None:
    """Solve each of a stack of problems with Σβ = 0, a margin of 1 and no ridge, from β = 0."""
    size = beta.shape[1]
    ridge = np.zeros(size)
    edges = np.array([0, size])
    limit = STEPS_A_VARIABLE * size + LEAST_STEPS
    for k in range(len(K)):
        steps[k] = _steps(
            K[k], ridge, beta[k], target[k].copy(), lower[k], upper[k], edges, STACK_TOLERANCE, 0.0, limit
        )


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
    columns: tuple[Floats, ...] = dual.ridge, beta, gradient, dual.lower, dual.upper
    edges = dual.edges
    if not dual.totals:
        # Without a sum to keep, one more variable with φ = 0 and no bounds takes up what a single step adds to it.
        columns = tuple(map(np.append, columns, (0, 0, 0, -np.inf, np.inf)))
        K = np.pad(K, (0, 1))
        edges = np.array([0, len(K)])
    ridge, moved, slopes, lower, upper = columns
    budget.count(_steps(K, ridge, moved, slopes, lower, upper, edges, tolerance, share, budget.allows(limit)))
    beta[:] = moved[: dual.size]
    gradient[:] = columns[2][: dual.size]
