"""Solving a formulation as it is written: an extended one, or that of a model with no standard dual."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import ConicRun
from svmqp.cones.expressions import parts_of, value_at
from svmqp.cones.program import typical_size
from svmqp.errors import InputError, ZeroMarginError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, dense
from svmqp.pipeline.extended_primal import PrimalReading
from svmqp.pipeline.extended_solution import ExtendedSolution, Reading
from svmqp.pipeline.finishing import finish
from svmqp.problems import Problem
from svmqp.problems.families import Novelty
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.problems.lineage import as_stock, has_dual, overrides
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt

if TYPE_CHECKING:
    import cvxpy as cp


def declared_kind(problem: Problem) -> str:
    return "dual" if overrides(problem) & {"primal", "dual"} == {"dual"} else "primal"


def declaration_of(problem: Problem, kind: str | None = None) -> Any:
    """The formulation that says what a model is: its primal, unless it has changed only its parent's dual."""
    kind = kind or declared_kind(problem)
    formulation = getattr(problem, kind)()
    wanted = Primal if kind == "primal" else Dual
    name = f"{type(problem).__name__}.{kind}()"
    if not isinstance(formulation, wanted):
        raise InputError(
            f"{name} must return svmqp.{wanted.__name__}(self, cp.Problem(...), ...), "
            f"but it returned {type(formulation).__name__}."
        )
    if formulation.problem is problem:
        return formulation
    theirs, ours = formulation.problem.features, problem.features
    if theirs.shape != ours.shape or (theirs != ours).sum():
        raise InputError(f"{name} is declared on other points, so its w would not apply to X. Use self.features.")
    return replace(formulation, problem=problem)


def solve_extended(formulation: Formulation, solver: str, budget: Budget) -> ExtendedSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints, or an error."""
    problem, kind = formulation.problem, formulation.kind
    name = f"the {'extended ' * formulation.is_extended}{kind} of {type(problem).__name__}"
    require_readable(formulation, name)
    found = answer(formulation.cvxpy, solver, budget, name)
    if found.proved == ("infeasible" if kind == "primal" else "unbounded"):
        stock = as_stock(problem)
        if stock is not None and stock.standard_dual.may_be_unbounded:
            # If a hard margin's data is at fault, and not what was added to it, this raises NotSeparableError.
            finish(stock, solver, stock.dual()._read(ConicRun("", np.nan, {}, {}, 0, 0)), budget)
    found.require_an_optimum(name)
    reading = _reading(formulation, found, budget)
    solution = reading.solution()
    attempt = reading.attempt
    # A ν-classifier is divided by ρ, and a one-class model with f = 0 decides nothing.
    if problem._zero_margin_error() and not solution.certificate.violations and np.isfinite(attempt.w).all():
        rounding = ROUNDING * (problem.gram.magnitude @ abs(reading.coef))
        if np.linalg.norm(attempt.w) <= rounding or problem._scale(attempt.width) <= 0:
            raise ZeroMarginError(
                "the margin is zero to within rounding at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )
    found.conclude(budget, name, solution, solution.certificate)
    return solution


def solution_of(formulation: Formulation, found: ConicAnswer, budget: Budget) -> ExtendedSolution:
    """An answer that has been found already, read as the model's."""
    require_readable(formulation, f"the {formulation.kind}")
    return _reading(formulation, found, budget).solution()


def require_readable(formulation: Formulation, name: str) -> None:
    """Refuse a formulation whose answer would be read as something that it is not."""
    problem, program = formulation.problem, formulation.cvxpy
    model = type(problem).__name__
    if isinstance(formulation, Dual) and not has_dual(problem) and formulation.origin is not None:
        raise InputError(
            f"{model} overrides primal() and inherits dual(), which is still its parent's. "
            "Write its dual(), or derive it with svmqp.dualize."
        )
    if type(problem).features is not Problem.features:
        raise InputError(
            f"{model} overrides features, so f would not be known at new points. Transform X first, or use a kernel."
        )
    known = set(map(id, program.variables() + program.constraints))
    for label, part in formulation.parts.items():
        if not known.issuperset(map(id, [part] if hasattr(part, "dual_variables") else part.variables())):
            raise InputError(f"the {label} that {name} names is not in its cvxpy.Problem. Put it in, or leave it out.")
    if isinstance(formulation, Primal):
        classes = problem._decision_shape[1:]
        shape = (problem.features.shape[1], *classes)
        if formulation.w.size != np.prod(shape) or (classes and formulation.w.shape != shape):
            raise InputError(
                f"{name} has a w of shape {formulation.w.shape}, but f = features @ w + b needs {shape}. "
                "Declare it on self.features, which a kernel makes different from X."
            )
        if formulation.b is not None and formulation.b.size not in (1, *classes):
            raise InputError(f"{name} has a b of shape {formulation.b.shape}. Name the intercept there, after w.")


