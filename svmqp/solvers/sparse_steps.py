"""SMO for a Gram matrix that is mostly zero, where a step touches only a point's neighbours.

A far partner would only keep the sum. So the sums are kept by an augmented Lagrangian instead, and a variable moves
alone, or with a close neighbour if that gains more.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.gram.rows import row_arrays
from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.iterate import Iterate
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled
from svmqp.solvers.pairs import LEAST_CURVATURE

Rows = tuple[Indices, Array, Floats]

# The matrix holds about seven digits, so one search is trusted to cut the violation by this much.
REFINEMENT = 1e-5
# A search may take this many steps for each variable. If that gains less than a digit, the block is ill-conditioned.
STEPS_A_VARIABLE, LEAST_GAIN = 60, 10
# A pass moves the variables whose violation is at least this share of the largest.
PASS_SHARE = 0.25
# The penalty on a sum, as a multiple of what all the free variables together resist it with.
PENALTY = 10.0
# A pair gains little over two single steps unless its kernel value is this share of the diagonal.
CLOSE = 0.5


def descend(iterate: Iterate, K: Any, budget: Budget) -> float:
    """Move the iterate to the optimum, for as long as that goes quickly. `K` has a row and a column a variable.

    Returns the violation that is left beyond rounding.
    """
    dual, violation, rows = iterate.dual, np.inf, None
    while True:
        gradient, noise, unit = iterate.gradient(), iterate.noise(), iterate.unit()
        before, violation = violation, dual.violation(iterate.beta, gradient, noise)
        if not 0 < violation < before / LEAST_GAIN or budget.is_spent:
            return violation
        budget.report("SMO", violation / unit)
        if rows is None:
            rows, diagonal = row_arrays(K), dual.gram.diagonal[dual.rows]
            close = np.flatnonzero(K.data > CLOSE * diagonal.repeat(np.diff(K.indptr)))
            partners = close.searchsorted(K.indptr), rows[1][close], K.data[close]
            box = np.array([dual.lower, dual.upper, diagonal + dual.ridge, dual.ridge])
        beta, residual = iterate.beta.copy(), gradient - iterate.offsets(0 * noise)[dual.group_of]
        tolerance = max(REFINEMENT * min(violation, unit), float(np.median(noise)) / 4)
        most = budget.allows(STEPS_A_VARIABLE * dual.size)
        budget.count(_search(rows, partners, box, dual.edges, bool(dual.totals), beta, residual, tolerance, most))
        iterate.move(np.arange(dual.size), beta)
        iterate.balance()


@compiled
def _move(rows: Rows, box: Floats, beta: Floats, residual: Floats, i: int, step: float) -> None:
    (starts, columns, values), lower, upper = rows, box[0, i], box[1, i]
    beta[i] = upper if step >= upper - beta[i] else lower if step <= lower - beta[i] else beta[i] + step
    residual[i] -= step * box[3, i]
    for k in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
        residual[columns[k]] -= step * values[k]


@compiled
def _best_step(
    partners: Rows, box: Floats, beta: Floats, residual: Floats, i: int, r: float, penalty: float, group: Indices
) -> tuple[float, int]:
    """The step of variable i, whose slope is r, and the partner in its group that takes the opposite one, or −1."""
    (starts, columns, values), lower, upper, diagonal = partners, box[0], box[1], box[2]
    way, room = (1.0, upper[i] - beta[i]) if r > 0 else (-1.0, beta[i] - lower[i])
    length = min(abs(r) / (diagonal[i] + penalty), room)
    best, partner = length * (abs(r) - length * (diagonal[i] + penalty) / 2), -1
    for k in range(starts[i], starts[i + 1]):
        j: Any = np.intp(columns[k])
        slope = way * (residual[i] - residual[j])
        if slope > 0 and group[0] <= j < group[1]:
            curvature = max(diagonal[i] + diagonal[j] - 2 * values[k], LEAST_CURVATURE * diagonal[i])
            reach = min(slope / curvature, room, beta[j] - lower[j] if r > 0 else upper[j] - beta[j])
            gain = reach * (slope - reach * curvature / 2)
            if gain > best:
                best, partner, length = gain, j, reach
    return way * length, partner


@compiled
def _search(
    rows: Rows,
    partners: Rows,
    box: Floats,
    edges: Indices,
    has_sums: bool,
    beta: Floats,
    residual: Floats,
    tolerance: float,
    limit: int,
) -> int:
    lower, upper, curvature = box[0], box[1], box[2].mean()
    groups, steps = len(edges) - 1, 0
    # How far each group's offset has moved, penalty included, and by how much its sum is too large.
    offsets, excess = np.zeros(groups), np.zeros(groups)
    # A pass costs about as much as a few steps, however few it takes.
    for _ in range(1 + limit // 4):
        is_settled = True
        for k in range(groups):
            group, offset, worst, free = edges[k : k + 2], offsets[k], 0.0, 1
            for i in range(np.uintp(group[0]), np.uintp(group[1])):
                r = residual[i] - offset
                worst = max(worst, r * (beta[i] < upper[i]), -r * (beta[i] > lower[i]))
                free += (beta[i] < upper[i]) & (beta[i] > lower[i])
            penalty = has_sums * curvature * min(PENALTY / free, 1.0)
            if max(worst, has_sums * curvature * abs(excess[k])) <= tolerance:
                continue
            is_settled = False
            if worst < penalty * abs(excess[k]):
                offsets[k] += penalty * excess[k]
                continue
            for i in range(group[0], group[1]):
                r = residual[i] - offset
                if max(r * (beta[i] < upper[i]), -r * (beta[i] > lower[i])) < PASS_SHARE * worst:
                    continue
                step, partner = _best_step(partners, box, beta, residual, i, r, penalty, group)
                _move(rows, box, beta, residual, i, step)
                if partner >= 0:
                    _move(rows, box, beta, residual, partner, -step)
                else:
                    excess[k] += step
                    offset += penalty * step
                if (steps := steps + 1) == limit:
                    return steps
            offsets[k] = offset
        if is_settled:
            break
    return steps
