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
    """Regression with any loss L of `svmqp.losses`: least squares, Huber's, a quantile's, or a sum of those.

    With f(x) = w·φ(x) + b, the primal is::

        minimise    ½‖w‖² + Σ CᵢL(uᵢ)
        subject to  uᵢ = yᵢ − f(xᵢ)

    A loss is a sum of pieces p, each with a sign, an offset, a cap and a ridge (see `losses.Piece`). The dual has a
    variable aₚᵢ for each piece and row. With βᵢ = Σₚ signₚ·aₚᵢ it is::

        maximise    Σ yᵢβᵢ − ½ ΣΣ βᵢβⱼK(xᵢ, xⱼ) − ΣΣ (offsetₚ·aₚᵢ + ridgeₚ·aₚᵢ²/(2Cᵢ))
        subject to  Σβᵢ = 0,  0 ≤ aₚᵢ ≤ capₚ·Cᵢ

    At the optimum w = Σβᵢφ(xᵢ). A solution's `dual_coef` is β, and `alpha` is its size.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The target of each row.
    loss
        The loss L. The default, `Squared()`, without an intercept is kernel ridge regression with λ = 1/(2C).
    C
        The price of the loss, greater than 0. Row i pays Cᵢ = C·sᵢ.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    intercept
        If False, b is 0, and the dual has no constraint Σβᵢ = 0.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    Examples
    --------
    A median ignores the outlier:

    >>> import svmqp
    >>> median = svmqp.losses.Quantile(0.5)
    >>> solution = svmqp.solve(svmqp.LossRegression([[0], [1], [2], [3], [4]], [1, 2, 30, 4, 5], median, C=10))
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
