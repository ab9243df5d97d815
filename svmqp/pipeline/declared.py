"""Solving a declaration: condition the problem, run it on a conic solver, and undo the conditioning."""

from __future__ import annotations

import math

import numpy as np

from svmqp.cones.compiling import run_conic
from svmqp.formulation import Dual, Formulation, Geometry, Primal
from svmqp.gram.features import FeatureGram
from svmqp.gram.rows import typical_squared_norm, without_empty_columns
from svmqp.gram.stored import StoredGram
from svmqp.inputs import Floats
from svmqp.problems import Problem
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt


def _power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value)) if 0 < value < math.inf else 1.0


def _scales(problem: Problem) -> tuple[float, float]:
    """Divisors for the features and for f that bring Kᵢᵢ and the targets to about 1, without rounding."""
    dual, gram = problem.standard_dual, problem.gram
    if isinstance(gram, FeatureGram):
        diagonal = typical_squared_norm(gram.features[dual.rows])
    else:
        diagonal = float(gram.diagonal[dual.rows].mean())
    if not dual.target_size:
        features = _power_of_two(math.sqrt(diagonal))
        return features, features**2
    values = _power_of_two(float(np.abs(dual.target).mean()))
    # Solvers have absolute tolerances too, so a tiny C must not make every α and the objective tiny.
    cost = float(np.median(1 / dual.ridge if dual.has_ridge else dual.caps))
    return _power_of_two(math.sqrt(max(diagonal, values / cost))), values


def attempt_declared(problem: Problem, kind: str, solver: str, budget: Budget) -> Attempt:
    """Run the problem's own `primal` or `dual` method on a conditioned copy of it."""
    gram, dual = problem.gram, problem.standard_dual
    geometry = problem.geometry
    if isinstance(gram, FeatureGram):
        features, columns = without_empty_columns(gram.features)
        geometry = Geometry(features)
    feature_scale, value_scale = _scales(problem)
    cost_scale = feature_scale**2 / value_scale
    # Rows of weight zero would leave an interior-point method no interior.
    kept = np.flatnonzero(problem.sample_weight)
    conditioned = problem.altered(**problem.in_units(cost_scale, value_scale))
    scaled = geometry.take(kept, feature_scale)
    points = FeatureGram(scaled.features) if scaled.matrix is None else StoredGram(scaled.matrix)
    conditioned = conditioned.on_gram(kept, points, geometry=scaled)
    formulation: Formulation = getattr(conditioned, kind)()
    run = run_conic(formulation.cvxpy, solver, budget)

    def signed(alpha: Floats, star: Floats) -> Floats:
        place = np.searchsorted(kept, dual.rows)
        return np.where(dual.signs > 0, alpha[place], -star[place]) / cost_scale

    spread: Floats | float = 0.0
    if isinstance(formulation, Primal):
        below = formulation.margin if formulation.margin_star is None else formulation.margin_star
        beta = signed(run.multiplier(formulation.margin), run.multiplier(below))
        b, w = run.value(formulation.b), run.value(formulation.w) * value_scale / feature_scale
        if formulation.width is not None:
            spread = problem.width_sign * run.value(formulation.width)
    else:
        assert isinstance(formulation, Dual)
        star = formulation.alpha if formulation.alpha_star is None else formulation.alpha_star
        beta = signed(run.value(formulation.alpha), run.value(star))
        b, w = run.multiplier(formulation.balance), dual.by_row(beta) @ geometry.features
        if formulation.budget is not None:
            spread = run.multiplier(formulation.budget)
    full_w = None
    if isinstance(gram, FeatureGram):
        full_w = np.zeros(len(gram.centre))
        full_w[columns] = w
    return Attempt(
        status=run.status,
        objective=run.objective * value_scale / cost_scale,
        beta=beta,
        offsets=np.array([b + spread, b - spread])[: len(dual.groups)] * value_scale,
        values=geometry.features @ w,
        w=full_w,
        iterations=run.iterations,
        seconds=run.seconds,
    )
