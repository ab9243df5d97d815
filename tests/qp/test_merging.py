"""Copies of a point are merged only where one variable can stand for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp
from svmqp import SoftMargin, kernels, losses, solve
from svmqp.qp.dual import Block, StandardDual
from svmqp.qp.merging import merge
from tests.routes import blobs

X, y = (np.concatenate([part] * 4) for part in blobs(200, 3))
weights = np.random.default_rng(0).uniform(0.5, 3, 800)


class ConstantRidge(SoftMargin):
    """The caps follow the weights, and the ridge does not."""

    def _standard_dual(self):
        ends = self.signs * self.costs
        block = Block(self.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), self.signs, ridge=0.5)
        return StandardDual.of(self.gram, [block], (0,))


class ConstantFloor(SoftMargin):
    """One end of each range follows the weights, and the other does not."""

    def _standard_dual(self):
        ends = self.signs * [self.costs, np.full(self.size, -0.1)]
        return StandardDual.of(self.gram, [Block(self.has_weight, ends.min(0), ends.max(0), self.signs)], (0,))


@pytest.mark.parametrize("model", [ConstantRidge, ConstantFloor])
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])
def test_copies_whose_ranges_and_ridges_are_out_of_proportion_are_solved(model, kernel):
    problem = model(X, y, kernel=kernel, sample_weight=weights)
    assert merge(problem.standard_dual).dual.size == 800
    assert svmqp.certify(problem, dual_coef=solve(problem).dual_coef).optimal


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.SquaredHinge(), losses.HuberHinge(0.3)], ids=str)
def test_weighted_copies_are_one_point_with_their_weights_added(loss):
    problem = SoftMargin(X, y, 0.7, kernels.RBF(0.5), weights, loss)
    assert merge(problem.standard_dual).dual.size == 200
    once = SoftMargin(X[:200], y[:200], 0.7, kernels.RBF(0.5), weights.reshape(4, -1).sum(axis=0), loss)
    assert_allclose(solve(problem).decision[:200], solve(once, "smo").decision, atol=1e-9)
