"""A recovery formula whose value is right even where its terms cancel.

With a feature of 10⁹, w is about 10⁻⁹, which is far below the rounding of the terms of Σαyx. No float α gives it.
"""

from __future__ import annotations

from functools import partial

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap

from svmqp.cones.expressions import nudged, shaped, value_at
from svmqp.inputs import Floats
from svmqp.qp.certificate import ROUNDING_LIMIT

# A formula is tested by moving each of its parts by up to this share, which is a thousand roundings.
NUDGE = 1e-13


class Recovered(Wrap):  # type: ignore[misc]
    """The formula itself, but at the one point that `pin` has put in `pinned`, where it has the value given there."""

    def __init__(self, formula: cp.Expression, pinned: dict[bytes, Floats]) -> None:
        self.pinned = pinned
        super().__init__(formula)

    def get_data(self) -> list[object]:
        return [self.pinned]

    def name(self) -> str:
        return self.args[0].name()  # type: ignore[no-any-return]

    def numeric(self, values: list[Floats]) -> Floats:
        return self.pinned.get(self._point(values[0]), values[0])

    def pin(self, value: Floats) -> None:
        """Give it this value for as long as its variables and parameters keep theirs."""
        self.pinned.clear()
        self.pinned[self._point(self.args[0].value)] = value

    def cancels(self) -> bool:
        """Whether rounding takes many of the digits of some entry, at its variables' values."""
        formula, values = self.args[0], {each.id: each.value for each in self.variables()}
        moved = value_at(formula, values, partial(nudged, np.random.default_rng(0), NUDGE, 2, 0.0))
        value = value_at(formula, values)
        return bool((abs(moved - value) > ROUNDING_LIMIT * abs(value)).any())

    def _point(self, value: Floats) -> bytes:
        leaves = (shaped(each.value, each.shape) for each in (*self.variables(), *self.parameters()))
        return b"".join(each.tobytes() for each in (shaped(value, self.shape), *leaves))
