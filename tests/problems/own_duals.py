"""Models that state their own standard dual, as docs/architecture.md describes."""

import cvxpy as cp
import numpy as np

import svmqp
from svmqp.qp.dual import Block, StandardDual


class Quantile(svmqp.Regression):
    """Two variables a row, with unequal caps."""

    parameters = ("C", "q")

    def __init__(self, X, y, q=0.75, C=1.0, **settings):
        super().__init__(X, y, C, **settings)
        self.q = q

    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        above, below = cp.Variable(self.size), cp.Variable(self.size)
        residual = self.y - (self.features @ w + b)
        over, under = residual <= above, -residual <= below
        objective = cp.sum_squares(w) / 2 + self.costs @ (self.q * above + (1 - self.q) * below)
        program = cp.Problem(cp.Minimize(objective), [over, under, above >= 0, below >= 0])
        return svmqp.Primal(self, program, w, b, over, above, under, below)

    def dual(self):
        beta = cp.Variable(self.size)
        balance, bounds = cp.sum(beta) == 0, [beta <= self.q * self.costs, beta >= (self.q - 1) * self.costs]
        value = self.y @ beta - self.geometry.squared_norm(beta) / 2
        return svmqp.Dual(self, cp.Problem(cp.Maximize(value), [balance, *bounds]), beta, balance)

    def _standard_dual(self):
        rows, costs = self.has_weight, self.costs
        blocks = [Block(rows, 0, self.q * costs, self.y), Block(rows, (self.q - 1) * costs, 0, self.y)]
        return StandardDual.of(self.gram, blocks, (0,))


class Huberised(svmqp.Classification):
    """A cap together with a ridge."""

    parameters = ("C", "delta")

    def __init__(self, X, y, delta=0.5, C=1.0, **settings):
        super().__init__(X, y, C=C, **settings)
        self.delta = delta

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size)
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        objective = cp.sum_squares(w) / 2 + self.costs @ cp.huber(slack, self.delta) / (2 * self.delta)
        return svmqp.Primal(self, cp.Problem(cp.Minimize(objective), [margin]), w, b, margin, slack)

    def dual(self):
        alpha = cp.Variable(self.size)
        balance, ridge = self.signs @ alpha == 0, self.delta / np.where(self.has_weight, self.costs, 1)
        value = cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2 - ridge @ alpha**2 / 2
        program = cp.Problem(cp.Maximize(value), [balance, alpha >= 0, alpha <= self.costs])
        return svmqp.Dual(self, program, alpha, balance)

    def _standard_dual(self):
        ends, ridge = self.signs * self.costs, self.delta / np.where(self.has_weight, self.costs, 1)
        block = Block(self.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), self.signs, ridge=ridge)
        return StandardDual.of(self.gram, [block], (0,))


class ThroughOrigin(svmqp.Classification):
    """No sum constraint, and no dual()."""

    parameters = ("C",)

    def __init__(self, X, y, C=1.0, **settings):
        super().__init__(X, y, C=C, **settings)

    def primal(self):
        w, slack = cp.Variable(self.features.shape[1]), cp.Variable(self.size)
        margin = cp.multiply(self.signs, self.features @ w) >= 1 - slack
        program = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack), [margin, slack >= 0])
        return svmqp.Primal(self, program, w, margin=margin, slack=slack)

    def _standard_dual(self):
        ends = self.signs * self.costs
        block = Block(self.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), self.signs)
        return StandardDual.of(self.gram, [block])


class HalfCapped(Huberised):
    """Its standard dual is not its primal's."""

    def _standard_dual(self):
        return super()._standard_dual().scaled(0.5)


class Tube(Quantile):
    """Only its standard dual is of use: the loss begins at a distance of 10."""

    def _standard_dual(self):
        rows, costs = self.has_weight, self.costs
        return StandardDual.of(
            self.gram, [Block(rows, 0, costs, self.y, -10), Block(rows, -costs, 0, self.y, 10)], (0,)
        )


class Fuzzy(Huberised):
    """Each row has a δ of its own, which a centroid does not keep."""

    def __init__(self, X, y, delta, **settings):
        super().__init__(X, y, 1.0, **settings)
        self.deltas = delta

    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        slack = cp.Variable(self.size)
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        objective = cp.sum_squares(w) / 2 + self.costs / (2 * self.deltas) @ slack**2
        return svmqp.Primal(self, cp.Problem(cp.Minimize(objective), [margin]), w, b, margin, slack)

    def dual(self):
        alpha = cp.Variable(self.size)
        balance, ridge = self.signs @ alpha == 0, self.deltas / self.costs
        value = cp.sum(alpha) - self.geometry.squared_norm(alpha, self.signs) / 2 - ridge @ alpha**2 / 2
        return svmqp.Dual(self, cp.Problem(cp.Maximize(value), [balance, alpha >= 0]), alpha, balance)

    def _standard_dual(self):
        ends = self.signs * np.inf
        block = Block(
            self.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), self.signs, 0, self.deltas / self.costs
        )
        return StandardDual.of(self.gram, [block], (0,))
