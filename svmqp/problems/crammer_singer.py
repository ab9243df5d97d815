"""Crammer and Singer's classifier: all classes in one problem, with one slack for each row."""

from __future__ import annotations

from typing import ClassVar

from scipy import sparse

from svmqp.inputs import Data
from svmqp.kernels import Kernel
from svmqp.problems.dataset import require_declarable
from svmqp.problems.formulation import Dual, Primal
from svmqp.problems.multiclass import Multiclass
from svmqp.runtime.saving import public

# CVXPY keeps classes² zeros for each value of a masked f, and takes a time of rows² to broadcast a column. Up to this
# many, the margin is written as in the textbook, so that its dual reads so too. Beyond, it is written class by class.
PLAINLY_WRITTEN = 150_000


@public("svmqp")
class CrammerSinger(Multiclass):
    """Many classes in one problem: each has a function fₖ(x) = wₖ·φ(x), with no intercept, and the largest wins.

    A row's own class should lead every other by 1, and it pays for the worst shortfall. Below, δᵢₖ is 1 where k is row
    i's class yᵢ, and else 0. The primal::

        minimise    ½ Σₖ‖wₖ‖² + Σᵢ Cᵢξᵢ
        subject to  f_yᵢ(xᵢ) − fₖ(xᵢ) ≥ 1 − δᵢₖ − ξᵢ  for every i and k

    Its dual, with βᵢₖ = δᵢₖCᵢ − αᵢₖ::

        maximise    ΣᵢΣₖ (1 − δᵢₖ)αᵢₖ − ½ Σₖ‖Σᵢ βᵢₖφ(xᵢ)‖²
        subject to  Σₖαᵢₖ = Cᵢ,  αᵢₖ ≥ 0

    At the optimum wₖ = Σᵢ βᵢₖφ(xᵢ). A solution's `w` has a row for each class, and its `decision`, `alpha` and
    `dual_coef` a column. At a row's own class, `alpha` holds the sum of its others, which gives the category.

    With k classes and n × d features, it can be declared while 2knd + (k·min(n, d))²/10 ≤ 10⁷, which takes about 3 GB.
    For an RBF kernel and three classes that is about 1,200 rows. Beyond that, use `estimators.SVC`.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The label of each row, of any sortable type.
    C
        The price of slack, greater than 0. Row i pays Cᵢ = C·sᵢ.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.

    Attributes
    ----------
    classes, members
        The labels in ascending order, and δ as rows × classes. `Multiclass` lists the other data.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    References
    ----------
    Crammer and Singer, "On the algorithmic implementation of multiclass kernel-based vector machines", Journal of
    Machine Learning Research 2, 2001.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.CrammerSinger([[1, 0], [0, 1], [-1, -1]], ["a", "b", "c"]))
    >>> solution.predict([[2, 1], [-1, 3]]).tolist()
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

        self._require_declarable(min(self.features.shape))
        w = cp.Variable((self.features.shape[1], len(self.classes)), name="w")
        slack = cp.Variable(self.size, name="xi")
        if self.size * max(self.size, w.size * len(self.classes)) <= PLAINLY_WRITTEN:
            f = self.features @ w
            own = cp.sum(cp.multiply(self.members, f), axis=1)
            margin = own[:, None] - f >= 1 - cp.Constant(self.members) - slack[:, None]
        else:
            blocks = [sparse.diags_array(member) @ sparse.csr_array(self.features) for member in self.members.T]
            own = sparse.hstack(blocks) @ cp.vec(w, order="F")
            margin = 1 - self.members <= cp.vstack([own - self.features @ column + slack for column in w.T]).T
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack)
        return Primal(self, cp.Problem(objective, [margin]), w, margin=margin, slack=slack)

    def dual(self) -> Dual:
        """maximise Σ [k ≠ yᵢ]αᵢₖ − ½ Σₖ‖Σᵢ βᵢₖφ(xᵢ)‖²  subject to  Σₖαᵢₖ = Cᵢ,  α ≥ 0.

        Here βᵢₖ = [k = yᵢ]Cᵢ − αᵢₖ, and wₖ = Σᵢ βᵢₖφ(xᵢ).
        """
        import cvxpy as cp

        self._require_declarable(self.size // 2)
        alpha = cp.Variable(self.members.shape, name="alpha")
        beta = self.members * self.costs[:, None] - alpha
        value = cp.sum(cp.multiply(1 - self.members, alpha)) - cp.sum_squares(self.features.T @ beta) / 2
        return Dual(self, cp.Problem(cp.Maximize(value), [cp.sum(alpha, axis=1) == self.costs, alpha >= 0]), alpha)

    def _require_declarable(self, width: int) -> None:
        """For each pair of classes the solver's factor has a dense block, `width` by the rank of the features. Each of
        its entries takes a tenth of the memory of a feature value."""
        count = len(self.classes)
        size = 2 * count * self.features.size + count**2 * width * min(self.features.shape) // 10
        require_declarable(size, "Use fewer rows or features, or estimators.SVC.")
