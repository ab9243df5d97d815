"""What the estimators share, and how the five kernel estimators keep their answers and evaluate them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, metaestimators
from sklearn.utils.validation import check_is_fitted

from svmqp.analysis.class_pairs import ClassPairs, Subproblem
from svmqp.errors import InputError, NoMeaningError
from svmqp.estimators.advice import warn_of_early_stop, warn_of_indefinite
from svmqp.estimators.exporting import check_parameters, kernel_model_to_sklearn, sparse_container
from svmqp.estimators.subproblems import Answer, Model, Predictor, solve_all
from svmqp.estimators.training import (
    KernelFunction,
    Training,
    call_kernel,
    count_rows,
    is_function,
    read_points,
    reads_anything,
    take_rows,
    takes_gram,
)
from svmqp.gram.expansion import Expansion
from svmqp.gram.rows import spans
from svmqp.inputs import Array, Data, Floats, Indices, Mask, Matrix, as_matrix, dense, frozen
from svmqp.kernels import Kernel, Linear, Precomputed
from svmqp.problems import Problem
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.runtime.saving import State, upgraded

Method = TypeVar("Method")
# Prediction holds about this many decision values, or values of a kernel function, at a time (8 MB).
CHUNK_VALUES = 1 << 20
# Measuring a hyperplane from another one's centre may add terms up to this size to f, which rounds by 10⁻¹⁰.
LARGEST_SHIFT = 1e6
# Below this chance, a LIBSVM file is taken not to count from 0.
NEGLIGIBLE_CHANCE = 1e-6

# scikit-learn's decorator, with its type: the method exists only where `check(self)` holds.
available_if: Callable[[Callable[..., object]], Callable[[Method], Method]] = metaestimators.available_if


class Estimator(BaseEstimator):  # type: ignore[misc]
    """What all of svmqp's estimators share."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = takes_gram(getattr(self, "kernel", None))
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in vars(self) or "certificates_" in vars(self)

    def _keep_parameters(self, arguments: State) -> None:
        """Store a constructor's `locals()` untouched, as `clone` requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _forget_fit(self) -> None:
        """A fit that fails must not leave the last model in use under the new columns and classes."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)


