"""Solving an extended formulation as it is written. The stock formulas and polish do not hold there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.cones.compiling import Compiled, ConicRun
from svmqp.cones.expressions import held_to_expressions
from svmqp.cones.search import Found, search
from svmqp.errors import InputError, NotCertifiedError
from svmqp.formulation import Formulation
from svmqp.pipeline.extended_reading import Reading, read
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.finishing import finish
from svmqp.qp.certificate import ROUNDING_LIMIT, Certificate
from svmqp.qp.iterate import Point
from svmqp.runtime import Budget


def solve_extended(formulation: Formulation, solver: str, budget: Budget) -> ExtendedSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints, or an error."""
    compiled, problem = Compiled(formulation.cvxpy, solver), formulation.problem
    program = compiled.cone_program
    run = compiled.run(budget)
    found = search(program, compiled.claim(run), solver, budget)
    if found.proved:
        raise _no_optimum(formulation, found.proved, budget)
    final = compiled.at(found.pair)
    reading = read(formulation, final)
    solution = ExtendedSolution(
        problem=problem,
        certificate=_certificate(formulation, found, final, reading),
        solver=solver,
        raw=read(formulation, run).raw(run),
        finished_by=found.by,
        optimum=reading.optimum(formulation.kind),
        kind=formulation.kind,
        multipliers=tuple(_multiplier(constraint, final) for constraint in formulation.added_constraints),
        _coef=reading.coef,
        _slack=reading.slack,
    )
    if not solution.certificate.violations and found.pair.is_finite:
        reading.require_margin()
    if not solution.certificate.optimal:
        raise NotCertifiedError(_explain(solution, budget), solution)
    formulation.cvxpy.unpack(final.answer)
    return solution


def _multiplier(constraint: Any, run: ConicRun) -> Any:
    if constraint.id not in run.multipliers:
        return np.full(constraint.shape, np.nan)
    # Each kind of constraint shapes its own multiplier. A copy keeps an unproved one out of the user's.
    copy = constraint.copy()
    copy.save_dual_value(np.array(run.multipliers[constraint.id]))
    value = copy.dual_value
    return value if isinstance(value, list) or np.ndim(value) else float(value)


def _certificate(formulation: Formulation, found: Found, run: ConicRun, reading: Reading) -> Certificate:
    certificate = found.certificate
    if formulation.kind == "dual":  # CVXPY minimised its negative
        certificate = replace(certificate, primal_objective=-certificate.primal_objective)
    if certificate.optimal:
        certificate = held_to_expressions(certificate, formulation.cvxpy, run.variables)
    if formulation.kind == "dual":
        lower, upper = certificate.primal_objective, -certificate.dual_objective
        certificate = replace(certificate, primal_objective=upper, dual_objective=lower)
    note = formulation.problem.gram.definiteness.note
    rounding = max(certificate.rounding, reading.w_rounding(certificate.stationarity))
    optimal = certificate.optimal and rounding <= ROUNDING_LIMIT
    return replace(certificate, optimal=optimal, rounding=rounding, notes=(note,) if note else ())


def _no_optimum(formulation: Formulation, proved: str, budget: Budget) -> InputError:
    dual = formulation.problem.standard_dual
    if dual.may_be_unbounded and (proved == "infeasible") == (formulation.kind == "primal"):
        # If the data is at fault and not the extension, this raises NotSeparableError with its witness.
        finish(formulation.problem, Point.at(dual, np.zeros(dual.size)), budget)
    if proved == "infeasible":
        return InputError(
            f"the extended {formulation.kind} is infeasible: a weighted sum of its constraints gives 0 ≥ 1, to "
            "within rounding. Loosen or remove an added constraint."
        )
    return InputError(
        f"the extended {formulation.kind} is unbounded: its objective improves for ever in a direction that no "
        "constraint stops. Check the sign and size of each added term, or bound its variables."
    )


def _explain(solution: ExtendedSolution, budget: Budget) -> str:
    certificate = solution.certificate
    if budget.expired:
        cause = f"the time limit of {budget.seconds:g} s ran out at a relative gap of {certificate.gap:.1e}"
        remedy = "Raise time_limit"
    else:
        broken = "".join(f", {violation}" for violation in certificate.violations)
        cause = (
            f"no answer to the extended {solution.kind} could be proved: {solution.solver} reported "
            f"{solution.raw.status!r}, but the relative gap is {certificate.gap:.1e}{broken}, and rounding could "
            f"explain {certificate.rounding:.1e}"
        )
        remedy = "It is solved as written, so standardise the features and keep C and the added terms near 1"
    return f"{cause}. {remedy}. The best answer so far is in error.solution."
