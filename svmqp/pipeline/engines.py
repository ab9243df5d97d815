"""Running SMO or Newton on a problem, and finishing from where they stop."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.inputs import Matrix
from svmqp.pipeline.finishing import Finished, finish
from svmqp.pipeline.starting import starting_point
from svmqp.problems import Problem
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point
from svmqp.qp.merging import Merged, merge
from svmqp.qp.polish import NEGLIGIBLE
from svmqp.runtime import Budget
from svmqp.solution import Solution
from svmqp.solvers.attempt import Attempt

ENGINES = ("smo", "newton")
# Below this many variables, looking for copies costs more than merging them could save.
MERGE_FROM = 700
# The part of the memory that kernel rows may take. Polish has the rest.
CACHE_SHARE = 0.6


def run_engine(problem: Problem, name: str, start: Solution | None, budget: Budget) -> tuple[Attempt, Finished]:
    """The engine's own answer, and the finished one."""
    began = time.perf_counter()
    gram = problem.gram.compiled()
    if gram.is_costly and name == "smo":
        from svmqp.gram.cached import CachedGram

        gram = CachedGram(gram, CACHE_SHARE * budget.memory)
        budget.memory -= gram.memory
    dual = replace(problem.standard_dual, gram=gram)
    merged = merge(dual) if dual.size > MERGE_FROM else None
    origin = starting_point(problem, merged.dual if merged else dual, merged, start)
    dual, sweep = origin.dual, None
    if name == "smo":
        from svmqp.solvers import smo

        point, sweep = origin.point(), smo.sweep
        iterations = smo.run_smo(point, NEGLIGIBLE, budget)
    else:
        from svmqp.solvers.newton import run_newton

        features = _features(problem, dual, merged)
        beta, iterations = run_newton(dual, features, origin.beta, origin.earlier, NEGLIGIBLE, budget)
        point = Point.at(dual, beta if np.isfinite(beta).all() else origin.beta)
    own = merged.expand(point) if merged else point.copy()
    attempt = _attempt(own, iterations, time.perf_counter() - began, budget)
    return attempt, finish(problem, point, budget, sweep, merged)


def _features(problem: Problem, dual: StandardDual, merged: Merged | None) -> Matrix:
    """One row of features a variable: the explicit ones, or else a factor of the Gram matrix."""
    if isinstance(dual.gram, FeatureGram):
        features, rows = dual.gram.features, dual.rows
    else:
        features, rows = problem.features, merged.rows[dual.rows] if merged else dual.rows
    return features if np.array_equal(rows, np.arange(features.shape[0])) else features[rows]


def _attempt(point: Point, iterations: int, seconds: float, budget: Budget) -> Attempt:
    """An engine stops where polish becomes the faster way, and its status says if that was short of optimal."""
    gradient = point.gradient()
    status = "user_limit" if budget.expired else "optimal" if point.violation() <= ROUNDING_LIMIT else "handed_over"
    offsets = point.offsets(gradient, np.zeros(len(gradient)))[0]
    objective = float((point.dual.target + gradient) @ point.beta / 2)
    return Attempt(status, objective, point.beta, offsets, point.values, point.w, iterations, seconds)
