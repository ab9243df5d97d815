"""An estimator's data, checked as scikit-learn checks it, and its kernel, which may be a function of any objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from svmqp.errors import InputError
from svmqp.gram import rows as row_tools
from svmqp.inputs import Array, Data, Floats, Indices, Mask, Matrix, as_matrix, as_vector, as_weights, dense, is_usable
from svmqp.kernels import Kernel, Precomputed
from svmqp.kernels.base import call_function
from svmqp.kernels.formulas import choose_kernel

KernelFunction: TypeAlias = Callable[[Data, Data], Data]
KERNELS_WITH_GAMMA = ("rbf", "poly", "sigmoid")


@dataclass(frozen=True, eq=False)
class Training:
    """`points` and `fitted_kernel` are what predictions use, and `X` and `kernel` what the problems take.

    They differ for a kernel function, whose Gram matrix is computed once for all the problems.
    """

    points: Data
    fitted_kernel: Kernel | KernelFunction
    X: Matrix
    kernel: Kernel
    y: Data
    weights: Floats

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Data, y: Data, sample_weight: Data) -> Training:
        kernel = estimator.kernel
        X, y = (_read_targets_alone if reads_anything(kernel) else read_table)(estimator, X, y)
        weights = read_weights(sample_weight, count_rows(X))
        if isinstance(kernel, Kernel):
            kernel = kernel.resolved(X, weights)
        elif isinstance(kernel, str):
            gamma = _resolve_gamma(estimator.gamma, X, weights) if kernel in KERNELS_WITH_GAMMA else 0.0
            kernel = choose_kernel(kernel, gamma, int(estimator.degree), float(estimator.coef0))
        if is_function(kernel):
            # On one array NumPy takes a symmetric product, which rounds differently from that of prediction.
            K = call_kernel(kernel, X, take_rows(X, np.arange(count_rows(X))))
            return cls(X, kernel, K, Precomputed(), y, weights)
        return cls(X, kernel, X, kernel, y, weights)


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Keep scikit-learn's words, which callers match on, and raise our type, which is also a ValueError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def read_table(estimator: BaseEstimator, X: Data, y: Data) -> tuple[Matrix, Data]:
    """Check X and y, and have the estimator remember the columns."""
    if (
        _is_plain(X, 2, "d")
        and _is_plain(y, 1, "?bBhilqd")
        and len(X) == len(y)
        and X.size
        and is_usable(X)
        and is_usable(1.0 * y)
    ):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    elif get_tags(estimator).target_tags.required:
        X, y = _validated(estimator, X, y=y, y_numeric=is_regressor(estimator))
    else:
        X = _validated(estimator, X)
    if takes_gram(getattr(estimator, "kernel", None)) and X.shape[0] != X.shape[1]:
        raise InputError(
            f"Precomputed matrix must be a square matrix, but X is {X.shape[0]} × {X.shape[1]}. "
            "Pass the kernel values between the training rows, or choose another kernel."
        )
    return as_matrix(X, copy=False), y


def _is_plain(values: Data, axes: int, types: str) -> bool:
    """scikit-learn's checks take longer than a small fit or prediction, and would not convert this."""
    return type(values) is np.ndarray and values.ndim == axes and values.dtype.char in types


def read_points(estimator: BaseEstimator, X: Data) -> Matrix:
    """Check new points against the columns that the estimator remembers."""
    if not _is_plain(X, 2, "d") or X.shape[1] != estimator.n_features_in_ or hasattr(estimator, "feature_names_in_"):
        X = _validated(estimator, X, reset=False)
    return as_matrix(X, copy=False)


def _validated(estimator: BaseEstimator, X: Data, **options: object) -> Data:
    formats = get_tags(estimator).input_tags.sparse and "csr"
    with as_input_errors():
        return validate_data(estimator, X, dtype=np.float64, accept_sparse=formats, **options)


def _read_targets_alone(estimator: BaseEstimator, X: Data, y: Data) -> tuple[Data, Data]:
    if get_tags(estimator).target_tags.required:
        with as_input_errors():
            y = column_or_1d(y, warn=True)
            check_consistent_length(X, y)
    return X, y


def read_weights(sample_weight: Data, size: int) -> Floats:
    if sample_weight is not None and as_vector(sample_weight, size, "sample_weight").max() <= 0:
        raise InputError(
            "Invalid input - all samples have zero or negative weights. Give some rows a positive sample_weight."
        )
    return as_weights(sample_weight, size)


def read_classes(y: Array, class_weight: object = None) -> tuple[Array, Indices, Floats]:
    """The classes, each row's place in them, and their weights."""
    with as_input_errors():
        if y.dtype.kind not in "bi":
            check_classification_targets(y)
        classes = np.unique(y)
        weights = compute_class_weight(class_weight, classes=classes, y=y) if class_weight else np.ones(len(classes))
    if len(classes) < 2:
        raise InputError("The number of classes has to be greater than one; got 1 class. Add rows of another.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"each class_weight must be finite and ≥ 0, but they are {weights!r}.")
    return classes, classes.searchsorted(y), weights


def weightless_classes(codes: Indices, weights: Floats, needed: int = 2) -> Mask:
    """Which classes have no weight. At least `needed` must have some."""
    is_weightless: Mask = np.bincount(codes, weights) == 0
    if np.count_nonzero(~is_weightless) < needed:
        raise InputError(
            "Invalid input - all samples with positive weights belong to the same class. Give rows of two classes "
            "a positive sample_weight and class_weight."
        )
    return is_weightless


def _resolve_gamma(gamma: float | str, X: Matrix, weights: Floats) -> float:
    """γ as a number. "scale" is 1 / (features · variance of all entries), with each row counted by its weight."""
    if not isinstance(gamma, str):
        return float(gamma)
    width: int = X.shape[1]
    if gamma == "auto":
        return 1 / width
    # Measured from the columns' centres, constant data has a variance of exactly 0.
    centre = row_tools.centre_of(X if weights.all() else X[weights > 0])
    near, shares = row_tools.minus(X, centre), weights / weights.sum()
    means = row_tools.weighted_sum(shares, near)
    within = np.maximum(row_tools.weighted_sum(shares, row_tools.squared(near)) - means**2, 0)
    means += centre - centre[0]
    variance = float(within.sum() + np.square(means - means.sum() / width).sum()) / width
    return 1 / (width * variance) if variance else 1.0


def reads_anything(kernel: object) -> TypeGuard[KernelFunction]:
    """Whether this is a plain function. It may read text or graphs, so its points have no columns to check."""
    return callable(kernel) and not isinstance(kernel, Kernel)


def is_function(kernel: Kernel | KernelFunction) -> bool:
    """Whether this fitted kernel is known only by calling it. A repair must hold for all the problems alike."""
    return not isinstance(kernel, Kernel) or (kernel.is_supplied and not isinstance(kernel, Precomputed))


def takes_gram(kernel: object) -> bool:
    return kernel.takes_gram if isinstance(kernel, Kernel) else isinstance(kernel, str) and kernel == "precomputed"


def count_rows(X: Data) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: Indices | slice) -> Data:
    """Rows of whatever a kernel function reads: a table, a matrix, or a list of any objects."""
    return _safe_indexing(*indexable(X), rows)


def call_kernel(function: KernelFunction, A: Data, B: Data) -> Floats:
    values = dense(as_matrix(call_function(function, A, B), "the kernel function's result", copy=False))
    if values.shape != (shape := (count_rows(A), count_rows(B))):
        raise InputError(
            f"the kernel function's result has shape {values.shape}, but {shape} is needed. "
            "Return one value for each pair of a row of its first argument and a row of its second."
        )
    return values
