import numpy as np
import pytest

from svmqp import kernels
from svmqp.gram.held import held

rng = np.random.default_rng(0)
X = rng.uniform(size=(900, 2))
X[:20] = X[20:40] + 1e-4 * (np.arange(20) % 2)[:, None]  # copies and near copies, some of the other class
NARROW = kernels.RBF(5000)


@pytest.mark.parametrize("kernel", [NARROW, kernels.RBF(1)])
def test_it_is_the_kernels_own_matrix_to_rounding(kernel):
    gram, K = held(kernel.gram(X), 1e9)[0], kernel.definition(X, X)
    rows, cols, coef = rng.integers(900, size=50), rng.integers(900, size=300), rng.normal(size=300)
    assert gram.block(rows, cols) == pytest.approx(K[np.ix_(rows, cols)], abs=1e-12)
    assert (np.abs(gram.product(cols, coef) - K[:, cols] @ coef) <= 2 * gram.noise(cols, coef)).all()
    assert gram.rough().product(cols, coef, rows) == pytest.approx(K[np.ix_(rows, cols)] @ coef, abs=1e-4)


def test_a_matrix_that_does_not_fit_is_not_held():
    assert held(kernels.RBF(1).gram(X), 1e6)[1] == 0
