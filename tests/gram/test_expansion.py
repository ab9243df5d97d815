"""Σcoef·K on new points, in each form that solutions and estimators give it."""

import pickle
import pickletools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from svmqp.gram.expansion import Expansion
from svmqp.gram.held import FeatureGram
from svmqp.kernels import RBF, Custom, Linear, Polynomial, Precomputed

rng = np.random.default_rng(0)
POINTS, NEW = rng.standard_normal((90, 4)), rng.standard_normal((700, 4))
# Three classes of 30, each in two of three functions.
PAIRWISE = rng.standard_normal((90, 3)) * np.repeat(1 - np.eye(3), 30, axis=0)
NEAR = np.exp(-0.5 * cdist(NEW, POINTS, "sqeuclidean"))
CASES = {
    "formula": (RBF(0.5), POINTS, NEW, NEAR),
    "function": (Custom(np.inner), POINTS, NEW, NEW @ POINTS.T),
    "combined": (RBF(0.5) * Linear() + 2 * RBF(0.5), POINTS, NEW, NEAR * (NEW @ POINTS.T + 2)),
    "columns": (Precomputed(), np.arange(90)[::-1], NEAR, NEAR[:, ::-1]),
    "sparse columns": (Precomputed(), np.arange(90), sparse.csr_array(NEAR), NEAR),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_one_function_or_many_on_one_row_or_many(name, compiled):
    kernel, points, new, K = CASES[name]
    for coef in PAIRWISE[:, 0], PAIRWISE, sparse.csr_array(PAIRWISE):
        expansion = Expansion(kernel, points, coef, constant=2.0, runs=np.array([30, 0, 30, 30]), compiled=compiled)
        for rows in 1, 5, 700:
            assert_allclose(expansion(new[:rows]), K[:rows] @ coef + 2, atol=1e-12)


def test_no_support_vectors_give_the_constant():
    assert_allclose(Expansion(RBF(1), POINTS[:0], np.zeros((0, 2)), constant=3.0)(NEW), np.full((700, 2), 3))


def test_parts_are_public_kernels_and_plain_arrays():
    for kernel in RBF(0.5) + Linear(), Polynomial(2, coef0=1), Custom(np.inner), Linear():
        expansion = kernel._gram(POINTS).expansion(PAIRWISE)
        assert_allclose(expansion(NEW), kernel(NEW, POINTS) @ PAIRWISE, atol=1e-11)
        saved = pickle.dumps(expansion.parts)
        assert not any("svmqp.gram" in str(argument) for _, argument, _ in pickletools.genops(saved))
        assert np.array_equal(Expansion(**pickle.loads(saved))(NEW), expansion(NEW))


def peak_of(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_feature_map_obeys_the_memory_limit():
    X, cubic = rng.standard_normal((19_000, 10)), Polynomial(3, 0.1, 1)
    size = 19_000 * 286 * 8
    assert isinstance(cubic._gram(X), FeatureGram)
    assert peak_of(lambda: cubic._gram(X, memory=2e7)) < 2e6
    assert peak_of(lambda: cubic.feature_map(X)) < 1.05 * size
    assert peak_of(lambda: Expansion._of_weights(np.ones(286), np.ones(286), cubic)(X)) < size / 10


def test_prediction_makes_no_copy_of_the_new_points():
    X = rng.random((20_000, 500))
    expansion = Expansion(RBF(0.01), X[:20], np.ones(20), compiled=False)
    assert peak_of(lambda: expansion(X)) < X.nbytes / 3


@pytest.mark.parametrize("size", [1, 30])
def test_any_new_points_against_rows_of_indicators(size):
    """RBF values of such rows are products of stored factors, which holds for the training side alone."""
    X = (rng.random((2500, 100)) < 0.1) * rng.standard_normal(100)
    new, coef = size * rng.standard_normal((80, 100)) * (rng.random((80, 100)) < 0.1), rng.standard_normal(2500)
    K, gram = np.exp(-0.1 * cdist(new, X, "sqeuclidean")), RBF(0.1)._gram(X).compiled()
    assert_allclose(gram.expansion(coef)(new), K @ coef, atol=1e-12)
    assert_allclose(gram.values(sparse.csr_array(np.tile(new, (30, 1))))[:80], K, atol=1e-14)
    rows = np.arange(70)
    assert_allclose(
        gram.approximate().block(rows, rows), np.exp(-0.1 * cdist(X[rows], X[rows], "sqeuclidean")), atol=1e-5
    )
