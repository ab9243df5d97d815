"""Solving a formulation as it is written: an extended one, or that of a model with no standard dual."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import ConicRun
from svmqp.cones.expressions import value_at
from svmqp.cones.program import typical_size
from svmqp.errors import InputError, SvmqpError, ZeroMarginError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.pipeline.extended_solution import ExtendedSolution, Rows, by_row, cone_solution
from svmqp.pipeline.finishing import finish
from svmqp.problems import Problem
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.problems.lineage import as_stock, has_dual, overrides
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt


def declared_kind(problem: Problem) -> str:
    return "dual" if overrides(problem) & {"primal", "dual"} == {"dual"} else "primal"


def declaration_of(problem: Problem, kind: str | None = None) -> Any:
    """The formulation that says what a model is: its primal, unless it has changed only its parent's dual."""
    kind = kind or declared_kind(problem)
    wanted = Primal if kind == "primal" else Dual
    name = f"{type(problem).__name__}.{kind}()"
    try:
        formulation = getattr(problem, kind)()
    except ValueError as error:
        if isinstance(error, SvmqpError) or isinstance(problem.kernel, Linear):
            raise
        raise InputError(
            f"{name} failed ({error}). With a kernel, w is as long as a row of self.features, and other points have no "
            "features. Add them to X as rows of weight 0, and take their rows of self.features."
        ) from error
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
    from svmqp.pipeline.extended_primal import with_losses_tied

    problem, kind = formulation.problem, formulation.kind
    name = f"the {'extended ' * formulation.is_extended}{kind} of {type(problem).__name__}"
    require_readable(formulation, name)
    program = with_losses_tied(formulation, name) if isinstance(formulation, Primal) else formulation.cvxpy
    found = answer(program, solver, budget, name)
    if found.proved == ("infeasible" if kind == "primal" else "unbounded"):
        stock = as_stock(problem)
        if stock is not None and stock.standard_dual.may_be_unbounded:
            # If a hard margin's data is at fault, and not what was added to it, this raises NotSeparableError.
            finish(stock, solver, stock.dual()._read(ConicRun("", np.nan, {}, {}, 0, 0)), budget)
    found.require_an_optimum(name)
    solution = solution_of(formulation, found, budget)
    # A ν-classifier is divided by ρ, and a one-class model with f = 0 decides nothing.
    if problem._zero_margin_error() and not solution.certificate.violations and hasattr(solution, "b"):
        rounding = ROUNDING * (problem.gram.magnitude @ abs(solution._declared_coef))
        if solution._squared_norm <= rounding**2 or problem._scale(solution._offsets.width) <= 0:
            raise ZeroMarginError(
                "the margin is zero to within rounding at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )
    found.compiled.problem = formulation.cvxpy  # the answer is left in the user's own constraints
    found.conclude(budget, name, solution, solution.certificate)
    return solution


def solution_of(formulation: Any, found: ConicAnswer, budget: Budget) -> ExtendedSolution:
    """An answer that has been found already, read as the model's."""
    from svmqp.pipeline.extended_primal import primal_rows

    require_readable(formulation, f"the {formulation.kind}")
    if isinstance(formulation, Dual):
        return _solution_of_dual(formulation, found, budget)
    rows = primal_rows(formulation, found)
    return cone_solution(rows, found, formulation._read(found.raw, rows.entries), by_row(rows.terms), True)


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


def _solution_of_dual(dual: Dual, found: ConicAnswer, budget: Budget) -> ExtendedSolution:
    from svmqp.pipeline.extended_dual import with_function

    stock = dual._read(found.final)
    attempt = (
        with_function(dual, found, budget) or _from_primal(dual, found, budget) if found.final.variables else stock
    )
    is_stock = attempt is not None and np.array_equal(attempt.w, stock.w)
    w = _own_w(found, stock) if is_stock else None
    if attempt and w is not None:
        attempt = replace(attempt, w=w, values=dual.problem.features @ w)
    rows = Rows(dual, found.final, replace(attempt or _without_function(stock), coef=stock.coef))
    sizes = by_row(stock.coef)
    net = np.maximum(sizes, typical_size(stock.coef, np.inf))
    # α − α*, and the pieces of a loss, may cancel.
    for part in (dual.alpha_star, *dual.pieces):
        if part is not None and part.size == len(net):
            sizes = np.maximum(sizes, abs(value_at(part, found.final.variables)).ravel())
    reasons = rows.lacking = {
        "categories": "a dual does not say which of its bounds is the price of slack. Use alpha, or the primal",
        "slack": "changing the dual changes the primal's loss. Use decision, which is f at each training row",
    }
    if not dual._has_row_margins:
        reasons["alpha"] = reasons["support"] = "the dual's `alpha` does not have one entry for each row"
    elif (ROUNDING * sizes > ROUNDING_LIMIT * net).any():
        why = "a row's α is the difference of huge variables, and is lost in their rounding. Use the primal"
        reasons["alpha"] = reasons["support"] = reasons["dual_coef"] = why
    if attempt is None:
        reasons["f"] = (
            "this dual may have changed how f follows from α, and no primal with the same optimum says how. "
            "Use alpha and objective, or declare the change in the primal (SVDD is a model of its own)"
        )
    raw = dual._read(found.raw)
    is_sum = attempt is not None and np.linalg.norm(attempt.w - stock.w) <= ROUNDING_LIMIT * np.linalg.norm(stock.w)
    return cone_solution(
        rows, found, raw if is_stock or is_sum else _without_function(raw), sizes, w is not None or not is_stock
    )


def _from_primal(dual: Dual, found: ConicAnswer, budget: Budget) -> Attempt | None:
    """A dual gives α. How f follows from that is the primal's to say, if it has the same optimum."""
    if found.certificate.optimal:
        with contextlib.suppress(InputError):
            primal = declaration_of(dual.problem, "primal")
            require_readable(primal, "the primal")
            other = answer(primal.cvxpy, "clarabel", budget)
            # A dual may be written as the minimum of its negative.
            ours, theirs = abs(found.final.objective), abs(other.final.objective)
            if other.certificate.optimal and abs(ours - theirs) <= 4 * TOLERANCE * theirs:
                return primal._read(other.final)  # type: ignore[no-any-return]
    return None


def _without_function(attempt: Attempt) -> Attempt:
    return replace(attempt, w=attempt.w * np.nan, values=attempt.values * np.nan, b=attempt.b * np.nan)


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
