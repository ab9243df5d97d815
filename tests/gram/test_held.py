import numpy as np
import pytest

from svmqp import SoftMargin, kernels, solve
from svmqp.gram.held import CachedGram, held
from svmqp.solvers import kernel_engine

rng = np.random.default_rng(0)
X = rng.uniform(size=(900, 2))
X[:20] = X[20:40] + 1e-4 * (np.arange(20) % 2)[:, None]  # copies and near copies, some of the other class
NARROW = kernels.RBF(5000)


@pytest.mark.parametrize("kernel", [NARROW, kernels.RBF(1)])
def test_it_is_the_kernels_own_matrix_to_rounding(kernel):
    gram, K = held(kernel._gram(X), 1e9)[0], kernel.block(X, X)
    rows, cols, coef = rng.integers(900, size=50), rng.integers(900, size=300), rng.normal(size=300)
    assert gram.block(rows, cols) == pytest.approx(K[np.ix_(rows, cols)], abs=1e-12)
    assert (np.abs(gram.product(cols, coef) - K[:, cols] @ coef) <= 2 * gram.noise(cols, coef)).all()
    assert gram.approximate().product(cols, coef, rows) == pytest.approx(K[np.ix_(rows, cols)] @ coef, abs=1e-4)


def test_a_matrix_that_does_not_fit_is_not_held():
    assert held(kernels.RBF(1)._gram(X), 1e6)[1] == 0


def test_every_form_of_a_matrix_finds_the_repeated_rows():
    wide = rng.normal(size=(40, 128))[np.arange(120) % 40]
    gram = kernels.RBF(0.01)._gram(wide)
    for form in CachedGram(gram, 1e4), held(gram, 1e9)[0], kernels.RBF(1e-9)._gram(wide).centred():
        assert np.array_equal(form.first_copies(), np.arange(120) % 40)
    assert list(gram.take(np.array([45, 3, 5, 83])).first_copies()) == [0, 1, 0, 1]


def test_repeated_wide_rows_reach_the_engine_merged(monkeypatch):
    sizes, run = [], kernel_engine.run
    monkeypatch.setattr(kernel_engine, "run", lambda dual, *rest: sizes.append(dual.size) or run(dual, *rest))
    wide = np.tile(rng.normal(size=(200, 128)), (4, 1))
    assert solve(SoftMargin(wide, wide[:, 0] > 0, kernel=kernels.RBF())).certificate.optimal
    assert sizes == [200]
