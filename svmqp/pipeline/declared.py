"""Solving a declaration: condition the problem, run it on a conic solver, and undo the conditioning."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmqp.cones.compiling import run_conic
from svmqp.gram.rows import without_empty_columns
from svmqp.inputs import Floats
from svmqp.problems import Problem
from svmqp.problems.dataset import Geometry, geometry_of
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import as_model, states_own_dual
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt


def guess_at_bounds(problem: Problem, attempt: Attempt) -> Floats:
    """β from a conic solver's answer, which is only near its bounds, or 0 if there is no answer.

    At the optimum a variable's residual or its distance from the bound is zero, so the smaller of the two is made so.
    """
    dual = problem.standard_dual
    if not np.isfinite(attempt.coef).all():
        return dual.nearest_zero
    beta = problem._variables_of(attempt.coef)
    offsets = dual.offset_at(problem.standard_offsets(attempt.b, attempt.width))
    residual = dual.target - offsets - attempt.values[dual.rows] - dual.ridge * beta
    unit = dual.unit or abs(attempt.coef @ attempt.values) / np.abs(beta).sum()
    beta = np.clip(beta, dual.lower, dual.upper)
    bounds = np.where(residual > 0, dual.upper, dual.lower)
    return np.where(np.abs(bounds - beta) * unit <= np.abs(residual) * np.abs(beta).max(), bounds, beta)


def _power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value)) if 0 < value < math.inf else 1.0


def _scales(problem: Problem, geometry: Geometry) -> tuple[float, float]:
    """Divisors for the features and for f that bring Kᵢᵢ and the targets to about 1, without rounding."""
    dual = problem.standard_dual
    diagonal = geometry.typical_diagonal(problem.has_weight)
    if problem._is_scale_free:
        features = _power_of_two(math.sqrt(diagonal))
        return features, features**2
    values = _power_of_two(dual.unit)
    # Solvers have absolute tolerances too, so a tiny C must not make every α and the objective tiny.
    cost = float(np.median(np.minimum(dual.upper - dual.lower, values / dual.ridge)))
    return _power_of_two(math.sqrt(max(diagonal, values / cost))), values


def attempt_declared(
    problem: Problem, kind: str, solver: str, budget: Budget, model: type[Problem] | None = None
) -> Attempt:
    """Run the problem's `primal` or `dual` method, or that of the subclass `model`, on a conditioned copy of it."""
    whole = geometry_of(problem.gram)

    def run_on(copy: Problem) -> Attempt:
        formulation: Formulation = getattr(as_model(copy, model or type(problem)), kind)()
        return formulation._read(run_conic(formulation.cvxpy, solver, budget))

    if states_own_dual(problem):  # nobody knows how its parameters change with the units
        attempt = run_on(problem._remade(geometry=whole))
        return replace(attempt, w=whole.explicit(attempt.w))
    features, columns = without_empty_columns(whole.features)
    geometry = replace(whole, features=features)
    feature_scale, value_scale = _scales(problem, geometry)
    cost_scale = feature_scale**2 / value_scale
    # Rows of weight zero would leave an interior-point method no interior.
    kept = np.flatnonzero(problem.sample_weight)
    scaled = geometry.take(kept, feature_scale)
    conditioned = problem._remade(None, **problem.in_units(cost_scale, value_scale))
    attempt = run_on(conditioned._on_points(kept, scaled.X, geometry=scaled))

    coef = np.zeros(problem.size)
    coef[kept] = attempt.coef / cost_scale
    w = np.zeros(whole.features.shape[1])
    w[columns] = attempt.w * value_scale / feature_scale
    return replace(
        attempt,
        objective=attempt.objective * value_scale / cost_scale,
        coef=coef,
        w=whole.explicit(w),
        values=whole.features @ w,
        b=attempt.b * value_scale + problem._target_centre,
        width=attempt.width * value_scale,
    )
