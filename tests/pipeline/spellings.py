"""Formulations whose duals are standard, in the many ways in which people write them.

Each takes the parts `p` of a primal, and gives its objective and then its constraints.
"""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np

import svmqp


def half(x):
    return cp.sum_squares(x) / 2


def soft(p, *more):
    return p.margin >= 1 - p.xi, p.xi >= 0, *more


def hinge(p):
    return half(p.w) + p.costs @ cp.pos(1 - p.margin)


def nu(p):
    return half(p.w) - 0.6 * p.t + cp.mean(cp.pos(p.t - p.margin))


def covariance(p):
    return (p.group - p.group.mean()) @ p.features @ p.w / p.n


CLASSIFIERS = {
    "penalised b": lambda p: (half(p.w) + half(p.b) + p.costs @ p.xi, *soft(p)),
    "other multiples": lambda p: (0.03 * cp.norm(p.w) ** 2 + 3 * p.b**2 + cp.mean(cp.maximum(0, 1 - p.margin)),),
    "no b": lambda p: (half(p.w) + p.costs @ p.xi, *soft(p, p.b == 0)),
    "b above 0": lambda p: (hinge(p) - 2 * p.b, p.b >= 0),
    "b held at 0": lambda p: (hinge(p) + 2 * p.b, p.b >= 0),
    "squared hinge": lambda p: (half(p.w) + p.costs @ cp.square(cp.pos(1 - p.margin)),),
    "squared slack": lambda p: (half(p.w) + cp.sum_squares(p.xi), *soft(p)),
    "both prices": lambda p: (half(p.w) + p.costs @ p.xi + cp.sum_squares(p.xi), *soft(p)),
    "Huber slack": lambda p: (half(p.w) + p.costs @ cp.huber(p.xi, 0.5), *soft(p)),
    "rising price": lambda p: (half(p.w) + p.costs @ (cp.pos(p.xi) + cp.pos(p.xi - 1)), p.margin >= 1 - p.xi),
    "capped slack": lambda p: (half(p.w) + p.costs @ p.xi, *soft(p, p.xi <= 1.8)),
    "two hinges": lambda p: (hinge(p) + cp.sum(cp.huber(cp.pos(0.5 - p.margin))),),
    "costs and margins": lambda p: (
        half(p.w) + cp.sum(p.xi[p.y > 0]) + 3 * cp.sum(p.xi[p.y < 0]),
        p.margin >= 1 + p.group - p.xi,
        p.xi >= 0,
    ),
    "class by class": lambda p: (
        half(p.w) + p.costs @ p.xi,
        p.f[p.y > 0] >= 1 - p.xi[p.y > 0],
        p.features[p.y < 0] @ p.w + p.b <= -1 + p.xi[p.y < 0],
        p.xi >= 0,
    ),
    "factors on f": lambda p: (half(p.w) + p.costs @ cp.pos(1 - cp.multiply(0.3 + p.group, p.margin)),),
    "pinball": lambda p: (half(p.w) + p.costs @ p.xi, p.margin >= 1 - p.xi, p.margin <= 1 + p.xi / 0.3),
    "three pieces": lambda p: (half(p.w) + p.costs @ cp.maximum(0, 1 - p.margin, 1 - 3 * p.margin),),
    "an idle piece": lambda p: (half(p.w) + p.costs @ cp.maximum(0, 2 - 2 * p.margin, 0.5 - p.margin),),
    "nu": lambda p: (half(p.w) - 0.6 * p.t + cp.mean(p.xi), p.margin >= p.t - p.xi, p.xi >= 0, p.t >= 0),
    "nu without b": lambda p: (half(p.w) - 0.6 * p.t + cp.mean(cp.pos(p.t - cp.multiply(p.y, p.features @ p.w))),),
    "nu with a penalised b": lambda p: (nu(p) + 2 * half(p.b),),
    "nu with a penalised b and a sign": lambda p: (nu(p) + half(p.b), p.t >= 0),
    "b below 0": lambda p: (hinge(p) + 2 * p.b, p.b <= 0),
    "b in a range": lambda p: (hinge(p), p.b <= 0.1, p.b >= -3),
    "b within a size": lambda p: (hinge(p) - 9 * p.b, cp.abs(p.b) <= 0.1),
    "a price on the size of b": lambda p: (hinge(p) + cp.abs(p.b),),
    "mean margin": lambda p: (hinge(p) - 0.1 * p.costs @ p.margin,),
    "maximised": lambda p: (cp.Maximize(7 - half(p.w) + p.costs @ cp.minimum(p.margin, 1)),),
    "fair by abs": lambda p: (half(p.w) + p.costs @ p.xi, *soft(p, cp.abs(covariance(p)) <= 0.02)),
    "fair by two sides": lambda p: (hinge(p), covariance(p) <= 0.02, covariance(p) >= -0.01),
    "fair in f": lambda p: (hinge(p), cp.mean(p.f[p.group > 0]) == cp.mean(p.f[p.group == 0])),
    "a row held": lambda p: (hinge(p), p.f[1] >= 2, p.f[2] <= -1),
}
REGRESSIONS = {
    "shared slack": lambda p: (half(p.w) + p.costs @ p.xi, p.r <= 0.1 + p.xi, -p.r <= 0.1 + p.xi, p.xi >= 0),
    "no width": lambda p: (half(p.w) + p.costs @ p.xi, p.r <= p.xi, -p.r <= p.xi, p.xi >= 0),
    "pos of abs": lambda p: (half(p.w) + p.costs @ cp.pos(cp.abs(p.r) - 0.1),),
    "abs in the margin": lambda p: (half(p.w) + p.costs @ p.xi, cp.abs(p.r) <= 0.1 + p.xi, p.xi >= 0),
    "squared tube": lambda p: (half(p.w) + cp.sum_squares(p.xi), cp.abs(p.r) <= 0.1 + p.xi),
    "shared squared slack": lambda p: (half(p.w) + cp.sum_squares(p.xi), p.r <= 0.1 + p.xi, -p.r <= 0.2 + p.xi),
    "floored": lambda p: (half(p.w) + p.costs @ cp.maximum(cp.abs(p.r), 0.2),),
    "free width": lambda p: (half(p.w) + 0.4 * p.n * p.t + cp.sum(cp.pos(cp.abs(p.r) - p.t)), p.t >= 0),
    "free width with a penalised b": lambda p: (
        half(p.w) + p.b**2 + 0.4 * p.n * p.t + cp.sum(cp.pos(cp.abs(p.r) - p.t)),
        p.t >= 0,
    ),
    "quantile": lambda p: (half(p.w) + p.costs @ cp.maximum(0.8 * p.r, -0.2 * p.r),),
    "tilted abs": lambda p: (half(p.w) + p.costs @ (0.5 * cp.abs(p.r) + 0.3 * p.r),),
    "two slacks": lambda p: (half(p.w) + p.costs @ (p.xi + 2 * p.eta), p.r == p.xi - p.eta, p.xi >= 0, p.eta >= 0),
    "Huber": lambda p: (half(p.w) + p.costs @ cp.huber(p.r, 0.5),),
    "expectile": lambda p: (half(p.w) + 0.2 * cp.sum_squares(cp.pos(p.r)) + 0.8 * cp.sum_squares(cp.neg(p.r)),),
    "least squares": lambda p: (half(p.w) + half(p.b) + cp.sum_squares(p.xi), p.r == p.xi),
    "named residual": lambda p: (half(p.w) + p.costs @ cp.abs(p.xi), p.r == p.xi),
}
# These speak of single entries of w, and so need explicit features.
EXPLICIT = {
    "signs": lambda p: (half(p.w) + p.costs @ p.xi, *soft(p, p.w >= 0)),
    "bounds": lambda p: (hinge(p) + half(p.b), p.w <= 0.3, p.w[:2] >= -0.2),
    "box": lambda p: (hinge(p), cp.norm_inf(p.w) <= 0.3),
    "elastic net": lambda p: (hinge(p) + 6 * cp.norm1(p.w),),
    "ordered": lambda p: (hinge(p), cp.diff(p.w) >= 0),
    "a factor on w": lambda p: (half(p.w) + p.costs @ cp.pos(1 - cp.multiply(p.y, 3 * (p.features @ p.w) + p.b)),),
    "nu with fairness": lambda p: (nu(p), cp.abs((p.group - p.group.mean()) @ p.f / p.n) <= 0.002),
    "a prior": lambda p: (half(p.w - 1) + p.costs @ p.xi, *soft(p)),
}
SPELLINGS = CLASSIFIERS | REGRESSIONS | EXPLICIT


