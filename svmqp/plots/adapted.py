"""A fitted `Classifier` or `Regressor`, whose own answers are Solutions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import pair_name
from svmqp.analysis.fitted import Part
from svmqp.analysis.fitted.parts import other_data
from svmqp.analysis.fitted.reading import last_step
from svmqp.inputs import Data, Indices, as_array, as_matrix
from svmqp.plots.fits import Fit, fit_of_solution
from svmqp.plots.fitted import Fitted, chosen
from svmqp.solution import Solution

# A transformer's `fit_transform` and `transform` may differ by this share of the largest value.
SAME_DATA = 1e-4


@dataclass(frozen=True, eq=False)
class Adapted(Fitted):
    """`solutions` has one for each part."""

    solutions: list[Solution]

    def fit(self, picture: str) -> Fit:
        part, solution = self.only_function(picture), self.solutions[0]
        fit = fit_of_solution(solution)
        is_same = self.columns and fit.features and np.array_equal(self.columns[0][part.rows], fit.features.points)
        features = self.features(part, solution.decision_function, fit.features.w if is_same and fit.features else None)
        return replace(fit, title=[[part.name]] * bool(part.name) + fit.title, features=features)

    @property
    def support(self) -> Indices:
        pairs = zip(self.parts, self.solutions, strict=True)
        return np.unique(np.concatenate([part.rows[getattr(each, "support", [])] for part, each in pairs]))


def is_adapter(model: Any, X: Data) -> bool:
    return hasattr(last_step(model, X)[0], "solutions_")


def adapted(model: Any, X: Data, y: Data, part: int | None) -> Adapted:
    adapter, reached, steps = last_step(model, X)
    points, targets = as_matrix(reached, copy=False), as_array(y, "y").ravel()
    every = getattr(adapter, "rows_", [np.arange(adapter.solutions_[0].problem.size)])
    if not len(targets) == points.shape[0] > max(rows.max() for rows in every):
        raise other_data(f"X has {points.shape[0]:,} rows, and y has {len(targets):,}")
    parts = []
    for rows, solution in zip(every, adapter.solutions_, strict=True):
        problem, is_pair = solution.problem, len(every) > 1
        own = points[np.ix_(rows, rows) if problem.kernel.takes_gram else rows]
        if own.shape != problem.X.shape or abs(own - problem.X).max() > SAME_DATA * abs(problem.X).max():
            raise other_data("its points differ from X")
        # A pair's labels are +1 and −1.
        if not np.array_equal(targets[rows] == targets[rows][0], problem.y == problem.y[0]):
            raise other_data("its labels differ from y")
        name = pair_name(*(targets[rows][problem.y == sign].tolist()[0] for sign in (1, -1))) if is_pair else ""
        parts.append(Part(name, problem, rows, solution.decision, 0.0, steps=steps))
    indices = chosen(parts, part)
    return Adapted(model, X, y, [parts[k] for k in indices], [adapter.solutions_[k] for k in indices])
