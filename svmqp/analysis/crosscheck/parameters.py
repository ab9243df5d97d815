"""Other values for a pair's parameters. At C = 1, a dual with C/4 in place of 1/(4C) is right."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from svmqp.cones.expressions import shaped

if TYPE_CHECKING:
    import cvxpy as cp

# The least and the most by which an entry changes: far above the tolerance, and seldom out of a range such as ν ≤ 1.
SHARES = 0.03, 0.1


@contextmanager
def varied(parameters: list[cp.Parameter], direction: int) -> Iterator[list[cp.Parameter]]:
    """Shrink them (−1) or enlarge them (+1), as far as their attributes allow. It gives those that have changed."""
    rng = np.random.default_rng(0)
    saved = {}
    try:
        for parameter in parameters:
            old = parameter.value
            value = shaped(old, parameter.shape)
            is_symmetric = value.ndim == 2 and value.shape == value.T.shape and np.allclose(value, value.T)
            if np.isin(value, (-1, 0, 1)).all() and np.ptp(value) and not is_symmetric:
                continue  # labels or a mask, of which a right dual may use y² = 1
            shares = rng.uniform(*SHARES, value.shape)
            for sign in (direction, -direction):
                factors = 1 + sign * shares
                # Scaling rows and columns alike keeps a matrix semidefinite.
                factors = np.outer(factors[0], factors[0]) if is_symmetric else factors
                moved = value * factors if value.any() else 1 - factors
                with suppress(ValueError, NotImplementedError):  # its attributes forbid it, or it is computed
                    parameter.value = value + sign if parameter.attributes["integer"] else moved
                    saved[parameter] = old
                    break
        yield [*saved]
    finally:
        for parameter, old in saved.items():
            parameter.value = old
