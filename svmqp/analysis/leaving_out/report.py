"""What `leave_one_out` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from svmqp.inputs import Array, Floats, Indices, Mask, frozen
from svmqp.migration import public
from svmqp.pipeline.answer import ReadOnly, listing
from svmqp.pipeline.solution import Solution
from svmqp.problems import Classification, Regression

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 5


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(ReadOnly):
    """`decision` is f at each row, fitted without it, and `solution` the fit on all rows.

    `gap` is each held-out fit's certified relative gap, and `found_by` its route: "same optimum", "pivots" or "solve".
    Scores and shares count each row by its weight.
    """

    solution: Solution
    decision: Floats
    gap: Floats
    found_by: Array

    @cached_property
    def predictions(self) -> Array:
        return frozen(self.solution.problem.predictions(self.decision, self.solution.boundary_tolerance))

    @property
    def score(self) -> float:
        """The held-out accuracy, or R². Without labels, the share of rows that the others accept as inliers."""
        problem = self.solution.problem
        if isinstance(problem, Regression):
            return problem.score(self.predictions, problem.y, problem.sample_weight)
        return self._mean(~self._is_wrong(self.predictions))

    @property
    def error(self) -> float:
        """1 − `score` or, in regression, the held-out mean squared error."""
        problem = self.solution.problem
        if isinstance(problem, Regression):
            return self._mean((problem.y - self.decision) ** 2)
        return self._mean(self._is_wrong(self.predictions))

    @property
    def bound(self) -> float | None:
        """The support-vector bound on `error`: the share of support vectors and training errors. None in regression."""
        solution = self.solution
        if isinstance(solution.problem, Regression):
            return None
        fitted = solution.problem.predictions(solution.decision, solution.boundary_tolerance)
        return self._mean((solution.dual_coef != 0) | self._is_wrong(fitted))

    @cached_property
    def influence(self) -> Floats:
        """How far each row pulls f at its own point."""
        return frozen(np.abs(self.solution.decision - self.decision))  # type: ignore[no-any-return]

    @cached_property
    def ranking(self) -> Indices:
        """The rows, from the most influential to the least."""
        return frozen(np.argsort(-self.influence, kind="stable"))

    def _is_wrong(self, predictions: Array) -> Mask:
        problem = self.solution.problem
        return predictions != (problem.y if isinstance(problem, Classification) else 1)  # type: ignore[no-any-return]

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.solution.problem.sample_weight))

    def to_frame(self) -> pd.DataFrame:
        """One line a row, in input order. Sort by `rank` to see the most influential first."""
        from svmqp.analysis.tables import Table

        solution, problem = self.solution, self.solution.problem
        if isinstance(problem, Regression):
            outcome = {"residual": problem.y - self.decision}
        else:
            outcome = {"prediction": self.predictions, "correct": ~self._is_wrong(self.predictions)}
        columns = {
            "label": getattr(problem, "y", 1),
            "alpha": solution.alpha,
            "category": solution.categories,
            "fitted": solution.decision,
            "decision": self.decision,
            **outcome,
            "influence": self.influence,
            "rank": 1 + np.argsort(self.ranking),
            "certified": True,
            "gap": self.gap,
            "found_by": self.found_by,
        }
        return Table(columns)

    def __repr__(self) -> str:
        if self.bound is None:
            lines = {"R²": f"{self.score:.6g}", "mean squared error": f"{self.error:.6g}"}
        else:
            lines = {"score": f"{self.score:.2%}", "error": f"{self.error:.2%} (support-vector bound {self.bound:.2%})"}
        lines["most influential"] = f"rows {', '.join(map(str, self.ranking[:SHOWN_ROWS]))}"
        lines["certified"] = f"all {len(self.gap):,} fits, with relative gaps up to {self.gap.max():.1e}"
        if notes := self.solution.certificate.notes:
            lines["note"] = " ".join(notes)
        return listing(f"Leave-one-out of {self.solution.problem!r}", lines)
