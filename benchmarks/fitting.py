"""Two-class fits and predictions beside LIBSVM, oneDAL and LIBLINEAR. Our times include making the problem."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC, LinearSVC

from benchmarks.contest import fit_peers, formats, row, timed, true_gap, with_mean
from benchmarks.datasets import Datasets, mixed, text
from svmqp import SoftMargin, Solution, estimators, kernels, solve

KERNEL_CASES = [("spam", 1), ("spam", 100), ("magic", 1), ("magic", 100), ("adult", 1), ("web", 10), ("garments", 10)]


def fit(X: Any, y: Any, C: float, gamma: float | None = None, solver: str | None = None) -> Solution:
    return solve(SoftMargin(X, y, C, kernels.RBF(gamma) if gamma else kernels.Linear()), solver)


def scale(X: np.ndarray) -> float:
    return float(1 / (X.shape[1] * X.var()))


def kernel_fits(datasets: Datasets) -> list[dict]:
    """RBF fit with γ = 1 / (d · X.var())"""
    rows = []
    for name, C in KERNEL_CASES:
        X, y = datasets[name]
        ours, solution = timed(partial(fit, X, y, C, scale(X)))
        peers = fit_peers("SVC", X, y, C=C, gamma=scale(X))
        gaps = {f"{peer} gap": true_gap(solution.problem, run[1]) for peer, run in peers.items()}
        times = {peer: run[0] for peer, run in peers.items()}
        rows.append(row(f"{name}, C={C}", ours, times, **{"our gap": solution.certificate.gap}, **gaps))
    return with_mean(rows)


def _linear_row(case: str, X: Any, y: Any, C: float) -> dict:
    ours, solution = min((timed(partial(fit, data, y, C)) for data in formats(X)), key=lambda run: run[0])
    peer = LinearSVC(loss="hinge", C=C, random_state=0)
    theirs = min(timed(partial(peer.fit, data, y))[0] for data in formats(X))
    # LinearSVC returns no multipliers, so its gap is its objective's excess over the certified optimum.
    hinge = np.maximum(1 - solution.problem.signs * peer.decision_function(X), 0).sum()
    gap = (np.sum(peer.coef_**2) / 2 + C * hinge) / solution.objective - 1
    return row(case, ours, {"LinearSVC": theirs}, **{"our gap": solution.certificate.gap, "LinearSVC gap": gap})


def linear_fits(datasets: Datasets) -> list[dict]:
    """linear fit beside LinearSVC(loss="hinge")"""
    cases = [(name, C) for name in ("spam", "magic", "adult", "web") for C in (1, 100)]
    rows = with_mean([_linear_row(f"{name}, C={C}", *datasets[name], C) for name, C in cases])
    for skewed in (False, True):
        rows.append(_linear_row(f"text, {'Zipf' if skewed else 'even'} words", *text(20_000, 100_000, 50, skewed), 1))
    seconds, solution = timed(partial(fit, *mixed(1_000_000, 20), 1))
    return [*rows, {"case": "1,000,000 × 20", "svmqp": seconds, "our gap": solution.certificate.gap}]


def predictions(datasets: Datasets) -> Iterator[dict]:
    """predict with an RBF model, on 10,000 rows and on one"""
    for name, C in KERNEL_CASES[::2]:
        X, y = datasets[name]
        solution, peers = fit(X, y, C, scale(X)), fit_peers("SVC", X, y, C=C, gamma=scale(X))
        for rows in (np.arange(10_000) % len(y), [0]):
            times = {peer: timed(partial(model.predict, data[rows]))[0] for peer, (_, model, data) in peers.items()}
            yield row(f"{name}, {len(rows)} rows", timed(partial(solution.predict, X[rows]))[0], times)


def small_problems(datasets: Datasets) -> Iterator[dict]:
    """our SVC, and solver="smo", beside scikit-learn's SVC, RBF, C = 1"""
    for name in ("spam", "magic"):
        X, y = datasets[name]
        for size in (100, 200, 500, 1000):
            rows = np.random.default_rng(0).permutation(len(y))[:size]
            theirs = timed(partial(SVC(gamma=scale(X)).fit, X[rows], y[rows]))[0]
            ours = timed(partial(estimators.SVC(gamma=scale(X)).fit, X[rows], y[rows]))[0]
            smo = timed(partial(fit, X[rows], y[rows], 1, scale(X), "smo"))[0]
            yield row(f"{name}, {size} rows", ours, {"LIBSVM": theirs}, **{"smo": smo, "its ratio": theirs / smo})


FIRST_FIT = """
import time, numpy as np
from svmqp.estimators import *
X = np.random.default_rng(0).standard_normal(({rows}, 10))
began = time.perf_counter()
{model}.fit(X, np.sign(X[:, 0] + X[:, 1] ** 2 - 1))
print(time.perf_counter() - began)
"""


def first_fits(datasets: Datasets) -> Iterator[dict]:
    """the first fit after installing, which compiles (always generated)"""
    for model in "SVC()", "SVC(kernel='linear')", "SVR()":
        for rows in 150, 1000, 5000:
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, "-c", FIRST_FIT.format(rows=rows, model=model)]
                seconds = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            yield {"case": f"{model}, {rows} rows", "svmqp": float(seconds)}


def _sweep(problem: SoftMargin, warm: bool) -> None:
    solution = None
    for C in np.logspace(-1, 2, 20):
        solution = solve(problem.with_C(C), start=solution if warm else None)


def warm_starts(datasets: Datasets) -> Iterator[dict]:
    """20 values of C from 0.1 to 100, with start= and without"""
    for name in ("spam", "magic"):
        X, y = datasets[name]
        for kernel in (kernels.RBF(scale(X)), kernels.Linear()):
            warm, cold = (timed(partial(_sweep, SoftMargin(X, y, kernel=kernel), flag))[0] for flag in (True, False))
            yield row(f"{name}, {type(kernel).__name__}", warm, {"cold": cold})
