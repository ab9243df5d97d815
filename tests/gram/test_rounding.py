"""Products against higher precision: `noise` is honest, tight and per row, and centring keeps the digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from svmqp.estimators import SVC
from svmqp.gram.cached import CachedGram
from svmqp.gram.expansion import Expansion
from svmqp.gram.stored import StoredGram
from svmqp.kernels import RBF, Custom, Linear, Polynomial, Precomputed, Sigmoid

extended = pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs 80-bit floats")


def inner(A, B):
    return np.einsum("ik,jk->ij", A, B)


def rbf(A, B, gamma):
    return np.exp(-gamma * np.array([((B - a) ** 2).sum(axis=1) for a in A]))


KERNELS = {
    "rbf": (RBF(0.5), lambda A, B: rbf(A, B, 0.5)),
    "polynomial": (Polynomial(3, 0.5, 1), lambda A, B: (inner(A, B) / 2 + 1) ** 3),
    "sigmoid": (Sigmoid(0.5, -1), lambda A, B: np.tanh(inner(A, B) / 2 - 1)),
    "sum": (RBF(0.5) + 2 * Linear(), lambda A, B: rbf(A, B, 0.5) + 2 * inner(A, B)),
    "product": (RBF(0.5) * Polynomial(2), lambda A, B: rbf(A, B, 0.5) * inner(A, B) ** 2),
}


def data(shape, rows=400):
    rng = np.random.default_rng(0)
    if shape == "wide":
        return rng.random((rows, 400)) / 5
    if shape == "indicators":
        return (rng.random((rows, 600)) < np.where(np.arange(600) < 70, 0.4, 0.001)) * 0.1
    if shape == "sparse":
        return rng.random((rows, 600)) * (rng.random((rows, 600)) < 0.02)
    X = rng.standard_normal((rows, 4))
    if shape == "clusters":
        X[::2] += 20
        X[1::4] += 1e6 + 0.1
    if shape == "wild":
        X[0, 0] = 1e12
    return X


def forms(gram):
    everything = np.arange(gram.size)
    return [gram, gram.compiled(), CachedGram(gram.compiled(), 3e5), gram.take(everything).compiled()]


@extended
@pytest.mark.parametrize("shape", ["narrow", "wide", "sparse", "indicators", "clusters", "wild"])
@pytest.mark.parametrize("name", KERNELS)
def test_noise_covers_the_error_of_a_product_and_of_the_plain_definition(name, shape):
    (kernel, definition), X, rng = KERNELS[name], data(shape), np.random.default_rng(1)
    rows, precise = np.arange(40), X.astype(np.longdouble)
    K = definition(precise[rows], precise)
    for gram in forms(kernel.operator(sparse.csr_array(X) if shape == "sparse" else X)):
        for cols, coef in (np.arange(400), np.repeat([0.1, -0.1], 200)), (np.arange(3), rng.standard_normal(3)):
            truth, noise = K[:, cols] @ coef, gram.noise(cols, coef)[rows]
            assert (np.abs(gram.product(cols, coef)[rows] - truth) <= 2 * noise).all()
            assert (np.abs(gram.plain_block(rows, cols) @ coef - truth) <= 2 * noise).all()


@pytest.mark.parametrize("kernel", [*(pair[0] for pair in KERNELS.values()), RBF(1e-9), Custom(np.inner)], ids=str)
def test_a_wild_row_with_no_coefficient_loosens_no_other(kernel):
    cols, coef = np.arange(1, 400), np.random.default_rng(0).standard_normal(399)
    calm, wild = (kernel.operator(data(shape)).centred().noise(cols, coef)[1:] for shape in ("narrow", "wild"))
    assert wild.max() <= 2 * calm.max()


def test_plain_block_runs_none_of_the_compiled_code(monkeypatch):
    X, rows = data("narrow"), np.arange(50)
    grams = forms(RBF(0.5).gram(X)) + forms(StoredGram(rbf(X, X, 0.5)))
    monkeypatch.setattr("svmqp.gram.tiles.Formula.apply_link", None)
    for name in "block", "product", "pick", "combine":
        monkeypatch.setattr(f"svmqp.gram.compiled.CompiledBackend.{name}", None)
    for gram in grams:
        assert_allclose(gram.plain_block(rows[:3], rows), rbf(X[:3], X[:50], 0.5), atol=1e-15)


def test_noise_covers_a_matrix_with_a_zero_diagonal():
    X, coef = data("narrow"), np.random.default_rng(0).standard_normal(400)
    gram, everything = Precomputed().gram(np.log(rbf(X, X, 0.5))).compiled(), np.arange(400)
    error = gram.product(everything, coef) - gram.plain_block(everything, everything) @ coef
    assert (np.abs(error) <= gram.noise(everything, coef)).all()


NEARLY_CONSTANT = {
    "rbf": (RBF(1e-9), lambda a, b: mpmath.exp(-mpmath.mpf(1e-9) * mpmath.fsum((a - b) ** 2))),
    "polynomial": (Polynomial(9, 1e-10, 2), lambda a, b: (mpmath.mpf(1e-10) * (a @ b) + 2) ** 9),
    "sum": (
        3 * RBF(1e-9) + 1e-9 * Linear(),
        lambda a, b: 3 * mpmath.exp(-mpmath.mpf(1e-9) * mpmath.fsum((a - b) ** 2)) + mpmath.mpf(1e-9) * (a @ b),
    ),
}


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", NEARLY_CONSTANT)
def test_centring_keeps_the_digits_of_a_nearly_constant_kernel(name, convert):
    (kernel, definition), X, cols = NEARLY_CONSTANT[name], data("narrow", 200), np.arange(200)
    coef = 1e9 * np.tile([1.0, -1.0], 100)
    with mpmath.workdps(40):
        points = np.frompyfunc(mpmath.mpf, 1, 1)(X)
        truth = np.array([float(coef @ [definition(a, b) for b in points]) for a in points[:6]])
    centred = kernel.gram(convert(X)).centred()
    assert centred.noise(cols, coef).max() < 1e-11 * np.abs(truth).max()
    for gram in forms(centred):
        values, noise = gram.product(cols, coef), gram.noise(cols, coef)
        assert (
            np.abs(values[:6] + gram.at_centre(np.bincount(cols, coef, gram.size), np.zeros(0)) - truth)
            <= 2 * noise[:6]
        ).all()
        assert (np.abs(gram.plain_block(cols, cols) @ coef - values) <= 2 * noise).all()
        assert_allclose(gram.rough().block(cols, cols), gram.whole(), rtol=0, atol=1e-5 * gram.diagonal.max())
        for any_coef in coef, np.abs(coef):
            assert (np.abs(gram.expansion(any_coef)(convert(X)) - gram.product(cols, any_coef)) <= 2 * noise).all()
    assert_allclose(Expansion(kernel, convert(X), coef)(X)[:6], truth, rtol=1e-11)


def test_a_centred_matrix_is_semidefinite_row_by_row():
    """Rows that differ from the centre only by rounding must not become noise when scaled to length 1."""
    X = np.array([0.3] * 5 + [0.1 + 0.2] + [0, 0.1, 0.5, 0.9])[:, None]
    K = RBF(1e-9).gram(X).centred().whole()
    assert K.max() < 1e-8
    assert np.linalg.eigvalsh(K / np.sqrt(np.outer(K.diagonal(), K.diagonal())))[0] > -1e-13


@pytest.mark.parametrize("gamma", [1e-9, 1e-7, 1e-5])
def test_iris_is_certified_at_a_tiny_gamma_and_any_C(gamma):
    """As γ → 0 the RBF model at C is the linear one at 2γC, to within a few γ‖x‖² · 2γC."""
    X, y = load_iris(return_X_y=True)
    X = scale(X)
    for C in 1e-2, 1e4, 1e7, 1e10:
        assert all(certificate.optimal for certificate in SVC(C=C, gamma=gamma).fit(X, y).certificates_)
    models = SVC(C=5 / gamma, gamma=gamma), SVC(C=10, kernel="linear")
    curved, flat = (model.fit(X[50:], y[50:]).decision_function(X) for model in models)
    assert_allclose(curved, flat, rtol=0, atol=1000 * gamma)


@extended
def test_noise_covers_a_long_sum_of_equal_terms():
    gram, rows, cols = RBF(0.3).gram(np.arange(20_000.0)[:, None] % 2), np.arange(8), np.arange(20_000)
    for size in 0.1, 0.7, 1 / 3:
        coef = np.repeat([size, -0.999 * size], 10_000)
        truth = gram.plain_block(rows, cols).astype(np.longdouble) @ coef
        for form in gram, gram.compiled():
            assert (np.abs(form.product(cols, coef, rows) - truth) <= gram.noise(cols, coef)[rows]).all()
