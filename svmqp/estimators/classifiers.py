"""SVC and NuSVC, for any number of classes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import svm
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from svmqp.errors import InputError
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.calibration import calibrate
from svmqp.estimators.checks import as_input_errors
from svmqp.estimators.multiclass import Binary, OneVsOne, OneVsRest, unopposed
from svmqp.estimators.subproblems import Model, solve_all, solve_model
from svmqp.inputs import Array, Data, Floats, Indices, Mask
from svmqp.problems import HardMargin, NuClassification, SoftMargin

# scikit-learn's own default, which is False up to 1.8 and "deprecated" in 1.9.
NO_PROBABILITY = getattr(svm.SVC(), "probability", False)


class _Classifier(ClassifierMixin, BaseSVM, ABC):  # type: ignore[misc]
    @abstractmethod
    def _model(self) -> Model: ...

    @abstractmethod
    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats: ...

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify every binary problem."""
        training = self._begin(X, y, sample_weight)
        codes = self._read_classes(training.y)
        weights = self._row_weights(training.weights, codes)
        is_weightless = np.bincount(codes, weights) == 0
        if np.count_nonzero(~is_weightless) < 2:
            raise InputError(
                "fewer than two classes have any weight. Give rows of two classes a positive sample_weight "
                "and class_weight."
            )
        scheme = self._scheme = self._choose_scheme(is_weightless)
        subproblems = scheme.split(self.classes_, codes, weights)
        settled = [unopposed(subproblem) for subproblem in subproblems]
        contested = [subproblem for subproblem, answer in zip(subproblems, settled, strict=True) if not answer]
        solved = iter(solve_all(self._model(), training.kernel, training.X, contested, self.n_jobs))
        answers = [answer or next(solved) for answer in settled]
        self._calibrated = calibrate(self, training, codes, weights) if self._wants_probability() else None

        support = np.unique(np.concatenate([answer.support for answer in answers]))
        support = support[np.argsort(codes[support], kind="stable")]
        counts = np.bincount(codes[support], minlength=len(self.classes_))
        self._keep(training, answers, support, counts, scheme.dual_coef(answers, support, codes))
        return self

    def decision_function(self, X: Data) -> Floats:
        """f for two classes. For more, a score for each class, or with shape "ovo" each pair's f."""
        self._require_fitted()
        by_pair = self.decision_function_shape == "ovo" and isinstance(self._scheme, OneVsOne)
        return self._evaluate(X, np.asarray if by_pair else self._scheme.scores)

    def predict(self, X: Data) -> Array:
        """The class with the most votes. Of tied ones the first wins, or with `break_ties` the most confident."""
        self._require_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'. Change one of them.")
        scheme = self._scheme
        if self.break_ties and isinstance(scheme, OneVsOne):
            return self.classes_.take(self._evaluate(X, lambda values: scheme.scores(values).argmax(axis=1)))
        return self.classes_.take(self._evaluate(X, scheme.winners))

    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @available_if(_wants_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """Each class's calibrated probability. It needs `probability=True`."""
        X = self._new_points(X)
        if self._calibrated is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit again.")
        return np.asarray(self._calibrated.predict_proba(X))

    @available_if(_wants_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def _read_classes(self, y: Data) -> Indices:
        """Set `classes_` and `class_weight_`, and return each row's place in them."""
        with as_input_errors():
            if y.dtype.kind not in "bi":
                check_classification_targets(y)
            self.classes_: Array
            self.classes_, codes = np.unique(y, return_inverse=True)
            self.class_weight_: Floats = np.ones(len(self.classes_))
            if self.class_weight is not None:
                self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if len(self.classes_) < 2:
            raise InputError("The number of classes has to be greater than one; got 1 class. Add rows of another.")
        if not (np.isfinite(self.class_weight_).all() and self.class_weight_.min() >= 0):
            raise InputError(f"each class_weight must be finite and ≥ 0, but they are {self.class_weight!r}.")
        return codes

    def _choose_scheme(self, is_weightless: Mask) -> OneVsOne | OneVsRest:
        count = len(is_weightless)
        if count == 2:
            return Binary(is_weightless)
        if self.multiclass == "ovo":
            return OneVsOne(count)
        if self.decision_function_shape == "ovo":
            raise InputError(
                'multiclass="ovr" solves no pairs, so decision_function_shape cannot be "ovo". Change one of them.'
            )
        return OneVsRest(is_weightless)


class SVC(_Classifier):
    """Soft-margin classification, with the parameters and fitted attributes of `sklearn.svm.SVC`.

    `C=math.inf` is the hard margin. `multiclass` is "ovo" or "ovr", and `n_jobs` sends the binary problems
    through joblib. `certificates_` has one certificate for each; two classes also give `categories_`.
    `tol`, `max_iter`, `shrinking`, `cache_size` and `verbose` change nothing.

    >>> model = SVC(kernel="linear", C=math.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.round(9), model.intercept_.round(9), model.certificates_[0].optimal
    (array([[0.5, 0.5]]), array([-2.]), True)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = NO_PROBABILITY,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        return partial(solve_model, HardMargin) if math.isinf(self.C) else partial(solve_model, SoftMargin, C=self.C)

    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats:
        return sample_weight * self.class_weight_[codes]


class NuSVC(_Classifier):
    """ν-classification, with the parameters and fitted attributes of `sklearn.svm.NuSVC`.

    It adds what `SVC` adds. As in LIBSVM, `class_weight` has no effect: each class supplies half of Σα.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = NO_PROBABILITY,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        return partial(solve_model, NuClassification, nu=self.nu)

    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats:
        return sample_weight
