"""A solver's own answer, which nobody trusts."""

from __future__ import annotations

from dataclasses import dataclass

from svmqp.inputs import Floats


@dataclass(frozen=True, eq=False)
class Attempt:
    """A solver's own answer, row by row, with f = values + b. It holds NaN where the solver found no point.

    `w` is in the explicit features, and empty without them. `width` is a ν model's ρ or ε.
    """

    status: str
    objective: float
    coef: Floats
    w: Floats
    values: Floats
    b: float
    width: float
    iterations: int
    seconds: float
