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
    """At most a fraction ν of the weight is bounded, and at least ν of it is support vectors.

    Below, sᵢ are the sample weights and S is their sum. As in LIBSVM, a solution's w, b, α and ξ are the
    declared problem's divided by ρ, which makes them the soft margin's at `solution.C` = 1/ρ.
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
