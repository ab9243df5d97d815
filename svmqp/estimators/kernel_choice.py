"""scikit-learn's rule for γ, and its kernel functions, which may read any kind of data."""

from __future__ import annotations

from typing import Any

from svmqp.errors import InputError
from svmqp.gram import rows as row_tools
from svmqp.inputs import Data, Floats, Indices, Matrix, as_matrix, dense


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
    means = centre - centre[0] + row_tools.weighted_sum(weights / weights.sum(), row_tools.minus(X, centre))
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
