"""Reading w, b, α and the decision function from an extended formulation's own variables."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.cones.compiling import ConicRun
from svmqp.cones.program import nonzero
from svmqp.errors import InputError
from svmqp.formulation import Dual, Formulation, Primal
from svmqp.gram.expansion import Expansion
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Floats, dense
from svmqp.kernels import Linear
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE
from svmqp.solution import Optimum, Raw


@dataclass(frozen=True, eq=False)
class Reading:
    """An answer in the declared problem's scale. `w` is in the coordinates of `problem.features`."""

    problem: Problem
    w: Floats
    b: float
    width: float
    coef: Floats
    slack: Floats | None = None

    @property
    def decision(self) -> Floats:
        return np.asarray(self.problem.features @ self.w + self.b)

    def raw(self, run: ConicRun) -> Raw:
        scale = np.float64(self.problem.scale(self.width))
        w = self.w / scale if isinstance(self.problem.kernel, Linear) else None
        b, alpha, decision = float(self.b / scale), np.abs(self.coef) / scale, self.decision / scale
        return Raw(run.status, run.objective, w, b, alpha, run.iterations, run.seconds, decision, self.width)

    def optimum(self, kind: str) -> Optimum:
        problem, decision = self.problem, self.decision
        dual, gram, spread = problem.standard_dual, problem.gram, problem.width_sign * self.width
        function: Expansion
        if isinstance(gram, FeatureGram):
            function = Expansion.of_weights(self.w, np.zeros(len(self.w)), gram.kernel)
        else:
            function = gram.expansion(self.coef if kind == "dual" else _coefficients(problem.features, self.w))
        return Optimum(
            beta=dual.signs * np.nan_to_num(np.maximum(dual.signs * self.coef[dual.rows], 0)),
            on_margin=np.zeros(0, bool),
            categories=np.zeros(0, str),
            decision=decision,
            tolerance=np.full(problem.size, TOLERANCE * abs(self.b)),
            squared_norm=float(self.w @ self.w),
            w=self.w,
            intervals=[(offset, offset) for offset in (self.b + spread, self.b - spread)[: len(dual.groups)]],
            intercept=self.b,
            function=function,
        )

    def w_rounding(self, stationarity: float) -> float:
        """The error that Σαyφ may leave in w, relative to w. With a huge C the gap cannot see it."""
        lengths = np.sqrt(squared_norms(self.problem.features))
        noise = max(ROUNDING, stationarity) * (lengths @ np.abs(self.coef))
        # Where w is about zero, compare with the w that would move a typical point by one margin.
        size = max(np.linalg.norm(self.w), self.problem.standard_dual.target_size / (lengths.mean() or 1.0))
        error = float(noise / size) if noise else 0.0
        return 0.0 if error > TOLERANCE and self._is_pinned() else error

    def _is_pinned(self) -> bool:
        """Whether a primal's points on the margin fix w by themselves, so that it owes nothing to that sum."""
        if self.slack is None or self.problem.width_name:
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
            raise InputError(
                "the margin is zero at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )


def read(formulation: Formulation, run: ConicRun) -> Reading:
    problem = formulation.problem
    signs = getattr(problem, "signs", 1)
    if isinstance(formulation, Dual):
        coef = signs * run.value(formulation.alpha)
        if formulation.alpha_star is not None:
            coef -= run.value(formulation.alpha_star)
        width = 0.0 if formulation.budget is None else problem.width_sign * float(run.multiplier(formulation.budget))
        return Reading(problem, coef @ problem.features, float(run.multiplier(formulation.balance)), width, coef)
    assert isinstance(formulation, Primal)
    coef, kept = signs * run.multiplier(formulation.margin), problem.sample_weight > 0
    if formulation.margin_star is not None:
        coef -= run.multiplier(formulation.margin_star)
    width = 0.0 if formulation.width is None else float(run.value(formulation.width))
    reading = Reading(problem, run.value(formulation.w), float(run.value(formulation.b)), width, coef * kept)
    slack = sum(run.value(part) for part in (formulation.slack, formulation.slack_star) if part is not None)
    # A row of weight zero pays nothing for slack, so its variable is arbitrary.
    scale = problem.scale(width)
    needed = np.maximum(problem.excess(reading.decision / scale, width) * scale, 0)
    return replace(reading, slack=np.where(kept, slack, needed))


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros(len(L))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = np.abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef
