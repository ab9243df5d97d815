"""From where a solver stopped to a certified optimum, a proof that there is none, or the best that we have."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.inputs import Floats
from svmqp.pipeline.last_resort import deserves_rationals, last_resort
from svmqp.pipeline.separation import can_confirm, confirm_exactly, not_separable, refine_ray
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import UnboundedError
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.merging import Merged
from svmqp.qp.polish import MANY_VARIABLES, NEGLIGIBLE, polish
from svmqp.qp.working_set import Sweep
from svmqp.runtime import Budget
from svmqp.solvers.engines import run_newton
from svmqp.solvers.job import Handover, Job

# A margin within this many roundings of 0 is zero, as far as float64 can tell.
MOSTLY_ROUNDING = 100
FROM_ZERO = "polish from zero"
# The solution where polish ends, and any suspected ray that it met.
Polished = tuple[Solution, Floats | None]


def finish(problem: Problem, solver: str, handover: Handover, budget: Budget) -> Solution:
    """Polish and certify. If that proves nothing, try from zero, on explicit features, and in rationals."""
    solution, ray = _polished_or_restarted(problem, solver, handover, budget)
    if budget.expired:
        return solution

    zero_margin = problem.zero_margin_error()
    if ray is None and (not solution.certificate.optimal or (zero_margin and _is_flat(solution))):
        solution = _on_features(solution, budget) or solution
    if zero_margin and _is_flat(solution):
        raise zero_margin
    if solution.certificate.optimal and not deserves_rationals(solution):
        return solution
    if ray is not None and (ray := refine_ray(problem.standard_dual, ray, budget)) is not None:
        confirm_exactly(problem, ray, budget)
    if exact := last_resort(solution, budget):
        return exact
    # A formula with exact values is called non-separable only on exact proof, if that is within reach.
    if ray is not None and not problem.gram.strictly_definite and not can_confirm(problem, ray):
        raise not_separable(problem, problem.standard_dual.rows, ray, exact=False)
    return solution


def _polished_or_restarted(problem: Problem, solver: str, handover: Handover, budget: Budget) -> Polished:
    """Polish from where the solver stopped. If that leaves a small problem violated, polish from zero instead."""
    raw, merged, dual = Raw.of(problem, handover.attempt), handover.merged, handover.merged.dual
    solution, ray = _polished(problem, solver, raw, handover.iterate, merged, handover.sweep, budget)
    if not np.isfinite(handover.attempt.coef).all():  # there was no answer, so that began at zero
        return replace(solution, finished_by=FROM_ZERO), ray
    if dual.size > MANY_VARIABLES or ray is not None or not solution.certificate.violations or budget.expired:
        return solution, ray
    if problem.zero_margin_error() and _is_flat(solution):
        return solution, ray  # the objective is ‖w‖², so no other start can end lower
    second, ray = _polished(problem, solver, raw, iterate_at(dual, np.zeros(dual.size)), merged, None, budget)
    return replace(second, finished_by=FROM_ZERO) if second.certificate.optimal else solution, ray


def _is_flat(solution: Solution) -> bool:
    return solution.iterate is not None and solution.iterate.is_flat(MOSTLY_ROUNDING)


def _on_features(rough: Solution, budget: Budget) -> Solution | None:
    """The optimum on explicit features, or a w = 0 found there, where the kernel has them but was used instead."""
    if (problem := rough.problem.lifted(budget.memory)) is None or rough.iterate is None:
        return None
    if rough.certificate.violations or _is_flat(rough):
        handover = run_newton(Job(problem), budget)
        iterate, merged = handover.iterate, handover.merged
    else:
        dual = problem.standard_dual
        iterate, merged = iterate_at(dual, rough.iterate.beta.copy()), Merged(dual, dual)
    solution, ray = _polished(problem, rough.solver, rough.raw, iterate, merged, None, budget)
    is_zero_margin = problem.zero_margin_error() and _is_flat(solution)
    return solution if ray is None and (solution.certificate.optimal or is_zero_margin) else None


def _polished(
    problem: Problem, solver: str, raw: Raw, iterate: Iterate, merged: Merged, sweep: Sweep | None, budget: Budget
) -> Polished:
    """Polish and judge, and once more if the first stopped short or its steps left too much rounding in w."""

    def run(iterate: Iterate, slack: float) -> tuple[Iterate, Solution, Floats | None]:
        try:
            iterate, ray = polish(iterate, budget, sweep, slack), None
        except UnboundedError as error:
            ray = merged.spread(error.ray)
        return iterate, Solution.of(problem, merged.expand(iterate), solver, raw), ray

    iterate, solution, ray = run(iterate, slack := _slack(iterate))
    certificate = solution.certificate
    has_drifted = certificate.stationarity > TOLERANCE
    stopped_short = slack > 0 and (bool(certificate.violations) or not certificate.gap <= TOLERANCE)
    if ray is not None or budget.expired or not (has_drifted or stopped_short):
        return solution, ray
    if has_drifted:
        iterate.refresh()
    return run(iterate, 0.0)[1:]


def _slack(iterate: Iterate) -> float:
    """With many variables polish stops at this violation, and goes on only if the certificate asks for more."""
    if iterate.dual.size <= MANY_VARIABLES:
        return 0.0
    return NEGLIGIBLE * min(iterate.unit(), float(np.ptp(iterate.values)))
