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
from svmqp.runtime import Budget
from svmqp.solution import Optimum
from svmqp.solvers.rational import exact_ray, rays_exist
from svmqp.solving.exactly import EXACT_RANK, EXACT_ROWS, last_resort
from svmqp.solving.naming import certified
from svmqp.solving.separation import not_separable, refine_ray

# The rational solver is an unasked-for fallback, so it gets this many seconds at most.
LAST_RESORT_SECONDS = 60.0
# With this few free variables rational arithmetic is quick, and worth it whenever rounding is above 1e-9.
FEW_FREE = 16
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
        whole = Point(problem.standard_dual, whole.beta, whole.values, whole.w)
        optimum, certificate = certified(problem, whole, compiled=sweep is not None)
        if ray is not None or (not certificate.violations and certificate.gap <= TOLERANCE):
            break
    if (zero := problem.zero_margin_error()) and whole.is_flat() and not budget.expired:
        raise zero
    is_cheap = np.count_nonzero(optimum.on_margin) <= FEW_FREE
    if certificate.optimal and (certificate.rounding <= TOLERANCE or not is_cheap):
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
