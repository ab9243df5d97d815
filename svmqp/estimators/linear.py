"""LinearSVC and LinearSVR. Only `fit` is ours: the parameters and the predictions from `coef_` are scikit-learn's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.base import BaseEstimator

from svmqp.analysis import liblinear
from svmqp.analysis.class_pairs import Subproblem
from svmqp.errors import InputError
from svmqp.estimators.advice import warn_of_early_stop
from svmqp.estimators.base import Estimator
from svmqp.estimators.exporting import check_parameters, linear_model_to_sklearn
from svmqp.estimators.subproblems import NO_ROWS, Answer, Model, solve_all
from svmqp.estimators.training import read_classes, read_table, read_weights, weightless_classes
from svmqp.inputs import Array, Data, Floats, Lent, Matrix, as_vector
from svmqp.kernels import Linear
from svmqp.problems import Problem
from svmqp.runtime.saving import public


class _Weights(Model):
    """Only w is kept, as the answer's `coef`."""

    def answer(self, problem: Problem, subproblem: Subproblem) -> Answer:
        solution, has_stopped_early = self.solve(problem, subproblem)
        steps = max(solution.raw.iterations, 1)
        w = np.nan_to_num(solution.w)
        return Answer(solution.certificate, 0.0, NO_ROWS, w, NO_ROWS, steps, has_stopped_early=has_stopped_early)


class _LinearModel(Estimator):
    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's estimator of the same name, fitted with these coefficients. It runs without svmqp."""
        self._require_fitted()
        return linear_model_to_sklearn(self)

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Data, Floats]:
        """The features, the targets and the weights."""
        check_parameters(self)
        penalty = getattr(self, "penalty", "l2")
        # LIBLINEAR solves the dual under the L2 penalty, and the primal with a squared loss.
        has_dual = penalty == "l2"
        has_primal = self.loss.startswith("squared")
        has_solver = (has_dual and self.dual) or (has_primal and self.dual in ("auto", False))
        if getattr(self, "multi_class", "ovr") == "ovr" and not has_solver:
            remedy = (
                'Leave dual at "auto"' if has_dual or has_primal else 'Use loss="squared_hinge", or svmqp.SparseMargin'
            )
            raise InputError(
                f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r} and dual={self.dual!r} do "
                f"not go together in scikit-learn either. {remedy}."
            )
        self._forget_fit()
        X, y = read_table(self, X, y)
        return X, y, read_weights(sample_weight, X.shape[0])

    def _solve(self, X: Matrix, subproblems: Sequence[Subproblem]) -> None:
        constant = liblinear.constant_of(self)
        model = _Weights(_problem, liblinear.settings_of(self), int(self.max_iter), bool(self.verbose))
        answers = solve_all(model, Linear(), liblinear.with_constant(X, constant), subproblems).values()
        if any(answer.has_stopped_early for answer in answers):
            warn_of_early_stop("Liblinear failed to converge, increase the number of iterations.", X)
        w = np.vstack([answer.coef for answer in answers])
        self.coef_: Floats = w[:, : X.shape[1]].copy()
        self.intercept_ = constant * w[:, -1] if constant else 0.0
        self.n_iter_ = int(max(answer.iterations for answer in answers))
        self.certificates_ = [answer.certificate for answer in answers]


