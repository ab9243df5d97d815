"""The robust margin: the soft margin for points that may each lie anywhere in a ball."""

from __future__ import annotations

from typing import ClassVar

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.problems.families import Classification
from svmqp.problems.formulation import Dual, Primal
from svmqp.runtime.saving import public


@public("svmqp")
class RobustMargin(Classification):
    """The soft margin for uncertain points: each pays for the worst place within a ball around it.

    With r for `radius`, the worst place lowers yᵢf(xᵢ) by r‖w‖. So the primal is a second-order cone program::

        minimise    ½‖w‖² + Σ Cᵢξᵢ
        subject to  yᵢ(w·φ(xᵢ) + b) − r‖w‖ ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Its dual, in which t is ‖w‖ at the optimum::

        maximise    Σαᵢ − ½t²
        subject to  ‖Σαᵢyᵢφ(xᵢ)‖ − r Σαᵢ ≤ t,  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    It is solved as it is written, so `solve` gives an `ExtendedSolution`.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type. In the formulas yᵢ is −1 or +1.
    radius
        How far a point may move, r ≥ 0. With a kernel, the ball lies in feature space.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    intercept
        If False, b is 0, and the dual has no constraint Σαᵢyᵢ = 0.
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

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve(svmqp.RobustMargin([[1], [-1]], [1, -1], radius=0.5, C=10)).w.round(9)
    array([2.])
    """

    radius: float
    parameters: ClassVar[tuple[str, ...]] = ("C", "radius")

    def __init__(
        self,
        X: Data,
        y: Data,
        radius: float = 0.1,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
        positive: object = None,
    ) -> None:
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)
        self._set_C(C)
        self._set_number("radius", radius, positive=False)
        if self.radius < 0:
            raise InputError(f"radius is how far a point may move, so it must be ≥ 0, but it is {radius!r}.")

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢξᵢ  subject to  yᵢ(w·φ(xᵢ) + b) − radius·‖w‖ ≥ 1 − ξᵢ,  ξ ≥ 0."""
        import cvxpy as cp

        n, d = self.features.shape
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        slack = cp.Variable(n, name="xi")
        worst_move = self.radius * cp.norm(w) if self.radius else 0
        margin = cp.multiply(self.signs, self.features @ w + b) - worst_move >= 1 - slack
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack)
        return Primal(self, cp.Problem(objective, [margin, slack >= 0]), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½t²  subject to  ‖Σαᵢyᵢφ(xᵢ)‖ − radius·Σαᵢ ≤ t,  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ.

        At the optimum t is ‖w‖.
        """
        import cvxpy as cp

        alpha, t = cp.Variable(self.size, name="alpha"), cp.Variable(name="t")
        balance = self._declared_balance(self.signs @ alpha)
        length = cp.norm(self.features.T @ cp.multiply(self.signs, alpha)) - self.radius * cp.sum(alpha) <= t
        objective = cp.Maximize(cp.sum(alpha) - cp.square(t) / 2)
        return Dual(self, cp.Problem(objective, [*balance, length, alpha >= 0, alpha <= self.costs]), alpha, *balance)
