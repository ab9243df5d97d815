"""Regression with any loss: least squares, Huber, quantiles, or a sum of your own."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.losses import Loss, Rescaled, Squared
from svmqp.migration import public
from svmqp.problems.penalised import LossModel
from svmqp.problems.regression import Regression

SQUARED = Squared()


@public("svmqp")
class LossRegression(Regression, LossModel):
    """minimise ½‖w‖² + Σ Cᵢ L(yᵢ − f(xᵢ)),  with Cᵢ = C · sample_weightᵢ.

    >>> from svmqp import losses, solve
    >>> solution = solve(LossRegression([[0], [1], [2], [3], [4]], [1, 2, 30, 4, 5], losses.Quantile(0.5), C=10))
    >>> solution.w.round(9), round(solution.b, 9)
    (array([1.]), 1.0)
    """

    parameters: ClassVar[tuple[str, ...]] = ("C",)
    excess = LossModel.excess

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
    def _sides_and_levels(self) -> tuple[Any, Array]:
        return 1, self.y

    @property
    def epsilon(self) -> float:
        """The half-width of the tube around f in which the loss is 0. Most losses have none."""
        pieces = self.loss_function.pieces
        return max(float(min(piece.offset for piece in pieces)), 0.0) * (len({piece.sign for piece in pieces}) > 1)

    def figures(self, answer: Any) -> dict[str, Any]:
        return {"C": self.C, "epsilon": self.epsilon}

    def name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        if self.epsilon:
            return super().name_places(decision, excess, tolerance)
        residuals = self.y - decision
        sides = np.sign(residuals).astype(int) * (np.abs(residuals) > tolerance)
        return np.take(("below the fit", "on the fit", "above the fit"), 1 + sides)  # type: ignore[no-any-return]

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        return super().in_units(cost_scale, value_scale) | {"loss": Rescaled(self.loss, value_scale)}

    def _settings(self) -> list[str]:
        return [f"loss={self.loss!r}", *super()._settings()]
