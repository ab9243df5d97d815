"""The held-out score of each of `compare`'s rows: on folds, or on a test set."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from svmqp.analysis.refitting import Fold, folds_for, problem_of, require_labels
from svmqp.analysis.tuning.grids import Grid
from svmqp.analysis.tuning.searching import cross_validate
from svmqp.analysis.tuning.spreading import Workers
from svmqp.errors import InputError
from svmqp.inputs import Data, as_vector, one_per_row
from svmqp.pipeline.plain import plain_problem
from svmqp.problems import Regression
from svmqp.runtime import DEFAULT_MEMORY

SCORE_COLUMNS = ("score", "score_std")
# From an entry and its certified solution, if it has one, to its row's score columns and any error.
Scorer = Callable[[Any, Any], dict[str, Any]]


def scorer_for(cv: Any, groups: Data, test: Any, time_limit: float | None) -> Scorer | None:
    if cv is not None and test is not None:
        raise InputError("give either cv or test, as the table has one score.")
    if groups is not None and cv is None:
        raise InputError("groups says which rows a fold keeps together, so it needs cv, such as GroupKFold(5).")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError(
            f"test must be a pair (X, y) of held-out rows and their labels, but got {type(test).__name__}."
        )
    if test is not None:
        return partial(_on_test_set, *test)
    return None if cv is None else _OnFolds(cv, groups, time_limit)


def _require_model(entry: Any) -> None:
    if plain_problem(entry) is not None:
        raise InputError(
            "a cvxpy.Problem or a Lagrange dual has no data and no f, so it has no score. "
            "Pass a subclass of Classification or Regression whose primal() declares it."
        )


def _on_test_set(X: Data, y: Data, entry: Any, solution: Any) -> dict[str, Any]:
    """The spread is the score's standard error."""
    _require_model(entry)
    if solution is None:
        return {}
    predictions = solution.predict(X)
    score = solution.problem.score(predictions, y, None)
    if isinstance(solution.problem, Regression):
        # R² is a ratio of two means, and these are its terms to first order.
        targets = as_vector(y, len(predictions), "y")
        squares = (targets - targets.mean()) ** 2
        terms = ((targets - predictions) ** 2 - (1 - score) * squares) / (squares.mean() or np.nan)
    else:
        terms = predictions == one_per_row(y, len(predictions), "y")
    return {"score": score, "score_std": terms.std() / np.sqrt(len(terms))}


class _OnFolds:
    """Entries with the same labels get the same folds, even from a splitter that shuffles without a seed.

    Every route of an entry proves the same optimum, so its folds are fitted once.
    """

    def __init__(self, cv: Any, groups: Data, time_limit: float | None) -> None:
        self.cv, self.groups, self.time_limit = list(cv) if isinstance(cv, Iterator) else cv, groups, time_limit
        self._folds: dict[Any, list[Fold]] = {}
        self._scores: dict[int, dict[str, Any]] = {}

    def __call__(self, entry: Any, solution: Any) -> dict[str, Any]:
        _require_model(entry)
        problem = problem_of(entry, "cv")
        if solution is None:
            return {}
        if id(problem) not in self._scores:
            workers = Workers(None, DEFAULT_MEMORY, self.time_limit)
            board = cross_validate(problem, Grid({}), self._folds_for(problem), workers, progress=False)
            figures = {"score": board.scores.mean(), "score_std": board.scores.std(), "error": board.errors[0]}
            self._scores[id(problem)] = figures
        return self._scores[id(problem)]

    def _folds_for(self, problem: Any) -> list[Fold]:
        require_labels(problem)
        key = isinstance(problem, Regression), np.unique(problem.y, return_inverse=True)[1].tobytes()
        if key not in self._folds:
            self._folds[key] = folds_for(problem, self.cv, self.groups)
        return self._folds[key]
