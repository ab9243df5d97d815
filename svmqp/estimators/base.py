"""What the five estimators share: reading data, keeping the answers, and evaluating them in chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from svmqp.errors import InputError
from svmqp.estimators import functions
from svmqp.estimators.checks import as_input_errors, check_parameters
from svmqp.estimators.kernel_choice import call_kernel, count_rows, resolve_gamma, take_rows
from svmqp.estimators.subproblems import Answer, Model, Subproblem, solve_all
from svmqp.gram.expansion import CHUNK_ROWS, Expansion
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_matrix, as_weights, frozen, is_usable
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.named import choose_kernel
from svmqp.qp.dual import CATEGORY_NAMES, Category

# Prediction holds about this many decision values, or supplied kernel values, at a time (8 MB).
CHUNK_VALUES = 1 << 20


class Training:
    """Checked training data. With a kernel function, `X` is the Gram matrix of the points `given`."""

    def __init__(self, estimator: BaseSVM, X: Data, y: Data, sample_weight: Data) -> None:
        check_parameters(estimator)
        self.given, self.y = X, None
        is_function, needs_y = callable(estimator.kernel), estimator.__sklearn_tags__().target_tags.required
        with as_input_errors():
            if is_function:
                # The function may read anything, such as text, so there are no columns to check.
                for name in ("n_features_in_", "feature_names_in_"):
                    estimator.__dict__.pop(name, None)
                if needs_y:
                    self.y = column_or_1d(y, warn=True)
                    check_consistent_length(X, self.y)
            elif _is_plain(X, y, needs_y):
                estimator.__dict__.pop("feature_names_in_", None)
                estimator.n_features_in_, self.y = X.shape[1], y if needs_y else None
            elif needs_y:
                X, self.y = validate_data(estimator, X, y, y_numeric=is_regressor(estimator), **estimator._format)
            else:
                X = validate_data(estimator, X, **estimator._format)
        self.X = call_kernel(estimator.kernel, X, X) if is_function else as_matrix(X, copy=False)
        self.weights = as_weights(sample_weight, self.X.shape[0])
        self.gamma = resolve_gamma(estimator.kernel, estimator.gamma, self.X, self.weights)
        self.kernel = choose_kernel(estimator.kernel, self.gamma, int(estimator.degree), float(estimator.coef0))
        if self.kernel.takes_gram and self.X.shape[0] != self.X.shape[1]:
            raise InputError(
                f"Precomputed matrix must be a square matrix, but X is {self.X.shape[0]} × {self.X.shape[1]}. "
                "Pass the kernel values between the training rows, or choose another kernel."
            )


def _is_plain(X: Data, y: Data, needs_y: bool) -> bool:
    """Whether scikit-learn's checks, which take longer than a small fit, would have nothing to say."""
    if not (type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size and is_usable(X)):
        return False
    is_vector = type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "bif"
    return not needs_y or (is_vector and bool(np.isfinite(y).all()))


