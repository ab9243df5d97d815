"""Seeded random duals with hard constraints, variables in no sum, shifted boxes, a constant and extra points."""

import cvxpy as cp
import numpy as np

import svmqp
from svmqp import kernels
from svmqp.qp.dual import Block, StandardDual

INF = np.inf
TERMS = ("fair", "equal", "signs", "ordered", "hard class", "linear", "fixed", "twice")


class Listed(svmqp.Regression):
    """A dual that is given as blocks, on the rows of X."""

    parameters = ()

    def __init__(self, X, blocks, totals=(), constant=0.0, kernel=None):
        super().__init__(X, np.zeros(X.shape[0]), 1.0, kernel=kernel)
        self.blocks, self.totals, self.constant = blocks, totals, constant

    def primal(self):
        raise NotImplementedError

    def _standard_dual(self):
        return StandardDual.of(self.gram, self.blocks, self.totals, 1.0, constant=self.constant)


def by_clarabel(problem):
    """The optimum, from the blocks as they were given. It is infinite if the constraints are infeasible."""
    features, value, constraints, w, total = problem.features, problem.constant, [], 0, 0
    for block in problem.blocks:
        fields = block.lower, block.upper, block.level, block.ridge
        lower, upper, level, ridge = ((field + np.zeros(problem.size))[block.where] for field in fields)
        beta = cp.Variable(len(level))
        constraints += [beta[lower > -INF] >= lower[lower > -INF]] if (lower > -INF).any() else []
        constraints += [beta[upper < INF] <= upper[upper < INF]] if (upper < INF).any() else []
        value += level @ beta - ridge @ beta**2 / 2
        w += features[block.where].T @ beta
        total += cp.sum(beta) * (block.group == 0)
    constraints += [total == each for each in problem.totals]
    return cp.Problem(cp.Maximize(value - cp.sum_squares(w) / 2), constraints).solve("CLARABEL")


def wide(X, y, terms, b="free", C=1.0, ridge=0.0, kernel=None, length=1.0, rng=None):
    """A hinge loss or its square, with these `TERMS`. The constraints' rows are `length` times a typical one."""
    rng = rng or np.random.default_rng(0)
    count, width = X.shape
    length *= np.sqrt(np.median((X**2).sum(axis=1)))
    group = None if b == "absent" else 0
    caps = np.where((y > 0) & ("hard class" in terms), INF, INF if ridge else C)
    shifts = C * rng.uniform(-0.3, 0.3, count) * (caps < INF) * ("linear" in terms)
    ridges = ridge / C * ((y < 0) | ("hard class" not in terms))
    parts = [(X, [(shifts - np.where(y < 0, caps, 0), shifts + np.where(y > 0, caps, 0), y, 0, ridges, group)])]

    def constrain(points, *pieces):
        points = np.atleast_2d(points)
        points = points * length / np.linalg.norm(points, axis=1, keepdims=True)
        parts.append((points, [(*piece, 0, 0, None) for piece in pieces]))

    covariance = (X[:, 0] > X[:, 0].mean()) @ (X - X.mean(axis=0))
    limit = length / np.abs(X).mean() / 100
    if "fair" in terms:
        constrain(covariance, (0, INF, -limit), (-INF, 0, limit))
    if "twice" in terms:
        constrain([covariance, -3 * covariance], (0, INF, -limit / 2), (-INF, 0, limit / 2))
    if "equal" in terms:
        constrain(rng.standard_normal(width), (-INF, INF, limit * rng.integers(2)))
    if "signs" in terms:
        constrain(np.eye(width), (0, INF, 0))
    if "ordered" in terms:
        constrain(np.diff(np.eye(width), axis=0), (0, INF, 0))
    if "fixed" in terms:
        parts.append((X[:5].mean(axis=0, keepdims=True), [(C / 2, C / 2, 0, 0, 0, group)]))
    if b == "penalised":
        parts.append((0 * X[:1], [(-INF, INF, 0, 0, 1.0, 0)]))

    owners = np.repeat(np.arange(len(parts)), [len(points) for points, _ in parts])
    blocks = [
        Block(owners == k, *(np.resize(field, len(owners)) if np.ndim(field) else field for field in piece))
        for k, (_, pieces) in enumerate(parts)
        for piece in pieces
    ]
    constant = C * count * rng.uniform(0, 1) * ("linear" in terms)
    return Listed(np.vstack([points for points, _ in parts]), blocks, (0,) * (group == 0), constant, kernel)


def drawn(seed, rows=(12, 40), is_extreme=False):
    """A problem, and what it was made from."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rng.integers(*rows), rng.integers(2, 7)))
    y = np.where(X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(len(X)) > 0, 1.0, -1.0)
    y[:2] = 1, -1
    settings = {
        "terms": {TERMS[seed % len(TERMS)], *rng.choice(TERMS, rng.integers(3)).tolist()},
        "b": ("free", "absent", "penalised")[seed % 3],
        "C": 10.0 ** rng.integers(*((-5, 7) if is_extreme else (-1, 2))),
        "ridge": float(rng.random() < 0.2),
        "kernel": kernels.RBF() if rng.random() < 0.35 else kernels.Linear(),
        "length": 10.0 ** rng.integers(-6, 7) if is_extreme and rng.random() < 0.5 else 1.0,
    }
    if rng.random() < 0.25:
        X = 1.0 * (X > 0) + 2 * np.eye(*X.shape)  # copies, and dependent faces
    if is_extreme:
        X = X * 10.0 ** rng.integers(-3, 4, rng.choice([1, X.shape[1]]))
    return wide(X, y, **settings, rng=rng), settings
