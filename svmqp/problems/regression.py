"""What the regression models share."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from svmqp.gram.rows import centre_of
from svmqp.inputs import Array, Data, Floats, as_vector, exact_source
from svmqp.kernels import Kernel
from svmqp.problems.base import Penalised
from svmqp.qp.dual import Block


class Regression(Penalised):
    """Each row has two multipliers: α for lying above the tube and α* for lying below it."""

    y: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "y")
    places: ClassVar[tuple[str, ...]] = ("inside the tube", "on the tube", "outside the tube")

    def __init__(self, X: Data, y: Data, C: float, kernel: Kernel | None, sample_weight: Data) -> None:
        super().__init__(X, kernel, sample_weight)
        self._set_C(C)
        targets = as_vector(y, self.size, "y")
        centre = float(centre_of(targets[self.sample_weight > 0, None])[0])
        self._set(y=targets, target_centre=centre, _given=self._given | {"y": exact_source(y)})

    def _tube_blocks(self, epsilon: float) -> list[Block]:
        kept, targets = self.sample_weight > 0, self.y - self.target_centre
        return [Block(kept, sign, target=targets - sign * epsilon, cap=self.costs) for sign in (1, -1)]

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, {"prediction": decision, "residual": self.y - decision}

    def excess(self, decision: Floats, width: float) -> Floats:
        return np.abs(self.y - decision) - width

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        targets = {"y": (self.y - self.target_centre) / value_scale, "target_centre": 0}
        return super().in_units(cost_scale, value_scale) | targets
