"""`problems_of`: finding the SVM inside an estimator, and choosing its reader."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import rest_name
from svmqp.analysis.fitted.adapters import adapter_parts, is_adapter
from svmqp.analysis.fitted.kernel_models import is_paired, kernel_parts
from svmqp.analysis.fitted.linear_models import linear_parts
from svmqp.analysis.fitted.parts import Part, class_codes, other_data
from svmqp.errors import InputError
from svmqp.inputs import Data

Steps = tuple[Callable[[Data], Data], ...]
KINDS = "SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, Classifier or Regressor"


def is_estimator(candidate: object) -> bool:
    """Whether this follows scikit-learn's interface, fitted or not. Asking does not import scikit-learn."""
    return hasattr(candidate, "fit") and hasattr(candidate, "get_params")


def problems_of(model: Any, X: Data, y: Data = None, sample_weight: Data = None) -> list[Part]:
    """The problems behind a fitted SVM, each with the model's answer. Pass the data that `fit` was given.

    The model is ours, scikit-learn's or a loaded one. It may end a Pipeline, or be the best of a search.

    >>> from sklearn.svm import SVC
    >>> X, y = [[0], [1], [3]], ["a", "b", "c"]
    >>> part = problems_of(SVC(kernel="linear", C=10).fit(X, y), X, y)[1]
    >>> part.name, part.problem, part.rows
    ("class 'a' against class 'c'", SoftMargin(2 × 1, C=10, kernel=Linear()), array([0, 2]))
    """
    svm, X, steps = last_step(model, X)
    return [replace(part, steps=steps + part.steps) for part in parts_of(svm, X, y, sample_weight)]


def last_step(model: Any, X: Data) -> tuple[Any, Data, Steps]:
    """The estimator inside any Pipelines and searches, X as it reaches that one, and the steps on the way."""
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
        steps = tuple(step.transform for _, step in model.steps[:-1] if step not in (None, "passthrough"))
        for step in steps:
            X = _read(step, X)
        svm, X, inner = last_step(model.steps[-1][1], X)
        return svm, X, steps + inner
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_, X)
    if hasattr(model, "cv_results_"):
        raise InputError("this search kept no fitted model. Fit it with refit=True.")
    return model, X, ()


def parts_of(svm: Any, X: Data, y: Data, sample_weight: Data) -> list[Part]:
    """`problems_of` for a bare estimator."""
    from sklearn.multiclass import OneVsRestClassifier

    if isinstance(svm, OneVsRestClassifier) and not svm.multilabel_:
        return _one_against_rest(svm, X, y, sample_weight)
    is_kernel_model = hasattr(svm, "support_vectors_") and hasattr(svm, "dual_coef_")
    is_linear_model = {"intercept_scaling", "loss"} <= set(svm.get_params(deep=False))
    if not (is_kernel_model or is_linear_model or is_adapter(svm)):
        raise InputError(
            f"an {KINDS} is needed, alone or at the end of a Pipeline, but got {type(svm).__name__}. "
            "For another model, declare its problem and pass that."
        )
    if y is None and not hasattr(svm, "offset_"):
        raise InputError(f"the problem of this {type(svm).__name__} needs y. Pass the X and y that fit was given.")
    if is_adapter(svm):
        return adapter_parts(svm, X, y)
    values = _read(lambda points: own_values(svm, points), X)
    with np.errstate(all="ignore"):
        return (kernel_parts if is_kernel_model else linear_parts)(svm, X, y, sample_weight, values)


def own_values(svm: Any, X: Data) -> Any:
    """The model's f at each row, with one column a problem."""
    if is_paired(svm):
        svm = copy(svm).set_params(decision_function_shape="ovo")
    values = np.asarray(getattr(svm, "decision_function", svm.predict)(X))
    return values.reshape(len(values), -1)


def _one_against_rest(wrapper: Any, X: Data, y: Data, sample_weight: Data) -> list[Part]:
    labels = wrapper.classes_.tolist()
    sides = [(1, "")] if len(labels) == 2 else list(enumerate(map(rest_name, labels)))
    codes = class_codes(wrapper.classes_, y, np.size(y))
    return [
        replace(part, name=name)
        for model, (code, name) in zip(wrapper.estimators_, sides, strict=True)
        for part in problems_of(model, X, (codes == code).astype(int), sample_weight)
    ]


def _read(method: Callable[[Data], Any], X: Data) -> Any:
    try:
        return method(X)
    except (ValueError, TypeError) as error:
        raise other_data(f"it cannot read X ({error})") from error
