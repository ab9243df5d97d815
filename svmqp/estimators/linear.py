"""LinearSVC and LinearSVR. Only `fit` is ours: the parameters and the predictions from `coef_` are scikit-learn's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import svm

from svmqp.analysis import liblinear
from svmqp.analysis.class_pairs import pair_name, rest_name
from svmqp.errors import InputError, NotCertifiedError
from svmqp.estimators.advice import warn_of_early_stop
from svmqp.estimators.base import Estimator
from svmqp.estimators.checks import check_parameters
from svmqp.estimators.classifiers import read_classes, weightless_classes
from svmqp.estimators.exporting import linear_model_to_sklearn
from svmqp.estimators.multiclass import signs_of
from svmqp.estimators.subproblems import Answer, Model, Plane, Subproblem, solve_all
from svmqp.estimators.training import read_table, read_weights
from svmqp.inputs import Data, Floats, Indices, Lent, Matrix, as_vector
from svmqp.kernels import Linear
from svmqp.migration import public
from svmqp.pipeline import solve
from svmqp.problems import Problem

# Each loss and penalty that LIBLINEAR has, with the values of `dual` that it takes for them.
COMBINATIONS = {
    ("hinge", "l2"): (True,),
    ("squared_hinge", "l2"): (True, False),
    ("squared_hinge", "l1"): (False,),
    ("epsilon_insensitive", "l2"): (True,),
    ("squared_epsilon_insensitive", "l2"): (True, False),
}


class _Declared(Model):
    """For a model that has no standard dual, and so no engine. Only its w is kept."""

    def answer(self, problem: Problem, subproblem: Subproblem) -> Answer:
        primal = problem.primal()
        try:
            solution: Any = solve(primal.cvxpy, max_iter=self.max_iter, progress=self.verbose)
        except NotCertifiedError as error:
            if error.cause != "iterations":
                raise
            solution = error.solution
        w, certificate = np.nan_to_num(solution.value(primal.w)).T, solution.certificate
        none: Any = np.zeros(0, np.intp)
        plane = Plane(w, np.zeros(w.shape[-1]), 0.0)
        return Answer(none, none, none, 0.0, certificate, solution.raw.iterations, not certificate.optimal, plane=plane)


class _LinearModel(Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # scikit-learn 1.6.0 leaves it unset in these classes
        return tags

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, fitted with these coefficients. It needs no svmqp."""
        self._require_fitted()
        return linear_model_to_sklearn(self)

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Data, Floats]:
        """The features with their constant, the targets and the weights."""
        check_parameters(self)
        penalty = getattr(self, "penalty", "l2")
        duals = COMBINATIONS.get((self.loss, penalty), ())
        if getattr(self, "multi_class", "ovr") == "ovr" and not (duals and self.dual in ("auto", *duals)):
            remedy = 'Leave dual at "auto"' if duals else 'Use loss="squared_hinge", or svmqp.SparseMargin'
            raise InputError(
                f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r} and dual={self.dual!r} do "
                f"not go together in scikit-learn either. {remedy}."
            )
        self._forget_fit()
        X, y = read_table(self, X, y)
        return liblinear.with_constant(X, liblinear.constant_of(self)), y, read_weights(sample_weight, X.shape[0])

    def _solve(self, features: Matrix, subproblems: Sequence[Subproblem]) -> list[Answer]:
        settings = liblinear.settings_of(self)
        method = _Declared if settings["loss"] in ("l1", "crammer_singer") else Model
        model = method(_problem, settings, int(self.max_iter), bool(self.verbose))
        return solve_all(model, Linear(), features, subproblems)

    def _keep(self, features: Matrix, answers: Sequence[Answer]) -> None:
        if any(answer.has_stopped_early for answer in answers):
            warn_of_early_stop("Liblinear failed to converge, increase the number of iterations.", features)
        w = np.vstack([answer.plane.w if answer.plane else np.zeros(features.shape[1]) for answer in answers])
        constant = liblinear.constant_of(self)
        self.coef_: Floats = w[:, : self.n_features_in_].copy()
        self.intercept_: Any = constant * w[:, -1] if constant else 0.0
        self.n_iter_ = int(max(answer.iterations for answer in answers))
        self.certificates_ = [answer.certificate for answer in answers]


@public("svmqp.estimators")
class LinearSVC(_LinearModel, svm.LinearSVC):  # type: ignore[misc]
    """Linear classification, with the parameters, objectives and fitted attributes of `sklearn.svm.LinearSVC`.

    The intercept is penalised: it is `intercept_scaling` times the weight of a feature of that constant value.
    `certificates_` has one certificate for each problem. `tol` and `random_state` change nothing.

    >>> LinearSVC(loss="hinge", C=10).fit([[0], [2]], [0, 1]).decision_function([[0], [1], [2]]).round(9) + 0
    array([-1.,  0.,  1.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify every problem."""
        features, y, weights = self._begin(X, y, sample_weight)
        self.classes_, codes, _ = read_classes(y, self.class_weight)
        self.class_weight_ = liblinear.class_weights(self.class_weight, self.classes_, codes, weights)
        weightless_classes(codes, weights * self.class_weight_[codes])
        if liblinear.is_joint(self):
            whole = Subproblem(np.arange(len(codes)), codes.astype(float), weights * self.class_weight_[codes])
            answers = self._solve(features, [whole])
        else:
            answers = self._solve(features, self._split(codes, weights))
        self._keep(features, answers)
        return self

    def _split(self, codes: Indices, weights: Floats) -> list[Subproblem]:
        labels, subproblems = self.classes_.tolist(), []
        names = {1: pair_name(*labels)} if len(labels) == 2 else dict(enumerate(map(rest_name, labels)))
        for code, name in names.items():
            weighted = liblinear.one_against_rest_weights(weights, self.class_weight_, codes, code)
            rows = np.flatnonzero(weighted)
            subproblems.append(Subproblem(rows, signs_of(codes[rows] == code), weighted[rows], name))
        return subproblems


@public("svmqp.estimators")
class LinearSVR(_LinearModel, svm.LinearSVR):  # type: ignore[misc]
    """Linear regression, with the parameters, objectives and fitted attributes of `sklearn.svm.LinearSVR`.

    The intercept is penalised, as in `LinearSVC`. It adds `certificates_`.
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify the problem."""
        features, y, weights = self._begin(X, y, sample_weight)
        rows = np.flatnonzero(weights)
        subproblem = Subproblem(rows, as_vector(y, len(weights), "y")[rows], weights[rows])
        self._keep(features, self._solve(features, [subproblem]))
        self.coef_ = self.coef_[0]
        return self


def _problem(X: Lent, y: Floats, **settings: Any) -> Problem:
    if "epsilon" in settings or y.min() < y.max():
        return liblinear.linear_problem(X, y, **settings)
    # A class of no weight leaves one side empty. With no b, the row (x, y) is the same as (−x, −y).
    mirror = np.where(np.arange(len(y)), 1.0, -1.0)
    return liblinear.linear_problem(sparse.diags_array(mirror) @ X.matrix, mirror * y, **settings)
