"""From the standard dual's coordinates to the user's."""

from __future__ import annotations

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE, Certificate, judge
from svmqp.qp.dual import categorise
from svmqp.qp.iterate import Point
from svmqp.solution import Optimum, Raw, split_offsets
from svmqp.solvers.attempt import Attempt


def origin(problem: Problem, w: Floats | None) -> float:
    """What centring the targets and the features took out of b."""
    gram = problem.gram
    return problem.target_centre - (float(gram.centre @ w) if isinstance(gram, FeatureGram) and w is not None else 0)


def raw_of(problem: Problem, attempt: Attempt) -> Raw:
    b, width = split_offsets(problem, attempt.offsets)
    scale = np.float64(problem.scale(width))
    dual = problem.standard_dual
    coef = dual.by_row(attempt.beta)
    # With one variable a row, a solver's slightly negative α is shown as it is.
    alpha = np.abs(coef) if dual.is_paired else dual.by_row(dual.signs * attempt.beta)
    return Raw(
        status=attempt.status,
        objective=float(attempt.objective),
        w=attempt.w / scale if isinstance(problem.kernel, Linear) and attempt.w is not None else None,
        b=float((b + origin(problem, attempt.w)) / scale),
        alpha=alpha / scale,
        iterations=attempt.iterations,
        seconds=attempt.seconds,
        decision=(attempt.values + (b + problem.target_centre)) / scale,
        width=float(width),
        dual_coef=coef / scale,
    )


def certified(problem: Problem, point: Point, compiled: bool = False) -> tuple[Optimum, Certificate]:
    """Judge a point, and read the answer from it."""
    dual, gram = point.dual, problem.gram
    row_noise, gradient = point.row_noise(), point.gradient()
    noise = row_noise[dual.rows]
    offsets, intervals = point.offsets(gradient, noise)
    certificate = judge(point, offsets, noise)
    # The free points are on the margin by definition, so their error shows what "on" can mean here.
    achieved = min(max(certificate.complementarity, certificate.primal_feasibility), TOLERANCE) * point.unit()
    tolerance = 2 * (row_noise + achieved + min(certificate.rounding, TOLERANCE) * point.unit())
    on_margin = np.abs(gradient - offsets[dual.group_of]) <= tolerance[dual.rows]
    intercept = float(split_offsets(problem, offsets)[0]) + problem.target_centre
    shift = origin(problem, point.w)
    optimum = Optimum(
        beta=point.beta.copy(),
        on_margin=on_margin | dual.is_free(point.beta),
        categories=categorise(np.abs(dual.by_row(point.beta)), problem.caps),
        decision=point.values + intercept,
        tolerance=tolerance,
        squared_norm=0.0 if point.is_flat() else max(point.squared_norm(), 0.0),
        w=point.w,
        intervals=[(low + shift, high + shift) for low, high in intervals],
        intercept=intercept,
        function=gram.hyperplane(point.w) if isinstance(gram, FeatureGram) and point.w is not None else None,
        compiled=compiled,
        values=point.values,
        travelled=point.travelled,
    )
    return optimum, certificate
