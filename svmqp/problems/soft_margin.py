"""The soft margin: points may enter the band, at a price."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.losses import Hinge, Loss, SquaredHinge
from svmqp.problems.base import Fields
from svmqp.problems.families import Classification, LossModel
from svmqp.problems.formulation import Dual, Primal
from svmqp.runtime.saving import public

NAMED_LOSSES = {"hinge": Hinge(), "squared_hinge": SquaredHinge()}


@public("svmqp")
class SoftMargin(LossModel, Classification):
    """Row i pays Cᵢ = C · sample_weightᵢ for its slack ξᵢ or, with another `loss`, for L(1 − yᵢf(xᵢ))."""

    parameters: ClassVar[tuple[str, ...]] = ("C",)

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        loss: Loss | str = "hinge",
        *,
        intercept: bool = True,
        positive: Data = None,
    ) -> None:
        if isinstance(loss, str) and loss in NAMED_LOSSES:
            self._set(loss=loss)
        else:
            self._set_loss(loss, '"hinge", "squared_hinge" or ')
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)
        self._set_C(C)

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢξᵢ  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1 − ξᵢ,  ξ ≥ 0.

        The squared hinge has Σ Cᵢξᵢ² instead, which makes ξ ≥ 0 hold by itself.
        """
        import cvxpy as cp

        if self._loss_function not in NAMED_LOSSES.values():
            return super().primal()
        n, d = self.features.shape
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        slack = cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        if self._loss_function == Hinge():
            penalty = self.costs @ slack
            constraints = [margin, slack >= 0]
        else:
            penalty = self.costs @ cp.square(slack)
            constraints = [margin]
        objective = cp.Minimize(cp.sum_squares(w) / 2 + penalty)
        return Primal._stock(self, cp.Problem(objective, constraints), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ.

        The squared hinge has no upper bound, and subtracts Σ αᵢ² / (4Cᵢ) instead.
        """
        import cvxpy as cp

        if self._loss_function not in NAMED_LOSSES.values():
            return super().dual()
        alpha = cp.Variable(self.size, name="alpha")
        balance = self._declared_balance(self.signs @ alpha)
        value = cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2
        if self._loss_function == Hinge():
            bounds = [alpha >= 0, alpha <= self.costs]
        else:
            value -= 1 / (4 * self._divisible_costs) @ cp.square(alpha)
            bounds = [alpha >= 0, *self._left_out(alpha)]
        return Dual._stock(self, cp.Problem(cp.Maximize(value), [*balance, *bounds]), alpha, *balance)

    @property
    def _loss_function(self) -> Loss:
        return NAMED_LOSSES[self.loss] if isinstance(self.loss, str) else super()._loss_function

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return {"C": self.C * cost_scale}

    def _name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        if self._loss_function not in NAMED_LOSSES.values():  # another loss may charge on either side of y·f = 1
            u = self.argument(decision)
            excess = np.where(np.abs(u) <= tolerance, 0, u)
        return super()._name_places(decision, excess, tolerance)

    def _settings(self) -> list[str]:
        return super()._settings() + ([] if self.loss == "hinge" else [f"loss={self.loss!r}"])
