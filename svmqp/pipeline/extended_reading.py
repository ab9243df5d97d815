"""A certified cone program's answer as a model's solution: what a primal and a dual have in common."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.certificate import worst_residual
from svmqp.cones.program import nonzero, typical_size
from svmqp.errors import ZeroMarginError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.pipeline.extended_rounding import Rounding, by_row
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.solution import Raw
from svmqp.problems import Problem
from svmqp.problems.base import Offsets
from svmqp.qp.attempt import Attempt
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate

# A value of f is a long sum of terms that are each the end of a refinement, and so keeps this much of their rounding.
SUMMED_ROUNDING = 64 * ROUNDING


@dataclass(frozen=True, eq=False)
class Reading:
    """An answer in the declared problem's scale. `attempt.w` is in the coordinates of `problem.features`."""

    formulation: Any
    found: ConicAnswer
    attempt: Attempt
    has_own_w: bool = True  # False if w was summed from α afterwards, and was no variable of a certified program

    @property
    def problem(self) -> Problem:
        return self.formulation.problem  # type: ignore[no-any-return]

    @cached_property
    def as_declared(self) -> Problem:
        """The problem, without the centring that the stock solvers use."""
        return self.problem.altered(source_gram=self.problem.declared_gram, gram=self.problem.declared_gram)

    @cached_property
    def scale(self) -> float:
        scale = self.problem.scale(self.attempt.width)
        return float(scale) if scale > 0 else 1.0

    @cached_property
    def decision(self) -> Floats:
        return self.attempt.values + self.as_declared.own_terms() + self.attempt.b  # type: ignore[no-any-return]

    @cached_property
    def coef(self) -> Floats:
        """αy, or α − α*."""
        return self.attempt.coef

    @cached_property
    def excess(self) -> Floats:
        return self._excess_by_model()

    def _excess_by_model(self) -> Floats:
        return self.problem.excess(self.decision / self.scale, self.attempt.width) * self.scale

    def lacking(self) -> dict[str, str]:
        """Why each group of a solution's members has no meaning here, for those that have none."""
        raise NotImplementedError

    def own_fields(self) -> dict[str, Any]:
        return {}

    def raw(self) -> Raw:
        return Raw.of(self.as_declared, self.formulation.read(self.found.raw))

    def solution(self) -> ExtendedSolution:
        problem, found, w, b = self.problem, self.found, self.attempt.w, self.attempt.b
        norm, has_features = float(np.sum(w * w)), self._has_features
        if np.ndim(b):
            offsets = Offsets(b + np.zeros(w.shape[1]), (b, b))
        else:
            offsets = problem.read_offsets(
                [(end, end) for end in problem.standard_offsets(b, self.attempt.width)], norm, 0
            )
        multipliers = (found.final.multiplier(constraint) for constraint in self.formulation.added_constraints)
        spread = typical_size(self.decision - np.median(self.decision), 0)
        fields: dict[str, Any] = {
            "declared_coef": self.coef,
            "row_categories": np.zeros(0, str),
            "declared_slack": None,
            "declared_caps": None,
        }
        return ExtendedSolution(
            problem=problem,
            offsets=offsets,
            scale=self.scale,
            declared_decision=self.decision,
            declared_w=w if has_features else w[:0],
            squared_norm=norm,
            tolerance=TOLERANCE * spread + SUMMED_ROUNDING * self._rounding.f_terms,
            leeway=np.zeros(0, bool),
            certificate=self._certificate(),
            solver=found.solver,
            raw=self.raw(),
            finished_by=found.finished_by,
            kind=self.formulation.kind,
            optimum=found.final.objective,
            is_extended=self.formulation.is_extended,
            multipliers=tuple(each if isinstance(each, list) or np.ndim(each) else float(each) for each in multipliers),
            function_coef=self.coef if has_features or self.is_sum else _coefficients(problem.features, w),
            declared_excess=self.excess,
            lacking=self.lacking(),
            **fields | self.own_fields(),
        )

    @property
    def _pulls(self) -> Floats:
        return by_row(np.abs(self.coef))

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding(self.problem, self.attempt, self._pulls, worst_residual(self.found.certificate))

    @cached_property
    def is_sum(self) -> bool:
        """Whether w = Σαyφ."""
        return bool(np.linalg.norm(self.problem.features.T @ self.coef - self.attempt.w) <= 16 * self._rounding.in_sum)

    def _certificate(self) -> Certificate:
        certificate, definiteness = self.found.certificate, self.problem.gram.definiteness
        rounding, notes = certificate.rounding, (*certificate.notes, *filter(None, [definiteness.note]))
        if certificate.optimal and not np.isnan(self.attempt.w).any():
            in_f = self._rounding.in_f(self.decision, is_summed=not (self._has_features and self.has_own_w))
            rounding = max(rounding, in_f, 0.0 if self.has_own_w else self._rounding.in_w())
        optimal = certificate.optimal and rounding <= ROUNDING_LIMIT and not definiteness.is_unfinished
        return replace(certificate, optimal=optimal, rounding=rounding, notes=notes)

    @property
    def _has_features(self) -> bool:
        return self.problem.declared_gram.feature_count < np.inf

    def require_margin(self) -> None:
        """A ν-classifier is divided by ρ, and a one-class model with f = 0 decides nothing."""
        problem = self.problem
        if problem.zero_margin_error() and (
            np.linalg.norm(self.attempt.w) <= ROUNDING * (problem.gram.magnitude @ np.abs(self.coef))
            or problem.scale(self.attempt.width) <= 0
        ):
            raise ZeroMarginError(
                "the margin is zero to within rounding at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros((len(L), *w.shape[1:]))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = np.abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef
