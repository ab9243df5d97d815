"""Rational arithmetic as the last resort, where float64 proves too little."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.errors import IndefiniteKernelError
from svmqp.gram.exact import ExactSum, binary_fraction
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import EXACT_ENTRIES, Floats
from svmqp.kernels import Linear
from svmqp.pipeline.exactly import EXACT_RANK, EXACT_ROWS, ExactSolution, run_rationally, size_refusal
from svmqp.pipeline.separation import not_separable
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.iterate import Point
from svmqp.qp.polish import SUSPECT_DISTANCE
from svmqp.qp.uniqueness import sensitivity
from svmqp.runtime import Budget
from svmqp.solution import Optimum, split_offsets
from svmqp.solvers.rational import exact_ray, rays_exist

# The rational solver is an unasked-for fallback, so it gets this many seconds at most.
LAST_RESORT_SECONDS = 60.0
# With this few points on the margin and values in X, rational arithmetic takes a moment.
FEW_ON_MARGIN, FEW_VALUES = 16, 6000


def deserves_rationals(problem: Problem, optimum: Optimum, certificate: Certificate) -> bool:
    """Whether a certified answer may still have doubtful digits in α, which are cheap to settle."""
    margin = np.flatnonzero(optimum.on_margin)
    if not problem.kernel.is_rational or len(margin) > FEW_ON_MARGIN or problem.X.size > FEW_VALUES:
        return False
    return certificate.rounding > TOLERANCE or sensitivity(problem.standard_dual, margin) > SUSPECT_DISTANCE


def _rounded(problem: Problem, solution: ExactSolution, rough: Optimum) -> tuple[Optimum, Certificate]:
    """An exact optimum of the problem as float64 holds it, with each figure rounded once."""
    exact, optimum = solution.problem, solution.optimum
    dual = exact.standard_dual
    coef = dual.by_row(optimum.beta)
    b = split_offsets(problem, optimum.offsets)[0]
    decision, support = optimum.values + b, np.flatnonzero(coef)
    w: Floats | None = None
    function: Any = None
    intercept, values = float(b), decision.astype(float)
    if isinstance(problem.kernel, Linear):
        # Measured from a row on the margin, f keeps its digits where they matter.
        row = dual.rows[np.abs(optimum.residual).argmin()]
        w = np.array(solution.w, float) * float(exact.scale(split_offsets(problem, optimum.offsets)[1]))
        function, intercept = Expansion.of_weights(w, exact.X[row].astype(float)), float(decision[row])
    elif rough.function and (np.abs(rough.decision - values) <= TOLERANCE * (1 + np.abs(values))).all():
        # Only α was in doubt, and the float64 function is far quicker than an exact one.
        function, intercept = rough.function, rough.intercept
    elif rough.function or problem.gram.noise(support, coef[support].astype(float)).max() > TOLERANCE:
        function, intercept = ExactSum(exact.kernel, support, exact.X[support], coef[support], b), 0.0
    result = Optimum(
        beta=optimum.beta.astype(float),
        on_margin=optimum.residual == 0,
        categories=solution.categories,
        decision=values,
        tolerance=ROUNDING * (np.abs(values) + problem.standard_dual.target_size + abs(problem.target_centre)),
        squared_norm=float(optimum.beta @ optimum.values[dual.rows]),
        w=w,
        intervals=[(float(low), float(high)) for low, high in optimum.intervals],
        intercept=intercept,
        function=function,
    )
    objective = float(optimum.objective)
    return result, Certificate(True, objective, objective, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, basis="rational")


def last_resort(problem: Problem, near: Point, rough: Optimum, budget: Budget) -> tuple[Optimum, Certificate] | None:
    """The exact optimum of the floats' binary values, where the kernel and the size allow."""
    if budget.expired or not problem.kernel.is_rational or size_refusal(problem) or problem.gram.definiteness.note:
        return None
    try:
        solution = run_rationally(problem, near, binary_fraction, budget.at_most(LAST_RESORT_SECONDS))
        return None if solution is None else _rounded(problem, solution, rough)
    except (IndefiniteKernelError, OverflowError):
        return None


def can_confirm(problem: Problem, ray: Floats) -> bool:
    count = np.count_nonzero(ray)
    is_formula = problem.kernel.is_rational and problem.kernel.is_always_semidefinite
    return bool(is_formula and count <= EXACT_RANK and count * problem.X.shape[1] <= EXACT_ENTRIES)


def confirm_exactly(problem: Problem, ray: Floats, budget: Budget) -> None:
    """Raise NotSeparableError if an exact ray exists on this ray's rows, or on those and a sample of others."""
    if not can_confirm(problem, ray):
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
