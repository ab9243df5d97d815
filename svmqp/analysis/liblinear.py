"""The problems behind LinearSVC and LinearSVR. Their intercept is the weight of one more, constant, feature."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svmqp import losses, problems
from svmqp.inputs import Data, Floats, Matrix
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


def one_against_rest_weights(sample_weight: Floats, class_weight: Floats, codes: Any, positive: int) -> Floats:
    """With more than two classes, LIBLINEAR applies a class's weight only in the problem where it is +1."""
    factors = class_weight[codes]
    return sample_weight * (factors if len(class_weight) == 2 else np.where(codes == positive, factors, 1))
