"""Compiled products, and low-rank factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import threadpool_limits

from svmqp.gram.cholesky import fill_factor
from svmqp.kernels import RBF, Polynomial, Sigmoid
from svmqp.runtime import Budget

rng = np.random.default_rng(0)
POINTS = {
    "dense": rng.standard_normal((700, 5)),
    "sparse": sparse.csr_array(rng.standard_normal((700, 40)) * (rng.random((700, 40)) < 0.1)),
    "indicators": sparse.csr_array(1.0 * (rng.random((700, 40)) < 0.1)),
}


@pytest.mark.parametrize("points", POINTS)
@pytest.mark.parametrize("kernel", [RBF(0.2), Polynomial(3, 0.2, 1), Sigmoid(0.1, 0)], ids=str)
def test_a_product_is_the_matrix_times_the_coefficients(kernel, points):
    X, rng = POINTS[points], np.random.default_rng(1)
    gram, rows, cols, coef = kernel._operator(X).compiled(), *rng.integers(0, 700, (2, 650)), rng.standard_normal(650)
    expected = kernel.block(X[rows], X[cols]) @ coef
    assert (np.abs(gram.product(cols, coef, rows) - expected) <= 2 * gram.noise(cols, coef)[rows]).all()
    assert_allclose(gram.approximate().product(cols, coef, rows), expected, atol=1e-5 * np.abs(expected).max())
    assert not gram.product(cols, 0 * coef).any()


def test_many_equal_terms_stay_within_the_rounding_bound():
    gram, cols, coef = RBF(1)._operator(np.zeros((9000, 2))).compiled(), np.arange(9000), np.full(9000, 0.1)
    assert (np.abs(gram.product(cols, coef) - 900) <= gram.noise(cols, coef)).all()


def test_the_threads_do_not_change_a_product():
    gram, products = RBF(0.2)._operator(POINTS["dense"]).compiled(), []
    for count in (1, 2):
        with threadpool_limits(count):
            products.append(gram.product(np.arange(700), POINTS["dense"][:, 0]))
    assert np.array_equal(*products)


def test_a_factor_stops_at_the_rank_and_never_exceeds_the_matrix():
    X, rows, L = POINTS["dense"], np.arange(700), np.empty((700, 200))
    # There are 56 monomials of degree at most 3 in 5 variables.
    assert fill_factor(Polynomial(3, 0.2, 1)._operator(X), rows, L, Budget()) == 56
    assert_allclose(L[:, :56] @ L[:, :56].T, (X @ X.T / 5 + 1) ** 3, atol=1e-9)
    assert fill_factor(RBF(0.2)._operator(X), rows, L, Budget()) == 200
    assert np.linalg.eigvalsh(RBF(0.2)(X) - L @ L.T)[0] > -1e-10
