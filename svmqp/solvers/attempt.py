"""A solver's own answer to the standard dual."""

from __future__ import annotations

from dataclasses import dataclass

from svmqp.inputs import Floats


@dataclass(frozen=True, eq=False)
class Attempt:
    """`beta` has one entry a variable, `values` (f − b) one a row, and `offsets` one a group.

    A solver that found no point leaves NaN in them. `w` is present with explicit features.
    """

    status: str
    objective: float
    beta: Floats
    offsets: Floats
    values: Floats
    w: Floats | None
    iterations: int
    seconds: float
