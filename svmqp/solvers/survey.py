"""One pass over SMO's active variables, which finds the worst violators without sorting or copying them."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats, Indices, Mask
from svmqp.runtime.jit import compiled

# Variable k is in stratum k mod this, and only each stratum's worst is a candidate. A prime suits periodic data too.
STRATA = 509


@compiled
def survey(beta: Floats, gradient: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Indices]:
    """For each stratum, the highest gradient that can rise and minus the lowest that can fall, and whose those are."""
    width = min(STRATA, len(beta))
    best, whose = np.full((2, width), -np.inf), np.zeros((2, width), np.intp)
    rising, falling, riser, faller = best[0], best[1], whose[0], whose[1]
    for start in range(0, len(beta), STRATA):
        part, slopes, low, high = beta[start:], gradient[start:], lower[start:], upper[start:]
        for k in range(min(width, len(part))):
            rises, falls = (part[k] < high[k]) & (slopes[k] > rising[k]), (part[k] > low[k]) & (-slopes[k] > falling[k])
            rising[k], riser[k] = slopes[k] if rises else rising[k], start + k if rises else riser[k]
            falling[k], faller[k] = -slopes[k] if falls else falling[k], start + k if falls else faller[k]
    return best, whose


@compiled
def mark_near(
    beta: Floats, gradient: Floats, lower: Floats, upper: Floats, low: float, high: float, near: Mask
) -> None:
    """Mark the variables that can rise with a gradient above `low`, or fall with one below `high`."""
    for k in range(len(beta)):
        near[k] = ((beta[k] < upper[k]) & (gradient[k] > low)) | ((beta[k] > lower[k]) & (gradient[k] < high))
