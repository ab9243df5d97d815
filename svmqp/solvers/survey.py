"""One pass over SMO's active variables, which finds the worst violators without sorting or copying them."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats, Indices
from svmqp.runtime.jit import compiled

# Variable k is in stratum k mod this, and only each stratum's worst is a candidate. A prime suits periodic data too.
STRATA = 509


@compiled
def _keep_best(
    sign: float, beta: Floats, gradient: Floats, bound: Floats, start: int, best: Floats, whose: Indices
) -> None:
    """Every load comes before any choice, which lets the loop vectorise."""
    for k in range(len(beta)):
        score, held, holder = sign * gradient[k], best[k], whose[k]
        wins = (beta[k] != bound[k]) & (score > held)
        best[k], whose[k] = score if wins else held, start + k if wins else holder


@compiled
def _scan(beta: Floats, gradient: Floats, lower: Floats, upper: Floats, best: Floats, whose: Indices) -> None:
    best[:], whose[:] = -np.inf, 0
    for start in range(0, len(beta), STRATA):
        stop = min(start + STRATA, len(beta))
        _keep_best(1.0, beta[start:stop], gradient[start:stop], upper[start:stop], start, best[0], whose[0])
        _keep_best(-1.0, beta[start:stop], gradient[start:stop], lower[start:stop], start, best[1], whose[1])


def survey(beta: Floats, gradient: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Indices]:
    """For each stratum, the highest gradient that can rise and minus the lowest that can fall, and whose those are."""
    shape = 2, min(STRATA, len(beta))
    best, whose = np.empty(shape), np.empty(shape, np.intp)
    _scan(beta, gradient, lower, upper, best, whose)
    return best, whose
