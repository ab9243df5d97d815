"""The models that are solved as written, beside the same programs written by hand in CVXPY."""

from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets
from svmqp import CrammerSinger, RobustMargin, SparseMargin, solve


def two_classes(X: np.ndarray, y: np.ndarray, l1_ratio: float = 0.0, radius: float = 0.0) -> cp.Problem:
    signs, w, b, slack = np.where(y == y.max(), 1, -1), cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    size = (l1_ratio * cp.norm1(w) if l1_ratio else 0) + ((1 - l1_ratio) * cp.sum_squares(w) / 2 if l1_ratio < 1 else 0)
    margin = cp.multiply(signs, X @ w + b) - (radius * cp.norm(w) if radius else 0) >= 1 - slack
    return cp.Problem(cp.Minimize(size + cp.sum(slack)), [margin, slack >= 0])


def many_classes(X: np.ndarray, y: np.ndarray) -> cp.Problem:
    members = (y[:, None] == np.unique(y)).astype(float)
    w, slack = cp.Variable((X.shape[1], members.shape[1])), cp.Variable(len(y))
    own = sum(cp.multiply(member, X @ w[:, k]) for k, member in enumerate(members.T))
    margins = [own - X @ w[:, k] >= 1 - member - slack for k, member in enumerate(members.T)]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack)), margins)


CASES = [
    ("spam", SparseMargin, two_classes, {"l1_ratio": 1}),
    ("spam", RobustMargin, two_classes, {"radius": 0.1}),
    ("satellite", CrammerSinger, many_classes, {}),
]


def written_models(datasets: Datasets) -> Iterator[dict]:
    """solve(model), certified, beside the same primal by hand on Clarabel at its defaults"""
    for name, model, by_hand, settings in CASES:
        make, program = (partial(f, *datasets[name], **settings) for f in (model, by_hand))
        ours, solution = timed(lambda make=make: solve(make()))
        theirs, value = timed(lambda program=program: program().solve("CLARABEL"))
        errors = {"our gap": solution.certificate.gap, "their error": abs(value / solution.objective - 1)}
        yield row(f"{solution.problem!r} on {name}", ours, {"by hand": theirs}, **errors)
