"""Support vector data description: the smallest ball in feature space that holds most of the data."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from svmqp.gram.operator import Gram
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Array, Data, Floats, Matrix
from svmqp.kernels import Kernel, Linear
from svmqp.problems.base import Fields, Interval, Offsets, Optimum
from svmqp.problems.dataset import Default
from svmqp.problems.families import Novelty
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual, midpoint
from svmqp.qp.scales import typical
from svmqp.runtime.saving import public


@public("svmqp")
class SVDD(Novelty):
    """Support vector data description: the smallest ball in feature space that holds most of the data.

    A point is an inlier (+1) where f(x) = R² − ‖φ(x) − centre‖² ≥ 0, and else an outlier (−1). At most a fraction ν of
    the weight is outliers. With S = Σsᵢ, the primal is::

        minimise    R² + Σ sᵢξᵢ/(νS)
        subject to  ‖φ(xᵢ) − centre‖² ≤ R² + ξᵢ,  ξᵢ ≥ 0

    Its dual::

        maximise    Σ αᵢK(xᵢ, xᵢ) − ΣΣ αᵢαⱼK(xᵢ, xⱼ)
        subject to  Σαᵢ = 1,  0 ≤ αᵢ ≤ sᵢ/(νS)

    The centre is Σαᵢφ(xᵢ). With b = R² − ‖centre‖², f(x) = 2·centre·φ(x) + b − K(x, x), so a solution's `w` is twice
    the centre and its `dual_coef` is 2α. It also has `radius`, `squared_radius` and, for the linear kernel, `centre`.
    With an RBF kernel this is `OneClass`, with α and f rescaled. It cannot predict from a precomputed kernel, which
    does not give K(x, x) for a new point.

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

    Attributes
    ----------
    scatter
        0 for each row. Where a row stands for the mean of several, their mean squared distance from it.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    References
    ----------
    Tax and Duin, "Support vector data description", Machine Learning 54, 2004.

    Examples
    --------
    >>> import svmqp
    >>> ball = svmqp.solve(svmqp.SVDD([[0, 0], [6, 8], [3, 3]], nu=0.1))
    >>> ball.centre.round(9), round(ball.radius, 9), ball.predict([[3, 8], [9, 9]])
    (array([3., 4.]), 5.0, array([ 1, -1]))
    """

    # Where a row stands for the mean of several, their mean squared distance from it.
    scatter: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "scatter")
    coef_factor: ClassVar[int] = 2

    def __init__(self, X: Data, nu: float = 0.5, kernel: Kernel | None = None, sample_weight: Data = None):
        super().__init__(X, nu, kernel, sample_weight)
        self._set(scatter=np.zeros(self.size))

    @Default
    def costs(self) -> Floats:
        """sᵢ/(νS), the price of each row's slack."""
        return self.sample_weight / (self.nu * self.total_weight)

    def primal(self) -> Primal:
        """minimise R² + Σ sᵢξᵢ/(νS)  subject to  ‖φ(xᵢ) − centre‖² ≤ R² + ξᵢ,  ξ ≥ 0.

        In terms of b = R² − ‖centre‖² the constraints are linear, so this is a QP.
        """
        import cvxpy as cp

        n, d = self.features.shape
        centre, b, slack = cp.Variable(d, name="centre"), cp.Variable(name="b"), cp.Variable(n, name="xi")
        margin = squared_norms(self.features) + self.scatter - 2 * (self.features @ centre) <= b + slack
        objective = cp.Minimize(cp.sum_squares(centre) + b + self.costs @ slack)
        return Primal._stock(self, cp.Problem(objective, [margin, slack >= 0]), centre, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σ αᵢKᵢᵢ − Σ αᵢαⱼKᵢⱼ  subject to  Σαᵢ = 1,  0 ≤ αᵢ ≤ sᵢ/(νS)."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = cp.sum(alpha) == 1
        value = (squared_norms(self.features) + self.scatter) @ alpha - self.geometry.squared_norm(alpha)
        return Dual._stock(
            self, cp.Problem(cp.Maximize(value), [balance, alpha >= 0, alpha <= self.costs]), alpha, balance
        )

    def _standard_dual(self) -> StandardDual:
        levels = -self.own_terms()
        caps = 2 * self.costs
        # At ν = 1 the caps may sum to a rounding less than 2.
        total = min(2, caps.sum())
        unit = float(typical(levels[self.has_weight].astype(float))[0]) or 1.0
        dual = StandardDual.of(self.gram, [Block(self.has_weight, 0, caps, levels)], (total,), unit, 2)
        return dual if levels.dtype == object else replace(dual, level_errors=self.gram.diagonal_error)

    @cached_property
    def gram(self) -> Gram:
        """Moving every point alike moves the ball with them, so explicit features are centred."""
        return self._source_gram.translated()

    def own_terms(self, X: Matrix | None = None) -> Array:
        return -(self.gram.diagonal + self.scatter if X is None else self.gram.diagonal_at(self.kernel, X))

    def uncentred(self, coef: Floats, w: Floats) -> tuple[Floats, float]:
        centre = self.gram.centre_vector(w)
        return w + 2 * centre, -float(centre @ (w + centre))

    def read_offsets(self, intervals: list[Interval], squared_norm: float, shift: float) -> Offsets:
        """b from the multiplier of Σαᵢ = 1, with R² as the width. The parameters are those of any problem's."""
        least, most = (end + squared_norm / 4 for end in intervals[0])
        offsets = super().read_offsets(intervals, squared_norm, shift)
        return replace(offsets, width=midpoint(least, most), width_interval=(least, most))

    def figures(self, answer: Optimum) -> Fields:
        squared = max(answer._offsets.width, 0)
        centre = {"centre": np.asarray(answer.w) / 2} if isinstance(self.kernel, Linear) else {}
        return {"radius": math.sqrt(squared), "squared_radius": squared, **centre}

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return np.ones(self.size, int), {"functional_margin": decision + 0.0}

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return {"scatter": self.scatter / value_scale}

    def averaged(self, means: sparse.csr_array, gram: Gram) -> Fields:
        return {"scatter": means @ -self.own_terms() - gram.diagonal}
