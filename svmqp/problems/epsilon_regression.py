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
    """Row i pays Cᵢ = C · sample_weightᵢ for each unit by which |yᵢ − f(xᵢ)| exceeds ε."""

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
        """minimise ½‖w‖² + Σ Cᵢ(ξᵢ + ξᵢ*)  subject to  −ε − ξᵢ* ≤ yᵢ − f(xᵢ) ≤ ε + ξᵢ,  ξ, ξ* ≥ 0."""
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
        """maximise yᵀβ − ε Σ(αᵢ + αᵢ*) − ½ βᵀKβ  with β = α − α*,  subject to  Σβᵢ = 0,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ."""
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
