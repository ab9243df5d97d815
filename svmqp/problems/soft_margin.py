"""The soft margin: points may enter the band, at a price."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.losses import Hinge, Loss, SquaredHinge
from svmqp.problems.base import Fields
from svmqp.problems.families import Classification, LossModel
from svmqp.problems.formulation import Dual, Primal
from svmqp.runtime.saving import public

NAMED_LOSSES = {"hinge": Hinge(), "squared_hinge": SquaredHinge()}


@public("svmqp")
class SoftMargin(LossModel, Classification):
    """The usual two-class SVM: a wide band between the classes, which points may enter at a price.

    The classifier is the sign of f(x) = w·φ(x) + b, and the band between f = −1 and f = 1 is 2/‖w‖ wide. The slack ξᵢ
    is how far yᵢf(xᵢ) falls short of 1. The primal::

        minimise    ½‖w‖² + Σ Cᵢξᵢ
        subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Its dual, with one multiplier for each row::

        maximise    Σαᵢ − ½ ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    At the optimum w = Σαᵢyᵢφ(xᵢ), and b is the multiplier of Σαᵢyᵢ = 0. Each row is in one of three categories::

        zero      αᵢ = 0         yᵢf(xᵢ) ≥ 1    it has no part in f
        free      0 < αᵢ < Cᵢ    yᵢf(xᵢ) = 1    it lies on the margin, and fixes b
        bounded   αᵢ = Cᵢ        yᵢf(xᵢ) ≤ 1    it pays for ξᵢ = 1 − yᵢf(xᵢ)

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type. In the formulas yᵢ is −1 or +1.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ. A smaller C buys a wider band with more points in it,
        and `HardMargin` is the limit C = ∞.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    loss
        "hinge" is the model above. "squared_hinge" charges Cᵢξᵢ², so its dual subtracts Σαᵢ²/(4Cᵢ) and has no upper
        bound. A loss L from `svmqp.losses` charges CᵢL(1 − yᵢf(xᵢ)), and has a dual like that of `LossRegression`.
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

    References
    ----------
    Cortes and Vapnik, "Support-vector networks", Machine Learning 20, 1995.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.SoftMargin([[0], [3], [4], [7], [9]], ["no", "no", "yes", "yes", "yes"], C=0.25)
    >>> solution = svmqp.solve(problem)
    >>> solution.w.round(9), round(solution.b, 9), solution.predict([[1], [5]]).tolist()
    (array([0.28571429]), -1.0, ['no', 'yes'])
    >>> solution.categories.tolist()
    ['free', 'bounded', 'bounded', 'free', 'zero']

    The primal and the dual are ordinary CVXPY problems, with the same optimum:

    >>> [round(float(each.cvxpy.solve("CLARABEL")), 5) for each in (problem.primal(), problem.dual())]
    [0.46939, 0.46939]
    """

    parameters: ClassVar[tuple[str, ...]] = ("C",)

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        loss: Loss | str = "hinge",
        *,
        intercept: bool = True,
        positive: Data = None,
    ) -> None:
        if isinstance(loss, str) and loss in NAMED_LOSSES:
            self._set(loss=loss)
        else:
            self._set_loss(loss, '"hinge", "squared_hinge" or ')
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)
        self._set_C(C)

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢξᵢ  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1 − ξᵢ,  ξ ≥ 0.

        The squared hinge has Σ Cᵢξᵢ² instead, which makes ξ ≥ 0 hold by itself.
        """
        import cvxpy as cp

        if self._loss_function not in NAMED_LOSSES.values():
            return super().primal()
        n, d = self.features.shape
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        slack = cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        if self._loss_function == Hinge():
            penalty = self.costs @ slack
            constraints = [margin, slack >= 0]
        else:
            penalty = self.costs @ cp.square(slack)
            constraints = [margin]
        objective = cp.Minimize(cp.sum_squares(w) / 2 + penalty)
        return Primal._stock(self, cp.Problem(objective, constraints), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ.

        The squared hinge has no upper bound, and subtracts Σ αᵢ² / (4Cᵢ) instead.
        """
        import cvxpy as cp

        if self._loss_function not in NAMED_LOSSES.values():
            return super().dual()
        alpha = cp.Variable(self.size, name="alpha")
        balance = self._declared_balance(self.signs @ alpha)
        value = cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2
        if self._loss_function == Hinge():
            bounds = [alpha >= 0, alpha <= self.costs]
        else:
            value -= 1 / (4 * self._divisible_costs) @ cp.square(alpha)
            bounds = [alpha >= 0, *self._left_out(alpha)]
        return Dual._stock(self, cp.Problem(cp.Maximize(value), [*balance, *bounds]), alpha, *balance)

    @property
    def _loss_function(self) -> Loss:
        return NAMED_LOSSES[self.loss] if isinstance(self.loss, str) else super()._loss_function

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return {"C": self.C * cost_scale}

    def _name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        if self._loss_function not in NAMED_LOSSES.values():  # another loss may charge on either side of y·f = 1
            u = self.argument(decision)
            excess = np.where(np.abs(u) <= tolerance, 0, u)
        return super()._name_places(decision, excess, tolerance)

    def _settings(self) -> list[str]:
        return super()._settings() + ([] if self.loss == "hinge" else [f"loss={self.loss!r}"])
