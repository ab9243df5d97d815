"""`problems_of`: finding the SVM inside an estimator, and reading its problems."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis import liblinear
from svmqp.analysis.class_pairs import on_rows, pair_name, splits
from svmqp.analysis.fitted.kernel_models import kernel_parts, own_function, own_values
from svmqp.analysis.fitted.parts import SAME_VALUE, Part, Step, chain, class_codes, other_data
from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, as_array, as_matrix, as_weights, dense

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

KINDS = "SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, Classifier or Regressor"


def is_estimator(candidate: object) -> bool:
    """Whether this follows scikit-learn's interface, fitted or not. Asking does not import scikit-learn."""
    return hasattr(candidate, "fit") and hasattr(candidate, "get_params")


def problems_of(model: BaseEstimator, X: Data, y: Data = None, sample_weight: Data = None) -> list[Part]:
    """The problems that a fitted SVM was meant to solve, each with the model's own answer.

    `audit`, `cross_check` and the plots read a model through it.

    Parameters
    ----------
    model
        Whatever `audit` takes, or a fitted `Classifier` or `Regressor`.
    X, y, sample_weight
        The data that `fit` was given, in the same order. `OneClassSVM` needs no y.

    Returns
    -------
    list of Part
        One for each problem. A problem in which one side has no weight is left out.

    Raises
    ------
    InputError
        If the model is of another kind, is not fitted, or was shown to be fitted on other data.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from svmqp.analysis.fitted import problems_of
    >>> X, y = [[0], [1], [3]], ["a", "b", "c"]
    >>> part = problems_of(SVC(kernel="linear", C=10).fit(X, y), X, y)[1]
    >>> part.name, part.problem, part.rows
    ("class 'a' against class 'c'", SoftMargin(2 × 1, C=10, kernel=Linear()), array([0, 2]))
    """
    svm, X, before = last_step(model, X)
    return [
        replace(part, points=chain(before, part.points), decision_function=chain(before, part.decision_function))
        for part in _parts_of(svm, X, y, sample_weight)
    ]


def last_step(model: BaseEstimator, X: Data) -> tuple[BaseEstimator, Data, Step]:
    """The estimator inside any Pipelines and searches, X as it reaches that one, and what transforms it on the way."""
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if not is_estimator(model) or isinstance(model, type):
        raise InputError(f"a fitted {KINDS} is needed, but got {type(model).__name__}. Pass model, X, y in that order.")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"this {type(model).__name__} is not fitted. Call fit(X, y) first.") from None
    if isinstance(model, Pipeline):
        before = chain(*(step.transform for _, step in model.steps[:-1] if step not in (None, "passthrough")))
        svm, X, inner = last_step(model[-1], _read(before, X))
        return svm, X, chain(before, inner)
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_, X)
    if hasattr(model, "cv_results_"):
        raise InputError("this search kept no fitted model. Fit it with refit=True.")
    return model, X, chain()


def _read(method: Step, X: Data) -> Data:
    try:
        return method(X)
    except (ValueError, TypeError) as error:
        raise other_data(f"it cannot read X ({error})") from error


def _parts_of(svm: BaseEstimator, X: Data, y: Data, sample_weight: Data) -> list[Part]:
    from sklearn.multiclass import OneVsRestClassifier

    if isinstance(svm, OneVsRestClassifier) and not svm.multilabel_:
        codes = class_codes(svm.classes_, y, np.size(y))
        each = splits(svm.classes_, codes, np.ones(len(codes)), is_paired=False)
        return [
            replace(part, name=split.name if len(each) > 1 else "", _column=column)
            for column, split in enumerate(each)
            for part in problems_of(svm.estimators_[column], X, 1 * (split.targets > 0), sample_weight)
        ]
    is_kernel_model = hasattr(svm, "support_vectors_") and hasattr(svm, "dual_coef_")
    is_linear_model = {"intercept_scaling", "loss"} <= set(svm.get_params(deep=False))
    is_adapter = hasattr(svm, "solutions_")
    if not (is_kernel_model or is_linear_model or is_adapter):
        raise InputError(
            f"an {KINDS} is needed, alone or at the end of a Pipeline, but got {type(svm).__name__}. "
            "For another model, declare its problem and pass that."
        )
    if y is None and not hasattr(svm, "offset_"):
        raise InputError(f"the problem of this {type(svm).__name__} needs y. Pass the X and y that fit was given.")
    if is_adapter:
        return _solved_parts(svm, X, y)
    values = _read(partial(own_values, svm), X)
    with np.errstate(all="ignore"):
        return (kernel_parts if is_kernel_model else _linear_parts)(svm, X, y, sample_weight, values)


