"""The soft margin: points may enter the band, at a price."""

from __future__ import annotations

from typing import ClassVar, Literal

import numpy as np

from svmqp.errors import InputError
from svmqp.formulation import Dual, Primal
from svmqp.inputs import Data, Floats
from svmqp.kernels import Kernel
from svmqp.problems.base import Penalised
from svmqp.problems.classification import Classification
from svmqp.qp.dual import Block


class SoftMargin(Classification, Penalised):
    """Row i pays Cᵢ = C · sample_weightᵢ for its slack ξᵢ, or for ξᵢ² with `loss="squared_hinge"`."""

    loss: str
    parameters: ClassVar[tuple[str, ...]] = ("C",)

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        loss: Literal["hinge", "squared_hinge"] = "hinge",
    ) -> None:
        if loss not in ("hinge", "squared_hinge"):
            raise InputError(f'loss must be "hinge" or "squared_hinge", but it is {loss!r}.')
        super().__init__(X, y, kernel, sample_weight)
        self._set_C(C)
        self._set(loss=loss)

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢξᵢ  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1 − ξᵢ,  ξ ≥ 0.

        The squared hinge has Σ Cᵢξᵢ² instead, which makes ξ ≥ 0 hold by itself.
        """
        import cvxpy as cp

        n, d = self.features.shape
        w, b, slack = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        if self.loss == "hinge":
            penalty, constraints = self.costs @ slack, [margin, slack >= 0]
        else:
            penalty, constraints = self.costs @ cp.square(slack), [margin]
        objective = cp.Minimize(cp.sum_squares(w) / 2 + penalty)
        return Primal(self, cp.Problem(objective, constraints), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ.

        The squared hinge has no upper bound, and subtracts Σ αᵢ² / (4Cᵢ) instead.
        """
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = self.signs @ alpha == 0
        value = cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2
        if self.loss == "hinge":
            bounds = [alpha >= 0, alpha <= self.costs]
        else:
            value -= self._ridge() @ cp.square(alpha) / 2
            bounds = [alpha >= 0] if self.costs.all() else [alpha >= 0, alpha[self.costs == 0] == 0]
        return Dual(self, cp.Problem(cp.Maximize(value), [balance, *bounds]), alpha, balance)

    @property
    def caps(self) -> Floats:
        return self.costs if self.loss == "hinge" else np.full(self.size, np.inf)

    def _ridge(self) -> Floats:
        ridge: Floats = 1 / (2 * np.where(self.costs > 0, self.costs, 1))
        return ridge

    def _blocks(self) -> tuple[list[Block], tuple[float, ...]]:
        ridge = 0 if self.loss == "hinge" else self._ridge()
        return [Block(self.sample_weight > 0, self.signs, target=self.signs, cap=self.caps, ridge=ridge)], (0,)

    def _settings(self) -> list[str]:
        return super()._settings() + [f"loss={self.loss!r}"] * (self.loss != "hinge")
