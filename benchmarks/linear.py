"""Linear fits of several losses beside ReHLine, and awkward linear shapes beside LinearSVC."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from benchmarks.contest import formats, row, timed, with_mean
from benchmarks.corners import word_counts
from benchmarks.datasets import Datasets, indicators
from svmqp import LossRegression, SoftMargin, Solution, losses, solve

CLASSIFICATION = "spam", "magic", "adult", "web", "garments"
# Each loss as we write it and as ReHLine does.
HINGE = losses.Hinge(), {"name": "svm"}
SMOOTH_HINGE = losses.HuberHinge(1), {"name": "sSVM"}
QUANTILE = losses.Quantile(0.8), {"name": "QR", "qt": 0.8}
HUBER = losses.Huber(1), {"name": "huber", "tau": 1.0}


def _fit(model: Any, X: Any, y: Any, **settings: Any) -> Solution:
    return solve(model(X, y, **settings))


def _beside_rehline(datasets: Datasets, name: str, loss: tuple, C: float) -> dict:
    """ReHLine's intercept is the weight of a constant column, which it penalises, so both get that column."""
    from rehline import plqERM_Ridge

    (X, y), (ours, theirs) = datasets[name], loss
    X, model = np.column_stack([X, np.ones(len(y))]), SoftMargin if name in CLASSIFICATION else LossRegression
    y = np.where(y == y.max(), 1.0, -1.0) if model is SoftMargin else y
    fits = [timed(partial(_fit, model, data, y, loss=ours, C=C, intercept=False)) for data in formats(X)]
    seconds, solution = min(fits, key=lambda run: run[0])
    peer = plqERM_Ridge(loss=theirs, C=C)
    peer_seconds = min(timed(partial(peer.fit, data, y))[0] for data in formats(X))
    problem = solution.problem
    objective = peer.coef_ @ peer.coef_ / 2 + problem.costs @ problem._loss_function(problem.argument(X @ peer.coef_))
    gaps = {"our gap": solution.certificate.gap, "ReHLine gap": objective / solution.objective - 1}
    return row(f"{name}, {ours!r}", seconds, {"ReHLine": peer_seconds}, **gaps)


def _table(datasets: Datasets, hinge: tuple, C: float) -> list[dict]:
    if not find_spec("rehline"):
        return [{"case": "pip install rehline"}]
    cases = [("housing", QUANTILE), ("housing", HUBER), *((name, hinge) for name in CLASSIFICATION)]
    return with_mean([_beside_rehline(datasets, name, loss, C) for name, loss in cases])


def other_losses(datasets: Datasets) -> list[dict]:
    """linear quantile, Huber and smooth-hinge fits at C = 1, beside ReHLine"""
    return _table(datasets, SMOOTH_HINGE, 1)


def small_cost(datasets: Datasets) -> list[dict]:
    """linear quantile, Huber and hinge fits at C = 0.01, beside ReHLine"""
    return _table(datasets, HINGE, 0.01)


def shapes(datasets: Datasets) -> Iterator[dict]:
    """raw word counts with 10% wrong labels at C = 100, and 0/1 data, beside LinearSVC (always generated)"""
    sizes = (10_000, 20_000, 100), (20_000, 50_000, 80), (20_000, 10_000, 150), (10_000, 2000, 100)
    cases = [(f"words, {size[0]:,} × {size[1]:,}", word_counts(*size), 100) for size in sizes]
    X, y = indicators(3000, 180, 45, 0.5)
    for case, data, C in [*cases, ("0/1, 3,000 × 180", (X, y), 1), ("the same, sparse", (sparse.csr_matrix(X), y), 1)]:
        theirs = timed(partial(LinearSVC(loss="hinge", C=C, random_state=0).fit, *data))[0]
        yield row(case, timed(partial(_fit, SoftMargin, *data, C=C))[0], {"LinearSVC": theirs})
