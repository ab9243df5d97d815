"""An estimator's training data, checked as scikit-learn checks it, and its kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from svmqp.errors import InputError
from svmqp.estimators.checks import as_input_errors
from svmqp.estimators.kernel_choice import call_kernel, fixed_kernel, is_function, reads_anything, takes_gram
from svmqp.inputs import Data, Floats, Matrix, as_matrix, as_vector, as_weights, is_usable
from svmqp.kernels import Kernel, Precomputed


@dataclass(frozen=True, eq=False)
class Training:
    """`points` and `fitted_kernel` are what predictions use, and `X` and `kernel` what the problems take.

    They differ for a kernel function, whose Gram matrix is computed once for all the problems.
    """

    points: Data
    fitted_kernel: Any
    X: Matrix
    kernel: Kernel
    y: Data
    weights: Floats
    gamma: float

    @classmethod
    def of(cls, estimator: Any, X: Data, y: Data, sample_weight: Data) -> Training:
        if reads_anything(estimator.kernel):
            y = _read_targets_alone(estimator, X, y)
            K = call_kernel(estimator.kernel, X, X)
            return cls(X, estimator.kernel, K, Precomputed(), y, read_weights(sample_weight, len(K)), 0.0)
        X, y = read_table(estimator, X, y)
        if takes_gram(estimator.kernel) and X.shape[0] != X.shape[1]:
            raise InputError(
                f"Precomputed matrix must be a square matrix, but X is {X.shape[0]} × {X.shape[1]}. "
                "Pass the kernel values between the training rows, or choose another kernel."
            )
        weights = read_weights(sample_weight, X.shape[0])
        kernel, gamma = fixed_kernel(estimator, X, weights)
        if is_function(kernel):
            return cls(X, kernel, call_kernel(kernel, X, X), Precomputed(), y, weights, gamma)
        return cls(X, kernel, X, kernel, y, weights, gamma)


def read_table(estimator: Any, X: Data, y: Data) -> tuple[Matrix, Data]:
    """Check X and y, and have the estimator remember the columns."""
    tags = estimator.__sklearn_tags__()
    needs_y = tags.target_tags.required
    if _is_plain(X, y, needs_y):
        estimator._remember_width(X.shape[1])
        return as_matrix(X, copy=False), y
    with as_input_errors():
        if needs_y:
            X, y = validate_data(estimator, X, y, y_numeric=is_regressor(estimator), **table_format(tags))
        else:
            X = validate_data(estimator, X, **table_format(tags))
    return as_matrix(X, copy=False), y


def table_format(tags: Any) -> dict[str, Any]:
    return {"dtype": np.float64, "accept_sparse": "csr" if tags.input_tags.sparse else False}


def read_weights(sample_weight: Data, size: int) -> Floats:
    if sample_weight is not None and as_vector(sample_weight, size, "sample_weight").max() <= 0:
        raise InputError(
            "Invalid input - all samples have zero or negative weights. Give some rows a positive sample_weight."
        )
    return as_weights(sample_weight, size)


def _read_targets_alone(estimator: Any, X: Data, y: Data) -> Data:
    estimator._remember_width(None)
    if not estimator.__sklearn_tags__().target_tags.required:
        return None
    with as_input_errors():
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
    return y


def _is_plain(X: Data, y: Data, needs_y: bool) -> bool:
    """Whether scikit-learn's checks, which take longer than a small fit, would have nothing to say."""
    if not (type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size and is_usable(X)):
        return False
    is_vector = type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "bif"
    return not needs_y or (is_vector and bool(np.isfinite(y).all()))