class BaseSVM(Estimator):
    """A pickle holds the parameters, the public attributes and the fields below. `_prepare` derives the rest.

    A problem's f is the first of these that it has: its own predictor, its plane, its sum over the support vectors.
    """

    _kernel: Kernel | KernelFunction  # as fitted, with its γ resolved
    _vectors: Data = None  # the points that a kernel function is called on
    # By a problem's place, its training rows and its solution's predictor.
    _predictors: dict[int, tuple[Indices | None, Predictor]]
    # f = (φ(x) − centre)·w + b, which keeps more digits: w with one column a problem, the centre and b.
    _planes: tuple[Floats, Floats, Floats] | None = None
    _is_bounded: Mask | None = None  # for each support vector of a single problem
    _tolerance: float | Floats = 0.0  # for each problem, how close to 0 f must be to be called 0

    # A LIBSVM file says neither how many columns its model saw, nor whether their indices count from 0 or 1.
    _takes_wider = False
    _first_index = 1
    _width_in_doubt: int | None = None  # points wider than this could also have been counted from 0

    _pairs: ClassPairs | None = None  # if `dual_coef_` is packed by pair. Otherwise it has one row a problem

    def __getstate__(self) -> State:
        derived = ("_functions", "_pairs", "_scheme")
        return {name: value for name, value in super().__getstate__().items() if name not in derived}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(upgraded(self, state))
        if self.__sklearn_is_fitted__():
            self._prepare()

    @property
    def _gamma(self) -> float:
        return float(getattr(self._kernel, "gamma", 0))

    @property
    def coef_(self) -> Matrix:
        """w, one row for each problem. It exists only for the linear kernel."""
        self._require_fitted()
        if not isinstance(self._kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        if not all(isinstance(predictor, Expansion) for _, predictor in self._predictors.values()):
            raise NoMeaningError("coef_ cannot carry this model, whose f needs more digits than float64 has.")
        w = self._planes[0].T if self._planes else dense(self._by_problem() @ self.support_vectors_)
        return frozen(sparse_container(w) if sparse.issparse(self.support_vectors_) else w)

    @property
    def categories_(self) -> Array:
        """For each training row, whether its multiplier is "zero", "free" or "bounded". It needs a single problem."""
        self._require_fitted()
        if self._is_bounded is None:
            raise AttributeError(
                "categories_ exists only for a single problem that was solved here: with many classes a row can be "
                "free in one and bounded in another, and a file lists no training rows. Use audit to see them."
            )
        codes = np.zeros(self.shape_fit_[0], np.intp)
        codes[self.support_] = 1 + self._is_bounded
        return np.array(CATEGORY_NAMES)[codes]

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's estimator of the same name, fitted with these coefficients.

        It runs and unpickles without svmqp, unless the kernel is an object that scikit-learn has no name for.
        Certificates are not exported. LIBSVM couples probabilities by iteration, so they agree to about 0.005.

        Returns
        -------
        sklearn.base.BaseEstimator
            The namesake. With many classes under `multiclass="ovr"`, a `OneVsRestClassifier` that holds each class's f
            in an `SVR`.

        Raises
        ------
        InputError
            If Σ dual_coef·K + b in float64, by which the export would predict, is not the certified function: the Gram
            matrix was clipped, or the sum errs by more than 10⁻⁴ of f's size. Also under "ovr" with probabilities, or
            with a class of no weight.
        """
        self._require_fitted()
        return kernel_model_to_sklearn(self)

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> Training:
        check_parameters(self)
        self._forget_fit()
        return Training.of(self, X, y, sample_weight)

    def _model_of(self, kind: Callable[..., Problem], method: type[Model] = Model, **settings: object) -> Model:
        return method(kind, settings, None if self.max_iter == -1 else int(self.max_iter), bool(self.verbose))

    def _fit_single(self, model: Model, training: Training, targets: Floats) -> None:
        (answer,) = solve_all(model, training.kernel, training.X, [Subproblem.of(targets, training.weights)]).values()
        self._keep(training, [answer], np.zeros(len(targets), np.intp))
        self.n_iter_: int | Array = answer.iterations

    def _keep(self, training: Training, answers: Sequence[Answer], codes: Indices) -> None:
        """Set the fitted attributes. `codes` has each row's class, by which the support vectors are sorted."""
        X = training.X
        self.fit_status_ = int(any(answer.has_stopped_early for answer in answers))
        if self.fit_status_:
            opening = f"Solver terminated early (max_iter={self.max_iter})."
            warn_of_early_stop(opening, None if training.kernel.takes_gram else X)
        if count := sum(not (answer.certificate.optimal or answer.has_stopped_early) for answer in answers):
            warn_of_indefinite(count, len(answers))

        support, dual_coef = _coefficients(answers, codes, self._pairs)
        container = sparse_container if sparse.issparse(X) else np.asarray
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = container(np.empty((0, 0)) if training.kernel.takes_gram else X[support])
        self.n_support_: Array = np.bincount(codes[support], minlength=codes.max() + 1).astype(np.int32)
        self.dual_coef_ = container(dual_coef)
        self.intercept_ = np.array([answer.b for answer in answers])
        self.shape_fit_ = getattr(training.points, "shape", X.shape[:1])
        self.n_iter_ = np.array([answer.iterations for answer in answers], np.int32)
        self.certificates_ = [answer.certificate for answer in answers]

        self._kernel = training.fitted_kernel
        self._planes, self._predictors = _functions(answers)
        # A predictor of its own may read the kernel values of any training row.
        kept = np.arange(len(codes)) if self._predictors else support
        self._vectors = take_rows(training.points, kept) if is_function(self._kernel) else None
        self._is_bounded = (
            np.bincount(answers[0].bounded, minlength=len(codes))[support] > 0 if len(answers) == 1 else None
        )
        self._tolerance = np.array([answer.tolerance for answer in answers])
        self._takes_wider = False
        self._first_index = 1
        self._width_in_doubt = None
        self._prepare()

    def _prepare(self) -> None:
        """Derive what pickles leave out."""
        self._functions = self._expansion(self.support_vectors_)

    def _by_problem(self) -> Matrix:
        """`dual_coef_` with one row a problem."""
        if self._pairs is None:
            return dense(self.dual_coef_)
        return self._pairs.unpacked(self.dual_coef_, self.n_support_)

    def _expansion(self, vectors: Matrix) -> Expansion:
        """All the problems' planes, or their sums, which compute each kernel value once."""
        kernel = self._kernel if isinstance(self._kernel, Kernel) and not self._kernel.is_supplied else Precomputed()
        if self._planes:
            w, centre, b = self._planes
            return replace(Expansion._of_weights(w, centre, None if isinstance(kernel, Linear) else kernel), constant=b)
        if kernel.takes_gram:
            is_support_only = self._vectors is not None and not self._predictors
            vectors = np.arange(len(self.support_)) if is_support_only else self.support_
        elif sparse.issparse(vectors):
            vectors = sparse.csr_array(vectors)
        coef = self._by_problem().T
        coef = coef.tocsr() if self._pairs else coef.copy()
        return Expansion(kernel, vectors, coef, constant=self.intercept_.copy(), runs=self.n_support_)

    def _evaluate(self, X: Data, read: Callable[[Floats], Array] = np.asarray) -> Array:
        """`read` of the decision values at X, which have one column a problem and are never all held at once."""
        self._require_fitted()
        sums = self._functions
        if self._takes_wider:
            X, sums = self._at_same_width(as_matrix(X, copy=False))
        elif not reads_anything(self._kernel):
            X = read_points(self, X)
        if self._width_in_doubt and X.shape[1] > self._width_in_doubt:
            _require_counted_from_one(self.support_vectors_, X)
        step = 1 + CHUNK_VALUES // max(len(self.intercept_), 0 if self._vectors is None else count_rows(self._vectors))
        count = count_rows(X)
        chunks = [X] if count <= step else (take_rows(X, span) for span in spans(count, step))
        return np.ascontiguousarray(np.concatenate([read(self._values(chunk, sums)) for chunk in chunks]))

    def _values(self, X: Data, sums: Expansion) -> Floats:
        if not self.dual_coef_.shape[1]:
            return np.tile(self.intercept_, (count_rows(X), 1))
        if self._vectors is not None:
            X = call_kernel(self._kernel, X, self._vectors)
        values = sums(X)
        for k, (rows, predictor) in self._predictors.items():
            values[:, k] = predictor(X[:, rows] if takes_gram(sums.kernel) else X)
        values[np.abs(values) <= self._tolerance] = 0
        return values

    def _at_same_width(self, X: Matrix) -> tuple[Matrix, Expansion]:
        """Points, and a loaded model's sums. As in LIBSVM, each is 0 in the columns that only the other has."""
        if takes_gram(self._kernel):
            return read_points(self, X[:, : self.n_features_in_]), self._functions
        if X.shape[1] > self.n_features_in_:
            return X, self._expansion(_widened(self.support_vectors_, X.shape[1]))
        if X.shape[1] < self.n_features_in_:
            X = _widened(X, self.n_features_in_)
        return X, self._functions


def _coefficients(answers: Sequence[Answer], codes: Indices, pairs: ClassPairs | None) -> tuple[Indices, Floats]:
    """The support vectors' rows, class by class, and `dual_coef_`."""
    entries = np.concatenate([answer.support for answer in answers])
    rows = np.bincount(entries).nonzero()[0]
    rows = rows[codes[rows].argsort(kind="stable")]
    columns = np.empty(len(codes), np.intp)
    columns[rows] = np.arange(len(rows))
    problems = np.repeat(np.arange(len(answers)), [len(answer.support) for answer in answers])
    values = np.concatenate([answer.coef for answer in answers])
    if pairs:
        return rows, pairs.packed(values, problems, columns[entries], codes[rows])
    dual_coef = np.zeros((len(answers), len(rows)))
    dual_coef[problems, columns[entries]] = values
    return rows, dual_coef


def _functions(
    answers: Sequence[Answer],
) -> tuple[tuple[Floats, Floats, Floats] | None, dict[int, tuple[Indices | None, Predictor]]]:
    """The hyperplanes about one centre, if every problem has one, and the predictors that those do not replace."""
    own = {k: (answer.rows, answer.predictor) for k, answer in enumerate(answers) if answer.predictor}
    planes = {k: each for k, (_, each) in own.items() if isinstance(each, Expansion) and each.points is None}
    if not planes or any(len(answer.support) and k not in planes for k, answer in enumerate(answers)):
        return None, own
    centre = next(iter(planes.values())).centre
    w = np.zeros((len(centre), len(answers)))
    b = np.array([answer.b for answer in answers])
    for k, plane in planes.items():
        shifts = (centre - plane.centre) * plane.coef
        w[:, k] = plane.coef
        b[k] = plane.constant + shifts.sum()
        if np.abs(shifts).sum() <= LARGEST_SHIFT:
            del own[k]
    return (w, centre, b), own


def _widened(points: Matrix, width: int) -> Matrix:
    wide = sparse.csr_array(points, copy=True)
    wide.resize((wide.shape[0], width))
    return wide


def _require_counted_from_one(vectors: Matrix, X: Matrix) -> None:
    """Counted from 0, no support vector would use the first column, and each would use the next after its own."""
    used = np.flatnonzero(abs(vectors).sum(axis=0))
    entries = (X != 0).sum(axis=0)
    # If the points and the vectors were alike, this bounds the chance that only points use the first column.
    chance = (X.shape[0] / (X.shape[0] + vectors.shape[0])) ** entries[0]
    if not entries[0] or (chance > NEGLIGIBLE_CHANCE and entries[used].sum() < entries[used + 1].sum()):
        raise InputError(
            "these points have more columns than the LIBSVM file mentions, and would also fit it if its indices "
            "counted from 0. Load it with zero_based=True if its training data counted from 0, as "
            "dump_svmlight_file's does by default, and otherwise with zero_based=False."
        )
