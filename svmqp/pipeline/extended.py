"""Solving a formulation as it is written: an extended one, or that of a model with no standard dual."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import ConicRun
from svmqp.errors import InputError
from svmqp.pipeline.extended_dual import DualReading, keeps_stock_rule, own_w, without_function
from svmqp.pipeline.extended_primal import PrimalReading
from svmqp.pipeline.extended_reading import Reading
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.finishing import finish
from svmqp.problems import Problem
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.qp.certificate import TOLERANCE
from svmqp.runtime import Budget
from svmqp.solvers.declared import hand_over

_INSEPARABLE = {"primal": "infeasible", "dual": "unbounded"}


def declared_kind(problem: Problem) -> str:
    return "dual" if problem.overrides & {"primal", "dual"} == {"dual"} else "primal"


def declaration_of(problem: Problem, kind: str | None = None) -> Any:
    """The formulation that says what a model is: its primal, unless it has changed only its parent's dual."""
    kind = kind or declared_kind(problem)
    formulation, wanted = getattr(problem, kind)(), Primal if kind == "primal" else Dual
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


def solve_extended(formulation: Any, solver: str, budget: Budget) -> ExtendedSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints, or an error."""
    name = f"the {'extended ' * formulation.is_extended}{formulation.kind} of {type(formulation.problem).__name__}"
    _require_readable(formulation, name)
    found = answer(formulation.cvxpy, solver, budget, name)
    if found.proved == _INSEPARABLE[formulation.kind]:
        _require_separable(formulation.problem, solver, budget)
    found.require_an_optimum(name)
    reading = _reading(formulation, found, budget)
    solution = reading.solution()
    if not solution.certificate.violations and found.final.variables and "f" not in solution.lacking:
        reading.require_margin()
    if not solution.certificate.optimal:
        raise found.failure(budget, name, solution)
    found.store()
    return solution


def solution_of(formulation: Formulation, found: ConicAnswer, budget: Budget) -> ExtendedSolution:
    """An answer that has been found already, read as the model's."""
    _require_readable(formulation, f"the {formulation.kind}")
    return _reading(formulation, found, budget).solution()


def _reading(formulation: Any, found: ConicAnswer, budget: Budget) -> Reading:
    if isinstance(formulation, Primal):
        return PrimalReading(formulation, found, formulation.read(found.final))
    return _dual_reading(formulation, found, budget)


def _require_readable(formulation: Formulation, name: str) -> None:
    """Refuse a formulation whose answer would be read as something that it is not."""
    problem, program, model = formulation.problem, formulation.cvxpy, type(formulation.problem).__name__
    if isinstance(formulation, Dual) and not problem.has_dual and formulation.origin is not None:
        raise InputError(
            f"{model} overrides primal() and inherits dual(), which is still its parent's. "
            "Write its dual(), or derive it with svmqp.dualize."
        )
    if type(problem).features is not Problem.features:
        raise InputError(
            f"{model} overrides features, so f would not be known at new points. Transform X first, or use a kernel."
        )
    variables, constraints = ({id(item) for item in items} for items in (program.variables(), program.constraints))
    for label, part in formulation.parts.items():
        is_constraint = hasattr(part, "dual_variables")
        if not ({id(part)} <= constraints if is_constraint else {id(each) for each in part.variables()} <= variables):
            raise InputError(f"the {label} that {name} names is not in its cvxpy.Problem. Put it in, or leave it out.")
    if isinstance(formulation, Primal):
        classes = problem.decision_shape[1:]
        shape = (problem.features.shape[1], *classes)
        if formulation.w.size != np.prod(shape) or (classes and formulation.w.shape != shape):
            raise InputError(
                f"{name} has a w of shape {formulation.w.shape}, but f = features @ w + b needs {shape}. "
                "Declare it on self.features, which a kernel makes different from X."
            )
        if formulation.b is not None and formulation.b.size not in (1, *classes):
            raise InputError(f"{name} has a b of shape {formulation.b.shape}. Name the intercept there, after w.")


def _require_separable(problem: Problem, solver: str, budget: Budget) -> None:
    """If a hard margin's data is at fault, and not what was added to it, raise NotSeparableError with its witness."""
    stock = problem.as_stock()
    if stock is not None and stock.standard_dual.may_be_unbounded:
        nothing = stock.dual().read(ConicRun("", np.nan, {}, {}, 0, 0))
        finish(stock, solver, hand_over(stock, nothing, budget), budget)


def _dual_reading(dual: Dual, found: ConicAnswer, budget: Budget) -> DualReading:
    """A dual gives α. How f follows from that is the primal's to say."""
    attempt, certificate = dual.read(found.final), found.certificate
    if not found.final.variables or keeps_stock_rule(dual, found.final):
        w = own_w(found, attempt)
        attempt = attempt if w is None else replace(attempt, w=w, values=np.asarray(dual.problem.features @ w))
        return DualReading(dual, found, attempt, has_own_w=w is not None)
    if certificate.optimal:
        with contextlib.suppress(InputError):
            primal: Primal = declaration_of(dual.problem, "primal")
            _require_readable(primal, "the primal")
            other = answer(primal.cvxpy, "clarabel", budget)
            ours, theirs = found.final.objective, other.final.objective
            # A dual may be written as the minimum of its negative.
            if other.certificate.optimal and abs(abs(ours) - abs(theirs)) <= 4 * TOLERANCE * abs(theirs):
                return DualReading(dual, found, replace(primal.read(other.final), coef=attempt.coef))
    return DualReading(dual, found, without_function(attempt))
