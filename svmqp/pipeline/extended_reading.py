"""Reading w, b, α and the decision function from an extended formulation's own variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.cones.compiling import ConicRun
from svmqp.cones.program import nonzero
from svmqp.errors import ZeroMarginError
from svmqp.formulation import Formulation, Primal
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Floats, dense
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE
from svmqp.solution import Raw


@dataclass(frozen=True, eq=False)
class Reading:
    """An answer in the declared problem's scale. `w` is in the coordinates of `problem.features`."""

    problem: Problem
    uncentred: Problem
    w: Floats
    b: float
    width: float
    coef: Floats
    decision: Floats
    slack: Floats | None

    @classmethod
    def of(cls, formulation: Formulation, run: ConicRun) -> Reading:
        problem, attempt, slack = formulation.problem, formulation.read(run), None
        uncentred = problem.altered(source_gram=problem.declared_gram, gram=problem.declared_gram)
        scale = np.float64(problem.scale(attempt.width))
        decision = Raw.of(uncentred, attempt).decision * scale
        if isinstance(formulation, Primal):
            slack = np.maximum(problem.excess(decision / scale, attempt.width) * scale, 0)
            if parts := [run.value(part) for part in (formulation.slack, formulation.slack_star) if part is not None]:
                # A row of weight zero pays nothing for slack, so its variable is arbitrary.
                slack = np.where(problem.has_weight, sum(parts), slack)
        coef = attempt.coef * problem.has_weight
        return cls(problem, uncentred, attempt.w, attempt.b, attempt.width, coef, decision, slack)

    def solution(self, **fields: Any) -> ExtendedSolution:
        problem, norm = self.problem, float(self.w @ self.w)
        has_features = isinstance(problem.declared_gram, FeatureGram)
        is_sum = has_features or fields["kind"] == "dual"
        scale = problem.scale(self.width)
        return ExtendedSolution(
            problem=problem,
            offsets=problem.read_offsets([(b, b) for b in problem.standard_offsets(self.b, self.width)], norm, 0),
            scale=scale if scale > 0 else 1.0,
            declared_coef=self.coef,
            declared_decision=self.decision,
            declared_w=self.w if has_features else self.w[:0],
            squared_norm=norm,
            tolerance=np.full(problem.size, TOLERANCE * abs(self.b)),
            row_categories=np.zeros(0, str),
            leeway=np.zeros(0, bool),
            function_coef=self.coef if is_sum else _coefficients(problem.features, self.w),
            declared_slack=self.slack,
            **fields,
        )

    def w_rounding(self, stationarity: float) -> float:
        """The error that Σαyφ may leave in w, relative to w. With a huge C the gap cannot see it."""
        lengths = np.sqrt(squared_norms(self.problem.features))
        noise = max(ROUNDING, stationarity) * (lengths @ np.abs(self.coef))
        # Where w is about zero, compare with the w that would move a typical point by one margin.
        size = max(np.linalg.norm(self.w), self.problem.standard_dual.unit / (lengths.mean() or 1.0))
        error = float(noise / size) if noise else 0.0
        return 0.0 if error > TOLERANCE and self._is_pinned() else error

    def _is_pinned(self) -> bool:
        """Whether a primal's points on the margin fix w by themselves, so that it owes nothing to that sum."""
        if self.slack is None or self.width:
            return False
        rows, moving = np.flatnonzero((self.coef != 0) & (self.slack == 0)), np.flatnonzero(self.w)
        if len(rows) <= len(moving):
            return False
        equations = np.column_stack([dense(self.problem.features[rows][:, moving]), np.ones(len(rows))])
        equations /= nonzero(np.linalg.norm(equations, axis=0))
        return bool(np.linalg.matrix_rank(equations, ROUNDING / TOLERANCE) > len(moving))

    def require_margin(self) -> None:
        """A ν-classifier is divided by ρ, and a one-class model with f = 0 decides nothing."""
        problem = self.problem
        is_flat = np.linalg.norm(self.w) <= ROUNDING * (problem.gram.magnitude @ np.abs(self.coef))
        if problem.zero_margin_error() and (is_flat or problem.scale(self.width) <= 0):
            raise ZeroMarginError(
                "the margin is zero at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros(len(L))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = np.abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef
