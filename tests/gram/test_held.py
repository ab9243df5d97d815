import numpy as np
import pytest

import svmqp
from svmqp import kernels, losses, solve
from svmqp.gram.held import DenseGram, SparseGram, held

rng = np.random.default_rng(0)
X = rng.uniform(size=(900, 2))
X[:20] = X[20:40] + 1e-4 * (np.arange(20) % 2)[:, None]  # copies and near copies, some of the other class
Y = np.sin(9 * X[:, 0]) + rng.normal(size=900)
NARROW = kernels.RBF(5000)


@pytest.mark.parametrize(("kernel", "kind"), [(NARROW, SparseGram), (kernels.RBF(1), DenseGram)])
def test_it_is_the_kernels_own_matrix_to_rounding(kernel, kind):
    gram, K = held(kernel.gram(X), 1e9)[0], kernel.definition(X, X)
    rows, cols, coef = rng.integers(900, size=50), rng.integers(900, size=300), rng.normal(size=300)
    assert type(gram) is kind
    assert gram.block(rows, cols) == pytest.approx(K[np.ix_(rows, cols)], abs=1e-12)
    assert (np.abs(gram.product(cols, coef) - K[:, cols] @ coef) <= 2 * gram.noise(cols, coef)).all()
    assert gram.rough().product(cols, coef, rows) == pytest.approx(K[np.ix_(rows, cols)] @ coef, abs=1e-4)


def test_a_matrix_that_does_not_fit_is_not_held():
    assert held(kernels.RBF(1).gram(X), 1e6)[1] == 0


@pytest.mark.parametrize(
    "problem",
    [
        svmqp.SoftMargin(X, Y > 0, 50, NARROW),
        svmqp.SoftMargin(X, Y > 0, 0.01, NARROW),
        svmqp.SoftMargin(X, Y > 0, 5, NARROW, loss=losses.HuberHinge(0.5), intercept=False),
        svmqp.NuClassification(X, Y > 0, 0.6, NARROW),
        svmqp.EpsilonRegression(X, Y, 3, 0.2, NARROW),
        svmqp.NuRegression(X, Y, 3, 0.5, NARROW),
    ],
    ids=repr,
)
def test_sparse_steps_reach_what_the_plain_matrix_certifies(problem):
    solution = solve(problem.altered(gram=held(problem.gram, 1e9)[0]))
    assert solution.raw.status == "optimal"
    assert svmqp.certify(problem, dual_coef=solution.dual_coef).optimal
