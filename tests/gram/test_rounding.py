"""`noise` is per row, and centring keeps the digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from svmqp.estimators import SVC
from svmqp.gram.expansion import Expansion
from svmqp.gram.held import CachedGram, StoredGram
from svmqp.gram.tiles import NUMPY
from svmqp.kernels import RBF, Custom, Linear, Polynomial, Precomputed, Sigmoid


def rbf(A, B, gamma):
    return np.exp(-gamma * np.array([((B - a) ** 2).sum(axis=1) for a in A]))


KERNELS = (
    RBF(0.5),
    RBF(1e-9),
    Polynomial(3, 0.5, 1),
    Sigmoid(0.5, -1),
    RBF(0.5) + 2 * Linear(),
    RBF(0.5) * Polynomial(2),
)


def data(shape, rows=400):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 4))
    if shape == "outlier":
        X[0, 0] = 1e12
    return X


def forms(gram):
    everything = np.arange(gram.size)
    return [gram, gram.compiled(), CachedGram(gram.compiled(), 3e5), gram.take(everything).compiled()]


@pytest.mark.parametrize("kernel", [*KERNELS, Custom(np.inner)], ids=str)
def test_an_outlier_with_no_coefficient_loosens_no_other(kernel):
    cols, coef = np.arange(1, 400), np.random.default_rng(0).standard_normal(399)
    calm, loosened = (kernel._operator(data(shape)).centred().noise(cols, coef)[1:] for shape in ("narrow", "outlier"))
    assert loosened.max() <= 2 * calm.max()


def test_the_numpy_back_end_runs_none_of_the_compiled_code(monkeypatch):
    X, rows = data("narrow"), np.arange(50)
    grams = forms(RBF(0.5)._gram(X)) + forms(StoredGram(rbf(X, X, 0.5)))
    for name in "block", "product", "pick", "combine":
        monkeypatch.setattr(f"svmqp.gram.compiled.CompiledBackend.{name}", None)
    for gram in grams:
        assert_allclose(gram.on(NUMPY).block(rows[:3], rows), rbf(X[:3], X[:50], 0.5), atol=1e-15)


def test_noise_covers_a_matrix_with_a_zero_diagonal():
    X, coef = data("narrow"), np.random.default_rng(0).standard_normal(400)
    gram, everything = Precomputed()._gram(np.log(rbf(X, X, 0.5))).compiled(), np.arange(400)
    error = gram.product(everything, coef) - gram.on(NUMPY).block(everything, everything) @ coef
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
    centred = kernel._gram(convert(X)).centred()
    assert centred.noise(cols, coef).max() < 1e-11 * np.abs(truth).max()
    for gram in forms(centred):
        values, noise = gram.product(cols, coef), gram.noise(cols, coef)
        assert (
            np.abs(values[:6] + gram.at_centre(np.bincount(cols, coef, gram.size), np.zeros(0)) - truth)
            <= 2 * noise[:6]
        ).all()
        assert (np.abs(gram.on(NUMPY).block(cols, cols) @ coef - values) <= 2 * noise).all()
        assert_allclose(gram.approximate().block(cols, cols), gram.whole(), rtol=0, atol=1e-5 * gram.diagonal.max())
        for any_coef in coef, np.abs(coef):
            assert (np.abs(gram.expansion(any_coef)(convert(X)) - gram.product(cols, any_coef)) <= 2 * noise).all()
    assert_allclose(Expansion(kernel, convert(X), coef)(X)[:6], truth, rtol=1e-11)


def test_a_centred_matrix_is_semidefinite_row_by_row():
    """Rows that differ from the centre only by rounding must not become noise when scaled to length 1."""
    X = np.array([0.3] * 5 + [0.1 + 0.2] + [0, 0.1, 0.5, 0.9])[:, None]
    K = RBF(1e-9)._gram(X).centred().whole()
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
