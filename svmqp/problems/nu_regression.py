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
    """The solution is ε-regression's at `solution.epsilon`. Below, Cᵢ = C · sample_weightᵢ."""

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
        """minimise ½‖w‖² + Σ Cᵢ(νε + ξᵢ + ξᵢ*)  subject to  −ε − ξᵢ* ≤ yᵢ − f(xᵢ) ≤ ε + ξᵢ,  ξ, ξ* ≥ 0."""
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
        """maximise yᵀβ − ½ βᵀKβ  with β = α − α*,  Σβᵢ = 0,  Σ(αᵢ + αᵢ*) = ν ΣCᵢ,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ."""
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
