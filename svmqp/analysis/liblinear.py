"""The problems behind LinearSVC and LinearSVR. Their intercept is the weight of one more, constant, feature."""

from __future__ import annotations

from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

from svmqp import losses, problems
from svmqp.inputs import Array, Data, Floats, Indices, Matrix
from svmqp.problems import Problem


def with_constant(X: Matrix, constant: float) -> Matrix:
    """X with a last column of this value. A constant of 0 stands for no intercept, and adds none."""
    if not constant:
        return X
    column = np.full((X.shape[0], 1), constant)
    return sparse.hstack([X, sparse.csr_array(column)], format="csr") if sparse.issparse(X) else np.hstack([X, column])


def constant_of(model: Any) -> float:
    return float(model.intercept_scaling) if model.fit_intercept else 0.0


def linear_problem(
    X: Data, y: Data, *, loss: str, C: float, epsilon: float = 0.0, sample_weight: Floats, kernel: Any = None
) -> Problem:
    """minimise ½‖w‖² + Σ Cᵢ L(uᵢ) with no b, for the loss of this name in scikit-learn."""
    if loss in ("hinge", "squared_hinge"):
        return problems.SoftMargin(X, y, C, kernel, sample_weight, loss, intercept=False)
    if loss == "epsilon_insensitive":
        return problems.EpsilonRegression(X, y, C, epsilon, kernel, sample_weight, intercept=False)
    above = losses.SquaredHinge().shifted(epsilon)
    squared = above + above.mirrored() if epsilon else losses.Squared()
    return problems.LossRegression(X, y, squared, C, kernel, sample_weight, intercept=False)


def one_against_rest_weights(sample_weight: Floats, class_weight: Floats, codes: Indices, positive: int) -> Floats:
    """With more than two classes, LIBLINEAR applies a class's weight only in the problem where it is +1."""
    factors = class_weight[codes]
    return sample_weight * (factors if len(class_weight) == 2 else np.where(codes == positive, factors, 1))


def class_weights(class_weight: Any, classes: Array, codes: Indices, sample_weight: Floats) -> Floats:
    """As the installed scikit-learn's LinearSVC has them: from version 1.7, "balanced" counts the sample weights."""
    from sklearn.utils.class_weight import compute_class_weight

    counts_weights = "sample_weight" in signature(compute_class_weight).parameters
    options = {"sample_weight": sample_weight} if counts_weights else {}
    with np.errstate(divide="ignore"):
        factors = compute_class_weight(class_weight, classes=classes, y=classes[codes], **options)
    return np.where(np.isfinite(factors), factors, 0.0)


def l1_program(X: Matrix, signs: Any, costs: Floats) -> tuple[Any, Any]:
    """minimise ‖w‖₁ + Σ Cᵢξᵢ²  subject to  yᵢ w·xᵢ ≥ 1 − ξᵢ.  It returns the program and w."""
    import cvxpy as cp

    w, slack = cp.Variable(X.shape[1], name="w"), cp.Variable(X.shape[0], name="xi")
    margin = cp.multiply(np.asarray(signs, float), X @ w) >= 1 - slack
    return cp.Problem(cp.Minimize(cp.norm1(w) + costs @ cp.square(slack)), [margin]), w


def crammer_singer_program(X: Matrix, codes: Indices, count: int, costs: Floats) -> tuple[Any, Any]:
    """minimise ½Σ‖wₖ‖² + Σ Cᵢξᵢ  subject to  (w_yᵢ − wₖ)·xᵢ ≥ [k ≠ yᵢ] − ξᵢ.  It returns the program and W."""
    import cvxpy as cp

    W, slack = cp.Variable((count, X.shape[1]), name="W"), cp.Variable((X.shape[0], 1), name="xi")
    scores, is_own = X @ W.T, np.eye(count)[codes]
    own = cp.sum(cp.multiply(is_own, scores), axis=1, keepdims=True)
    margin = (own + slack) @ np.ones((1, count)) - scores >= 1 - is_own
    return cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(costs @ slack)), [margin]), W
