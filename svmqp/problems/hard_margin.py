"""The hard margin: the widest band between the classes with no point inside it."""

from __future__ import annotations

import numpy as np

from svmqp.formulation import Dual, Primal
from svmqp.inputs import Floats
from svmqp.problems.classification import Classification
from svmqp.qp.dual import Block


class HardMargin(Classification):
    """`HardMargin(X, y, kernel=Linear())`. A `sample_weight` of 0 leaves a row out; others change nothing.

    >>> from svmqp import solve
    >>> solution = solve(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> solution.alpha.round(9), solution.w.round(9), round(solution.b, 9)
    (array([0.25, 0.  , 0.25]), array([0.5, 0.5]), -2.0)
    """

    def primal(self) -> Primal:
        """minimise ½‖w‖²  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1."""
        import cvxpy as cp

        w, b = cp.Variable(self.features.shape[1], name="w"), cp.Variable(name="b")
        kept = self.sample_weight > 0
        margin = cp.multiply(kept * self.signs, self.features @ w + b) >= 1.0 * kept
        return Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margin]), w, b, margin)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  α ≥ 0.  There is no upper bound."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = self.signs @ alpha == 0
        left_out = [alpha[self.sample_weight == 0] == 0] if not self.sample_weight.all() else []
        objective = cp.Maximize(cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2)
        return Dual(self, cp.Problem(objective, [balance, alpha >= 0, *left_out]), alpha, balance)

    @property
    def caps(self) -> Floats:
        return np.full(self.size, np.inf)

    def _blocks(self) -> tuple[list[Block], tuple[float, ...]]:
        return [Block(self.sample_weight > 0, sign=self.signs, target=self.signs, cap=np.inf)], (0,)
