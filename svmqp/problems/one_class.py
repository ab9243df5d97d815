"""The one-class model: the hyperplane that parts most of the data from the origin of feature space."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from svmqp.errors import ZeroMarginError
from svmqp.gram.operator import Gram
from svmqp.inputs import Array, Floats
from svmqp.problems.families import Novelty, margin_columns
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual
from svmqp.runtime.saving import public


@public("svmqp")
class OneClass(Novelty):
    """Below, sᵢ are the sample weights and S is their sum. Here b = −ρ."""

    def primal(self) -> Primal:
        """minimise ½‖w‖² + νSb + Σ sᵢξᵢ  subject to  w·φ(xᵢ) + b ≥ −ξᵢ,  ξ ≥ 0."""
        import cvxpy as cp

        n, d = self.features.shape
        w, b, slack = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(n, name="xi")
        margin = self.features @ w + b >= -slack
        value = cp.sum_squares(w) / 2 + self.nu * self.total_weight * b + self.sample_weight @ slack
        return Primal._stock(self, cp.Problem(cp.Minimize(value), [margin, slack >= 0]), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise −½ Σ αᵢαⱼKᵢⱼ  subject to  Σαᵢ = νS,  0 ≤ αᵢ ≤ sᵢ."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = cp.sum(alpha) == self.nu * self.total_weight
        objective = cp.Maximize(-self.geometry.squared_norm(alpha) / 2)
        return Dual._stock(
            self, cp.Problem(objective, [balance, alpha >= 0, alpha <= self.sample_weight]), alpha, balance
        )

    def _standard_dual(self) -> StandardDual:
        return StandardDual.of(
            self.gram, [Block(self.has_weight, 0, self.sample_weight)], (self.nu * self.total_weight,)
        )

    @cached_property
    def gram(self) -> Gram:
        """The origin is what the data is parted from, so nothing is centred."""
        return self._source_gram.compacted()

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return np.ones(self.size, int), margin_columns(decision, norm)

    def _zero_margin_error(self) -> ZeroMarginError:
        return ZeroMarginError(
            f"the margin is zero at nu = {float(self.nu):g}: the origin of feature space lies within the data's "
            "reduced convex hull, as it does for centred data with the linear kernel, so w = 0 and f is 0 "
            "everywhere. Use kernels.RBF(), or move the data away from the origin."
        )