class BaseSVM(BaseEstimator):  # type: ignore[misc]
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    _sums: Any
    _intercepts: Floats

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as `clone` requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificates_")

    @property
    def _format(self) -> dict[str, Any]:
        return {"dtype": np.float64, "accept_sparse": "csr" if self.kernel != "precomputed" else False}

    @property
    def coef_(self) -> Matrix:
        """w, one row for each problem. It exists only for the linear kernel."""
        self._require_fitted()
        if self._coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return frozen(self._coef)

    @property
    def categories_(self) -> Array:
        """For each training row, whether its multiplier is "zero", "free" or "bounded"."""
        self._require_fitted()
        if self._is_bounded is None:
            raise AttributeError(
                f"categories_ exists only for a single problem, and this model has {len(self.certificates_)}: "
                "a row can be free in one and bounded in another. Fit two classes to see it."
            )
        codes = np.zeros(self.shape_fit_[0], np.intp)
        codes[self.support_] = 1 + self._is_bounded
        return np.array(CATEGORY_NAMES)[codes]

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> Training:
        # A fit that fails must not leave the last model in use under the new columns and classes.
        self.__dict__.pop("certificates_", None)
        return Training(self, X, y, sample_weight)

    def _fit_single(self, model: Model, training: Training, targets: Floats | None) -> Answer:
        rows = np.flatnonzero(training.weights)
        subproblem = Subproblem(rows, None if targets is None else targets[rows], training.weights[rows])
        (answer,) = solve_all(model, training.kernel, training.X, [subproblem])
        self._keep(training, [answer], answer.support, np.array([len(answer.support)]), answer.coef[None].copy())
        self.n_iter_: Any = int(self.n_iter_[0])
        return answer

    def _keep(
        self, training: Training, answers: Sequence[Answer], support: Indices, counts: Indices, dual_coef: Floats
    ) -> None:
        """Set the fitted attributes. `support` comes in runs of `counts`."""
        X, kernel = training.X, training.kernel
        vectors = np.empty((0, 0)) if kernel.takes_gram else X[support]
        self.intercept_ = np.array([answer.b for answer in answers])
        self._sums, self._intercepts = functions.stack_hyperplanes(answers) or (
            self._kernel_sums(training, answers, support, counts, vectors),
            self.intercept_,
        )
        container = _sparse_container if sparse.issparse(X) else np.asarray
        is_linear = isinstance(kernel, Linear) and isinstance(self._sums, Expansion)
        self._coef = container(self._sums.coef.T) if is_linear else None
        self._gamma = training.gamma
        self._chunk_rows = min(CHUNK_ROWS, 1 + CHUNK_VALUES // max(len(answers), len(support) * kernel.takes_gram))
        self._is_bounded = None
        if len(answers) == 1:
            self._is_bounded = np.isin(support, answers[0].support[answers[0].categories == Category.BOUNDED.value])
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        self.support_vectors_, self.dual_coef_ = container(vectors), container(dual_coef)
        self.shape_fit_ = getattr(training.given, "shape", (X.shape[0],)) if callable(self.kernel) else X.shape
        self.fit_status_ = 0
        # A start that is already optimal still takes one pass to confirm.
        self.n_iter_ = np.array([max(answer.iterations, 1) for answer in answers], np.int32)
        self.certificates_ = [answer.certificate for answer in answers]

    def _kernel_sums(
        self, training: Training, answers: Sequence[Answer], support: Indices, counts: Indices, vectors: Matrix
    ) -> Any:
        if not len(support):
            return functions.NoSums(len(answers))
        kernel: Kernel = training.kernel
        coef = functions.coefficient_matrix(answers, support)
        if callable(self.kernel):
            return functions.FunctionSums(self.kernel, take_rows(training.given, support), coef)
        return Expansion(kernel, support if kernel.takes_gram else vectors, coef.T.tocsr(), runs=counts)

    def _new_points(self, X: Data) -> Data:
        self._require_fitted()
        if callable(self.kernel):
            return X
        # scikit-learn's checks take longer than predicting one row, and have nothing to say about these.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == (self.n_features_in_,)
        if not is_plain or hasattr(self, "feature_names_in_"):
            with as_input_errors():
                X = validate_data(self, X, reset=False, **self._format)
        return as_matrix(X, copy=False)

    def _evaluate(self, X: Data, read: Callable[[Floats], Array]) -> Array:
        """`read` of the decision values, which have one column a problem and are never all held at once."""
        X = self._new_points(X)
        count, step = count_rows(X), self._chunk_rows
        if count <= step:
            return np.ascontiguousarray(read(self._sums(X) + self._intercepts))
        for start in range(0, count, step):
            part = read(self._sums(functions.chunk_of(X, start, start + step)) + self._intercepts)
            if not start:
                result = np.empty((count, *part.shape[1:]), part.dtype)
            result[start : start + step] = part
        return result


def only_column(values: Floats) -> Floats:
    return values[:, 0]


def _sparse_container(matrix: Matrix) -> Matrix:
    """The sparse type that scikit-learn is set to return."""
    return (sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix)(matrix)