def _linear_parts(model: BaseEstimator, X: Data, y: Data, sample_weight: Data, values: Floats) -> list[Part]:
    """Those of a LinearSVC or LinearSVR."""
    constant = liblinear.constant_of(model)
    to_points = chain(as_matrix, partial(liblinear.with_constant, constant=constant))
    features = to_points(X)
    rows = np.arange(len(values))
    weights = as_weights(sample_weight, len(rows))
    planes = np.atleast_2d(dense(model.coef_))
    notes: tuple[str, ...] = ()
    if constant:
        planes = np.column_stack([planes, model.intercept_ / constant])
        notes = (
            f"The intercept is penalised: the problem has a last feature of constant value {constant:g}, and no b.",
        )

    def part(column: int, name: str, targets: Data, weights: Floats) -> Part:
        problem = liblinear.linear_problem(features, targets, sample_weight=weights, **liblinear.settings_of(model))
        own = slice(None) if liblinear.is_joint(model) else column
        function = partial(own_function, model, own)
        return Part(name, problem, rows, values[:, own], 0.0, function, to_points, column, w=planes[own], notes=notes)

    if not hasattr(model, "classes_"):
        return [part(0, "", y, weights)]
    codes = class_codes(model.classes_, y, len(rows))
    class_weight = liblinear.class_weights(model.class_weight, model.classes_, codes, weights)
    found = liblinear.subproblems(model, codes, weights, class_weight)
    if len(found) == 1:
        return [part(0, "", model.classes_[codes], found[0].weights)]
    return [part(k, each.name, each.targets > 0, each.weights) for k, each in enumerate(found) if each.has_both_sides]


def _solved_parts(adapter: BaseEstimator, X: Data, y: Data) -> list[Part]:
    """A `Classifier` or `Regressor` keeps its problems, weights and all. The data only places them in X."""
    points = as_matrix(X, copy=False)
    targets = as_array(y, "y").ravel()
    every = getattr(adapter, "rows_", [np.arange(adapter.solutions_[0].problem.size)])
    if not len(targets) == points.shape[0] > max(map(np.max, every)):
        raise other_data(f"X has {points.shape[0]:,} rows, and y has {len(targets):,}")
    if hasattr(adapter, "classes_"):
        class_codes(adapter.classes_, y, len(targets))

    def part(column: int) -> Part:
        rows = every[column]
        solution = adapter.solutions_[column]
        problem = solution.problem
        own = on_rows(points, problem.kernel.takes_gram, rows)
        if own.shape != problem.X.shape or abs(own - problem.X).max() > SAME_VALUE * abs(problem.X).max():
            raise other_data("its points differ from X")
        own_y = targets[rows]
        name = ""
        if len(every) > 1:
            first, second = np.unique(own_y)[[0, -1]].tolist()
            own_y = 1 * (own_y == first) - (own_y == second)
            name = pair_name(first, second)
        if not np.array_equal(own_y, adapter.targets_[column]):
            raise other_data(f"its {'labels' if hasattr(adapter, 'classes_') else 'targets'} differ from y")
        answer = solution.decision, solution.b, chain(as_matrix, solution.decision_function), chain(), column
        return Part(name, problem, rows, *answer, solution=solution, _declaration=partial(adapter.declaration, column))

    return list(map(part, range(len(every))))
