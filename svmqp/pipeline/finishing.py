"""From any starting point to a certified optimum, a proof that there is none, or the best that we have."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.pipeline.fallback import can_confirm, confirm_exactly, deserves_rationals, last_resort
from svmqp.pipeline.naming import certified
from svmqp.pipeline.separation import not_separable, refine_ray
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import UnboundedError
from svmqp.qp.iterate import Point
from svmqp.qp.merging import Merged
from svmqp.qp.patch import Sweep
from svmqp.qp.polish import MANY_VARIABLES, NEGLIGIBLE, polish
from svmqp.runtime import Budget
from svmqp.solution import Optimum

# A margin of which rounding explains this share is zero, as far as float64 can tell.
MOSTLY_ROUNDING = 0.01


@dataclass(frozen=True)
class Finished:
    optimum: Optimum
    certificate: Certificate
    by: str = "polish"


def finish(
    problem: Problem, point: Point, budget: Budget, sweep: Sweep | None = None, merged: Merged | None = None
) -> Finished:
    """Polish and certify. `point` belongs to the problem's standard dual, or to `merged`."""
    ray = None
    for slack in (_slack(point), 0.0) if point.dual.size > MANY_VARIABLES else (0.0,):
        try:
            polish(point, budget, sweep, slack)
        except UnboundedError as error:
            ray = merged.spread(error.ray) if merged else error.ray
        whole = merged.expand(point) if merged else point
        whole = Point(problem.standard_dual, whole.beta, whole.values, whole.w, whole.travelled)
        optimum, certificate = certified(problem, whole, compiled=sweep is not None)
        if ray is not None or budget.expired or (not certificate.violations and certificate.gap <= TOLERANCE):
            break
    is_lost_in_rounding = not whole.dual.target_size and certificate.rounding > MOSTLY_ROUNDING
    if (zero := problem.zero_margin_error()) and (whole.is_flat() or is_lost_in_rounding) and not budget.expired:
        raise zero
    if certificate.optimal and not deserves_rationals(problem, optimum, certificate):
        return Finished(optimum, certificate)
    if ray is not None and (ray := refine_ray(whole.dual, ray, budget)) is not None:
        confirm_exactly(problem, ray, budget)
    if exact := last_resort(problem, whole, optimum, budget):
        return Finished(*exact, by="rational")
    # A formula with exact values is called non-separable only on exact proof, if that is within reach.
    if ray is not None and not problem.gram.strictly_definite and not can_confirm(problem, ray):
        raise not_separable(problem, whole.dual.rows, ray, exact=False)
    return Finished(optimum, certificate)


def _slack(point: Point) -> float:
    """With many variables polish stops at this violation, and goes on only if the certificate asks for more."""
    return NEGLIGIBLE * min(point.unit(), float(np.ptp(point.values)))
