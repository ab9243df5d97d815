"""Models of one's own, from the class to the certified solution."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import cvxpy as cp
import numpy as np

import svmqp
from benchmarks.contest import formats, row, timed
from benchmarks.datasets import Datasets, mixed
from svmqp import SoftMargin, kernels, solve


class PenalisedB(svmqp.Classification):
    def primal(self) -> svmqp.Primal:
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size)
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        objective = cp.Minimize((cp.sum_squares(w) + cp.square(b)) / 2 + self.costs @ slack)
        return svmqp.Primal(self, cp.Problem(objective, [margin, slack >= 0]), w, b, margin, slack)


class ThreePieces(svmqp.Classification):
    """The loss is twice as steep on the wrong side of the boundary."""

    def primal(self) -> svmqp.Primal:
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        margins = cp.multiply(self.signs, self.features @ w + b)
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ cp.maximum(0, 1 - margins, 1 - 2 * margins))
        return svmqp.Primal(self, cp.Problem(objective), w, b)


class Fair(svmqp.Classification):
    """f has a covariance of at most `LIMIT` with the first feature."""

    LIMIT = 0.01

    def primal(self) -> svmqp.Primal:
        w, b = cp.Variable(self.features.shape[1]), cp.Variable() if self.intercept else 0
        attribute = self.X @ np.eye(1, self.X.shape[1])[0]
        covariance = (attribute - attribute.mean()) @ self.features @ w / self.size
        loss = self.costs @ cp.pos(1 - cp.multiply(self.signs, self.features @ w + b))
        program = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [cp.abs(covariance) <= self.LIMIT])
        return svmqp.Primal(self, program, w, b)


class FairWithoutB(Fair):
    intercept = False


def _fit(model: type, X: np.ndarray, y: np.ndarray, kernel: kernels.Kernel | None = None) -> svmqp.Solution:
    return solve(model(X, y, kernel=kernel))


def beside_stock(datasets: Datasets) -> Iterator[dict]:
    """classes with only a primal() at C = 1, beside the stock soft margin"""
    for name in ("magic", "adult"):
        for kernel in (kernels.Linear(), kernels.RBF()):
            stock = timed(partial(_fit, SoftMargin, *datasets[name], kernel))[0]
            for model in (PenalisedB, ThreePieces, Fair):
                seconds, solution = timed(partial(_fit, model, *datasets[name], kernel))
                case = f"{model.__name__}, {name}, {type(kernel).__name__}"
                yield row(case, seconds, {"SoftMargin": stock}, gap=solution.certificate.gap)


def _dual_by_hand(X: np.ndarray, y: np.ndarray, kernel: kernels.Kernel, solver: str) -> float:
    """With a penalised b it has K + 1, and no equation."""
    signs, alpha = 2.0 * y - 1, cp.Variable(len(y))
    Q = cp.psd_wrap(np.outer(signs, signs) * (kernel(X) + 1))
    return cp.Problem(cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2), [alpha >= 0, alpha <= 1]).solve(solver)


def _beside_rehline(X: np.ndarray, y: np.ndarray, name: str) -> dict:
    """ReHLine's intercept is the weight of a constant column, so both get that column."""
    from rehline import plqERM_Ridge

    X, y = np.column_stack([X, np.ones(len(y))]), np.where(y == y.max(), 1.0, -1.0)
    seconds, solution = min(
        (timed(partial(_fit, FairWithoutB, data, y)) for data in formats(X)), key=lambda run: run[0]
    )
    fairness = {"name": "fair", "sen_idx": [0], "tol_sen": [Fair.LIMIT]}
    peer = plqERM_Ridge(loss={"name": "svm"}, constraint=[fairness], C=1.0)
    theirs = min(timed(partial(peer.fit, data, y))[0] for data in formats(X))
    objective = peer.coef_ @ peer.coef_ / 2 + np.maximum(1 - y * (X @ peer.coef_), 0).sum()
    errors = {"our gap": solution.certificate.gap, "their error": abs(objective / solution.objective - 1)}
    return row(f"Fair, {name}, linear", seconds, {"ReHLine": theirs}, **errors)


def beside_peers(datasets: Datasets) -> Iterator[dict]:
    """a penalised b beside its dual written by hand in CVXPY, and a fairness constraint at C = 1 beside ReHLine"""
    X, y = mixed(2000, 10)
    seconds, solution = timed(partial(_fit, PenalisedB, X, y, kernels.RBF(0.1)))
    for solver in ("CLARABEL", "OSQP"):
        theirs, value = timed(partial(_dual_by_hand, X, y, kernels.RBF(0.1), solver))
        errors = {"our gap": solution.certificate.gap, "their error": abs(value / solution.objective - 1)}
        yield row(f"PenalisedB, 2,000 RBF rows, {solver}", seconds, {"by hand": theirs}, **errors)
    for name in ("spam", "magic", "adult") if find_spec("rehline") else ():
        yield _beside_rehline(*datasets[name], name)
