"""The exact line search of the augmented Lagrangian, whose slope is piecewise linear."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats
from svmqp.runtime.jit import compiled_sums

# The line search ends at this share of the first slope; a length this close to 1 is a full Newton step.
LINE_ACCURACY, FULL_STEP = 0.01, 1e-3


@compiled_sums
def line_search(
    level: Floats,
    rate: Floats,
    change: Floats,
    lower: Floats,
    upper: Floats,
    linear: float,
    quadratic: float,
    slope: float,
) -> float:
    """The length t where linear + t·quadratic = Σ clip(level − t·rate·change)·change, by guarded Newton steps."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(60):
        value, bend = linear + length * quadratic, quadratic
        for k in range(len(level)):
            speed = rate[k] * change[k]
            free = level[k] - length * speed
            response = min(max(free, lower[k]), upper[k])
            value -= response * change[k]
            bend += speed * change[k] if response == free else 0.0
        if abs(value) <= LINE_ACCURACY * abs(slope):
            break
        low, high = (length, high) if value < 0 else (low, length)
        length -= value / bend
        if not low < length < high:
            length = (low + high) / 2 if high < np.inf else 4 * low
    return length
