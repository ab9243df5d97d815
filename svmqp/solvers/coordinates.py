"""Coordinate descent on the dual, for data too wide for the Newton matrix.

Such rows are nearly orthogonal, so one variable at a time converges fast. Each sum constraint enters as an
augmented Lagrangian term, whose multiplier is the offset b.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.gram.rows import row_arrays
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp.dual import StandardDual
from svmqp.qp.scales import typical
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled_sums

# The weight of a sum constraint, relative to the typical Kᵢᵢ: enough to hold it, too little to shorten the steps.
SUM_WEIGHT = 0.02
# Passes without halving the violation, after which Newton steps take over.
PATIENCE = 300
# A variable rests while it is held on its bound by this many times the last pass's violation.
SHRINK_BAND = 1.0


@compiled_sums
def _one_pass(
    rows: Any,
    facts: Floats,
    order: Indices,
    weight: float,
    band: float,
    beta: Floats,
    w: Floats,
    sums: Floats,
    offsets: Floats,
) -> tuple[int, float]:
    """Visit the variables in `order`, and move those still active to its front. Counts them and the violation."""
    starts, columns, values = rows
    kept, violation = 0, 0.0
    for j in order:
        target, lower, upper, ridge, diagonal, place = facts[j]
        first, end, group = np.uintp(starts[j]), np.uintp(starts[j + 1]), int(place)
        residual = target - ridge * beta[j] - offsets[group] - weight * sums[group]
        row = values[first:end]
        if len(columns):
            for p in range(first, end):
                residual -= values[p] * w[np.uintp(columns[p])]
        else:
            for k in range(len(row)):
                residual -= row[k] * w[k]
        new = min(max(beta[j] + residual / (diagonal + ridge + weight), lower), upper)
        step = new - beta[j]
        if step != 0:
            beta[j], violation = new, max(violation, abs(residual))
            sums[group] += step
            if len(columns):
                for p in range(first, end):
                    w[np.uintp(columns[p])] += step * values[p]
            else:
                for k in range(len(row)):
                    w[k] += step * row[k]
        if step != 0 or abs(residual) <= band or lower < new < upper:
            order[kept] = j
            kept += 1
    return kept, violation


def descend_coordinates(
    dual: StandardDual, X: Matrix, target: Floats, beta: Floats, tolerance: float, budget: Budget
) -> tuple[bool, int]:
    """Update β in place. Says whether it reached the relative tolerance, and in how many passes."""
    diagonal = dual.gram.diagonal[dual.rows]
    facts = np.column_stack([target, dual.lower, dual.upper, dual.ridge, diagonal, dual.group_of])
    weight, w = SUM_WEIGHT * (float(typical(diagonal)[0]) or 1.0) * bool(dual.totals), beta @ X
    sums = beta @ dual.members - dual.totals if dual.totals else np.zeros(1)
    offsets, rng = np.zeros(len(sums)), np.random.default_rng(0)
    rows = row_arrays(X)
    order, violation, least, woken, waited, passes = np.arange(dual.size), np.inf, np.inf, np.inf, 0, 0
    while waited < PATIENCE and passes < budget.iterations and not budget.expired:
        rng.shuffle(order)
        is_whole, band = len(order) == dual.size, SHRINK_BAND * violation
        kept, violation = _one_pass(rows, facts, order, weight, band, beta, w, sums, offsets)
        offsets += weight * sums
        violation = max(violation, weight * float(np.abs(sums).max()))
        unit = dual.unit or float(w @ w / np.abs(beta).sum())
        budget.report("coordinate descent", violation / unit)
        passes, order = passes + 1, order[:kept]
        if violation <= tolerance * unit and is_whole:
            return True, passes
        if violation <= max(tolerance * unit, woken / 1000):
            # Now and then every variable is woken, in case one was set aside too early.
            order, woken = np.arange(dual.size), violation
        least, waited = (
            (violation, 0) if violation < least / 2 or (is_whole and violation > 10 * least) else (least, waited + 1)
        )
    return False, passes
