"""One step of SMO in fractions, and the choice of its pair.

The step follows Platt, "Sequential Minimal Optimization: A Fast Algorithm for Training Support Vector Machines"
(1998). The pair is the maximal violating pair of Keerthi, Shevade, Bhattacharyya and Murthy, "Improvements to
Platt's SMO Algorithm for SVM Classifier Design" (2001).
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from svmqp.runtime.saving import public
from svmqp.teaching.worked.example import ZERO, Trial


@public("svmqp.teaching")
@dataclass(frozen=True)
class SmoStep:
    """One step of `smo_steps`, in Fractions.

    Attributes
    ----------
    pair
        The rows (i, j), counted from 0.
    errors
        Eᵢ and Eⱼ before the step, where E = f(x) − y.
    eta
        η = Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ.
    low, high
        L and H, the limits of αⱼ. With a hard margin `high` may be `math.inf`.
    unclipped
        αⱼ + yⱼ(Eᵢ − Eⱼ)/η. At η = 0 it is infinite in the uphill direction, or αⱼ if there is none.
    intercepts
        The b that would put point i, or point j, on the margin after the step.
    alpha
        Every row's multiplier after the step.
    b
        The intercept of a point of the pair whose multiplier is free, or else the mean of the two. If the pair
        could not move, b is as it was.
    objective
        The dual objective after the step.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=1 / 8)
    >>> (step,) = svmqp.smo_steps(problem, pairs=[(0, 2)]).steps
    >>> print(step.unclipped, "is clipped to", step.high)
    1/4 is clipped to 1/8
    """

    pair: tuple[int, int]
    errors: tuple[Fraction, Fraction]
    eta: Fraction
    low: Fraction
    high: Fraction | float
    unclipped: Fraction | float
    intercepts: tuple[Fraction, Fraction]
    alpha: tuple[Fraction, ...]
    b: Fraction
    objective: Fraction


def usual_pair(state: Trial) -> tuple[int, int] | None:
    """Of the pairs that can make progress, the one with the largest |Eᵢ − Eⱼ|; None if α is optimal.

    The point that breaks its KKT condition more comes first. No b suits both, so at least one does.
    """
    E = state.errors
    is_free = state.categories == "free"
    up = np.where(is_free | state.bounds_b_below, E, np.inf).argmin().item()
    down = np.where(is_free | ~state.bounds_b_below, E, -np.inf).argmax().item()
    if E[up] >= E[down]:
        return None
    return (up, down) if (-E[up], -up) > (E[down], -down) else (down, up)


def take_step(state: Trial, i: int, j: int) -> tuple[SmoStep, Trial]:
    """Optimise over the example's points i and j. It returns the working and the new state."""
    example = state.example
    y = example.signs
    C = example.upper
    alpha = state.alpha.copy()
    E = state.errors

    # The values of αⱼ at which the line αᵢyᵢ + αⱼyⱼ = constant enters and leaves the box.
    if y[i] == y[j]:
        low = max(ZERO, alpha[j] + alpha[i] - C[i])
        high = min(C[j], alpha[j] + alpha[i])
    else:
        low = max(ZERO, alpha[j] - alpha[i])
        high = min(C[j], alpha[j] - alpha[i] + C[i])
    eta = example.squared_distance(i, j)
    slope = y[j] * (E[i] - E[j])
    unclipped = alpha[j] + (slope / eta if eta else math.copysign(math.inf, slope) if slope else 0)
    clipped = min(max(unclipped, low), high)
    alpha[i] += y[i] * y[j] * (alpha[j] - clipped)
    alpha[j] = clipped

    moved = Trial(example, alpha)
    b_i, b_j = moved.intercepts[[i, j]]
    b = b_i if i in moved.free else b_j if j in moved.free else (b_i + b_j) / 2
    if clipped == state.alpha[j]:
        b = state.b
    every_alpha = np.full(example.problem.size, ZERO)
    every_alpha[example.rows] = alpha
    step = SmoStep(
        pair=(example.numbers[i] - 1, example.numbers[j] - 1),
        errors=(E[i], E[j]),
        eta=eta,
        low=low,
        high=high,
        unclipped=unclipped,
        intercepts=(b_i, b_j),
        alpha=tuple(every_alpha),
        b=b,
        objective=-example.objective(alpha),
    )
    return step, Trial(example, alpha, b)
