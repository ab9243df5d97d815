"""A fitted `Classifier` or `Regressor`, whose own answers are Solutions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.analysis.fitted.adapters import SolvedPart
from svmqp.inputs import Indices
from svmqp.pipeline.solution import Solution
from svmqp.plots.fits import Fit, fit_of_solution
from svmqp.plots.fitted import Fitted


@dataclass(frozen=True, eq=False)
class Adapted(Fitted):
    @property
    def solutions(self) -> list[Solution]:
        return [part.solution for part in self.parts if isinstance(part, SolvedPart)]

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
