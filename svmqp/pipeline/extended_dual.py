"""Reading a dual: whether f still follows by the stock rule, w = Σαyφ, and that w to its last digits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.compiling import ConicRun
from svmqp.cones.program import typical_size
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, dense
from svmqp.pipeline.extended_reading import Reading
from svmqp.pipeline.solution import Raw
from svmqp.problems.formulation import Dual, value_of
from svmqp.problems.novelty import Novelty
from svmqp.qp.attempt import Attempt
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE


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

    @property
    def _has_lost_alpha(self) -> bool:
        sizes = np.maximum(super()._pulls, typical_size(self.coef, np.inf))
        return bool((ROUNDING * self._pulls > ROUNDING_LIMIT * sizes).any())

    def lacking(self) -> dict[str, str]:
        reasons = {
            "categories": "a dual does not say which of its bounds is the price of slack. Use alpha, or the primal",
            "slack": "changing the dual changes the primal's loss. Use decision, which is f at each training row",
        }
        if not self.formulation.has_row_margins:
            reasons |= dict.fromkeys(("alpha", "support"), "the dual's `alpha` does not have one entry for each row")
        elif self._has_lost_alpha:
            why = "a row's α is the difference of huge variables, and is lost in their rounding. Use the primal"
            reasons |= dict.fromkeys(("alpha", "support", "dual_coef"), why)
        if self.found.final.variables and np.isnan(self.attempt.w).any():
            reasons["f"] = (
                "this dual may have changed how f follows from α, and no primal with the same optimum says how. "
                "Use alpha and objective, or declare the change in the primal (SVDD is a model of its own)"
            )
        if not self.is_sum:
            reasons.setdefault("dual_coef", "w is not known to be Σαyφ(x). Use alpha")
        return reasons

    def raw(self) -> Raw:
        attempt = self.formulation.read(self.found.raw)
        return Raw.of(self.as_declared, attempt if self.is_sum else without_function(attempt))


def without_function(attempt: Attempt) -> Attempt:
    return replace(attempt, w=attempt.w * np.nan, values=attempt.values * np.nan, b=attempt.b * np.nan)


def keeps_stock_rule(dual: Dual, run: ConicRun) -> bool:
    """A bound or a term on each α by itself changes only the primal's loss. One on a weighted sum may change w.

    Without labels, f = 0 is the margin itself, so there any term in α also moves the rule for new points.
    """
    if dual.origin is None:
        return False
    stock, terms = _terms(dual.origin.objective.expr), _terms(dual.cvxpy.objective.expr)
    added = [term for key, term in terms.items() if key not in stock and not term.is_constant()]
    if not stock.keys() <= terms.keys() or (added and isinstance(dual.problem, Novelty)):
        return False
    known = {constraint.id for constraint in dual.origin.constraints}
    binding = (c for c in dual.cvxpy.constraints if c.id not in known and any(map(np.any, run.multiplier_parts(c))))
    curved = (part for term in added for part in _parts(term) if part.args and not part.is_atom_affine())
    return not any(_weighs_rows(part) for whole in (*binding, *curved) for part in _parts(whole))


def own_w(found: ConicAnswer, attempt: Attempt) -> Floats | None:
    """The variable that CVXPY made for Σαyφ in ‖Σαyφ‖², if it made one.

    The certificate has held f at each row to that. Summed again, a wild feature's weight would be only rounding.
    """
    program, x = found.compiled.program, found.found.pair.x
    (rows, columns, _), size = program.defining_equations, attempt.w.size
    if len(columns) < size:
        return None
    w, terms = (v[:size].reshape(attempt.w.shape, order="F") for v in (x[columns], program.slack_terms(x)[rows]))
    return w if (np.abs(w - attempt.w) <= 4 * TOLERANCE * terms).all() else None


def _terms(expression: Any) -> dict[int, Any]:
    """The terms of a sum, by identity."""
    if type(expression).__name__ != "AddExpression":
        return {id(expression): expression}
    return {key: term for part in expression.args for key, term in _terms(part).items()}


def _parts(whole: Any) -> Iterator[Any]:
    yield whole
    for part in whole.args:
        yield from _parts(part)


def _weighs_rows(part: Any) -> bool:
    """Whether it multiplies variables by a matrix, or by numbers that differ in more than their signs."""
    if type(part).__name__ not in ("MulExpression", "multiply", "QuadForm") or part.is_constant():
        return False
    factors = (factor for factor in part.args if factor.is_constant() and factor.size > 1)
    return any(factor.ndim > 1 or np.ptp(np.abs(dense(factor.value))) > 0 for factor in factors)
