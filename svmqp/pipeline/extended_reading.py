"""Reading f, α, the slack and the categories from a formulation's own variables and multipliers."""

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
from svmqp.formulation import Dual, Primal, value_of
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.pipeline.extended_margins import Margins
from svmqp.pipeline.extended_rounding import Rounding, by_row
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.problems import Problem, Regression
from svmqp.problems.base import Offsets
from svmqp.qp.attempt import Attempt
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.solution import Raw

# A value of f is a long sum of terms that are each the end of a refinement, and so keeps this much of their rounding.
SUMMED_ROUNDING = 64 * ROUNDING
NO_MARGIN = (
    "the primal names no `margin` constraint with one entry for each row, whose multiplier α would be. "
    "In place of a loss such as cp.pos(1 - y·f), write y·f >= 1 - slack with slack >= 0"
)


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


@dataclass(frozen=True, eq=False)
class PrimalReading(Reading):
    formulation: Primal

    @cached_property
    def margins(self) -> Margins:
        return Margins(self.formulation, self.found)

    @property
    def _is_readable(self) -> bool:
        return self.formulation.has_row_margins and bool(self.found.final.variables)

    @cached_property
    def coef(self) -> Floats:
        """Signed as the loss's slope, whichever way round the user wrote the constraint."""
        import cvxpy as cp

        primal, problem, coef = self.formulation, self.problem, self.attempt.coef
        if not self._is_readable:
            return coef
        is_equation = isinstance(primal.margin, cp.constraints.Equality | cp.Zero)
        if is_equation and coef.ndim == 1:
            coef = np.where(self.margins.slopes(0) > 0, -coef, coef)
        if isinstance(problem, Regression) and primal.origin is None:
            residuals = problem.y - self.decision
            is_two_sided = primal.margin_star is None and not primal.margin.expr.is_affine()
            coef = np.copysign(coef, residuals) if is_two_sided else coef * (np.sign(coef @ residuals) or 1)
        return np.asarray(coef)

    @cached_property
    def _slack(self) -> Floats | None:
        """ξ, or ξ + ξ*, if each has an entry for each row."""
        parts = [part for part in (self.formulation.slack, self.formulation.slack_star) if part is not None]
        if not parts or any(part.size != self.problem.size for part in parts):
            return None
        return np.asarray(np.sum([value_of(part, self.found.final).ravel() for part in parts], axis=0))

    @cached_property
    def _knows_margin(self) -> bool:
        """Whether the constraints themselves say how far each row lies past its margin."""
        is_named = self._slack is not None or (self._is_readable and self.margins.is_hard)
        return self._is_readable and is_named and self.decision.ndim == 1

    @cached_property
    def _sides(self) -> list[tuple[Floats, Floats]]:
        """For each margin constraint, by how much each row breaks it and the slack that it has, in units of f."""
        import cvxpy as cp

        final = self.found.final
        sides: list[tuple[Floats, Floats]] = []
        for k, (margin, slack) in enumerate(self.margins.sides):
            broken = value_of(margin.expr, final).ravel() * (-1 if isinstance(margin, cp.NonNeg) else 1)
            paid = 0 * broken if slack is None else value_of(slack, final).ravel()
            sides.append((broken / nonzero(np.abs(self.margins.slopes(k))), paid))
        return sides

    @cached_property
    def excess(self) -> Floats:
        by_model = self._excess_by_model()
        if not self._knows_margin:
            return by_model
        sides = [broken + paid for broken, paid in self._sides]
        # A stock model leaves a row of weight 0 out of a hard margin.
        return np.where(self.problem.has_weight | (self._slack is not None), np.max(sides, axis=0), by_model)

    def lacking(self) -> dict[str, str]:
        primal, reasons = self.formulation, {}
        if not self._is_readable:
            why = NO_MARGIN
            why = why if self.found.final.variables else "the solver found no point"
            reasons = dict.fromkeys(("support", "categories", *["alpha"] * (not primal.has_row_margins)), why)
        elif self.margins.why_no_categories:
            reasons = {"categories": self.margins.why_no_categories}
            reasons |= {"support": self.margins.why_no_support} if self.margins.why_no_support else {}
        if not (self._knows_margin or self._slack is not None or primal.origin is not None):
            reasons["slack"] = "the primal names no `slack` with one entry for each row. Use decision, which is f there"
        if primal.is_extended or not self.is_sum:
            reasons["dual_coef"] = "w is not known to be Σαyφ(x). Use w or decision_function"
        return reasons

    def own_fields(self) -> dict[str, Any]:
        problem, slack = self.problem, np.maximum(self.excess, 0)
        # A row of weight zero pays nothing for slack, so its variable is arbitrary.
        fields = {"declared_slack": slack if self._slack is None else np.where(problem.has_weight, self._slack, slack)}
        if not self._is_readable or self.margins.why_no_categories:
            return fields
        alpha = self._pulls
        caps, is_bounded = self.margins.caps(alpha)
        return fields | {
            "declared_coef": np.where(is_bounded, np.copysign(caps * problem.coef_factor, self.coef), self.coef)
            if self.coef.ndim == 1
            else self.coef,
            "declared_caps": caps,
            "row_categories": np.take(CATEGORY_NAMES, (alpha != 0) * (1 + is_bounded)),
        }


@dataclass(frozen=True, eq=False)
class DualReading(Reading):
    """`attempt` has f by the stock rule if that holds, else from a primal with the same optimum, or else NaN."""

    formulation: Dual

    @property
    def _pulls(self) -> Floats:
        """α − α*, and the pieces of a loss, may cancel."""
        parts = (part for part in (self.formulation.alpha_star, *self.formulation.pieces) if part is not None)
        sizes = (np.abs(value_of(part, self.found.final)).ravel() for part in parts if part.size == self.problem.size)
        return np.max([super()._pulls, *sizes], axis=0)  # type: ignore[no-any-return]

    def lacking(self) -> dict[str, str]:
        reasons = {
            "categories": "a dual does not say which of its bounds is the price of slack. Use alpha, or the primal",
            "slack": "changing the dual changes the primal's loss. Use decision, which is f at each training row",
        }
        if not self.formulation.has_row_margins:
            reasons |= dict.fromkeys(("alpha", "support"), "the dual's `alpha` does not have one entry for each row")
        if self.found.final.variables and np.isnan(self.attempt.w).any():
            reasons["f"] = (
                "this dual may have changed how f follows from α, and no primal with the same optimum says how. "
                "Use alpha and objective, or declare the change in the primal (SVDD is a model of its own)"
            )
        if not self.is_sum:
            reasons["dual_coef"] = "w is not known to be Σαyφ(x). Use alpha"
        return reasons

    def raw(self) -> Raw:
        attempt = self.formulation.read(self.found.raw)
        return Raw.of(self.as_declared, attempt if self.is_sum else without_function(attempt))


def without_function(attempt: Attempt) -> Attempt:
    return replace(attempt, w=attempt.w * np.nan, values=attempt.values * np.nan, b=attempt.b * np.nan)


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros((len(L), *w.shape[1:]))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = np.abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef
