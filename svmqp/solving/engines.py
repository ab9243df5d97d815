"""Running SMO or Newton on a problem, and finishing from where they stop."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from svmqp.inputs import Floats
from svmqp.kernels.features import FeatureGram
from svmqp.problems import Problem
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import StandardDual
from svmqp.qp.merging import merge
from svmqp.qp.point import Point, balanced
from svmqp.runtime import Budget
from svmqp.solution import Solution
from svmqp.solvers.attempt import Attempt
from svmqp.solving.finishing import SLACK_SHARE, Finished, finish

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
        from svmqp.kernels.cached import CachedGram

        gram = CachedGram(gram, CACHE_SHARE * budget.memory)
        budget.memory -= gram.memory
    dual = replace(problem.standard_dual, gram=gram)
    beta = np.zeros(dual.size) if start is None else _carried_over(start, dual)
    merged = merge(dual) if dual.size > MERGE_FROM else None
    if merged:
        dual, beta = merged.dual, merged.gather(beta)
    beta, sweep = balanced(dual, beta), None
    if name == "smo":
        from svmqp.solvers.smo import run_smo, sweep

        point = Point.at(dual, beta)
        iterations = run_smo(point, SLACK_SHARE * TOLERANCE, budget)
    else:
        from svmqp.solvers.newton import run_newton

        features = dual.gram.features if isinstance(dual.gram, FeatureGram) else problem.features
        rows = dual.rows if isinstance(dual.gram, FeatureGram) or not merged else merged.rows[dual.rows]
        if not np.array_equal(rows, np.arange(features.shape[0])):
            features = features[rows]
        beta, iterations = run_newton(dual, features, beta, SLACK_SHARE * TOLERANCE, budget)
        point = Point.at(dual, beta if np.isfinite(beta).all() else np.zeros(dual.size))
    own = merged.expand(point) if merged else point.copy()
    attempt = _attempt(own, iterations, time.perf_counter() - began, budget)
    return attempt, finish(problem, point, budget, sweep, merged)


def _attempt(point: Point, iterations: int, seconds: float, budget: Budget) -> Attempt:
    """An engine stops where polish becomes the faster way, and its status says if that was short of optimal."""
    gradient = point.gradient()
    status = "user_limit" if budget.expired else "optimal" if point.violation() <= ROUNDING_LIMIT else "handed_over"
    offsets = point.offsets(gradient, np.ones(len(gradient)) * np.finfo(float).tiny)[0]
    objective = float((point.dual.target + gradient) @ point.beta / 2)
    return Attempt(status, objective, point.beta, offsets, point.values, point.w, iterations, seconds)


def _carried_over(start: Solution, dual: StandardDual) -> Floats:
    """An earlier solution's multipliers, stretched with the caps so that bounded ones stay bounded."""
    alpha = np.maximum(dual.signs * start.problem.standard_dual.by_row(start.optimum.beta)[dual.rows], 0)
    old_caps = start.problem.caps[dual.rows]
    is_bounded = (alpha == old_caps) & (alpha > 0)
    if is_bounded.any() and dual.caps[0] < np.inf:
        alpha = np.where(is_bounded, dual.caps, alpha * np.median(dual.caps[is_bounded] / old_caps[is_bounded]))
    return dual.signs * np.minimum(alpha, dual.caps)  # type: ignore[no-any-return]
