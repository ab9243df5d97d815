"""From any starting point to a certified optimum, a proof that there is none, or the best that we have."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.inputs import EXACT_ENTRIES, Floats
from svmqp.kernels.exact import binary_fraction
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import UnboundedError
from svmqp.qp.merging import Merged
from svmqp.qp.patch import Sweep
from svmqp.qp.point import Point
from svmqp.qp.polish import MANY_VARIABLES, polish
from svmqp.qp.uniqueness import sensitivity
from svmqp.runtime import Budget
from svmqp.solution import Optimum
from svmqp.solvers.rational import exact_ray, rays_exist
from svmqp.solving.exactly import EXACT_RANK, EXACT_ROWS, last_resort
from svmqp.solving.naming import certified
from svmqp.solving.separation import not_separable, refine_ray

# The rational solver is an unasked-for fallback, so it gets this many seconds at most.
LAST_RESORT_SECONDS = 60.0
# With this few points on the margin and values in X, rational arithmetic takes a moment.
FEW_ON_MARGIN, FEW_VALUES = 16, 6000
# A margin of which rounding explains this share is zero, as far as float64 can tell.
MOSTLY_ROUNDING = 0.01
# With many variables, polish stops at a violation of this share of the certificate's tolerance, and goes on
# only if the certificate asks for more.
SLACK_SHARE = 0.05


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
        if ray is not None or (not certificate.violations and certificate.gap <= TOLERANCE):
            break
    is_lost_in_rounding = not whole.dual.target_size and certificate.rounding > MOSTLY_ROUNDING
    if (zero := problem.zero_margin_error()) and (whole.is_flat() or is_lost_in_rounding) and not budget.expired:
        raise zero
    if certificate.optimal and not _deserves_rationals(problem, optimum, certificate):
        return Finished(optimum, certificate)
    if ray is not None and (ray := refine_ray(whole.dual, ray, budget)) is not None:
        _confirm_exactly(problem, ray, budget)
    exact = None if budget.expired else last_resort(problem, whole, budget.at_most(LAST_RESORT_SECONDS))
    if exact:
        return Finished(*exact, by="rational")
    # A formula with exact values is called non-separable only on exact proof, if that is within reach.
    if ray is not None and not problem.gram.strictly_definite and not _can_confirm(problem, ray):
        raise not_separable(problem, whole.dual.rows, ray, exact=False)
    return Finished(optimum, certificate)


def _deserves_rationals(problem: Problem, optimum: Optimum, certificate: Certificate) -> bool:
    """Whether a certified answer may still have doubtful digits in α, which are cheap to settle."""
    margin = np.flatnonzero(optimum.on_margin)
    if not problem.kernel.is_rational or len(margin) > FEW_ON_MARGIN or problem.X.size > FEW_VALUES:
        return False
    return certificate.rounding > TOLERANCE or sensitivity(problem.standard_dual, margin) > TOLERANCE


def _slack(point: Point) -> float:
    return SLACK_SHARE * TOLERANCE * min(point.unit(), float(np.ptp(point.values)))


def _can_confirm(problem: Problem, ray: Floats) -> bool:
    count = np.count_nonzero(ray)
    is_formula = problem.kernel.is_rational and problem.kernel.is_always_semidefinite
    return bool(is_formula and count <= EXACT_RANK and count * problem.X.shape[1] <= EXACT_ENTRIES)


def _confirm_exactly(problem: Problem, ray: Floats, budget: Budget) -> None:
    """Raise NotSeparableError if an exact ray exists on this ray's rows, or on those and a sample of others."""
    if not _can_confirm(problem, ray):
        return
    dual, support = problem.standard_dual, np.flatnonzero(ray)
    stage, extra = budget.at_most(LAST_RESORT_SECONDS), 0
    # Features that depend on each other only to rounding are independent here, and need more rows to overlap.
    while extra < min(dual.size, EXACT_ROWS, EXACT_ENTRIES // problem.X.shape[1]) and not stage.expired:
        variables = np.union1d(support, np.linspace(0, dual.size - 1, extra).astype(np.intp))
        rows = dual.rows[variables]
        part = problem.on_rows(rows, X=problem.X[rows]).in_fractions(binary_fraction).standard_dual
        found = rays_exist(part, ray[variables], stage) if extra else exact_ray(part, ray[variables])
        if found is not None:
            raise not_separable(problem, rows, found, exact=True)
        extra = 2 * (extra or len(support))
