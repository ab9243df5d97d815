"""Rational arithmetic as the last resort, where float64 proves too little."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.errors import IndefiniteKernelError
from svmqp.gram.exact import binary_fraction
from svmqp.gram.operator import ROUNDING
from svmqp.pipeline.exactly import ExactSolution, run_rationally, too_large
from svmqp.pipeline.solution import Solution
from svmqp.problems.base import Offsets
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.polish import NEAR_BOUND
from svmqp.qp.uniqueness import sensitivity
from svmqp.runtime import Budget
from svmqp.solvers.rational import LAST_RESORT_SECONDS

# With this few points on the margin and values in X, rational arithmetic takes a moment.
FEW_ON_MARGIN, FEW_VALUES = 16, 6000


def deserves_rationals(solution: Solution) -> bool:
    """Whether a certified answer may still have doubtful digits in α, which are cheap to settle."""
    problem, dual = solution.problem, solution.problem.standard_dual
    if not problem.kernel.is_rational or problem.X.size > FEW_VALUES:
        return False
    matters = solution.leeway.any(axis=(0, 1)) | (solution.categories == "free")
    if np.count_nonzero(matters) > FEW_ON_MARGIN:
        return False
    return (
        solution.certificate.rounding > TOLERANCE or sensitivity(dual, np.flatnonzero(matters[dual.rows])) > NEAR_BOUND
    )


def last_resort(rough: Solution, budget: Budget) -> Solution | None:
    """The exact optimum of the floats' binary values, where the kernel, the size and the budget allow."""
    problem = rough.problem
    if not problem.kernel.is_rational or too_large(problem) or problem.gram.definiteness.note or rough.iterate is None:
        return None
    try:
        exact = run_rationally(problem, rough.iterate, binary_fraction, budget.at_most(LAST_RESORT_SECONDS))
        return None if exact is None else _rounded(exact, rough, rough.iterate.local_unit())
    except (IndefiniteKernelError, OverflowError):
        return None


def _rounded(exact: ExactSolution, rough: Solution, local_unit: float) -> Solution:
    """An exact optimum with each figure rounded once."""
    problem, offsets, objective = rough.problem, exact.offsets, float(exact.objective)
    coef, decision, w = (
        part.astype(float) for part in (exact.declared_coef, exact.declared_decision, exact.declared_w)
    )
    terms = ()
    if not len(w):
        unit = local_unit or np.abs(decision).mean()
        if len(rough.declared_w) and (np.abs(rough.declared_decision - decision) <= TOLERANCE * unit).all():
            w = rough.declared_w  # only α was in doubt, and a float64 function is far quicker than an exact one
        elif problem.gram.noise(exact.support, coef[exact.support]).max() > TOLERANCE * unit:
            terms = (*np.array(exact.dual_coef)[exact.support], exact.b)
    (low, high), (least, most) = offsets.b_interval, offsets.width_interval
    return replace(
        rough,
        offsets=Offsets(float(offsets.b), (float(low), float(high)), float(offsets.width), (float(least), float(most))),
        scale=float(exact.scale),
        declared_coef=coef,
        declared_decision=decision,
        declared_w=w,
        squared_norm=float(exact.squared_norm),
        tolerance=ROUNDING * (np.abs(decision) + local_unit + abs(float(offsets.width))),
        row_categories=exact.categories,
        leeway=exact.leeway,
        certificate=Certificate(True, objective, objective, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, basis="rational"),
        finished_by="rational",
        rational_terms=terms,
        iterate=None,
    )
