"""ν-regression: the tube's half-width ε is a variable, and ν sets the share of points outside it."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Data, Floats
from svmqp.kernels import Kernel
from svmqp.problems.base import Fields, Optimum
from svmqp.problems.families import FreeWidth, Regression
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import Block, StandardDual
from svmqp.runtime.saving import public


@public("svmqp")
class NuRegression(Regression, FreeWidth):
    """Support vector regression that finds the tube's half-width ε, given the share of points outside it.

    At most a fraction ν of the weight is bounded, and the support vectors hold at least that fraction unless ε = 0.
    With f(x) = w·φ(x) + b, and ε as one more variable, the primal is::

        minimise    ½‖w‖² + Σ Cᵢ(νε + ξᵢ + ξᵢ*)
        subject to  yᵢ − f(xᵢ) ≤ ε + ξᵢ,  f(xᵢ) − yᵢ ≤ ε + ξᵢ*,  ξᵢ, ξᵢ* ≥ 0

    Its dual, with `β = α − α*`::

        maximise    Σ yᵢβᵢ − ½ ΣΣ βᵢβⱼK(xᵢ, xⱼ)
        subject to  Σβᵢ = 0,  Σ(αᵢ + αᵢ*) = ν ΣCᵢ,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ

    The solution is that of `EpsilonRegression` at `solution.epsilon`.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The target of each row.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ.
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
    Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", Neural Computation 12, 2000.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.NuRegression([[0], [1], [2]], [0, 1, 2], nu=0.1))
    >>> solution.w.round(9), round(solution.b, 9), round(float(solution.epsilon), 9)
    (array([0.3]), 0.7, 0.7)
    """

    nu: float
    parameters: ClassVar[tuple[str, ...]] = ("C", "nu")
    _width_sign: ClassVar[int] = 1

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        nu: float = 0.5,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
    ) -> None:
        super().__init__(X, y, C, kernel, sample_weight)
        self._set_nu(nu)

    def primal(self) -> Primal:
        """`minimise ½‖w‖² + Σ Cᵢ(νε + ξᵢ + ξᵢ*)  subject to  −ε − ξᵢ* ≤ yᵢ − f(xᵢ) ≤ ε + ξᵢ,  ξ, ξ* ≥ 0`."""
        import cvxpy as cp

        n, d = self.features.shape
        w, b, epsilon = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(name="epsilon")
        over, under = cp.Variable(n, name="xi"), cp.Variable(n, name="xi_star")
        error = self.y - (self.features @ w + b)
        above, below = error <= epsilon + over, -error <= epsilon + under
        value = cp.sum_squares(w) / 2 + self._budget * epsilon + self.costs @ (over + under)
        program = cp.Problem(cp.Minimize(value), [above, below, over >= 0, under >= 0])
        return Primal._stock(self, program, w, b, above, over, below, under, width=epsilon)

    def dual(self) -> Dual:
        """`maximise yᵀβ − ½ βᵀKβ  with β = α − α*,  subject to  Σβᵢ = 0,  Σ(αᵢ + αᵢ*) = ν ΣCᵢ,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ`."""
        import cvxpy as cp

        alpha, star = cp.Variable(self.size, name="alpha"), cp.Variable(self.size, name="alpha_star")
        beta = alpha - star
        balance = cp.sum(beta) == 0
        budget = cp.sum(alpha + star) == self._budget
        objective = cp.Maximize(self.y @ beta - self.geometry.squared_norm(beta) / 2)
        bounds = [alpha >= 0, star >= 0, alpha <= self.costs, star <= self.costs]
        return Dual._stock(self, cp.Problem(objective, [balance, budget, *bounds]), alpha, balance, star, budget)

    @property
    def _budget(self) -> float:
        return self.nu * self.C * self.total_weight

    def _standard_dual(self) -> StandardDual:
        blocks = [
            Block(self.has_weight, 0, self.costs, self.y),
            Block(self.has_weight, -self.costs, 0, self.y, group=1),
        ]
        return StandardDual.of(self.gram, blocks, (self._budget / 2, -self._budget / 2), self._solving_unit)

    def _variables_of(self, coef: Floats) -> Floats:
        net = coef[self.has_weight]
        # With ε = 0 the budget is not spent, and any equal rise of α and α* spends it.
        room = np.maximum(self.costs[self.has_weight] - np.abs(net), 0)
        spare = (self._budget - np.abs(net).sum()) / 2
        rise = room * spare / room.sum() if ROUNDING_LIMIT * self._budget / 4 < spare <= room.sum() else 0
        return np.concatenate([np.maximum(net, 0) + rise, np.minimum(net, 0) - rise])

    def figures(self, answer: Optimum) -> Fields:
        return super().figures(answer) | {"epsilon": max(answer._offsets.width, 0.0)}
