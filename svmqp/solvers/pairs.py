"""SMO's inner loop: exact minimisation along one pair of variables at a time, on a block held in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.runtime.jit import compiled

# A score's low bits carry its index, so that finding the best is a maximum of integers, which vectorises.
INDEX_MASK = (1 << 13) - 1
# The curvature given to a flat pair, relative to the diagonal; the box then ends its step.
LEAST_CURVATURE = 1e-12
# Scores are float32 and are squared, so below this their scale is renewed.
SMALLEST_SCORE = 1e-8
# Pair steps allowed for each variable of a block. More would mean a block that Newton steps solve better.
STEPS_A_VARIABLE = 20
# Above this size a whole problem shrinks once, at this relative violation.
SHRINK_FROM, COARSE = 100, 0.02
# The gradient of the variables that were set aside is rounded otherwise, by up to this many times as much.
RECOMPUTED = 16
# A problem of a stack has no polish to fall back on cheaply, so it gets this many more steps, to this violation.
LEAST_STEPS, STACK_TOLERANCE = 5000, 1e-14


@compiled
def _ranked(score: Any, index: int) -> np.int32:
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
    """The partner with the greatest second-order gain, and the greatest gap in gradient to any partner."""
    best, widest = np.int32(0), np.int32(0)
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
    size = len(beta)
    rising, falling, halves = np.empty(size), np.empty(size), np.empty(size, np.float32)
    groups, violation, largest, least_ridge = len(edges) - 1, 0.0, 0.0, np.inf
    lows, scales = np.full(groups, np.inf), np.empty(groups)
    for k in range(size):
        rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
        falling[k] = 0.0 if beta[k] > lower[k] else np.inf
        largest, least_ridge = max(largest, abs(K[k, k])), min(least_ridge, ridge[k])
    # The huge ridge of a row with a tiny weight must not set the scale for the others.
    norm = 1 / (largest + least_ridge) if largest + least_ridge > 0 else 1.0
    for group in range(groups):
        top = -np.inf
        for k in range(edges[group], edges[group + 1]):
            halves[k] = min((K[k, k] + ridge[k]) * norm / 2, 1 / LEAST_CURVATURE)
            lows[group], top = min(lows[group], gradient[k] + falling[k]), max(top, gradient[k] + rising[k])
        violation = max(violation, top - lows[group])
    stop = max(tolerance, share * violation)
    if violation <= stop:
        return 0
    scales[:], settled, steps, group = 1 / violation, 0, 0, 0
    while settled < 2 * groups and steps < limit:
        group = (group + 1) % groups
        start, end = edges[group], edges[group + 1]
        part, settled, scale = gradient[start:end], settled + 1, scales[group]
        if start == end:
            continue
        i = start + _first_choice(part, rising[start:end], lows[group] - stop, scale)
        j, gap = _second_choice(
            gradient[i], part, falling[start:end], K[i, start:end], halves[start:end], halves[i], scale, norm
        )
        j += start
        lows[group] = gradient[i] - gap
        if gap <= stop or rising[i] < 0:
            continue
        if gap * scale < SMALLEST_SCORE:
            scales[group], settled = 1 / gap, 0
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
        settled, steps = 0, steps + 1
    return steps


@compiled
def _steps_with_shrinking(
    K: Array,
    ridge: Floats,
    beta: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    edges: Indices,
    tolerance: float,
    coarse: float,
    limit: int,
) -> int:
    """Most steps go on the last digits, and by the violation `coarse` most variables are out of play."""
    steps = 0
    if len(beta) > SHRINK_FROM and coarse > 0:
        steps = _steps(K, ridge, beta, gradient, lower, upper, edges, coarse, 0.0, limit)
        near, inner, count = np.empty(len(beta), np.intp), np.zeros(len(edges), np.intp), 0
        for group in range(len(edges) - 1):
            top = -np.inf
            for k in range(edges[group], edges[group + 1]):
                top = max(top, gradient[k]) if beta[k] < upper[k] else top
            for k in range(edges[group], edges[group + 1]):
                if (beta[k] < upper[k] and gradient[k] > top - 5 * coarse) or (
                    beta[k] > lower[k] and gradient[k] < top + 4 * coarse
                ):
                    near[count], count = k, count + 1
            inner[group + 1] = count
        some, block = near[:count], np.empty((count, count), K.dtype)
        for i in range(count):
            for j in range(count):
                block[i, j] = K[some[i], some[j]]
        moved, slopes, most = beta[some], gradient[some], limit - steps
        steps += _steps(block, ridge[some], moved, slopes, lower[some], upper[some], inner, tolerance, 0.0, most)
        for i, k in enumerate(some):
            change, beta[k] = moved[i] - beta[k], moved[i]
            gradient[k] -= change * ridge[k]
            for j in range(len(beta) * (change != 0)):
                gradient[j] -= change * K[k, j]
        tolerance *= RECOMPUTED
    return steps + _steps(K, ridge, beta, gradient, lower, upper, edges, tolerance, 0.0, limit - steps)


@compiled
def solve_stack(K: Array, target: Floats, lower: Floats, upper: Floats, beta: Floats, steps: Indices) -> None:
    """Solve each of a stack of problems with Σβ = 0, a margin of 1 and no ridge, from β = 0."""
    size = beta.shape[1]
    ridge, edges, limit = np.zeros(size), np.zeros(2, np.intp), STEPS_A_VARIABLE * size + LEAST_STEPS
    edges[1] = size
    for k in range(len(K)):
        steps[k] = _steps_with_shrinking(
            K[k], ridge, beta[k], target[k].copy(), lower[k], upper[k], edges, STACK_TOLERANCE, COARSE, limit
        )


def pair_steps(
    dual: StandardDual, K: Array, beta: Floats, gradient: Floats, tolerance: float, share: float, limit: int
) -> int:
    """Update β and the gradient until the violation is `tolerance`, or `share` of what it was. Counts the steps."""
    return _run(_steps, dual, K, beta, gradient, tolerance, share, limit)


def solve_block(dual: StandardDual, K: Array, beta: Floats, gradient: Floats, tolerance: float, limit: int) -> int:
    """`pair_steps` on a whole problem."""
    return _run(_steps_with_shrinking, dual, K, beta, gradient, tolerance, COARSE * dual.unit, limit)


def _run(loop: Any, dual: StandardDual, K: Array, beta: Floats, gradient: Floats, *settings: float) -> int:
    if dual.totals:
        return int(loop(K, dual.ridge, beta, gradient, dual.lower, dual.upper, dual.edges, *settings))
    # Without a sum to keep, one more variable with φ = 0 and no bounds takes up what a single step adds to it.
    parts = zip((dual.ridge, beta, gradient, dual.lower, dual.upper), (0, 0, 0, -np.inf, np.inf), strict=True)
    ridge, moved, slopes, lower, upper = (np.append(part, more) for part, more in parts)
    steps = loop(np.pad(K, (0, 1)), ridge, moved, slopes, lower, upper, np.array([0, len(moved)]), *settings)
    beta[:], gradient[:] = moved[:-1], slopes[:-1]
    return int(steps)
