"""The proven rounding bounds, held against ball arithmetic."""

import math

import numpy as np
import pytest
from flint import arb, arb_mat, arb_poly, ctx
from scipy import sparse

from svmqp.gram import lanes
from svmqp.gram.bordered import BorderedGram
from svmqp.gram.held import CachedGram, FeatureGram, held
from svmqp.gram.operator import UNIT
from svmqp.kernels import RBF, Custom, Linear, Polynomial, Precomputed, Sigmoid

SIZE = 90
EVERY, ROWS = np.arange(SIZE), np.arange(12)
balls = np.frompyfunc(arb, 1, 1)


@pytest.fixture(autouse=True)
def many_bits(monkeypatch):
    monkeypatch.setattr(ctx, "prec", 400)


def data(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((SIZE, 4))
    if shape == "wide":
        return rng.random((SIZE, 300)) / 5
    if shape == "sparse":
        return rng.random((SIZE, 2500)) * (rng.random((SIZE, 2500)) < 0.002)
    if shape == "indicators":
        return 0.7 * (rng.random((SIZE, 2500)) < np.where(np.arange(2500) < 40, 0.3, 0))
    if shape == "near copies":
        X[1::2] = X[::2] * (1 + 1e-9)
    if shape == "timestamps":
        X[:, 0] = 1.42e9 + 31536000 * rng.integers(0, 3, SIZE) + X[:, 0]
    if shape == "clusters":
        X[::3] += 22.5  # γ‖x‖² is on both sides of where the points are subtracted
        X[1::9] += 1e6 + 0.1
    return X


SHAPES = "narrow", "wide", "sparse", "indicators", "near copies", "timestamps", "clusters"


def rbf(inner, gamma):
    norms = inner.diagonal()
    return np.exp((2 * inner - norms - norms[:, None]) * gamma)


KERNELS = {
    "rbf": (RBF(0.5), lambda inner: rbf(inner, 0.5)),
    "tiny gamma": (RBF(1e-20), lambda inner: rbf(inner, 1e-20)),
    "huge gamma": (RBF(1e17), lambda inner: rbf(inner, 1e17)),
    "polynomial": (Polynomial(3, 0.3, 1.1), lambda inner: (inner * 0.3 + 1.1) ** 3),
    "nearly constant": (Polynomial(5, 1e-7, 2.1), lambda inner: (inner * 1e-7 + 2.1) ** 5),
    "sigmoid": (Sigmoid(0.3, -1), lambda inner: np.tanh(inner * 0.3 - 1)),
    "sum": (RBF(1e-5) + 0.1 * Linear(), lambda inner: rbf(inner, 1e-5) + inner * 0.1),
    "product": (RBF(0.5) * Polynomial(2), lambda inner: rbf(inner, 0.5) * inner**2),
}


def inner_products(X):
    matrix = arb_mat(X[:, X.any(axis=0)].tolist())
    return np.array((matrix * matrix.transpose()).tolist())


def distance(values, truth):
    return np.abs(balls(values) - truth).astype(float)


def check(gram, K):
    rng = np.random.default_rng(1)
    compiled = gram.compiled()
    forms = gram, compiled, CachedGram(compiled, 3e4), held(gram, 1e9)[0], compiled.take(EVERY)
    assert (distance(forms[-1].diagonal, K.diagonal()) <= forms[-1].diagonal_error + 1e-90).all()  # the balls' radius
    for cols, coef in (EVERY, np.tile([0.1, -0.1], SIZE // 2)), (rng.integers(0, 20, 7), rng.standard_normal(7)):
        truth, bound = K[ROWS][:, cols] @ balls(coef), gram.product_error(cols, coef)[ROWS]
        for form in forms:
            assert np.array_equal(form.product_error(cols, -np.abs(coef))[ROWS], bound)
            assert (distance(form.product(cols, coef)[ROWS], truth) <= bound).all()
            assert (distance(form.block(ROWS, cols), K[ROWS][:, cols]) @ np.abs(coef) <= bound).all()
        values, errors = forms[-1].precise_product(cols, coef, ROWS)
        assert (distance(values, truth) <= errors).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", KERNELS)
def test_the_bounds_hold_for_a_formula(name, shape):
    (kernel, definition), X = KERNELS[name], data(shape)
    gram, K = kernel._operator(sparse.csr_array(X) if shape == "sparse" else X), definition(inner_products(X))
    check(gram, K)
    if (centred := gram.centred()) is not gram:
        # The parent is K less its constant part: the value at two zero vectors.
        K = K - (definition(np.array([[arb(0)]]))[0, 0] if name != "sum" else 1)
        border = K[centred.centre[0]] - centred.offset
        check(centred, K - border - border[:, None])


@pytest.mark.parametrize("shape", ["narrow", "clusters"])
def test_the_bounds_hold_for_supplied_values(shape):
    X = data(shape)
    K, distances = X @ X.T, np.abs(X - X[:, None]).sum(axis=2)
    check(Precomputed()._gram(K), balls(K))
    check(
        Custom(lambda A, B: K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))])._operator(1.0 * EVERY[:, None]),
        balls(K),
    )
    askew = K * (1 + 12 * UNIT * np.tri(SIZE, k=-1))
    check(Precomputed()._gram(askew), (balls(askew) + askew.T) / 2)
    centred = Precomputed()._gram(-distances).centred()
    border = balls(-distances[centred.centre[0]]) - centred.offset
    check(centred, balls(-distances) - border - border[:, None])


