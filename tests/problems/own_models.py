"""Models as a user would write them."""

import cvxpy as cp

import svmqp


class Hinge(svmqp.Classification):
    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size, nonneg=True)
        margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack)
        return svmqp.Primal(self, cp.Problem(objective, [margin]), w, b, margin, slack)


class Ridge(svmqp.Classification):
    """The soft margin at C = 1/lam, with an objective that is lam times as large."""

    def __init__(self, X, y, lam=1.0, kernel=None):
        super().__init__(X, y, kernel)
        self.lam = lam

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size)
        margin = 1 - slack <= cp.multiply(self.signs, self.features @ w + b)
        objective = cp.Minimize(self.lam * cp.sum_squares(w) / 2 + cp.sum(slack))
        return svmqp.Primal(self, cp.Problem(objective, [slack >= 0, margin]), w, b, margin, slack)


class Tube(svmqp.Regression):
    def __init__(self, X, y, C=1.0, epsilon=0.1, kernel=None, sample_weight=None):
        super().__init__(X, y, kernel=kernel, sample_weight=sample_weight)
        self.C, self.epsilon = C, epsilon

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size)
        margin = cp.abs(self.features @ w + b - self.y) <= self.epsilon + slack
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ slack)
        return svmqp.Primal(self, cp.Problem(objective, [margin, slack >= 0]), w, b, margin, slack)


class LeastSquares(svmqp.Regression):
    def primal(self):
        w = cp.Variable(self.features.shape[1])
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.C * cp.sum_squares(self.y - self.features @ w))
        return svmqp.Primal(self, cp.Problem(objective), w)


class Positive(svmqp.SoftMargin):
    def primal(self):
        primal = super().primal()
        return primal.subject_to(primal.w >= 0)
