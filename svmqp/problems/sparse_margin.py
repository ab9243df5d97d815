"""The sparse margin: the soft margin with a 1-norm or an elastic net, which sets weights to exactly 0."""

from __future__ import annotations

from typing import ClassVar

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.kernels import Kernel, Linear
from svmqp.problems.families import Classification
from svmqp.problems.formulation import Dual, Primal
from svmqp.runtime.saving import public


@public("svmqp")
class SparseMargin(Classification):
    """The soft margin with a 1-norm or an elastic net, which selects features: the other weights are exactly 0.

    With r for `l1_ratio`, the primal is::

        minimise    r‖w‖₁ + ½(1 − r)‖w‖² + Σ Cᵢξᵢ
        subject to  yᵢ(w·xᵢ + b) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Its dual, in which v is (1 − r)w, and so drops out with its term at r = 1::

        maximise    Σαᵢ − ‖v‖²/(2(1 − r))
        subject to  ‖Σαᵢyᵢxᵢ − v‖∞ ≤ r,  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    It is solved as it is written, so `solve` gives an `ExtendedSolution`.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type. In the formulas yᵢ is −1 or +1.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ.
    l1_ratio
        The 1-norm's share r, in [0, 1]. 1 is the 1-norm SVM, a linear program, and 0 is the soft margin.
    kernel
        Only `Linear()`, the default, as no other keeps the columns of X.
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

    References
    ----------
    Zhu, Rosset, Hastie and Tibshirani, "1-norm support vector machines", NIPS, 2003.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve(svmqp.SparseMargin([[2, 1], [-2, -1]], [1, -1])).w.round(9)
    array([0.5, 0. ])
    """

    l1_ratio: float
    parameters: ClassVar[tuple[str, ...]] = ("C", "l1_ratio")

    def __init__(
        self,
        X: Data,
        y: Data,
        C: float = 1.0,
        l1_ratio: float = 1.0,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        intercept: bool = True,
        positive: object = None,
    ) -> None:
        if isinstance(kernel, Kernel) and not isinstance(kernel, Linear):
            raise InputError(
                f"SparseMargin selects columns of X, which {kernel!r} does not keep. Leave the kernel out, and "
                "pass as X the features to select from, such as kernel(X, X)."
            )
        self._set_intercept(intercept)
        super().__init__(X, y, kernel, sample_weight, positive=positive)
        self._set_C(C)
        self._set_number("l1_ratio", l1_ratio, positive=False)
        if not 0 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio is the 1-norm's share, so it must lie in [0, 1], but it is {l1_ratio!r}.")

    def primal(self) -> Primal:
        """minimise r‖w‖₁ + ½(1 − r)‖w‖² + Σ Cᵢξᵢ  subject to  yᵢ(w·xᵢ + b) ≥ 1 − ξᵢ,  ξ ≥ 0."""
        import cvxpy as cp

        (n, d), r = self.features.shape, self.l1_ratio
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        slack = cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        size = (r * cp.norm1(w) if r > 0 else 0) + ((1 - r) * cp.sum_squares(w) / 2 if r < 1 else 0)
        objective = cp.Minimize(size + self.costs @ slack)
        return Primal(self, cp.Problem(objective, [margin, slack >= 0]), w, b, margin, slack)

    def dual(self) -> Dual:
        """maximise Σαᵢ − ‖v‖² / (2(1 − r))  subject to  ‖Σαᵢyᵢxᵢ − v‖∞ ≤ r,  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ.

        v is (1 − r)·w, and so 0 at r = 1.
        """
        import cvxpy as cp

        (n, d), r = self.features.shape, self.l1_ratio
        alpha = cp.Variable(n, name="alpha")
        v = cp.Variable(d, name="v") if r < 1 else 0
        balance = self._declared_balance(self.signs @ alpha)
        rest = self.features.T @ cp.multiply(self.signs, alpha) - v
        value = cp.sum(alpha) - (cp.sum_squares(v) / (2 * (1 - r)) if r < 1 else 0)
        bounds = [*([rest >= -r, rest <= r] if r > 0 else [rest == 0]), alpha >= 0, alpha <= self.costs]
        return Dual(self, cp.Problem(cp.Maximize(value), [*balance, *bounds]), alpha, *balance)