@pytest.mark.parametrize("shape", ["narrow", "sparse", "timestamps"])
def test_the_bounds_hold_for_linear_features(shape):
    X, coef = data(shape), np.random.default_rng(2).standard_normal(SIZE)
    gram = FeatureGram(sparse.csr_array(X) if shape == "sparse" else X).centred()
    used = X.any(axis=0)
    features = arb_mat((balls(X[:, used]) - gram.centre[used]).tolist())
    check(gram, np.array((features * features.transpose()).tolist()))
    w, errors = gram.precise_weights(coef)
    held_features = sparse.csr_array(gram.features).toarray()[:, used]
    assert (distance(w[used], balls(coef) @ balls(held_features)) <= errors[used]).all()


@pytest.mark.parametrize("name", ["rbf", "polynomial", "tiny gamma"])
def test_the_bounds_hold_for_combinations_of_the_points(name):
    (kernel, definition), X = KERNELS[name], data("near copies")[:-3]
    A = np.array([np.zeros(len(X)), np.resize([0.1, -0.1], len(X)), np.random.default_rng(3).random(len(X))])
    points = balls(np.vstack([np.eye(len(X)), A]))
    gram, K = BorderedGram(kernel._operator(X), A), points @ definition(inner_products(X)) @ points.T
    check(gram, K)
    backwards = EVERY[::-1].copy()  # which puts the new points among the rows that are checked
    check(gram.take(backwards), K[::-1, ::-1])


def test_lifted_features_are_within_their_stated_error():
    x = 1950 + data("narrow")[:, :1]
    gram = (0.3 * Polynomial(4, 0.7, 1.3))._gram(x).centred()
    weights = [arb(0.3) * math.comb(4, k) for k in range(5)]
    scales = [(weight * arb(0.7) ** k * arb(1.3) ** (4 - k)).sqrt() for k, weight in enumerate(weights)]
    truth = balls(x) ** np.arange(5).astype(object) * scales - gram.centre
    assert (distance(gram.features, truth) <= gram.feature_error * np.abs(gram.features) + gram.centre_error).all()
    check(gram, truth @ truth.T)


def test_a_long_sum_of_equal_terms_is_within_a_bound_that_does_not_grow():
    X, cols, coef = np.ones((8, 1)), np.zeros(200_000, np.intp), np.full(200_000, 0.1)
    for gram in RBF(1)._operator(X), Linear()._operator(X), Linear()._gram(X), Precomputed()._gram(X @ X.T):
        bound = gram.product_error(cols, coef)
        assert bound.max() < 100 * UNIT * coef.sum()
        for form in gram, gram.compiled():
            assert (distance(form.product(cols, coef), arb(0.1) * len(cols)) <= bound).all()


def test_outliers_loosen_no_other_row_and_precise_products_gain_digits():
    X, coef = data("narrow"), np.tile([1.0, -1.0], SIZE // 2)
    X[:3] *= [[10], [30], [1e9]]
    gram = RBF(1 / 4)._operator(X)
    assert np.median(gram.product_error(EVERY, coef)) < 100 * UNIT * SIZE
    values, errors = gram.precise_product(EVERY, coef, EVERY[3:])
    assert (errors <= 3 * UNIT * np.abs(values) + 1e-20 * SIZE).all()


@pytest.mark.parametrize("first", [0, 1])
def test_the_polynomials_behind_the_vector_exp_are_within_two_roundings(first):
    """On |x| ≤ ½, by the sizes of the difference's Chebyshev coefficients. Later Taylor terms are below 10⁻⁴⁰."""
    series = [arb(2).log() ** (k + first) / math.factorial(k + first) for k in range(30)]
    difference = arb_poly(series) - arb_poly(lanes._coefficients(lanes.DEGREE[64], first))
    scaled = np.array([float(value) / 2**k for k, value in enumerate(difference.coeffs())])
    assert np.abs(np.polynomial.chebyshev.poly2cheb(scaled)).sum() < 2 * UNIT * 0.59