class Spelled:
    """`spelling` is one of the above by name, or such a function."""

    def primal(self):
        n, d = self.features.shape
        p = SimpleNamespace(n=n, features=self.features, costs=self.costs, y=getattr(self, "signs", self.y))
        p.w, p.b, p.t = cp.Variable(d, name="w"), cp.Variable(name="b"), cp.Variable(name="t")
        p.xi, p.eta = cp.Variable(n, name="xi"), cp.Variable(n, name="eta")
        p.f = self.features @ p.w + p.b
        p.margin, p.r = cp.multiply(p.y, p.f), p.y - p.f
        p.group = 1.0 * (self.X @ np.eye(self.X.shape[1])[0] > 0)
        objective, *constraints = SPELLINGS.get(self.spelling, self.spelling)(p)
        program = cp.Problem(objective if isinstance(objective, cp.Maximize) else cp.Minimize(objective), constraints)
        return svmqp.Primal(self, program, p.w, p.b if p.b.id in [x.id for x in program.variables()] else None)


class Classifier(Spelled, svmqp.Classification):
    def __init__(self, X, y, spelling, C=1.0, kernel=None, sample_weight=None):
        super().__init__(X, y, kernel, sample_weight, C=C)
        self.spelling = spelling


class Regressor(Spelled, svmqp.Regression):
    def __init__(self, X, y, spelling, C=1.0, kernel=None, sample_weight=None):
        super().__init__(X, y, C, kernel, sample_weight)
        self.spelling = spelling


def data(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X @ [1, -1, 0.5, 0] + rng.normal(size=rows) + 0.5


def spelled(spelling, rows=30, seed=0, **settings):
    X, y = data(rows, seed)
    if spelling in REGRESSIONS:
        return Regressor(X, y, spelling, **settings)
    return Classifier(X, y > np.median(y), spelling, **settings)
