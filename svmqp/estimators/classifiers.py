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

from svmqp.analysis.class_pairs import ClassPairs, Subproblem, splits
from svmqp.errors import InputError, TooLargeError
from svmqp.estimators.base import BaseSVM, available_if
from svmqp.estimators.calibration import calibrate, coupled, normalised
from svmqp.estimators.subproblems import NO_ROWS, Answer, Model, solve_all, with_progress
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
        """Solve and certify every binary problem.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            The labels, of two or more classes.
        sample_weight
            A weight ≥ 0 for each row. A weight of 3 equals three copies of the row.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, a weight is negative, or fewer than two classes have weight (with
            `probability=True` one is enough). In `NuSVC`, also if ν is infeasible or leaves no margin.
        NotSeparableError
            If C is infinite and two classes overlap. Its `witness` has an entry for each training row.
        TooLargeError
            If there are more than 1,000 classes to pair.
        NotCertifiedError
            If float64 cannot settle a problem. The message says how to rescale it.

        Warns
        -----
        IndefiniteKernelWarning
            If the kernel is indefinite on this data. The fit is then a KKT point, and is not certified.
        sklearn.exceptions.ConvergenceWarning
            If a problem stops at `max_iter`.
        """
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
        subproblems = splits(self.classes_, codes, weights, bool(self._pairs), weights > 0)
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
        """The certified decision values. Use this, and not your own sum over `dual_coef_`, which can cancel.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        numpy.ndarray
            For two classes f, which is positive for the second. For more, each class's votes plus a confidence in (−⅓,
            ⅓), or each pair's f if `decision_function_shape` is "ovo". Under `multiclass="ovr"`, each class's f.
        """
        self._require_fitted()
        if self.decision_function_shape == "ovo" and self._pairs:
            return self._evaluate(X)
        return self._evaluate(X, self._scheme.scores)

    def predict(self, X: Data) -> Array:
        """The class with the most votes or, under `multiclass="ovr"`, the highest f.

        A pair whose f is 0, to within 10⁻¹⁴ of the margin, votes for its later class, and the earliest of tied classes
        wins, as in LIBSVM. With `break_ties` the highest `decision_function` wins. A class that had no weight is never
        predicted.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        numpy.ndarray
            A label for each point.
        """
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
        """Each class's calibrated probability. It needs `probability=True`.

        Each binary problem has Platt's sigmoid, fitted to its f at rows held out in five stratified folds. A class's
        only row is never held out, and a fold that cannot be solved is skipped. If the held-out rows show no skill, the
        sigmoid is constant. Pairs are coupled as Wu, Lin and Weng do, and under "ovr" the classes' sigmoids are divided
        by their sum. `predict` follows the decision function, and so may name another class.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        numpy.ndarray
            A row for each point, and a column for each of `classes_`.
        """
        self._require_fitted()
        return self._evaluate(X, self._probabilities)

    @available_if(_wants_probability)
    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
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
    """The soft-margin classifier as a scikit-learn estimator, with a certificate for every fit.

    It solves a `SoftMargin` for each pair of classes. Unlike `sklearn.svm.SVC`, it runs to the optimum whatever `tol`
    is, takes `C=math.inf` and kernel objects, refuses negative weights, and keeps a place for a class of no weight. It
    adds `multiclass`, `n_jobs`, `certificates_`, `categories_` and `to_sklearn`.

    Parameters
    ----------
    C
        The price of a unit of slack. `math.inf` gives the hard margin.
    kernel
        "linear", "poly", "rbf", "sigmoid", "precomputed", a function, or an object from `svmqp.kernels`. A precomputed
        or callable kernel must be symmetric. A function takes two sets of points and returns every pair's value; in
        prediction the second set is the rows that the model kept. An object takes the place of `gamma`, `degree` and
        `coef0`, and its "scale" and any `Clipped` are settled once, on all the training rows.
    degree
        The power in the polynomial kernel (γ x·z + coef0)ᵈ.
    gamma
        γ in the RBF, polynomial and sigmoid kernels. "scale" is 1 / (features · variance of X), with each row counted
        by its weight, and "auto" is 1 / features.
    coef0
        The constant in the polynomial and sigmoid kernels.
    class_weight
        A dict of each label's factor on C, or "balanced", which makes the factors inverse to the classes' numbers of
        rows.
    probability
        Also fit Platt's sigmoids, for `predict_proba`, at the cost of five more fits. It stays supported, though
        scikit-learn 1.9 deprecates it.
    random_state
        Shuffles the folds of those fits. None means one fixed shuffle.
    multiclass
        With more than two classes, "ovo" solves a problem for each pair, up to 1,000 classes, and the pairs vote. "ovr"
        solves one for each class against the rest, and the highest f wins.
    decision_function_shape
        With more than two classes, whether `decision_function` has a column for each class ("ovr") or pair ("ovo").
    break_ties
        Give a tied vote to the class whose decision values have the greatest sum, and not to the earliest class.
    n_jobs
        The number of joblib workers for the binary problems. Workers take seconds to start, so this pays only in a fit
        that takes longer.
    tol, shrinking, cache_size
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the engine in each problem, or −1 for no limit. They do not compare with LIBSVM's steps. A fit
        that reaches the limit warns, and is not certified.

    Attributes
    ----------
    certificates_
        A `Certificate` for each binary problem, in the order of `intercept_`.
    classes_
        The labels, ascending. Two classes make one problem, with the second as +1. Pairs come in the order (0, 1), (0,
        2), …, each with its first class as +1.
    class_weight_
        Each class's weight.
    dual_coef_
        The support vectors' αy. For k classes it has k − 1 rows in LIBSVM's layout or, under "ovr", one row a class.
        Where several α are optimal it may differ from scikit-learn's, though f agrees.
    intercept_
        Each problem's b.
    n_support_
        The number of support vectors in each class.
    n_iter_
        The engine's steps in each problem.
    support_, support_vectors_
        The support vectors' row numbers and their points. The numbers count all the training rows, also those of weight
        0, which scikit-learn skips.
    fit_status_
        1 if a problem stopped at `max_iter`, and otherwise 0.
    shape_fit_
        The shape of the training data.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> import math
    >>> from svmqp.estimators import SVC
    >>> model = SVC(kernel="linear", C=math.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.round(9), model.intercept_.round(9), model.certificates_[0].optimal
    (array([[0.5, 0.5]]), array([-2.]), True)
    >>> model.categories_.tolist()
    ['free', 'zero', 'free']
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
    """The ν-classifier as a scikit-learn estimator, with a certificate for every fit.

    It solves a `NuClassification` for each pair of classes, and differs from `sklearn.svm.NuSVC` as `SVC` does from its
    namesake. Also, a ν so low that the margin is zero is an error, where scikit-learn returns a model made of its
    solver's error.

    Parameters
    ----------
    nu
        At most this share of the weight lies inside the margin, and at least this share is on support vectors. A pair
        is feasible only if its lighter class has ν/2 of its weight.
    kernel
        "linear", "poly", "rbf", "sigmoid", "precomputed", a function, or an object from `svmqp.kernels`. A precomputed
        or callable kernel must be symmetric. A function takes two sets of points and returns every pair's value; in
        prediction the second set is the rows that the model kept. An object takes the place of `gamma`, `degree` and
        `coef0`, and its "scale" and any `Clipped` are settled once, on all the training rows.
    degree
        The power in the polynomial kernel (γ x·z + coef0)ᵈ.
    gamma
        γ in the RBF, polynomial and sigmoid kernels. "scale" is 1 / (features · variance of X), with each row counted
        by its weight, and "auto" is 1 / features.
    coef0
        The constant in the polynomial and sigmoid kernels.
    class_weight
        It has no effect, as in LIBSVM: each class supplies half of Σα.
    probability
        Also fit Platt's sigmoids, for `predict_proba`, at the cost of five more fits. It stays supported, though
        scikit-learn 1.9 deprecates it.
    random_state
        Shuffles the folds of those fits. None means one fixed shuffle.
    multiclass
        With more than two classes, "ovo" solves a problem for each pair, up to 1,000 classes, and the pairs vote. "ovr"
        solves one for each class against the rest, and the highest f wins.
    decision_function_shape
        With more than two classes, whether `decision_function` has a column for each class ("ovr") or pair ("ovo").
    break_ties
        Give a tied vote to the class whose decision values have the greatest sum, and not to the earliest class.
    n_jobs
        The number of joblib workers for the binary problems. Workers take seconds to start, so this pays only in a fit
        that takes longer.
    tol, shrinking, cache_size
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the engine in each problem, or −1 for no limit. They do not compare with LIBSVM's steps. A fit
        that reaches the limit warns, and is not certified.

    Attributes
    ----------
    certificates_
        A `Certificate` for each binary problem, in the order of `intercept_`.
    classes_
        The labels, ascending. Two classes make one problem, with the second as +1. Pairs come in the order (0, 1), (0,
        2), …, each with its first class as +1.
    class_weight_
        Each class's weight.
    dual_coef_
        The support vectors' αy. For k classes it has k − 1 rows in LIBSVM's layout or, under "ovr", one row a class.
        Where several α are optimal it may differ from scikit-learn's, though f agrees.
    intercept_
        Each problem's b.
    n_support_
        The number of support vectors in each class.
    n_iter_
        The engine's steps in each problem.
    support_, support_vectors_
        The support vectors' row numbers and their points. The numbers count all the training rows, also those of weight
        0, which scikit-learn skips.
    fit_status_
        1 if a problem stopped at `max_iter`, and otherwise 0.
    shape_fit_
        The shape of the training data.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp.estimators import NuSVC
    >>> model = NuSVC(nu=0.5, kernel="linear").fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> model.predict([[1.9], [2.1]]).tolist()
    ['a', 'b']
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
