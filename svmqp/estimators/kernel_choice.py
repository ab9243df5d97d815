"""scikit-learn's rule for γ, and its kernel functions, which may read any kind of data."""

from __future__ import annotations

from typing import Any

from svmqp.errors import InputError
from svmqp.gram import rows as row_tools
from svmqp.inputs import Data, Floats, Indices, Matrix, as_matrix, dense
from svmqp.kernels import RBF, Constant, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from svmqp.kernels.base import call_function
from svmqp.kernels.named import choose_kernel

KERNEL_NAMES: dict[type, str] = {
    Linear: "linear",
    Polynomial: "poly",
    RBF: "rbf",
    Sigmoid: "sigmoid",
    Precomputed: "precomputed",
}


def reads_anything(kernel: Any) -> bool:
    """Whether this is a plain function. It may read text or graphs, so its points have no columns to check."""
    return callable(kernel) and not isinstance(kernel, Kernel)


def is_function(kernel: Any) -> bool:
    """Whether this fitted kernel is known only by calling it. A repair must hold for all the problems alike."""
    return reads_anything(kernel) or (kernel.is_supplied and not isinstance(kernel, Precomputed))


def takes_gram(kernel: Any) -> bool:
    return kernel.takes_gram if isinstance(kernel, Kernel) else isinstance(kernel, str) and kernel == "precomputed"


def fixed_kernel(estimator: Any, X: Matrix, weights: Floats) -> tuple[Kernel, float]:
    """The kernel and its γ, with whatever depends on the data settled once, on all the training rows."""
    if isinstance(estimator.kernel, Kernel):
        kernel = estimator.kernel.resolved(X, weights)
        return kernel, float(getattr(kernel, "gamma", 0))
    gamma = resolve_gamma(estimator.kernel, estimator.gamma, X, weights)
    return choose_kernel(estimator.kernel, gamma, int(estimator.degree), float(estimator.coef0)), gamma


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
    values = dense(as_matrix(call_function(function, A, B), "the kernel function's result", copy=False))
    if values.shape != (shape := (count_rows(A), count_rows(B))):
        raise InputError(
            f"the kernel function's result has shape {values.shape}, but {shape} is needed. "
            "Return one value for each pair of a row of its first argument and a row of its second."
        )
    return values


def kernel_parameters(model: Any) -> dict[str, Any] | None:
    """A fitted model's kernel in scikit-learn's and LIBSVM's terms, or None if they have no name for it."""
    kernel = model._kernel
    if type(kernel) is Constant:
        return {"kernel": "poly", "degree": 1, "gamma": 0.0, "coef0": float(kernel.value)}
    if type(kernel) not in KERNEL_NAMES:
        return None
    settings = {name: float(getattr(kernel, name)) for name in ("gamma", "coef0") if hasattr(kernel, name)}
    if isinstance(model.kernel, str) and isinstance(model.gamma, str):  # its rule stays, beside what that gave
        settings.pop("gamma", None)
    degree = {"degree": int(kernel.degree)} if hasattr(kernel, "degree") else {}
    return {"kernel": KERNEL_NAMES[type(kernel)], **degree, **settings}
