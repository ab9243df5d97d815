"""Each way of evaluating a kernel, against its definition."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from svmqp import InputError, SoftMargin, TooLargeError, kernels
from svmqp.gram.held import CachedGram, StoredGram
from svmqp.gram.operator import factor
from svmqp.gram.rows import first_copies

DEFINITIONS = {
    kernels.RBF(0.3): lambda A, B: np.exp(-0.3 * cdist(A, B, "sqeuclidean")),
    kernels.Polynomial(5, 0.1, -1): lambda A, B: (0.1 * A @ B.T - 1) ** 5,
    kernels.Sigmoid(0.2, 0.5): lambda A, B: np.tanh(0.2 * A @ B.T + 0.5),
}


def points(rows, width, density):
    rng = np.random.default_rng(rows)
    return rng.standard_normal((rows, width)) * (rng.random((rows, width)) < density) * 2 / np.sqrt(width * density)


@pytest.mark.parametrize("kernel", DEFINITIONS, ids=str)
@pytest.mark.parametrize(("width", "density"), [(1, 1), (7, 1), (200, 1), (400, 0.05), (3000, 0.002)])
def test_blocks_products_and_expansions_match_the_definition(kernel, width, density):
    X, new = points(700, width, density), points(130, width, density)
    K, rng = DEFINITIONS[kernel](X, X), np.random.default_rng(0)
    rows, cols, coef = rng.permutation(700)[:650], rng.integers(0, 700, 600), rng.standard_normal((700, 3))
    plain = kernel._gram(sparse.csr_array(X) if density < 1 else X)
    fast, held = plain.compiled(), StoredGram(K).compiled()
    assert_allclose(plain.diagonal, K.diagonal(), atol=1e-13)
    for gram, error in (
        (plain, 1e-13),
        (fast, 1e-13),
        (fast.approximate(), 1e-5),
        (CachedGram(fast, 2e6), 1e-13),
        (held, 1e-13),
    ):
        error *= np.abs(K).max()
        assert_allclose(gram.block(rows, cols), K[np.ix_(rows, cols)], rtol=0, atol=error)
        assert_allclose(gram.block(rows, rows), K[np.ix_(rows, rows)], rtol=0, atol=error)
        for subset in (rows, None):
            expected = (K[:, cols] @ coef[:600, 0])[slice(None) if subset is None else subset]
            assert_allclose(gram.product(cols, coef[:600, 0], subset), expected, rtol=0, atol=30 * error)
    for gram in (plain, plain.compiled()):
        for few in (new, new[:1], sparse.csr_array(new)):
            expected = DEFINITIONS[kernel](new[: few.shape[0]], X) @ coef
            assert_allclose(gram.expansion(coef)(few), expected, rtol=0, atol=1e-12 * np.abs(K).max())
    assert_allclose(kernel(new, X), DEFINITIONS[kernel](new, X), atol=1e-13 * np.abs(K).max())


def test_rbf_is_accurate_far_from_the_centre():
    X = points(300, 3, 1)
    X[::2] += 1e6
    kernel, everything = kernels.RBF(0.3), np.arange(300)
    for gram in (kernel._gram(X), kernel._gram(X).compiled()):
        assert_allclose(gram.block(everything, everything), DEFINITIONS[kernel](X, X), atol=1e-9)
        assert_allclose(gram.product(everything, np.ones(300)), DEFINITIONS[kernel](X, X).sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_scale_is_one_over_the_summed_weighted_variances(convert):
    # With weights 3 and 1, the variances are 3 and 3/4, at any offset.
    problem = SoftMargin(convert([[1e9, 0], [1e9 + 4, 2]]), [0, 1], kernel=kernels.RBF(), sample_weight=[3, 1])
    assert problem.kernel.gamma == pytest.approx(1 / 3.75)


def test_feature_map_gives_the_kernel():
    square = kernels.Polynomial(2)
    assert square.feature_map([1, 2]) @ square.feature_map([3, 4]) == pytest.approx(121) == square([[1, 2]], [[3, 4]])
    for merge, length in (True, 6), (False, 9):
        first, second = square.feature_map([[1, 2, 3], [4, 5, 6]], merge=merge)
        assert (len(first), first @ second) == (length, pytest.approx(1024))
    X, cubic = points(20, 3, 1), kernels.Polynomial(3, 0.7, 2)
    assert_allclose(cubic.feature_map(X) @ cubic.feature_map(X).T, (0.7 * X @ X.T + 2) ** 3, atol=1e-11)


def test_symbolic_feature_map():
    a, b, c, d = sympy.symbols("a b c d")
    assert list(kernels.Polynomial(2).feature_map([a, b])) == [a**2, sympy.sqrt(2) * a * b, b**2]
    kernel = kernels.Polynomial(3, 0.5, 2)
    product = kernel.feature_map([a, b]) @ kernel.feature_map([c, d])
    assert sympy.expand(product - ((a * c + b * d) / 2 + 2) ** 3) == 0


def test_feature_map_refuses_what_it_cannot_write():
    with pytest.raises(InputError, match="no real feature map"):
        kernels.Polynomial(2, coef0=-1).feature_map([1, 2])
    with pytest.raises(TooLargeError):
        kernels.Polynomial(10).feature_map(np.ones(100))


def test_factor_reveals_the_rank_and_keeps_small_points():
    X = points(50, 4, 1) * np.logspace(-8, 0, 50)[:, None]
    features = factor(X @ X.T)
    assert features.shape == (50, 4)
    assert_allclose(features @ features.T, X @ X.T, rtol=1e-8)


def test_clipped_zeroes_the_negative_eigenvalues():
    assert_allclose(kernels.Clipped(kernels.Precomputed())([[1, 2], [2, 1]]), np.full((2, 2), 1.5))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_copies_are_found_and_near_copies_are_not(convert):
    X = np.array([[1e20, 1], [0, 2], [1e20, 2], [0, 2], [0, 0], [0, 2]])
    assert list(first_copies(convert(X))) == [0, 1, 2, 1, 4, 1]


@pytest.mark.parametrize("width", [2, 3, 4, 5, 9, 70])
def test_compiled_loops_handle_every_ragged_edge(width):
    X, rng = points(150, width, 1), np.random.default_rng(0)
    K, gram = DEFINITIONS[kernels.RBF(0.3)](X, X), kernels.RBF(0.3)._gram(X).compiled()
    for count, other in rng.integers(0, 150, (25, 2)):
        rows, cols, coef = rng.integers(0, 150, count), rng.integers(0, 150, other), rng.standard_normal(other)
        for form, error in (gram, 1e-13), (gram.approximate(), 1e-4):
            assert_allclose(form.block(rows, cols), K[np.ix_(rows, cols)], rtol=0, atol=error)
            assert_allclose(form.product(cols, coef, rows), K[np.ix_(rows, cols)] @ coef, rtol=0, atol=error)


@pytest.mark.parametrize("held", [150, 600])
def test_a_cache_gives_the_same_values_whichever_rows_it_holds(held):
    X, rng = points(600, 300, 1), np.random.default_rng(0)
    K = DEFINITIONS[kernels.RBF(0.3)](X, X)
    gram = CachedGram(kernels.RBF(0.3)._gram(X).compiled(), 8 * 600 * held)
    for count in 130, 20, 200, 50, 400:
        cols, coef, rows = rng.integers(0, 600, count), rng.standard_normal(count), rng.permutation(600)[:300]
        for form, error in (gram.approximate(), 1e-5), (gram, 1e-13):
            assert_allclose(form.product(cols, coef, rows), K[np.ix_(rows, cols)] @ coef, rtol=0, atol=error)
            assert_allclose(form.block(cols, cols), K[np.ix_(cols, cols)], rtol=0, atol=error)


@pytest.mark.parametrize("parent", [kernels.Linear, kernels.RBF])
@pytest.mark.parametrize("member", ["definition", "__call__"])
def test_a_formula_cannot_be_changed_where_the_solvers_would_not_see_it(parent, member):
    with pytest.raises(InputError, match=r"kernels\.Custom"):
        type("Mine", (parent,), {member: lambda self, A, B: A @ B.T + 1})