def _reading(formulation: Any, found: ConicAnswer, budget: Budget) -> Reading:
    if isinstance(formulation, Primal):
        return PrimalReading(formulation, found)
    attempt = formulation._read(found.final)
    # A dual gives α. How f follows from that is the primal's to say.
    if not found.final.variables or _keeps_stock_rule(formulation, found.final):
        w = _own_w(found, attempt)
        if w is not None:
            attempt = replace(attempt, w=w, values=formulation.problem.features @ w)
        return DualReading(formulation, found, attempt, has_own_w=w is not None)
    if found.certificate.optimal:
        with contextlib.suppress(InputError):
            primal = declaration_of(formulation.problem, "primal")
            require_readable(primal, "the primal")
            other = answer(primal.cvxpy, "clarabel", budget)
            # A dual may be written as the minimum of its negative.
            ours, theirs = abs(found.final.objective), abs(other.final.objective)
            if other.certificate.optimal and abs(ours - theirs) <= 4 * TOLERANCE * theirs:
                return DualReading(formulation, found, replace(primal._read(other.final), coef=attempt.coef))
    return DualReading(formulation, found, _without_function(attempt))


class DualReading(Reading):
    """`attempt` has f by the stock rule if that holds, else from a primal with the same optimum, or else NaN."""

    def __init__(self, dual: Dual, found: ConicAnswer, attempt: Attempt, has_own_w: bool = True) -> None:
        super().__init__(dual, found, attempt, has_own_w)
        net = np.maximum(self.alpha_sizes, typical_size(self.coef, np.inf))
        # α − α*, and the pieces of a loss, may cancel.
        for part in (dual.alpha_star, *dual.pieces):
            if part is not None and part.size == len(net):
                self.alpha_sizes = np.maximum(self.alpha_sizes, abs(value_at(part, found.final.variables)).ravel())
        reasons = self.lacking = {
            "categories": "a dual does not say which of its bounds is the price of slack. Use alpha, or the primal",
            "slack": "changing the dual changes the primal's loss. Use decision, which is f at each training row",
        }
        if not self.is_sum():
            reasons["dual_coef"] = "w is not known to be Σαyφ(x). Use alpha"
            self.raw = _without_function(self.raw)
        if not dual._has_row_margins:
            reasons["alpha"] = reasons["support"] = "the dual's `alpha` does not have one entry for each row"
        elif (ROUNDING * self.alpha_sizes > ROUNDING_LIMIT * net).any():
            why = "a row's α is the difference of huge variables, and is lost in their rounding. Use the primal"
            reasons["alpha"] = reasons["support"] = reasons["dual_coef"] = why
        if found.final.variables and np.isnan(attempt.w).any():
            reasons["f"] = (
                "this dual may have changed how f follows from α, and no primal with the same optimum says how. "
                "Use alpha and objective, or declare the change in the primal (SVDD is a model of its own)"
            )


def _without_function(attempt: Attempt) -> Attempt:
    return replace(attempt, w=attempt.w * np.nan, values=attempt.values * np.nan, b=attempt.b * np.nan)


def _keeps_stock_rule(dual: Dual, run: ConicRun) -> bool:
    """Whether w = Σαyφ still. A bound or a term on each α by itself changes only the primal's loss. One on a weighted
    sum may change w. Without labels, f = 0 is the margin itself, so there any term in α also moves the rule."""
    if dual.origin is None:
        return False
    stock, terms = _terms(dual.origin.objective.expr), _terms(dual.cvxpy.objective.expr)
    added = [term for term in terms - stock if not term.is_constant()]
    if not stock <= terms or (added and isinstance(dual.problem, Novelty)):
        return False
    constraints = set(dual.cvxpy.constraints) - set(dual.origin.constraints)
    binding = (each for each in constraints if any(map(np.any, run._multiplier_parts(each))))
    curved = (part for term in added for part in parts_of(term) if part.args and not part.is_atom_affine())
    return not any(_weighs_rows(part) for whole in (*binding, *curved) for part in parts_of(whole))


def _terms(expression: cp.Expression) -> set[cp.Expression]:
    """The terms of a sum. CVXPY hashes them by identity."""
    if type(expression).__name__ != "AddExpression":
        return {expression}
    return set().union(*map(_terms, expression.args))


def _weighs_rows(part: cp.Expression) -> bool:
    """Whether it multiplies variables by a matrix, or by numbers that differ in more than their signs."""
    if type(part).__name__ not in ("MulExpression", "multiply", "QuadForm") or part.is_constant():
        return False
    factors = (factor for factor in part.args if factor.is_constant() and factor.size > 1)
    return any(factor.ndim > 1 or np.ptp(abs(dense(factor.value))) for factor in factors)


def _own_w(found: ConicAnswer, attempt: Attempt) -> Floats | None:
    """The variable that CVXPY made for Σαyφ in ‖Σαyφ‖², if it made one.

    The certificate has held f at each row to that. Summed again, a huge feature's weight would be only rounding.
    """
    terms = found.found.terms
    rows, places = (each[: attempt.w.size] for each in terms.program.definitions[:2])
    if len(rows) < attempt.w.size:
        return None
    w = terms.pair.joined[places]
    is_sum = abs(w - attempt.w.ravel("F")) <= 4 * TOLERANCE * terms.sizes[rows]
    return w.reshape(attempt.w.shape, order="F") if is_sum.all() else None
