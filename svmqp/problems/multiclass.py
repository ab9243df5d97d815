"""What the models with one function for each class share."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats, as_classes
from svmqp.kernels import Kernel
from svmqp.problems.families import Labelled
from svmqp.runtime.saving import public


@public("svmqp")
class Multiclass(Labelled):
    """The base of models with one function for each class, of which the largest wins. A subclass gives it a `primal()`.

    That builds a `cvxpy.Problem` from `features`, `members` and `costs`, and returns it in a `Primal`, whose w has the
    shape (features, classes). Name the `margin` to have multipliers. It has the shape of f, rows × classes, and its
    multiplier at (i, k) is αᵢₖ. In a solution, `w` has a row for each class, and the entry of `alpha` at a row's own
    class is the sum of its others. All that `Classification` says of writing a model holds here too.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The label of each row, of any sortable type.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    C
        The price of the loss, greater than 0, and 1 if it is not given. `costs` holds C·sᵢ.

    Attributes
    ----------
    X, y
        The points, in float64, and the labels.
    classes
        The distinct labels, in ascending order.
    members
        Rows × classes: 1 at a row's own class, and else 0.
    kernel, sample_weight
        As given, after checking. A γ of "scale" has become a number.
    feature_names
        The columns of a frame, which are checked at prediction, or None.
    total_weight
        The sum of the weights.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> class LeastSquares(svmqp.Multiclass):
    ...     def primal(self):
    ...         w = cp.Variable((self.features.shape[1], len(self.classes)))
    ...         loss = cp.sum(self.costs @ cp.square(self.members - self.features @ w))
    ...         return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)), w)
    >>> solution = svmqp.solve(LeastSquares([[1, 0], [0, 1], [-1, -1]], ["a", "b", "c"]))
    >>> solution.predict([[2, 0], [-1, 3]]).tolist()
    ['a', 'b']
    """

    members: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "members")

    def __init__(
        self, X: Data, y: Data, kernel: Kernel | None = None, sample_weight: Data = None, *, C: float | None = None
    ) -> None:
        super().__init__(X, kernel, sample_weight)
        if C is not None:
            self._set_C(C)
        labels, classes = as_classes(y, self.size)
        self._set(y=labels, classes=classes, members=(labels[:, None] == classes).astype(float))

    @property
    def _decision_shape(self) -> tuple[int, ...]:
        return self.members.shape

    def _orientation(self, coef: Array) -> Floats:
        return 2 * self.members - 1

    def _coef_of(self, alpha: Floats) -> Floats:
        others = alpha * (1 - self.members)
        return np.asarray(self.members * others.sum(axis=1, keepdims=True) - others)

    def _leads(self, decision: Floats) -> Floats:
        """By how much each row's own class beats the best of the others."""
        return np.asarray(decision[self.members == 1] - np.where(self.members, -np.inf, decision).max(axis=1))

    def _predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        return np.asarray(self.classes[decision.argmax(axis=1)])

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, {"functional_margin": self._leads(decision)}
