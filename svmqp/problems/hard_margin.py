"""The hard margin: the widest band between the classes with no point inside it."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.problems.families import Classification
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual
from svmqp.runtime.saving import public


@public("svmqp")
class HardMargin(Classification):
    """A `sample_weight` of 0 leaves a row out; others change nothing.

    >>> from svmqp import solve
    >>> solution = solve(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> solution.alpha.round(9), solution.w.round(9), round(solution.b, 9)
    (array([0.25, 0.  , 0.25]), array([0.5, 0.5]), -2.0)
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
        positive: Data = None,
    ) -> None:
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)

    def primal(self) -> Primal:
        """minimise ½‖w‖²  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1."""
        import cvxpy as cp

        w = cp.Variable(self.features.shape[1], name="w")
        b = self._declared_b()
        kept = self.has_weight
        margin = cp.multiply(kept * self.signs, self.features @ w + b) >= 1.0 * kept
        return Primal._stock(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margin]), w, b, margin)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  α ≥ 0.  There is no upper bound."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = self._declared_balance(self.signs @ alpha)
        objective = cp.Maximize(cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2)
        return Dual._stock(self, cp.Problem(objective, [*balance, alpha >= 0, *self._left_out(alpha)]), alpha, *balance)

    def _standard_dual(self) -> StandardDual:
        lower, upper = np.where(self.signs > 0, 0, -np.inf), np.where(self.signs > 0, np.inf, 0)
        return StandardDual.of(self.gram, [Block(self.has_weight, lower, upper, self.signs)], self._balance_totals, 1.0)