@public("svmqp.estimators")
class LinearSVC(_LinearModel, svm.LinearSVC):  # type: ignore[misc]
    """LIBLINEAR's classifier as a scikit-learn estimator, with a certificate for every fit.

    Its problem is not that of `SVC(kernel="linear")`. There is no free b: the intercept comes from one more feature of
    constant value, whose weight is penalised like the others. With Cᵢ as C times the row's weights, it minimises::

        ½‖w‖² + Σ Cᵢ max(0, 1 − yᵢfᵢ)²                 loss="squared_hinge"; "hinge" has no square
        ‖w‖₁ + Σ Cᵢ max(0, 1 − yᵢfᵢ)²                  penalty="l1"
        ½Σ‖wₖ‖² + Σ Cᵢ maxₖ([k ≠ yᵢ] + fₖ − f_yᵢ)      multi_class="crammer_singer"

    The last two go to Clarabel, which is far slower on large data. Unlike `sklearn.svm.LinearSVC`, it runs to the
    optimum whatever `tol` is. It adds `certificates_`, `class_weight_` and `to_sklearn`.

    Parameters
    ----------
    C
        The price of a unit of loss.
    loss
        "squared_hinge" or "hinge".
    penalty
        "l2", or "l1", which makes w sparse and needs the squared hinge.
    multi_class
        "ovr" solves each class against the rest, and "crammer_singer" all of them in one problem. With two classes the
        latter is solved as the hinge at 2C, so its certificate has twice the objective above.
    class_weight
        A dict of each label's factor on C, or "balanced". Against the rest, a class's factor counts only in the problem
        where it is +1, as in LIBLINEAR.
    fit_intercept
        Whether to add the constant feature.
    intercept_scaling
        That feature's value. The greater it is, the less the intercept is penalised.
    dual
        Checked against the other parameters as scikit-learn checks it, and otherwise ignored.
    tol, random_state
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the solver in each problem. A fit that reaches it warns, and is not certified.

    Attributes
    ----------
    certificates_
        A `Certificate` for each problem.
    coef_, intercept_
        w and the intercept: one of each for two classes, and otherwise one for each class.
    classes_, class_weight_
        The labels, ascending, and each one's factor on C.
    n_iter_
        The most steps that any problem took.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp.estimators import LinearSVC
    >>> LinearSVC(loss="hinge", C=10).fit([[0], [2]], [0, 1]).decision_function([[0], [1], [2]]).round(9) + 0
    array([-1.,  0.,  1.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify every problem.

        Parameters
        ----------
        X
            The training points, dense or sparse.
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
            If the data or a parameter is invalid, or `penalty`, `loss` and `dual` do not go together.
        NotCertifiedError
            If float64 cannot settle a problem. The message says how to rescale it.
        """
        X, y, weights = self._begin(X, y, sample_weight)
        self.classes_, codes, _ = read_classes(y, self.class_weight)
        self.class_weight_ = liblinear.class_weights(self.class_weight, self.classes_, codes, weights)
        weightless_classes(codes, weights * self.class_weight_[codes])
        subproblems = liblinear.subproblems(self, codes, weights, self.class_weight_)
        if not liblinear.is_joint(self):
            subproblems = [Subproblem.of(each.targets, each.weights, each.name) for each in subproblems]
        self._solve(X, subproblems)
        return self


@public("svmqp.estimators")
class LinearSVR(_LinearModel, svm.LinearSVR):  # type: ignore[misc]
    """LIBLINEAR's regression as a scikit-learn estimator, with a certificate for every fit.

    The intercept is penalised, as in `LinearSVC`. With Cᵢ as C times the row's weight, it minimises::

        ½‖w‖² + Σ Cᵢ max(0, |yᵢ − fᵢ| − ε)

    Unlike `sklearn.svm.LinearSVR`, it runs to the optimum whatever `tol` is. It adds `certificates_` and `to_sklearn`.

    Parameters
    ----------
    C
        The price of a unit of loss.
    epsilon
        The tube's half-width. A smaller error costs nothing.
    loss
        "epsilon_insensitive", as above, or "squared_epsilon_insensitive", which squares each row's loss.
    fit_intercept
        Whether to add the constant feature.
    intercept_scaling
        That feature's value. The greater it is, the less the intercept is penalised.
    dual
        Checked against the other parameters as scikit-learn checks it, and otherwise ignored.
    tol, random_state
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the solver in each problem. A fit that reaches it warns, and is not certified.

    Attributes
    ----------
    certificates_
        A list of one `Certificate`.
    coef_, intercept_
        w and the intercept.
    n_iter_
        The solver's steps.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp.estimators import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(9)
    array([7.])
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify the problem.

        Parameters
        ----------
        X
            The training points, dense or sparse.
        y
            A number for each row.
        sample_weight
            A weight ≥ 0 for each row. A weight of 3 equals three copies of the row.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, or `loss` and `dual` do not go together.
        NotCertifiedError
            If float64 cannot settle a problem. The message says how to rescale it.
        """
        X, y, weights = self._begin(X, y, sample_weight)
        self._solve(X, [Subproblem.of(as_vector(y, len(weights), "y"), weights)])
        self.coef_ = self.coef_[0]
        return self


def _problem(X: Lent, y: Array, **settings: Any) -> Problem:
    if "epsilon" in settings or y.min() < y.max():
        return liblinear.linear_problem(X, y, **settings)
    # A class of no weight leaves one side empty. With no b, the row (x, y) is the same as (−x, −y).
    mirror = np.where(np.arange(len(y)), 1.0, -1.0)
    return liblinear.linear_problem(sparse.diags_array(mirror) @ X.matrix, mirror * y, **settings)
