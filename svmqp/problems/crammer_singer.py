"""Crammer and Singer's classifier: all classes in one problem, with one slack for each row."""

from __future__ import annotations

from typing import ClassVar

from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.migration import public
from svmqp.problems.formulation import Dual, Primal
from svmqp.problems.geometry import require_declarable
from svmqp.problems.multiclass import Multiclass


@public("svmqp")
class CrammerSinger(Multiclass):
    """fₖ = wₖ·φ(x), with no intercepts. A solution's `w` has a row for each class.

    >>> from svmqp import solve
    >>> solve(CrammerSinger([[1, 0], [0, 1], [-1, -1]], ["a", "b", "c"])).predict([[2, 1], [-1, 3]]).tolist()
    ['a', 'b']
    """

    parameters: ClassVar[tuple[str, ...]] = ("C",)
    intercept = False

    def __init__(
        self, X: Data, y: Data, C: float = 1.0, kernel: Kernel | None = None, sample_weight: Data = None
    ) -> None:
        super().__init__(X, y, kernel, sample_weight)
        self._set_C(C)

    def primal(self) -> Primal:
        """minimise ½ Σₖ‖wₖ‖² + Σ Cᵢξᵢ  subject to  f_yᵢ(xᵢ) − fₖ(xᵢ) ≥ [k ≠ yᵢ] − ξᵢ  for every k.

        At k = yᵢ that says ξᵢ ≥ 0.
        """
        import cvxpy as cp

        (n, d), count = self.features.shape, len(self.classes)
        require_declarable(2 * count * self.features.size, "Use fewer rows, or estimators.SVC.")
        w, slack = cp.Variable((d, count), name="w"), cp.Variable(n, name="xi")
        # Class by class, as CVXPY takes a time of rows² to broadcast a column.
        f = [self.features @ w[:, k] for k in range(count)]
        own = sum(cp.multiply(self.members[:, k], f[k]) for k in range(count))
        leads = cp.vstack([own - f[k] + slack for k in range(count)]).T
        margin = leads >= 1 - self.members
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack)
        return Primal(self, cp.Problem(objective, [margin]), w, margin=margin, slack=slack)

    def dual(self) -> Dual:
        """maximise Σ [k ≠ yᵢ]αᵢₖ − ½ Σₖ‖Σᵢ βᵢₖφ(xᵢ)‖²  subject to  Σₖαᵢₖ = Cᵢ,  α ≥ 0.

        Here βᵢₖ = [k = yᵢ]Cᵢ − αᵢₖ, and wₖ = Σᵢ βᵢₖφ(xᵢ).
        """
        import cvxpy as cp

        require_declarable(len(self.classes) * self.features.size, "Use fewer rows, or estimators.SVC.")
        alpha = cp.Variable(self.members.shape, name="alpha")
        beta = self.members * self.costs[:, None] - alpha
        value = cp.sum(cp.multiply(1 - self.members, alpha)) - cp.sum_squares(self.features.T @ beta) / 2
        return Dual(self, cp.Problem(cp.Maximize(value), [cp.sum(alpha, axis=1) == self.costs, alpha >= 0]), alpha)
