"""Regression with any loss: least squares, Huber, quantiles, or a sum of your own."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.losses import Loss, Rescaled, Squared
from svmqp.problems.base import Fields, Optimum
from svmqp.problems.families import LossModel, Regression
from svmqp.runtime.saving import public

SQUARED = Squared()


@public("svmqp")
class LossRegression(LossModel, Regression):
    """minimise ½‖w‖² + Σ Cᵢ L(yᵢ − f(xᵢ)),  with Cᵢ = C · sample_weightᵢ.

    >>> from svmqp import losses, solve
    >>> solution = solve(LossRegression([[0], [1], [2], [3], [4]], [1, 2, 30, 4, 5], losses.Quantile(0.5), C=10))
    >>> solution.w.round(9), round(solution.b, 9)
    (array([1.]), 1.0)
    """

    parameters: ClassVar[tuple[str, ...]] = ("C",)

    def __init__(
        self,
        X: Data,
        y: Data,
        loss: Loss = SQUARED,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
    ) -> None:
        self._set_loss(loss)
        self._set_intercept(intercept)
        super().__init__(X, y, C, kernel, sample_weight)

    @property
    def epsilon(self) -> float:
        """The half-width of the tube around f in which the loss is 0. Most losses have none."""
        pieces = self._loss_function.pieces
        return max(float(min(piece.offset for piece in pieces)), 0.0) * (len({piece.sign for piece in pieces}) > 1)

    def figures(self, answer: Optimum) -> Fields:
        return {"C": self.C, "epsilon": self.epsilon}

    def _name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        if self.epsilon:
            return super()._name_places(decision, excess, tolerance)
        residuals = self.y - decision
        sides = residuals * (np.abs(residuals) > tolerance)
        return np.select([sides < 0, sides > 0], ["below the fit", "above the fit"], "on the fit")

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return super().in_units(cost_scale, value_scale) | {"loss": Rescaled(self.loss, value_scale)}

    def _settings(self) -> list[str]:
        return [f"loss={self.loss!r}", *super()._settings()]
