"""One step of Platt's SMO, and the choice of its pair."""

import math
from dataclasses import dataclass
from fractions import Fraction

from svmqp.migration import public
from svmqp.teaching.worked.example import Example, Numbers
from svmqp.teaching.worked.trial import Trial


@public("svmqp.teaching")
@dataclass(frozen=True)
class SmoStep:
    """The pair (i, j) of rows, the working, and then α, b and the dual objective after the step.

    `errors` are Eᵢ and Eⱼ before it. `low`, `high` and `unclipped` concern αⱼ; with no upper bound `high` may be
    infinite, and with η = 0 so may `unclipped`. `intercepts` are the b that would make Eᵢ and Eⱼ vanish.
    """

    pair: tuple[int, int]
    errors: tuple[Fraction, Fraction]
    eta: Fraction
    low: Fraction
    high: Fraction | float
    unclipped: Fraction | float
    intercepts: tuple[Fraction, Fraction]
    alpha: Numbers
    b: Fraction
    objective: Fraction


def errors(state: Trial) -> Numbers:
    """Eᵢ = f(xᵢ) − yᵢ at each point."""
    return tuple(state.b - state.tight_intercept(k) for k in state.example.indices)


def usual_pair(state: Trial) -> tuple[int, int] | None:
    """Of the pairs that can make progress, the one with the largest |Eᵢ − Eⱼ|; None if α is optimal.

    The point that breaks its KKT condition more comes first. No b suits both, so at least one does.
    """
    example, E = state.example, errors(state)
    rising = [k for k in example.indices if k in state.free or state.bounds_b_below(k)]
    falling = [k for k in example.indices if k in state.free or not state.bounds_b_below(k)]
    up, down = min(rising, key=E.__getitem__), max(falling, key=E.__getitem__)
    if E[up] >= E[down]:
        return None
    return (up, down) if (-E[up], -up) > (E[down], -down) else (down, up)


def take_step(state: Trial, i: int, j: int) -> tuple[SmoStep, Trial]:
    """Optimise over the example's points i and j. It returns the working and the new state."""
    example, alpha, E = state.example, list(state.alpha), errors(state)
    y, eta = example.signs, example.squared_distance(i, j)
    low, high = _segment(example, state.alpha, i, j)
    slope = y[j] * (E[i] - E[j])
    unclipped = alpha[j] + (slope / eta if eta else math.copysign(math.inf, slope) if slope else 0)
    clipped = Fraction(min(max(unclipped, low), high))
    alpha[i], alpha[j] = alpha[i] + y[i] * y[j] * (alpha[j] - clipped), clipped

    moved = Trial(example, tuple(alpha))
    intercepts = moved.tight_intercept(i), moved.tight_intercept(j)
    b = intercepts[0] if i in moved.free else intercepts[1] if j in moved.free else Fraction(sum(intercepts), 2)
    step = SmoStep(
        pair=(example.numbers[i] - 1, example.numbers[j] - 1),
        errors=(E[i], E[j]),
        eta=eta,
        low=low,
        high=high,
        unclipped=unclipped,
        intercepts=intercepts,
        alpha=example.on_all_rows(alpha),
        b=b,
        objective=-example.objective(alpha),
    )
    return step, Trial(example, moved.alpha, b)


def _segment(example: Example, alpha: Numbers, i: int, j: int) -> tuple[Fraction, Fraction | float]:
    """The values of αⱼ at which the line αᵢyᵢ + αⱼyⱼ = constant enters and leaves the box."""
    if example.signs[i] == example.signs[j]:
        low, high = alpha[i] + alpha[j] - example.upper[i], alpha[i] + alpha[j]
    else:
        low, high = alpha[j] - alpha[i], alpha[j] - alpha[i] + example.upper[i]
    return max(Fraction(0), low), min(example.upper[j], high)
