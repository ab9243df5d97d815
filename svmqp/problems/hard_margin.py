"""The hard margin: the widest band between the classes with no point inside it."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.problems.families import Classification
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual
from svmqp.runtime.saving import public


@public("svmqp")
class HardMargin(Classification):
    """The widest band between two classes that has no point inside it.

    The classifier is the sign of f(x) = w·φ(x) + b, and the band between f = −1 and f = 1 is 2/‖w‖ wide. The primal::

        minimise    ½‖w‖²
        subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1

    Its dual, with one multiplier for each row::

        maximise    Σαᵢ − ½ ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  αᵢ ≥ 0

    At the optimum w = Σαᵢyᵢφ(xᵢ), and only points on the edge of the band have αᵢ > 0: the support vectors.
    If the classes overlap, `solve` raises `NotSeparableError` with a proof of that. Use `SoftMargin` then.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type. In the formulas yᵢ is −1 or +1.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight of 0 leaves a row out. Other weights change nothing.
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
    Boser, Guyon and Vapnik, "A training algorithm for optimal margin classifiers", COLT, 1992.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> solution.alpha.round(9), solution.w.round(9), round(solution.b, 9)
    (array([0.25, 0.  , 0.25]), array([0.5, 0.5]), -2.0)
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
        positive: Data = None,
    ) -> None:
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)

    def primal(self) -> Primal:
        """minimise ½‖w‖²  subject to  yᵢ(w·φ(xᵢ) + b) ≥ 1."""
        import cvxpy as cp

        w = cp.Variable(self.features.shape[1], name="w")
        b = self._declared_b()
        kept = self.has_weight
        margin = cp.multiply(kept * self.signs, self.features @ w + b) >= 1.0 * kept
        return Primal._stock(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margin]), w, b, margin)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ½ Σ αᵢαⱼyᵢyⱼKᵢⱼ  subject to  Σαᵢyᵢ = 0,  α ≥ 0.  There is no upper bound."""
        import cvxpy as cp

        alpha = cp.Variable(self.size, name="alpha")
        balance = self._declared_balance(self.signs @ alpha)
        objective = cp.Maximize(cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2)
        return Dual._stock(self, cp.Problem(objective, [*balance, alpha >= 0, *self._left_out(alpha)]), alpha, *balance)

    def _standard_dual(self) -> StandardDual:
        lower, upper = np.where(self.signs > 0, 0, -np.inf), np.where(self.signs > 0, np.inf, 0)
        return StandardDual.of(self.gram, [Block(self.has_weight, lower, upper, self.signs)], self._balance_totals, 1.0)
