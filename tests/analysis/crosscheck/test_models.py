"""Models that are checked as they are written."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import svmqp
from svmqp import SoftMargin, cross_check, kernels, solve
from svmqp.analysis import aggregation
from tests.routes import blobs

pytestmark = pytest.mark.usefixtures("stop_at_the_first_slip")

X, y = blobs(16)


class OnlyPrimal(svmqp.Classification):
    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        loss = cp.sum(cp.logistic(-cp.multiply(self.signs, self.features @ w + b)))
        return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) + loss)), w, b)


class SignedTube(svmqp.Regression):
    """|r| ≤ ε + ξ, with a dual in β = α − α* whose balance has the opposite sign to the stock one's."""

    epsilon_in_dual = 0.1

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size, nonneg=True)
        margin = cp.abs(self.y - self.features @ w - b) <= 0.1 + slack
        problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack)), [margin])
        return svmqp.Primal(self, problem, w, b, margin, slack)

    def dual(self):
        beta = cp.Variable(self.size)
        balance = -cp.sum(beta) == 0
        value = self.y @ beta - self.epsilon_in_dual * cp.norm1(beta) - cp.sum_squares(self.features.T @ beta) / 2
        return svmqp.Dual(self, cp.Problem(cp.Maximize(value), [balance, cp.abs(beta) <= 1]), beta, balance)


class WrongTube(SignedTube):
    epsilon_in_dual = 0.2


class WithoutCap(SoftMargin):
    def dual(self):
        dual = super().dual()
        return replace(dual, cvxpy=cp.Problem(dual.cvxpy.objective, dual.cvxpy.constraints[:-1]))


class Lasso(SoftMargin):
    def primal(self):
        primal = super().primal()
        return primal.plus(cp.norm1(primal.w))


class Mirrored(SoftMargin):
    def primal(self):
        return SoftMargin.primal(self._remade(signs=-self.signs))


def test_class_with_only_a_primal_is_held_against_its_lagrange_dual():
    problem = OnlyPrimal(X, y, kernel=kernels.RBF())
    report = pickle.loads(pickle.dumps(cross_check(problem)))
    assert report.ok and report.optimum.decision_function(X) == approx(solve(problem).decision)


def test_own_dual_may_have_its_own_conventions():
    assert cross_check(SignedTube(X, y + 5)).ok
    assert cross_check(WrongTube(X, y + 5)).verdict == "disagree"


def test_subclass_whose_wrong_dual_has_the_right_optimum_disagrees():
    report = cross_check(WithoutCap(X + 3 * y[:, None], y, C=100))
    assert report.to_frame().ok["objective"] and report.slips[0].kind == "missing constraint"


def test_w_alone_can_disagree():
    report = cross_check(Mirrored(X, y, intercept=False))
    assert report.verdict == "disagree" and [slip.kind for slip in report.slips] == ["recovery"]


def test_inherited_dual_of_another_model_disagrees_and_says_so():
    report = cross_check(Lasso(X, y))
    assert report.verdict == "disagree" and "inherits dual()" in repr(report)
    assert cross_check(Lasso(X, y).primal()).ok


def test_values_that_are_all_alike_are_no_slip():
    class Restated(svmqp.OneClass):
        def dual(self):
            return super().dual()

    assert cross_check(Restated(X[:6] * np.array(3), nu=0.2, kernel=kernels.RBF(0.5))).ok


def test_large_subclass_whose_wrong_dual_has_the_right_optimum_disagrees(monkeypatch):
    monkeypatch.setattr(aggregation, "WHOLE_ROWS", 20)
    monkeypatch.setattr(aggregation, "WHOLE_ENTRIES", 20)
    points, labels = blobs(60)
    report = cross_check(WithoutCap(points + 3 * labels[:, None], labels, C=100))
    assert report.aggregated and report.to_frame().ok.all() and report.slips[0].kind == "missing constraint"
