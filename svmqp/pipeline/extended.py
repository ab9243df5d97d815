"""Solving an extended formulation as it is written. The stock formulas and polish do not hold there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import ConicRun
from svmqp.errors import NotCertifiedError
from svmqp.formulation import Formulation
from svmqp.pipeline.extended_reading import Reading
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.finishing import finish
from svmqp.qp.certificate import ROUNDING_LIMIT, Certificate
from svmqp.runtime import Budget
from svmqp.solution import Raw
from svmqp.solvers.declared import hand_over

_INSEPARABLE = {"primal": "infeasible", "dual": "unbounded"}


def solve_extended(formulation: Formulation, solver: str, budget: Budget) -> ExtendedSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints, or an error."""
    name, problem = f"the extended {formulation.kind}", formulation.problem
    found = answer(formulation.cvxpy, solver, budget, name)
    if problem.standard_dual.may_be_unbounded and found.proved == _INSEPARABLE[formulation.kind]:
        # If the data is at fault and not the extension, this raises NotSeparableError with its witness.
        finish(
            problem, solver, hand_over(problem, formulation.read(ConicRun("", np.nan, {}, {}, 0, 0)), budget), budget
        )
    found.require_an_optimum(name)
    final = found.final
    reading = Reading.of(formulation, final)
    solution = reading.solution(
        certificate=_certificate(formulation, found, reading),
        solver=solver,
        raw=Raw.of(reading.uncentred, formulation.read(found.raw)),
        finished_by=found.finished_by,
        kind=formulation.kind,
        multipliers=tuple(_multiplier(constraint, final) for constraint in formulation.added_constraints),
    )
    if not solution.certificate.violations and final.variables:
        reading.require_margin()
    if not solution.certificate.optimal:
        why = found.why_uncertified(budget, name, solution.certificate)
        raise NotCertifiedError(f"{why} The best answer so far is in error.solution.", solution)
    found.store()
    return solution


def _multiplier(constraint: Any, run: ConicRun) -> Any:
    value = run.multiplier(constraint)
    return value if isinstance(value, list) or np.ndim(value) else float(value)


def _certificate(formulation: Formulation, found: ConicAnswer, reading: Reading) -> Certificate:
    certificate, note = found.certificate, formulation.problem.gram.definiteness.note
    rounding = max(certificate.rounding, reading.w_rounding(certificate.stationarity))
    optimal = certificate.optimal and rounding <= ROUNDING_LIMIT
    return replace(certificate, optimal=optimal, rounding=rounding, notes=(*certificate.notes, *[note] * bool(note)))
