"""Solving a declaration: condition the problem, run it on a conic solver, and undo the conditioning."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.cones.compiling import run_conic
from svmqp.gram.rows import without_empty_columns
from svmqp.inputs import Floats
from svmqp.problems.geometry import Geometry, geometry_of
from svmqp.qp.attempt import Attempt
from svmqp.qp.iterate import iterate_at
from svmqp.qp.merging import Merged
from svmqp.qp.polish import round_to_bounds
from svmqp.runtime import Budget
from svmqp.solvers.job import Handover, Job

if TYPE_CHECKING:
    from svmqp.problems import Problem


def run(solver: str, job: Job, budget: Budget) -> Handover:
    attempt = attempt_declared(job.problem, job.kind, solver, budget)
    return hand_over(job.problem, attempt, budget)


def hand_over(problem: Problem, attempt: Attempt, budget: Budget) -> Handover:
    """Polish begins at the attempt, with its active set guessed, or at 0 if there is no attempt."""
    dual = problem.standard_dual
    beta: Floats = np.zeros(dual.size)
    if attempt.iterations >= budget.iterations and attempt.status != "optimal":
        budget.exhaust()
    if np.isfinite(attempt.coef).all():
        beta = problem.variables_of(attempt.coef)
        offsets = problem.standard_offsets(attempt.b, attempt.width)[dual.group_of]
        residual = dual.target - offsets - attempt.values[dual.rows] - dual.ridge * beta
        unit = dual.unit or abs(attempt.coef @ attempt.values) / np.abs(beta).sum()
        beta = round_to_bounds(dual, beta, residual, unit)
    return Handover(attempt, iterate_at(dual, beta), Merged(dual, dual))


def _power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value)) if 0 < value < math.inf else 1.0


def _scales(problem: Problem, geometry: Geometry) -> tuple[float, float]:
    """Divisors for the features and for f that bring Kᵢᵢ and the targets to about 1, without rounding."""
    dual, diagonal = problem.standard_dual, geometry.typical_diagonal(problem.has_weight)
    if problem.is_scale_free:
        features = _power_of_two(math.sqrt(diagonal))
        return features, features**2
    values = _power_of_two(dual.unit)
    # Solvers have absolute tolerances too, so a tiny C must not make every α and the objective tiny.
    cost = float(np.median(np.minimum(dual.upper - dual.lower, values / dual.ridge)))
    return _power_of_two(math.sqrt(max(diagonal, values / cost))), values


def attempt_declared(problem: Problem, kind: str, solver: str, budget: Budget, model: Any = None) -> Attempt:
    """Run the problem's `primal` or `dual` method, or that of the subclass `model`, on a conditioned copy of it."""
    whole = geometry_of(problem.gram)

    def run_on(copy: Problem) -> Attempt:
        formulation = getattr(copy.as_model(model or type(problem)), kind)()
        return formulation.read(run_conic(formulation.cvxpy, solver, budget))  # type: ignore[no-any-return]

    if problem.states_own_dual:  # nobody knows how its parameters change with the units
        attempt = run_on(problem.sharing_points(geometry=whole))
        return replace(attempt, w=whole.explicit(attempt.w))
    features, columns = without_empty_columns(whole.features)
    geometry = replace(whole, features=features)
    feature_scale, value_scale = _scales(problem, geometry)
    cost_scale = feature_scale**2 / value_scale
    # Rows of weight zero would leave an interior-point method no interior.
    kept = np.flatnonzero(problem.sample_weight)
    scaled = geometry.take(kept, feature_scale)
    conditioned = problem.sharing_points(**problem.in_units(cost_scale, value_scale))
    attempt = run_on(conditioned.on_points(kept, scaled.X, geometry=scaled))

    coef, w = np.zeros(problem.size), np.zeros(whole.features.shape[1])
    coef[kept], w[columns] = attempt.coef / cost_scale, attempt.w * value_scale / feature_scale
    return replace(
        attempt,
        objective=attempt.objective * value_scale / cost_scale,
        coef=coef,
        w=whole.explicit(w),
        values=whole.features @ w,
        b=attempt.b * value_scale + problem.target_centre,
        width=attempt.width * value_scale,
    )
