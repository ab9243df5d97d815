"""The problems of a fitted `Classifier` or `Regressor`, whose own answers are Solutions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import pair_name
from svmqp.analysis.fitted.parts import Part, class_codes, other_data
from svmqp.inputs import Data, as_array, as_matrix
from svmqp.pipeline.solution import Solution
from svmqp.problems import Regression

# A transformer's `fit_transform` and `transform` may differ by this share of the largest value.
SAME_DATA = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class SolvedPart(Part):
    """The model may have extended `problem`, so only `declaration` says what `solution` is the optimum of."""

    adapter: Any = field(repr=False)
    index: int = field(repr=False)

    @property
    def solution(self) -> Solution:
        return self.adapter.solutions_[self.index]  # type: ignore[no-any-return]

    def declaration(self) -> Any:
        return self.adapter.declaration(self.index)


def is_adapter(model: Any) -> bool:
    return hasattr(model, "solutions_")


def adapter_parts(adapter: Any, X: Data, y: Data) -> list[Part]:
    """It keeps its own problems, weights and all. The data only places them among the rows."""
    points, targets = as_matrix(X, copy=False), as_array(y, "y").ravel()
    every = getattr(adapter, "rows_", [np.arange(adapter.solutions_[0].problem.size)])
    if not len(targets) == points.shape[0] > max(rows.max() for rows in every):
        raise other_data(f"X has {points.shape[0]:,} rows, and y has {len(targets):,}")
    if hasattr(adapter, "classes_"):
        class_codes(adapter.classes_, y, len(targets))
    parts: list[Part] = []
    for index, (rows, solution) in enumerate(zip(every, adapter.solutions_, strict=True)):
        problem, own_y, name = solution.problem, targets[rows], ""
        own = points[np.ix_(rows, rows) if problem.kernel.takes_gram else rows]
        if own.shape != problem.X.shape or abs(own - problem.X).max() > SAME_DATA * abs(problem.X).max():
            raise other_data("its points differ from X")
        if len(every) > 1:
            first, second = np.unique(own_y)[[0, -1]].tolist()
            own_y, name = 1 * (own_y == first) - (own_y == second), pair_name(first, second)
        if not np.array_equal(own_y, adapter.targets_[index]):
            raise other_data(f"its {'targets' if isinstance(problem, Regression) else 'labels'} differ from y")
        parts.append(SolvedPart(name, problem, rows, solution.decision, solution.b, adapter=adapter, index=index))
    return parts
