"""SVC and NuSVC, for any number of classes."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.special import expit
from sklearn import svm
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from svmqp.analysis.class_pairs import ClassPairs, splits
from svmqp.errors import InputError, TooLargeError
from svmqp.estimators.base import BaseSVM, available_if
from svmqp.estimators.calibration import calibrate, coupled, normalised
from svmqp.estimators.subproblems import NO_ROWS, Answer, Model, Subproblem, solve_all, with_progress
from svmqp.estimators.training import KernelFunction, Training, read_classes, weightless_classes
from svmqp.inputs import Array, Data, Floats, Indices, Mask
from svmqp.problems import HardMargin, NuClassification, SoftMargin
from svmqp.qp.certificate import Certificate
from svmqp.runtime.saving import public

ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None
Seed: TypeAlias = int | np.random.RandomState | None

# scikit-learn's own default, which is False up to 1.8 and "deprecated" in 1.9.
NO_PROBABILITY = getattr(svm.SVC(), "probability", False)
# This close to the largest feasible ν, the problem itself decides.
NU_ROUNDING = 1e-12
# The most classes for one against one. They make half a million problems, which take many minutes.
MOST_PAIRED_CLASSES = 1000
# The log odds for a side that is unopposed. The other side's probability is then below rounding.
CERTAIN = 40.0


@dataclass(frozen=True, eq=False)
class OneVsRest:
    """Reads a class from one f for each class, as `ClassPairs` does from one for each pair."""

    is_weightless: Mask  # for each class

    def scores(self, values: Floats) -> Floats:
        # A class with no weight has f = −1 everywhere, which would win wherever the others are lower still.
        return np.where(self.is_weightless, values.min(axis=1, keepdims=True) - 1, values)

    def winners(self, values: Floats) -> Array:
        return np.asarray(self.scores(values).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Binary:
    """Two classes have one f, with the second as +1. f = 0 goes to the one of later rank."""

    ranks: Indices

    def scores(self, values: Floats) -> Floats:
        return values[:, 0]

    def winners(self, values: Floats) -> Indices:
        return (values[:, 0] >= 0 if self.ranks[1] else values[:, 0] > 0).astype(np.intp)


def require_few_classes(count: int) -> None:
    if count > MOST_PAIRED_CLASSES:
        raise TooLargeError(
            f"y has {count:,} classes, which make {math.comb(count, 2):,} pairs, and the limit is "
            f'{MOST_PAIRED_CLASSES:,} classes. Use multiclass="ovr", or SVR if the labels are quantities.'
        )


class _Classifier(ClassifierMixin, BaseSVM, ABC):  # type: ignore[misc]
    classes_: Array
    _multiclass: str  # as fitted
    _is_weightless: Mask  # for each class
    _ranks: Indices  # each class's place when a tie is settled. A file may list its classes in any order
    # With probabilities one of these is set: LIBSVM's probA and probB, or a sigmoid of each class's score.
    _pair_sigmoids: Floats | None = None
    _class_sigmoids: Floats | None = None

    @abstractmethod
    def _model(self, subproblems: Sequence[Subproblem]) -> Model: ...

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify every binary problem."""
        return self._fit(self._begin(X, y, sample_weight))

    def _fit(self, training: Training, model: Model | None = None) -> Self:
        self.classes_, codes, self.class_weight_ = read_classes(training.y, self.class_weight)
        # LIBSVM's ν model leaves the class weights out.
        weights = training.weights * (1 if isinstance(self, NuSVC) else self.class_weight_[codes])
        if self.multiclass == "ovr" and self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            raise InputError(
                'multiclass="ovr" solves no pairs, so decision_function_shape cannot be "ovo". Change one of them.'
            )
        self._multiclass = self.multiclass
        self._ranks = np.arange(len(self.classes_))
        # A bootstrap sample may hold one class. That is no classifier, but its probability of 1 can be averaged.
        self._is_weightless = weightless_classes(codes, weights, 1 if self._wants_probability() else 2)
        self._choose_scheme()
        subproblems = [
            Subproblem.of(split, weights) for split in splits(self.classes_, codes, bool(self._pairs), weights > 0)
        ]
        unopposed = _unopposed(subproblems) if self._is_weightless.any() else {}
        contested = [each for each in subproblems if each not in unopposed]
        model = model or self._model(contested)
        answers = unopposed | solve_all(model, training.kernel, training.X, contested, self.n_jobs)

        self._pair_sigmoids = self._class_sigmoids = None
        if self._wants_probability():
            random = check_random_state(self.random_state or 0)
            sigmoids = np.transpose(
                [
                    (0.0, -CERTAIN * unopposed[each].b)
                    if each in unopposed
                    else calibrate(model, training, each, random, self.n_jobs)
                    for each in with_progress(subproblems, "calibrating", model.verbose)
                ]
            )
            if isinstance(self._scheme, OneVsRest):
                self._class_sigmoids = sigmoids
            else:  # as a pair, two classes have the other one as +1, and −f
                self._pair_sigmoids = sigmoids if self._pairs else sigmoids * [[1], [-1]]
        self._keep(training, [answers[each] for each in subproblems], codes)
        return self

    def decision_function(self, X: Data) -> Floats:
        """f for two classes. For more, a score for each class, or with shape "ovo" each pair's f."""
        self._require_fitted()
        if self.decision_function_shape == "ovo" and self._pairs:
            return self._evaluate(X)
        return self._evaluate(X, self._scheme.scores)

    def predict(self, X: Data) -> Array:
        """The class with the most votes. Of tied ones the first wins, or with `break_ties` the most confident."""
        self._require_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'. Change one of them.")
        if self.break_ties and self._pairs:
            return np.asarray(self.classes_[self.decision_function(X).argmax(axis=1)])
        return self.classes_.take(self._evaluate(X, self._scheme.winners))

    def _wants_probability(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @available_if(_wants_probability)
    def predict_proba(self, X: Data) -> Floats:
        """Each class's calibrated probability. It needs `probability=True`."""
        self._require_fitted()
        return self._evaluate(X, self._probabilities)

    @available_if(_wants_probability)
    def predict_log_proba(self, X: Data) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def _probabilities(self, values: Floats) -> Floats:
        if self._class_sigmoids is not None:
            return normalised(self._scheme.scores(values), self._class_sigmoids)
        if self._pair_sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit again.")
        if self._pairs:
            return coupled(values, self._pair_sigmoids, self._pairs, self._is_weightless)
        return np.asarray(expit((self.probA_ * values - self.probB_) * [1, -1]))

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

    def _choose_scheme(self) -> None:
        count = len(self._ranks)
        self._pairs = None
        if count > 2 and self._multiclass == "ovo":
            require_few_classes(count)
            self._pairs = ClassPairs(count, self._ranks)
        self._scheme = self._pairs or (Binary(self._ranks) if count == 2 else OneVsRest(self._is_weightless))

    def _prepare(self) -> None:
        self._choose_scheme()
        super()._prepare()


def _unopposed(subproblems: Sequence[Subproblem]) -> dict[Subproblem, Answer]:
    """The answers where a side has no weight: w = 0, with b at the other side's label, leaves no slack."""
    answers = {}
    for each in subproblems:
        if len(labels := np.unique(each.targets)) < 2:
            note = f"In {each.name}, a side has no weight. A constant f costs 0, and no objective is lower."
            certificate = Certificate(
                True, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, (), "rational", (note,), w_error=0.0
            )
            answers[each] = Answer(certificate, float(labels.sum()), NO_ROWS, NO_ROWS, NO_ROWS)
    return answers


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
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = NO_PROBABILITY,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self, subproblems: Sequence[Subproblem]) -> Model:
        return self._model_of(HardMargin) if math.isinf(self.C) else self._model_of(SoftMargin, C=self.C)


@public("svmqp.estimators")
class NuSVC(_Classifier):
    """ν-classification, with the parameters and fitted attributes of `sklearn.svm.NuSVC`.

    It adds what `SVC` adds. As in LIBSVM, `class_weight` has no effect: each class supplies half of Σα.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = NO_PROBABILITY,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        multiclass: str = "ovo",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self, subproblems: Sequence[Subproblem]) -> Model:
        # The most lopsided problem sets the limit, so that the advice holds for all of them.
        shares = [1 - abs(each.weights @ each.targets) / each.weights.sum() for each in subproblems]
        if self.nu > (largest := min(shares, default=1)) + NU_ROUNDING:
            step = 10 ** (math.floor(math.log10(largest or NU_ROUNDING)) - 3)
            raise InputError(
                f"{subproblems[shares.index(largest)].name}: nu = {self.nu:g} is infeasible, as each side must supply "
                f"ν/2 of the weight and the lighter one has {largest / 2:.4g} of it. "
                f"Choose nu ≤ {largest // step * step:.4g}, or use SVC."
            )
        return self._model_of(NuClassification, nu=self.nu)
