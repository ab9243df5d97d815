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
    """Novelty detection by the hyperplane that parts most of the data from the origin of feature space.

    A point is an inlier (+1) where f(x) = w·φ(x) + b ≥ 0, and else an outlier (−1). The paper's ρ is −b. At most a
    fraction ν of the weight is outliers, and the support vectors hold at least that fraction. With S = Σsᵢ, the primal
    is::

        minimise    ½‖w‖² + νSb + Σ sᵢξᵢ
        subject to  w·φ(xᵢ) + b ≥ −ξᵢ,  ξᵢ ≥ 0

    Its dual::

        maximise    −½ ΣΣ αᵢαⱼK(xᵢ, xⱼ)
        subject to  Σαᵢ = νS,  0 ≤ αᵢ ≤ sᵢ

    At the optimum w = Σαᵢφ(xᵢ). If the data surrounds the origin, as centred data does with the linear kernel, then
    w = 0, and `solve` raises `ZeroMarginError`. With `kernels.RBF()` that cannot happen.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    nu
        The fraction ν, in (0, 1].
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    References
    ----------
    Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, "Estimating the support of a high-dimensional distribution",
    Neural Computation 13, 2001.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.OneClass([[1], [2], [3], [4]], nu=0.375))
    >>> solution.alpha.round(9), round(solution.b, 9), solution.predict([[0], [5]])
    (array([1. , 0.5, 0. , 0. ]), -4.0, array([-1,  1]))
    """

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
