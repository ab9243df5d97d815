"""Scores of held-out rows by scikit-learn's `scoring`, for a solution or an estimator. It imports scikit-learn."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from svmqp.errors import InputError, SvmqpError
from svmqp.inputs import Array, Data, Floats
from svmqp.pipeline.solution import Solution
from svmqp.problems import Regression


class Scorer:
    """A name such as "roc_auc", or a function of an estimator, X and y. Higher is better."""

    def __init__(self, scoring: object) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise InputError(f"scoring must be one name or one scorer, but it is {scoring!r}.")
        try:
            self._score: Callable[..., float] = get_scorer(scoring)
        except ValueError:
            raise InputError(f"scoring is {scoring!r}. Choose one of sklearn.metrics.get_scorer_names().") from None
        self._is_named = isinstance(scoring, str)
        self.name = str(getattr(scoring, "__name__", scoring))

    def of_estimator(self, estimator: BaseEstimator, X: Data, y: Data, weights: Floats | None) -> float:
        if weights is not None and not weights.any():
            return math.nan
        is_weighted = weights is not None and (weights != 1).any()
        try:
            return float(self._score(estimator, X, y, **({"sample_weight": weights} if is_weighted else {})))
        except SvmqpError:
            raise
        except AttributeError as error:
            raise InputError(
                f"the scoring {self.name} needs more than predict and decision_function ({error}). "
                "Choose another, or use GridSearchCV around SVC."
            ) from error
        except (ValueError, TypeError) as error:
            raise InputError(
                f"the scoring {self.name} fails on this model: {str(error).rstrip('.')}. It is called as "
                f"scoring(estimator, X, y{', sample_weight=...' * bool(is_weighted)}), and "
                "sklearn.metrics.make_scorer makes one of a metric and its options."
            ) from error

    def of_solution(self, solution: Solution, X: Data, y: Data, weights: Floats | None, f: Floats | None) -> float:
        """`f` is the solution's decision at X, if that is known. A function may alter X, so only a name uses it."""
        kind = _FittedRegressor if isinstance(solution.problem, Regression) else _FittedClassifier
        return self.of_estimator(kind(solution, f if self._is_named else None), X, y, weights)


@dataclass(eq=False)
class _Fitted(BaseEstimator):  # type: ignore[misc]
    solution_: Solution
    known: Floats | None

    def _f(self, X: Data) -> Floats:
        return self.solution_.decision_function(X) if self.known is None else self.known

    def predict(self, X: Data) -> Array:
        return self.solution_.problem._predictions(self._f(X), self.solution_._boundary_tolerance)


class _FittedRegressor(RegressorMixin, _Fitted):  # type: ignore[misc]
    pass


class _FittedClassifier(ClassifierMixin, _Fitted):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return np.sort(_labels_of(self.solution_))

    def decision_function(self, X: Data) -> Floats:
        return towards_last(self.solution_, self._f(X))


def _labels_of(solution: Solution) -> Array:
    """In the problem's order. A model without labels calls an inlier +1."""
    return getattr(solution.problem, "classes", np.array([-1, 1]))


def towards_last(solution: Solution, f: Floats) -> Floats:
    """f as scikit-learn has it: with two classes, one value that is positive for the label that sorts last."""
    if f.ndim > 1:
        return f if f.shape[1] > 2 else f[:, 1] - f[:, 0]
    negative, positive = _labels_of(solution)
    return f if negative < positive else -f
