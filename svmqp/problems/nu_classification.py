"""ν-classification: the soft margin, with the share of margin errors set instead of their price."""

from __future__ import annotations

from typing import ClassVar

from svmqp.errors import InputError, ZeroMarginError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Data, Floats
from svmqp.kernels import Kernel
from svmqp.problems.base import Fields, Optimum
from svmqp.problems.families import Classification, FreeWidth
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual
from svmqp.runtime.saving import public


@public("svmqp")
class NuClassification(Classification, FreeWidth):
    """The soft margin, with the share of margin errors set in place of their price.

    The margin ρ is a variable. At most a fraction ν of the weight is bounded, and the support vectors hold at least
    that fraction. With S = Σsᵢ, the primal is::

        minimise    ½‖w‖² − νSρ + Σ sᵢξᵢ
        subject to  yᵢ(w·φ(xᵢ) + b) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    Its dual::

        maximise    −½ ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  Σαᵢ = νS,  0 ≤ αᵢ ≤ sᵢ

    As in LIBSVM, a solution's w, b, α and ξ are these divided by `solution.rho`, which makes them the soft margin's at
    `solution.C` = 1/ρ. Its `objective` is the one above. If ν is too small for classes that overlap, then w = 0, and
    `solve` raises `ZeroMarginError`.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type. In the formulas yᵢ is −1 or +1.
    nu
        Greater than 0, and at most twice the smaller class's share of the weight.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    positive
        The label that is +1. By default it is the one that sorts last.

    Attributes
    ----------
    classes, signs
        The negative and the positive label, and yᵢ = ±1 for each row. `Classification` lists the other data.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    References
    ----------
    Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", Neural Computation 12, 2000.

    Examples
    --------
    >>> import numpy as np, svmqp
    >>> X, y = [[0], [1], [3], [2], [4], [6]], [-1, -1, -1, 1, 1, 1]
    >>> solution = svmqp.solve(svmqp.NuClassification(X, y, nu=0.6))
    >>> np.allclose(solution.alpha, svmqp.solve(svmqp.SoftMargin(X, y, C=solution.C)).alpha)
    True
    """

    nu: float
    parameters: ClassVar[tuple[str, ...]] = ("nu",)
    _is_scale_free: ClassVar[bool] = True
    _width_sign: ClassVar[int] = -1

    def __init__(
        self,
        X: Data,
        y: Data,
        nu: float = 0.5,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        positive: Data = None,
    ) -> None:
        super().__init__(X, y, kernel, sample_weight, positive=positive)
        self._set_nu(nu)
        self._require_enough_weight()

    def _require_enough_weight(self) -> None:
        super()._require_enough_weight()
        largest = 2 * self._class_weights.min() / self.total_weight
        if self.nu > largest * (1 + ROUNDING):
            raise InputError(
                f"nu = {self.nu:g} is infeasible: each class must supply ν/2 of the total weight, and the "
                f"smaller class has {largest / 2:.4g} of it. Choose nu ≤ {largest:.6g}."
            )

    def primal(self) -> Primal:
        """minimise ½‖w‖² − νSρ + Σ sᵢξᵢ  subject to  yᵢ(w·φ(xᵢ) + b) ≥ ρ − ξᵢ,  ξ ≥ 0."""
        import cvxpy as cp

        n, d = self.features.shape
        w, b, rho = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(name="rho")
        slack = cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w + b) >= rho - slack
        value = cp.sum_squares(w) / 2 - self.nu * self.total_weight * rho + self.sample_weight @ slack
        return Primal._stock(self, cp.Problem(cp.Minimize(value), [margin, slack >= 0]), w, b, margin, slack, width=rho)

    def dual(self) -> Dual:
        """maximise −½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  Σαᵢ = νS,  0 ≤ αᵢ ≤ sᵢ."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = self.signs @ alpha == 0
        budget = cp.sum(alpha) == self.nu * self.total_weight
        objective = cp.Maximize(-self.geometry.squared_norm(alpha, self.signs) / 2)
        constraints = [balance, budget, alpha >= 0, alpha <= self.sample_weight]
        return Dual._stock(self, cp.Problem(objective, constraints), alpha, balance, budget=budget)

    def _standard_dual(self) -> StandardDual:
        weights = self.sample_weight
        positive = self.signs > 0
        blocks = [
            Block(self.has_weight & positive, 0, weights),
            Block(self.has_weight & ~positive, -weights, 0, group=1),
        ]
        # The largest ν may be a rounding above what the smaller class can supply.
        half = min(self.nu * self.total_weight / 2, *(weights[block.where].sum() for block in blocks))
        return StandardDual.of(self.gram, blocks, (half, -half))

    def _scale(self, width: float) -> float:
        return width

    def _declared_scale(self, coef: Floats) -> float:
        return 2 * float(self.standard_dual.totals[0] / abs(coef).sum()) if coef.any() else 1.0

    def figures(self, answer: Optimum) -> Fields:
        return super().figures(answer) | {"C": 1 / answer._scale, "rho": answer._offsets.width}

    def _zero_margin_error(self) -> ZeroMarginError:
        return ZeroMarginError(
            f"the margin is zero at nu = {float(self.nu):g}: the classes' reduced convex hulls still overlap, so "
            "w = 0 and ρ = 0 to float64 precision, and no classifier results. ν must exceed the share of "
            "points that cannot be separated: raise nu, use a more flexible kernel, or use SoftMargin."
        )
