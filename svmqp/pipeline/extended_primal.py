"""Reading α, the slack and the categories from a primal's own variables and multipliers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.cones.program import nonzero
from svmqp.inputs import Floats
from svmqp.pipeline.extended_margins import Margins
from svmqp.pipeline.extended_reading import Reading
from svmqp.problems import Regression
from svmqp.problems.formulation import Primal, value_of
from svmqp.qp.dual import CATEGORY_NAMES

NO_MARGIN = (
    "the primal names no `margin` constraint with one entry for each row, whose multiplier α would be. "
    "In place of a loss such as cp.pos(1 - y·f), write y·f >= 1 - slack with slack >= 0"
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
