"""Choosing C and γ, and leaving one out."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

import svmqp
from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets
from benchmarks.fitting import scale
from svmqp import estimators

LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
FOREST_GRID = {"C": 10.0 ** np.arange(-2, 5), "gamma": 1 / np.array([10, 5, 2, 1, 0.5, 0.25, 0.1, 0.05]) ** 2}
# The peer's time for all refits is that of this many, scaled up.
REFITS = 20


def some_rows(datasets: Datasets, name: str, count: int) -> tuple:
    X, y = datasets[name]
    rows = np.random.default_rng(0).permutation(len(y))[:count]
    return X[rows], y[rows]


def grid_searches(datasets: Datasets) -> Iterator[dict]:
    """tune beside GridSearchCV(SVC(), n_jobs=2), on five folds; one run each, with the workers already started"""
    X, y = some_rows(datasets, "magic", 1000)
    svmqp.tune(svmqp.SoftMargin(X, y, kernel=svmqp.kernels.RBF()), [1, 1e4], [0.01, 0.1, 10, 100], n_jobs=2)
    cases = [(f"{name}, 3,000 rows", some_rows(datasets, name, 3000), LIBSVM_GRID) for name in ("magic", "spam")]
    for case, (X, y), grid in [*cases, ("forest", datasets["forest"], FOREST_GRID)]:
        folds, began = list(StratifiedKFold(5).split(X, y)), time.perf_counter()
        ours = svmqp.tune(svmqp.SoftMargin(X, y, kernel=svmqp.kernels.RBF()), **grid, cv=folds, n_jobs=2)
        between = time.perf_counter()
        theirs = GridSearchCV(SVC(), grid, cv=folds, n_jobs=2).fit(X, y).cv_results_
        yield row(
            case,
            between - began,
            {"GridSearchCV": time.perf_counter() - between},
            certified=f"{ours.table.certified.sum()} of {len(ours.table)}",
            largest_score_difference=np.abs(ours.table.score - theirs["mean_test_score"]).max(),
        )


def own_searches(datasets: Datasets) -> Iterator[dict]:
    """SVCCV beside GridSearchCV of svmqp's own SVC, on five folds"""
    grid = {"C": [0.1, 1, 10, 100], "gamma": [0.001, 0.1]}
    iris = load_iris(return_X_y=True)
    cases = [("iris", iris), ("digits", load_digits(return_X_y=True))]
    cases += [(f"magic, {count:,} rows", some_rows(datasets, "magic", count)) for count in (200, 1000, 4000)]
    for case, (X, y) in cases:
        for kernel, values in [("rbf", grid), ("rbf", {"C": [1], "gamma": [0.001]}), ("linear", {"C": [0.01, 1]})]:
            ours = estimators.SVCCV(kernel=kernel, **values)
            theirs = GridSearchCV(estimators.SVC(kernel=kernel), values)
            seconds, peer = (timed(partial(search.fit, X, y))[0] for search in (ours, theirs))
            yield row(f"{case}, {kernel}", seconds, {"GridSearchCV": peer}, cells=len(ours.table_))


def leaving_out(datasets: Datasets) -> Iterator[dict]:
    """leave_one_out at 2,000 rows, RBF, beside refitting SVC for each row (estimated from 20 refits)"""
    for name in ("magic", "spam"):
        X, y = some_rows(datasets, name, 2000)
        for C in (1, 10, 100):
            kernel, began = svmqp.kernels.RBF(scale(X)), time.perf_counter()
            for left in range(REFITS):
                SVC(C=C, gamma=kernel.gamma).fit(np.delete(X, left, 0), np.delete(y, left))
            theirs = (time.perf_counter() - began) * len(y) / REFITS
            ours, result = timed(lambda X=X, y=y, C=C, k=kernel: svmqp.leave_one_out(svmqp.SoftMargin(X, y, C, k)))
            yield row(f"{name}, C={C}", ours, {"LIBSVM": theirs}, warm_solves=np.sum(result.found_by == "solve"))
