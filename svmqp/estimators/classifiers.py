"""SVC and NuSVC, for any number of classes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import svm
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.errors import InputError
from svmqp.estimators import calibration
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.checks import as_input_errors
from svmqp.estimators.multiclass import Binary, OneVsOne, OneVsRest, scheme_for, unopposed
from svmqp.estimators.subproblems import Model, Subproblem, solve_all
from svmqp.inputs import Array, Data, Floats, Indices, Mask
from svmqp.migration import public
from svmqp.problems import HardMargin, NuClassification, SoftMargin

# scikit-learn's own default, which is False up to 1.8 and "deprecated" in 1.9.
NO_PROBABILITY = getattr(svm.SVC(), "probability", False)
# This close to the largest feasible ν, the problem itself decides.
NU_ROUNDING = 1e-12


def read_classes(y: Data, class_weight: Any) -> tuple[Array, Indices, Floats]:
    """The classes, each row's place in them, and their weights."""
    with as_input_errors():
        if y.dtype.kind not in "bi":
            check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(classes))
        if class_weight is not None:
            weights = compute_class_weight(class_weight, classes=classes, y=y)
    if len(classes) < 2:
        raise InputError("The number of classes has to be greater than one; got 1 class. Add rows of another.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"each class_weight must be finite and ≥ 0, but they are {weights!r}.")
    return classes, codes, weights


def weightless_classes(codes: Indices, weights: Floats, needed: int = 2) -> Mask:
    is_weightless: Mask = np.bincount(codes, weights) == 0
    if np.count_nonzero(~is_weightless) < needed:
        raise InputError(
            "Invalid input - all samples with positive weights belong to the same class. Give rows of two classes "
            "a positive sample_weight and class_weight."
        )
    return is_weightless


class _Classifier(ClassifierMixin, BaseSVM, ABC):  # type: ignore[misc]
    _multiclass: str  # as fitted
    _is_weightless: Mask  # for each class
    _ranks: Indices  # each class's place when a tie is settled. A file may list its classes in any order
    # With probabilities one of these is set: LIBSVM's probA and probB, or a sigmoid of each class's score.
    _pair_sigmoids: Floats | None
    _class_sigmoids: Floats | None

    _DERIVED = (*BaseSVM._DERIVED, "_scheme")

    @abstractmethod
    def _model(self, subproblems: Sequence[Subproblem]) -> Model: ...

    @abstractmethod
    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats: ...

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify every binary problem."""
        training = self._begin(X, y, sample_weight)
        self.classes_, codes, self.class_weight_ = read_classes(training.y, self.class_weight)
        weights = self._row_weights(training.weights, codes)
        if self.multiclass == "ovr" and self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            raise InputError(
                'multiclass="ovr" solves no pairs, so decision_function_shape cannot be "ovo". Change one of them.'
            )
        self._multiclass, self._ranks = self.multiclass, np.arange(len(self.classes_))
        # A bootstrap sample may hold one class. That is no classifier, but its probability of 1 can be averaged.
        self._is_weightless = weightless_classes(codes, weights, 1 if self._wants_probability() else 2)
        scheme = self._new_scheme()
        subproblems = scheme.split(self.classes_, codes, weights)
        settled = (
            [unopposed(subproblem) for subproblem in subproblems]
            if self._is_weightless.any()
            else [None] * len(subproblems)
        )
        contested = [subproblem for subproblem, answer in zip(subproblems, settled, strict=True) if not answer]
        model = self._model(contested)
        solved = iter(solve_all(model, training.kernel, training.X, contested, self.n_jobs))
        answers = [answer or next(solved) for answer in settled]

        self._pair_sigmoids = self._class_sigmoids = None
        if self._wants_probability():
            sigmoids = calibration.fit_sigmoids(self, model, training, subproblems, codes, weights)
            if isinstance(scheme, OneVsOne):
                self._pair_sigmoids = sigmoids
            elif isinstance(scheme, Binary):  # as a pair it has the other class as +1, and −f
                self._pair_sigmoids = sigmoids * [[1], [-1]]
            else:
                self._class_sigmoids = sigmoids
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
        self._require_fitted()
        scheme, by_pair, by_class = self._scheme, self._pair_sigmoids, self._class_sigmoids
        if by_class is not None:
            return self._evaluate(X, lambda values: calibration.normalised(scheme.scores(values), by_class))
        if by_pair is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit again.")
        pairs, sign = (scheme, 1) if isinstance(scheme, OneVsOne) else (ClassPairs(2), -1)
        return self._evaluate(X, lambda values: calibration.coupled(sign * values, by_pair, pairs, self._is_weightless))

    @available_if(_wants_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    @property
    def probA_(self) -> Floats:
        """The slope of each pair's sigmoid, as LIBSVM has it. Empty without one."""
        return self._sigmoid_row(0)

    @property
    def probB_(self) -> Floats:
        """The offset of each pair's sigmoid."""
        return self._sigmoid_row(1)

    def _sigmoid_row(self, row: int) -> Floats:
        self._require_fitted()
        return np.empty(0) if self._pair_sigmoids is None else self._pair_sigmoids[row].copy()

    def _new_scheme(self) -> OneVsOne | OneVsRest:
        return scheme_for(self._multiclass, self._is_weightless, self._ranks)

    def _prepare(self) -> None:
        self._scheme = self._new_scheme()
        super()._prepare()

    def _pairs(self) -> ClassPairs | None:
        return self._scheme if isinstance(self._scheme, OneVsOne) else None

    def _adopt(self, stored: Any) -> None:
        self.classes_, self._ranks, self._pair_sigmoids = stored.classes, stored.ranks, stored.sigmoids
        self._multiclass, self._is_weightless, self._class_sigmoids = "ovo", stored.counts == 0, None
        super()._adopt(stored)


@public("svmqp.estimators")
class SVC(_Classifier):
    """Soft-margin classification, with the parameters and fitted attributes of `sklearn.svm.SVC`.

    `C=math.inf` is the hard margin. `multiclass` is "ovo" or "ovr", and `n_jobs` sends the binary problems
    through joblib. `certificates_` has one certificate for each; two classes also give `categories_`.
    `tol`, `shrinking` and `cache_size` change nothing.

    >>> import math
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

    def _model(self, subproblems: Sequence[Subproblem]) -> Model:
        return self._model_of(HardMargin) if math.isinf(self.C) else self._model_of(SoftMargin, C=self.C)

    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats:
        return sample_weight * self.class_weight_[codes]


@public("svmqp.estimators")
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

    def _model(self, subproblems: Sequence[Subproblem]) -> Model:
        # The most lopsided problem sets the limit, so that the advice holds for all of them.
        shares = [1 - abs(each.weights @ np.asarray(each.targets)) / each.weights.sum() for each in subproblems]
        if self.nu > (largest := min(shares, default=1)) + NU_ROUNDING:
            step = 10 ** (math.floor(math.log10(largest or NU_ROUNDING)) - 3)
            raise InputError(
                f"{subproblems[shares.index(largest)].name}: nu = {self.nu:g} is infeasible, as each side must supply "
                f"ν/2 of the weight and the lighter one has {largest / 2:.4g} of it. "
                f"Choose nu ≤ {largest // step * step:.4g}, or use SVC."
            )
        return self._model_of(NuClassification, nu=self.nu)

    def _row_weights(self, sample_weight: Floats, codes: Indices) -> Floats:
        return sample_weight
