"""ε-regression: the flattest function that keeps the targets within a tube of given half-width."""

from __future__ import annotations

from typing import ClassVar

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.losses import EpsilonInsensitive, Loss
from svmqp.problems.base import Fields
from svmqp.problems.families import LossModel, Regression
from svmqp.problems.formulation import Dual, Primal
from svmqp.runtime.saving import public


@public("svmqp")
class EpsilonRegression(LossModel, Regression):
    """Support vector regression: the flattest f(x) = w·φ(x) + b, where errors of up to ε are free.

    A target pays for how far it lies above or below the tube f ± ε. The primal::

        minimise    ½‖w‖² + Σ Cᵢ(ξᵢ + ξᵢ*)
        subject to  yᵢ − f(xᵢ) ≤ ε + ξᵢ,  f(xᵢ) − yᵢ ≤ ε + ξᵢ*,  ξᵢ, ξᵢ* ≥ 0

    Its dual, with `β = α − α*`::

        maximise    Σ yᵢβᵢ − ε Σ(αᵢ + αᵢ*) − ½ ΣΣ βᵢβⱼK(xᵢ, xⱼ)
        subject to  Σβᵢ = 0,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ

    At the optimum w = Σβᵢφ(xᵢ), and β is 0 inside the tube. A solution's `dual_coef` is β, and `alpha` is its size.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The target of each row.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ.
    epsilon
        The tube's half-width ε ≥ 0, in the units of y.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    intercept
        If False, b is 0, and the dual has no constraint Σβᵢ = 0.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    References
    ----------
    Smola and Schölkopf, "A tutorial on support vector regression", Statistics and Computing 14, 2004.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.EpsilonRegression([[0], [1], [2]], [0, 1, 2], C=10, epsilon=0.5))
    >>> solution.w.round(9), round(solution.b, 9), solution.dual_coef.round(9)
    (array([0.5]), 0.5, array([-0.25,  0.  ,  0.25]))
    """

    epsilon: float
    parameters: ClassVar[tuple[str, ...]] = ("C", "epsilon")

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
    ) -> None:
        self._set_intercept(intercept)
        super().__init__(X, y, C, kernel, sample_weight)
        self._set_number("epsilon", epsilon, positive=False)
        if self.epsilon < 0:
            raise InputError(f"epsilon is the tube's half-width, so it must be ≥ 0, but it is {epsilon!r}.")

    def primal(self) -> Primal:
        """`minimise ½‖w‖² + Σ Cᵢ(ξᵢ + ξᵢ*)  subject to  −ε − ξᵢ* ≤ yᵢ − f(xᵢ) ≤ ε + ξᵢ,  ξ, ξ* ≥ 0`."""
        import cvxpy as cp

        n, d = self.features.shape
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        over, under = cp.Variable(n, name="xi"), cp.Variable(n, name="xi_star")
        error = self.y - (self.features @ w + b)
        above, below = error <= self.epsilon + over, -error <= self.epsilon + under
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ (over + under))
        program = cp.Problem(objective, [above, below, over >= 0, under >= 0])
        return Primal._stock(self, program, w, b, above, over, below, under)

    def dual(self) -> Dual:
        """`maximise yᵀβ − ε Σ(αᵢ + αᵢ*) − ½ βᵀKβ  with β = α − α*,  subject to  Σβᵢ = 0,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ`."""
        import cvxpy as cp

        alpha, star = cp.Variable(self.size, name="alpha"), cp.Variable(self.size, name="alpha_star")
        beta = alpha - star
        balance = self._declared_balance(cp.sum(beta))
        value = self.y @ beta - self.epsilon * cp.sum(alpha + star) - self.geometry.squared_norm(beta) / 2
        bounds = [alpha >= 0, star >= 0, alpha <= self.costs, star <= self.costs]
        return Dual._stock(self, cp.Problem(cp.Maximize(value), [*balance, *bounds]), alpha, *balance, alpha_star=star)

    @property
    def _loss_function(self) -> Loss:
        return EpsilonInsensitive(self.epsilon)

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return super().in_units(cost_scale, value_scale) | {"epsilon": self.epsilon / value_scale}
