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
    groups, violation, largest = len(edges) - 1, 0.0, 0.0
    lows, scales = np.full(groups, np.inf), np.empty(groups)
    for k in range(size):
        rising[k] = 0.0 if beta[k] < upper[k] else -np.inf
        falling[k] = 0.0 if beta[k] > lower[k] else np.inf
        largest = max(largest, abs(K[k, k]) + ridge[k])
    norm = 1 / largest if largest > 0 else 1.0
    for group in range(groups):
        top = -np.inf
        for k in range(edges[group], edges[group + 1]):
            halves[k] = (K[k, k] + ridge[k]) * norm / 2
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


def pair_steps(
    dual: StandardDual, K: Array, beta: Floats, gradient: Floats, tolerance: float, share: float, limit: int
) -> int:
    """Update β and the gradient until the violation is `tolerance`, or `share` of what it was. Counts the steps."""
    if dual.totals:
        return _steps(K, dual.ridge, beta, gradient, dual.lower, dual.upper, dual.edges, tolerance, share, limit)
    # Without a sum to keep, one more variable with φ = 0 and no bounds takes up what a single step adds to it.
    parts = zip((dual.ridge, beta, gradient, dual.lower, dual.upper), (0, 0, 0, -np.inf, np.inf), strict=True)
    ridge, moved, slopes, lower, upper = (np.append(part, more) for part, more in parts)
    steps = _steps(
        np.pad(K, (0, 1)), ridge, moved, slopes, lower, upper, np.array([0, len(moved)]), tolerance, share, limit
    )
    beta[:], gradient[:] = moved[:-1], slopes[:-1]
    return steps
