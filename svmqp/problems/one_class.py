"""The one-class model: the hyperplane that parts most of the data from the origin of feature space."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.errors import InputError
from svmqp.formulation import Dual, Primal
from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.problems.base import Problem
from svmqp.problems.classification import margin_columns
from svmqp.qp.dual import Block


class OneClass(Problem):
    """f ≥ 0 marks an inlier (+1), and at most a fraction ν of the weight has f < 0 (−1). Here b = −ρ.

    Below, sᵢ are the sample weights and S is their sum.
    """

    nu: float
    parameters: ClassVar[tuple[str, ...]] = ("nu",)
    is_translation_invariant: ClassVar[bool] = False
    places: ClassVar[tuple[str, ...]] = ("inlier", "on the boundary", "outlier")

    def __init__(self, X: Data, nu: float = 0.5, kernel: Kernel | None = None, sample_weight: Data = None):
        super().__init__(X, kernel, sample_weight)
        self._set_nu(nu)

    def primal(self) -> Primal:
        """minimise ½‖w‖² + νSb + Σ sᵢξᵢ  subject to  w·φ(xᵢ) + b ≥ −ξᵢ,  ξ ≥ 0."""
        import cvxpy as cp

        n, d = self.features.shape
        w, b, slack = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(n, name="xi")
        margin = self.features @ w + b >= -slack
        value = cp.sum_squares(w) / 2 + self.nu * self.total_weight * b + self.sample_weight @ slack
        return Primal(self, cp.Problem(cp.Minimize(value), [margin, slack >= 0]), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise −½ Σ αᵢαⱼKᵢⱼ  subject to  Σαᵢ = νS,  0 ≤ αᵢ ≤ sᵢ."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = cp.sum(alpha) == self.nu * self.total_weight
        objective = cp.Maximize(-self.geometry.squared_norm(alpha) / 2)
        return Dual(self, cp.Problem(objective, [balance, alpha >= 0, alpha <= self.sample_weight]), alpha, balance)

    @property
    def caps(self) -> Floats:
        return self.sample_weight

    def _blocks(self) -> tuple[list[Block], tuple[float, ...]]:
        return [Block(self.sample_weight > 0, sign=1, target=0, cap=self.caps)], (self.nu * self.total_weight,)

    def excess(self, decision: Floats, width: float) -> Floats:
        return -decision

    def predictions(self, decision: Floats) -> Array:
        return np.where(decision >= 0, 1, -1)

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return np.ones(self.size, int), margin_columns(decision, norm)

    def zero_margin_error(self) -> InputError:
        return InputError(
            f"the margin is zero at nu = {self.nu:g}: the origin of feature space lies within the data's "
            "reduced convex hull, as it does for centred data with the linear kernel, so w = 0 and f is 0 "
            "everywhere. Use kernels.RBF(), or move the data away from the origin."
        )
