"""Negative eigenvalues planted in matrices too large to test whole, and matrices that only look wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import euclidean_distances

from svmqp import IndefiniteKernelError, InputError, SoftMargin, solve
from svmqp.estimators import SVC
from svmqp.gram.held import StoredGram
from svmqp.kernels import RBF, Clipped, Custom, Precomputed
from tests.routes import blobs

X, y = blobs(1500, 5)


@pytest.fixture
def small_limit(monkeypatch):
    """1,500 rows then count as too many to test whole."""
    monkeypatch.setattr("svmqp.gram.definiteness.DENSE_ROWS", 500)
    monkeypatch.setattr("svmqp.gram.definiteness.SAMPLES", (32, 100))


def test_one_wrong_pair_among_4001_rows_is_found():
    points, labels = blobs(4001, 5)
    K = points @ points.T
    K[1, 2] = K[2, 1] = 50
    with pytest.raises(IndefiniteKernelError) as caught:
        solve(SoftMargin(K, labels, kernel=Precomputed()))
    assert caught.value.eigenvalue <= np.linalg.eigvalsh(K[1:3, 1:3])[0] * (1 - 1e-12)


def broken_minor(K):
    K[1, 2] = K[2, 1] = 1.001 * np.sqrt(K[1, 1] * K[2, 2])


def negative_diagonal(K):
    K[1] = K[:, 1] = 0
    K[1, 1] = -1e-6


def broken_triangle(K):
    lengths = np.sqrt(K.diagonal()[1:4])
    K[1:4, 1:4] = (1.9 * np.eye(3) - 0.9) * np.outer(lengths, lengths)


def nudged_pair(K):
    K[1, 2] = K[2, 1] = 0.9 * K[1, 2] - 0.01


def beside_a_wild_row(K):
    broken_triangle(K)
    K[0] *= 1e12
    K[:, 0] *= 1e12


@pytest.mark.parametrize("kernel", [np.inner, RBF(0.05)], ids=["linear", "rbf"])
@pytest.mark.parametrize("spoil", [broken_minor, negative_diagonal, broken_triangle, nudged_pair, beside_a_wild_row])
def test_a_fault_outside_every_sample_is_found(small_limit, kernel, spoil):
    K = kernel(X, X)
    spoil(K)
    assert StoredGram(K).definiteness.negative_eigenvalue < 0


def test_a_wild_row_hides_nothing_in_a_small_matrix():
    K = X[:100] @ X[:100].T
    beside_a_wild_row(K)
    assert Precomputed()._gram(K).definiteness.negative_eigenvalue < 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kernel", [np.inner, RBF(0.05), RBF(5)], ids=["linear", "smooth", "sharp"])
def test_a_valid_matrix_passes_and_says_what_is_assumed(small_limit, kernel, dtype):
    points = X * np.logspace(-3, 3, len(X))[:, None]
    gram = StoredGram(kernel(points, points).astype(dtype).astype(float))
    for found in gram.definiteness, gram.definiteness_on(np.arange(300)), gram.definiteness_on(np.arange(700)):
        assert found.negative_eigenvalue is None and found.is_assumed
        assert "assumed" in found.note and ("float32" in found.note) == (dtype == np.float32)


def test_the_support_block_shows_what_the_search_cannot(small_limit):
    """One eigenvalue of −2e-6 below a spectrum that is spread evenly over many decades."""
    K = RBF(0.5)(X) + 1e-6 * np.eye(len(X))
    values, vectors = np.linalg.eigh(K[:400, :400])
    K[:400, :400] -= (values[0] + 2e-6) * np.outer(vectors[:, 0], vectors[:, 0])
    gram = StoredGram(K).take(np.arange(len(X)))
    assert gram.definiteness.is_assumed
    assert gram.definiteness_on(np.arange(400)).negative_eigenvalue == pytest.approx(-2e-6)


def test_the_support_block_decides_the_certificate(small_limit):
    K = RBF(0.5)(X) + 1e-6 * np.eye(len(X))
    problem = SoftMargin(K, y, kernel=Precomputed())
    solution = solve(problem)
    assert "assumed" in repr(solution.certificate) and "support vectors' block" in repr(solution.certificate)
    block = np.ix_(*[np.flatnonzero(solution.categories == "bounded")[:450]] * 2)
    values, vectors = np.linalg.eigh(K[block])
    K[block] -= (values[0] + 2e-6) * np.outer(vectors[:, 0], vectors[:, 0])
    problem = SoftMargin(K, y, sample_weight=np.isin(np.arange(len(y)), block[0]), C=1e-3, kernel=Precomputed())
    assert problem.gram.definiteness.is_assumed
    with pytest.raises(IndefiniteKernelError):
        solve(problem)


def test_a_function_is_searched_too(small_limit):
    def function(A, B):
        return A @ B.T - 1e-3 * np.outer(A[:, 0] == X[1, 0], B[:, 0] == X[1, 0])

    assert Custom(function)._operator(X).definiteness.negative_eigenvalue < 0


def test_negated_distances_are_symmetric_and_fit():
    K = -euclidean_distances(5 * X[:200] + 30)
    assert (K != K.T).any()
    model = SVC(kernel="precomputed").fit(K, y[:200])
    assert model.certificates_[0].optimal and model.score(K, y[:200]) > 0.7
    K[3, 7] *= 1.001
    with pytest.raises(InputError, match="row 3, column 7"):
        Precomputed()._gram(K)


def off_by_one_rounding(K):
    """In float32, with half of the entries above the diagonal raised to the next number."""
    K = K.astype(np.float32)
    is_raised = np.triu(np.random.default_rng(0).random(K.shape) < 0.5, 1)
    return np.where(is_raised, np.nextafter(K, np.float32(np.inf)), K)


@pytest.mark.parametrize("form", ["matrix", "function", "clipped"])
@pytest.mark.parametrize("kernel", [np.inner, RBF(1e-3)], ids=["singular", "definite"])
def test_a_matrix_that_is_unsymmetric_by_rounding_predicts_what_was_certified(kernel, form):
    points, labels = load_breast_cancer(return_X_y=True)
    K = off_by_one_rounding(kernel(points, points))
    looked_up = Custom(lambda A, B: K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))])
    data, supplied = {
        "matrix": (K, Precomputed()),
        "function": (np.arange(len(K))[:, None], looked_up),
        "clipped": (K, Clipped(Precomputed())),
    }[form]
    solution = solve(SoftMargin(data, labels, 10, supplied))
    assert_allclose(solution.decision_function(data), solution.decision, atol=1e-5 if K.max() > 1 else 1e-10, rtol=0)
    assert solution.score(data, labels) > 0.95


def test_an_asymmetry_that_is_not_clipped_and_would_move_f_is_refused(monkeypatch):
    monkeypatch.setattr("svmqp.gram.held.DENSE_ROWS", 100)
    points, labels = load_breast_cancer(return_X_y=True)
    coef = 10.0 * labels - 6
    K = off_by_one_rounding(RBF(1e-3)(points)).astype(float)
    assert_allclose(Precomputed()._gram(K).expansion(coef)(K), K @ coef)
    coef -= points @ np.linalg.lstsq(points, coef)[0]  # as at an optimum, w is far smaller than its terms
    with pytest.raises(InputError, match=r"K\(a, b\) differs from K\(b, a\)"):
        Precomputed()._gram(off_by_one_rounding(points @ points.T).astype(float)).expansion(coef)


def test_a_function_whose_rounding_varies_with_the_call_enough_to_move_f_is_refused():
    points, labels = load_breast_cancer(return_X_y=True)

    def function(A, B):
        return A @ B.T if len(A) == 1 else (A @ B.T).astype(np.float32)

    with pytest.raises(InputError, match="from call to call"):
        solve(SoftMargin(points, labels, 10, Custom(function))).predict(points)


def test_a_matrix_that_is_semidefinite_only_on_balanced_vectors_is_centred():
    """−½‖x − x′‖² is the linear kernel, up to terms in x alone and in x′ alone."""
    points, everything, coef = X[:60], np.arange(60), y[:60].astype(float)
    K = -euclidean_distances(points, squared=True) / 2
    plain = Precomputed()._gram(K)
    gram = plain.centred()
    assert plain.definiteness.negative_eigenvalue < 0 and gram.definiteness.negative_eigenvalue is None
    values = gram.product(everything, coef)
    assert coef @ values == pytest.approx(np.sum((coef @ points) ** 2))
    assert_allclose(values + gram.at_centre(coef, np.zeros(0)), K @ coef, atol=1e-10)
    assert_allclose(gram.expansion(coef)(K), values, atol=1e-10)
    assert Precomputed()._gram(-K).centred().definiteness.negative_eigenvalue < 0
