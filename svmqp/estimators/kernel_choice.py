"""From scikit-learn's `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Indices, Matrix, as_matrix, dense
from svmqp.kernels import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from svmqp.kernels import rows as row_tools
from svmqp.kernels.features import FeatureGram


@dataclass(frozen=True)
class Constant(Kernel):
    """What a formula becomes at γ = 0 or degree 0. Σβ is fixed, so the value moves no multiplier."""

    value: float

    def feature_map(self, X: Matrix) -> Floats:
        return np.full((X.shape[0], 1), math.sqrt(max(self.value, 0)))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return self.feature_map(A) @ self.feature_map(B).T

    def gram(self, X: Matrix) -> FeatureGram:
        return FeatureGram(self.feature_map(X), lift=self.feature_map)


def choose_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """A function's values are computed once for all subproblems, so it counts as precomputed."""
    if name == "linear":
        return Linear()
    if name == "rbf":
        return RBF(gamma) if gamma else Constant(1.0)
    if name == "poly":
        return Polynomial(degree, gamma, coef0) if gamma and degree else Constant(coef0**degree)
    if name == "sigmoid":
        return Sigmoid(gamma, coef0) if gamma else Constant(math.tanh(coef0))
    return Precomputed()


def resolve_gamma(name: Any, gamma: float | str, X: Matrix, weights: Floats) -> float:
    """γ as a number. "scale" is 1 / (features · variance of all entries), with each row counted by its weight."""
    if name not in ("rbf", "poly", "sigmoid"):
        return 0.0
    if not isinstance(gamma, str):
        return float(gamma)
    width: int = X.shape[1]
    if gamma == "auto":
        return 1 / width
    # Measured from the columns' centres, constant data has a variance of exactly 0.
    centre = row_tools.centre_of(X if weights.all() else X[weights > 0])
    means = centre - centre[0] + weights / weights.sum() @ row_tools.minus(X, centre)
    variance = float(row_tools.variances(X, weights).mean() + means.var())
    return 1 / (width * variance) if variance else 1.0


def count_rows(X: Data) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: Indices) -> Data:
    """Rows of whatever a kernel function reads: a table, a matrix, or a list of any objects."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def call_kernel(function: Any, A: Data, B: Data) -> Floats:
    values = dense(as_matrix(function(A, B), "the kernel function's result", copy=False))
    if values.shape != (shape := (count_rows(A), count_rows(B))):
        raise InputError(
            f"the kernel function's result has shape {values.shape}, but {shape} is needed. "
            "Return one value for each pair of a row of its first argument and a row of its second."
        )
    return values
