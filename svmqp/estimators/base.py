"""What the five kernel estimators share: keeping the answers, and evaluating them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.estimators.advice import warn_of_unproved
from svmqp.estimators.checks import as_input_errors, check_parameters
from svmqp.estimators.kernel_choice import is_function, reads_anything, take_rows, takes_gram
from svmqp.estimators.prediction import Functions, sparse_container, stacked_planes
from svmqp.estimators.subproblems import Answer, Model, Subproblem, solve_all
from svmqp.estimators.training import Training, table_format
from svmqp.inputs import Array, Data, Floats, Indices, Mask, Matrix, as_matrix, frozen
from svmqp.kernels import Linear
from svmqp.migration import upgraded
from svmqp.qp.dual import CATEGORY_NAMES


class Estimator(BaseEstimator):  # type: ignore[misc]
    """What all of svmqp's estimators share."""

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as `clone` requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _remember_width(self, width: int | None) -> None:
        """Record columns that have no names, or with None that there are no columns."""
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if width is not None:
            self.n_features_in_ = width

    def _forget_fit(self) -> None:
        """A fit that fails must not leave the last model in use under the new columns and classes."""
        for name in [name for name in self.__dict__ if name.endswith("_") and not name.startswith("_")]:
            del self.__dict__[name]

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)


class BaseSVM(Estimator):
    """A pickle holds the parameters, the public attributes and the fields below. `_prepare` derives the rest."""

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float

    _kernel: Any  # as fitted: a Kernel with its γ resolved, or the user's function
    _gamma: float
    _vectors: Data  # the support vectors as a kernel function reads them, else None
    # With explicit features f is evaluated as (φ(x) − centre)·w + b, which keeps more digits: w, centre and b.
    _planes: tuple[Floats, Floats, Floats] | None
    _is_bounded: Mask | None  # for each support vector of a single problem
    _tolerance: float | Floats = 0.0  # for each problem, how close to 0 f must be to be called 0
    _takes_wider: bool = False  # a file does not say how many columns its model saw

    _DERIVED: tuple[str, ...] = ("_functions",)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = takes_gram(self.kernel)
        tags.input_tags.sparse = not takes_gram(self.kernel)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(self, state))
        if self.__sklearn_is_fitted__():
            self._prepare()

    @property
    def coef_(self) -> Matrix:
        """w, one row for each problem. It exists only for the linear kernel."""
        self._require_fitted()
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        w = self._functions.weights()
        return frozen(sparse_container(w) if sparse.issparse(self.support_vectors_) else w)

    @property
    def categories_(self) -> Array:
        """For each training row, whether its multiplier is "zero", "free" or "bounded"."""
        self._require_fitted()
        if self._is_bounded is None:
            raise AttributeError(
                "categories_ exists only for a single problem that was solved here: with many classes a row can be "
                "free in one and bounded in another, and a file lists no training rows. Use audit to see them."
            )
        codes = np.zeros(self.shape_fit_[0], np.intp)
        codes[self.support_] = 1 + self._is_bounded
        return np.array(CATEGORY_NAMES)[codes]

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, fitted with these coefficients. It needs no svmqp."""
        from svmqp.estimators.exporting import kernel_model_to_sklearn

        self._require_fitted()
        return kernel_model_to_sklearn(self)

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> Training:
        check_parameters(self)
        self._forget_fit()
        return Training.of(self, X, y, sample_weight)

    def _model_of(self, kind: Callable[..., Any], method: type[Model] = Model, **settings: Any) -> Model:
        return method(kind, settings, None if self.max_iter == -1 else int(self.max_iter), bool(self.verbose))

    def _fit_single(self, model: Model, training: Training, targets: Floats | None) -> None:
        rows = np.flatnonzero(training.weights)
        subproblem = Subproblem(rows, None if targets is None else targets[rows], training.weights[rows])
        (answer,) = solve_all(model, training.kernel, training.X, [subproblem])
        self._keep(training, [answer], answer.support, np.array([len(answer.support)]), answer.coef[None].copy())
        self.n_iter_: Any = int(self.n_iter_[0])

    def _keep(
        self, training: Training, answers: Sequence[Answer], support: Indices, counts: Indices, dual_coef: Floats
    ) -> None:
        """Set the fitted attributes. `support` comes in runs of `counts`."""
        X, kernel = training.X, training.fitted_kernel
        warn_of_unproved(self, answers, None if training.kernel.takes_gram else X)
        self._kernel, self._gamma, self._planes = kernel, training.gamma, stacked_planes(answers)
        self._vectors = take_rows(training.points, support) if is_function(kernel) else None
        self._is_bounded = np.isin(support, answers[0].support[answers[0].is_bounded]) if len(answers) == 1 else None
        self._takes_wider, self._tolerance = False, np.array([answer.tolerance for answer in answers])
        container = sparse_container if sparse.issparse(X) else np.asarray
        self.support_vectors_ = container(np.empty((0, 0)) if training.kernel.takes_gram else X[support])
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        self.dual_coef_, self.intercept_ = container(dual_coef), np.array([answer.b for answer in answers])
        self.shape_fit_ = getattr(training.points, "shape", X.shape[:1])
        self.fit_status_ = int(any(answer.has_stopped_early for answer in answers))
        self.n_iter_ = np.array([answer.iterations for answer in answers], np.int32)
        self.certificates_ = [answer.certificate for answer in answers]
        self._prepare()

    def _adopt(self, stored: Any) -> None:
        """Become the model that a file holds, which has no certificates and knows no training rows."""
        self._kernel, self._gamma, self._takes_wider = stored.kernel, stored.gamma, stored.takes_wider
        self._planes = self._vectors = self._is_bounded = None
        self.n_features_in_, self.n_support_ = stored.width, stored.counts.astype(np.int32)
        self.support_vectors_, self.dual_coef_, self.intercept_ = stored.vectors, stored.dual_coef, stored.intercept
        if stored.support is not None:
            self.support_ = stored.support.astype(np.int32)
        self._prepare()

    def _prepare(self) -> None:
        """Derive what pickles leave out. It does no work until the first prediction."""
        if is_function(self._kernel):
            points = self._vectors
        else:
            points = self.support_ if self._kernel.takes_gram else self.support_vectors_
        sums: tuple[Data, Array, Matrix, Floats] = (points, self.n_support_, self.dual_coef_, self.intercept_.copy())
        self._functions = Functions(self._kernel, *sums, self._planes, self._pairs(), self._tolerance)

    def _pairs(self) -> ClassPairs | None:
        """The pairs, if `dual_coef_` is packed by pair. Otherwise it has one row a problem."""
        return None

    def _evaluate(self, X: Data, read: Callable[[Floats], Array]) -> Array:
        """`read` of the decision values at X, which have one column a problem."""
        self._require_fitted()
        if reads_anything(self._kernel):
            return self._functions.evaluate(X, read)
        if self._takes_wider and (X := as_matrix(X, copy=False)).shape[1] > self.n_features_in_:
            return self._functions.widened(X.shape[1]).evaluate(X, read)
        # scikit-learn's checks take longer than predicting one row, and have nothing to say about these.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.shape[1:] == (self.n_features_in_,)
        if not is_plain or hasattr(self, "feature_names_in_"):
            with as_input_errors():
                X = validate_data(self, X, reset=False, **table_format(self.__sklearn_tags__()))
        return self._functions.evaluate(as_matrix(X, copy=False), read)


def only_column(values: Floats) -> Floats:
    return values[:, 0]
