"""The problems behind LinearSVC and LinearSVR. Their intercept is the weight of one more, constant, feature."""

from __future__ import annotations

from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from svmqp import losses, problems
from svmqp.analysis.class_pairs import Subproblem, splits
from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, Matrix
from svmqp.kernels import Kernel, Linear
from svmqp.problems import Classification, Problem
from svmqp.problems.families import LossModel
from svmqp.problems.formulation import Primal
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def with_constant(X: Matrix, constant: float) -> Matrix:
    """X with a last column of this value. A constant of 0 stands for no intercept, and adds none."""
    if not constant:
        return X
    column = np.full((X.shape[0], 1), constant)
    return sparse.hstack([X, sparse.csr_array(column)], format="csr") if sparse.issparse(X) else np.hstack([X, column])


def constant_of(model: BaseEstimator) -> float:
    return float(model.intercept_scaling) if model.fit_intercept else 0.0


@public("svmqp.analysis")
class L1SquaredHinge(Classification):
    """The model that `LinearSVC` solves at `penalty="l1"`, and so the problem in an audit of one.

    It has no b::

        minimise ‖w‖₁ + Σ Cᵢξᵢ²      subject to  yᵢ w·xᵢ ≥ 1 − ξᵢ
        maximise Σ (αᵢ − αᵢ²/4Cᵢ)    subject to  ‖Σ αᵢyᵢxᵢ‖∞ ≤ 1,  α ≥ 0

    Only the primal is declared, and `dualize` derives the dual.

    Parameters
    ----------
    X, y
        The points, and their labels of two classes.
    C
        The price of a unit of squared slack.
    kernel
        The linear kernel, which is the default. The 1-norm has no kernel form.
    sample_weight
        Each row's factor on C.

    Raises
    ------
    InputError
        If the data or C is invalid, or the kernel is not linear.

    Examples
    --------
    >>> import svmqp
    >>> from svmqp.analysis import L1SquaredHinge
    >>> svmqp.solve(L1SquaredHinge([[-1], [1]], [-1, 1])).w.round(6)
    array([0.75])
    """

    parameters: ClassVar[tuple[str, ...]] = ("C",)
    intercept = False

    def __init__(
        self, X: Data, y: Data, C: float = 1.0, kernel: Kernel | None = None, sample_weight: Data = None
    ) -> None:
        if not isinstance(kernel, Linear | None):
            raise InputError(f"L1SquaredHinge selects columns of X, which {kernel!r} does not keep. Leave it out.")
        super().__init__(X, y, kernel, sample_weight)
        self._set_C(C)

    def primal(self) -> Primal:
        """minimise ‖w‖₁ + Σ Cᵢξᵢ²  subject to  yᵢ w·xᵢ ≥ 1 − ξᵢ."""
        import cvxpy as cp

        n, d = self.features.shape
        w = cp.Variable(d, name="w")
        slack = cp.Variable(n, name="xi")
        margin = cp.multiply(self.signs, self.features @ w) >= 1 - slack
        objective = cp.Minimize(cp.norm1(w) + self.costs @ cp.square(slack))
        return Primal(self, cp.Problem(objective, [margin]), w, margin=margin, slack=slack)


def is_joint(model: BaseEstimator) -> bool:
    """Whether all the classes make one problem."""
    return getattr(model, "multi_class", "") == "crammer_singer" and len(model.classes_) > 2


def settings_of(model: BaseEstimator) -> dict[str, Any]:
    """What `linear_problem` needs to know of an estimator whose classes are known."""
    if not hasattr(model, "classes_"):
        return {"loss": model.loss, "C": model.C, "epsilon": model.epsilon}
    if model.multi_class == "ovr":
        return {"loss": "l1" if model.penalty == "l1" else model.loss, "C": model.C}
    # Two classes have w₀ = −w₁, so twice Crammer and Singer's objective is the hinge's in w₁ − w₀ at 2C.
    return {"loss": "crammer_singer", "C": model.C} if is_joint(model) else {"loss": "hinge", "C": 2 * model.C}


def linear_problem(
    X: Data, y: Data, *, loss: str, C: float, epsilon: float = 0.0, sample_weight: Floats, kernel: Kernel | None = None
) -> Problem:
    """minimise ½‖w‖² + Σ Cᵢ L(uᵢ) with no b, for the loss of this name in scikit-learn, or one of its other two."""
    if loss in ("l1", "crammer_singer"):
        return (L1SquaredHinge if loss == "l1" else problems.CrammerSinger)(X, y, C, kernel, sample_weight)
    if loss in ("hinge", "squared_hinge"):
        return problems.SoftMargin(X, y, C, kernel, sample_weight, loss, intercept=False)
    if loss == "epsilon_insensitive":
        return problems.EpsilonRegression(X, y, C, epsilon, kernel, sample_weight, intercept=False)
    above = losses.SquaredHinge().shifted(epsilon)
    squared = above + above.mirrored() if epsilon else losses.Squared()
    return problems.LossRegression(X, y, squared, C, kernel, sample_weight, intercept=False)


def objective_at(problem: Problem, w: Floats) -> float:
    """The primal objective of a `linear_problem`. With many classes, w has a row for each."""
    f = problem.X @ w.T
    slack = np.maximum(problem.excess(f, 0), 0)
    if isinstance(problem, L1SquaredHinge):
        return float(np.abs(w).sum() + problem.costs @ slack**2)
    charges = problem._loss_function(problem.argument(f)) if isinstance(problem, LossModel) else slack
    return float(np.square(w).sum() / 2 + problem.costs @ charges)


def subproblems(model: BaseEstimator, codes: Indices, weights: Floats, class_weight: Floats) -> list[Subproblem]:
    """A LinearSVC's problems, each on all rows. Against the rest, a class's weight counts only where it is +1."""
    weighted = weights * class_weight[codes]
    if is_joint(model):
        return [Subproblem(np.arange(len(codes)), codes, weighted)]
    found = splits(model.classes_, codes, weighted, is_paired=False)
    for each in found if len(found) > 1 else []:
        each.weights = np.where(each.targets > 0, weighted, weights)
    return found


def class_weights(
    class_weight: dict[object, float] | str | None, classes: Array, codes: Indices, sample_weight: Floats
) -> Floats:
    """As the installed scikit-learn's LinearSVC has them: from version 1.7, "balanced" counts the sample weights."""
    from sklearn.utils.class_weight import compute_class_weight

    counts_weights = "sample_weight" in signature(compute_class_weight).parameters
    options = {"sample_weight": sample_weight} if counts_weights else {}
    with np.errstate(divide="ignore"):
        factors = compute_class_weight(class_weight, classes=classes, y=classes[codes], **options)
    return np.where(np.isfinite(factors), factors, 0.0)
