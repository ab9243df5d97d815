"""Sums, products and multiples of kernels, against the same matrix written out."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import svmqp
from svmqp import IndefiniteKernelError, InputError, SoftMargin, solve
from svmqp.gram.held import StoredGram
from svmqp.kernels import RBF, Clipped, Custom, Linear, Polynomial, Precomputed, Sigmoid
from tests.routes import ALL_ROUTES, THREE, XOR, blobs


def rbf(A, B):
    return np.exp(-0.5 * cdist(A, B, "sqeuclidean"))


CASES = {
    RBF(0.5) + 2 * Linear(): lambda A, B: rbf(A, B) + 2 * A @ B.T,
    RBF(0.5) * (Linear() + 1): lambda A, B: rbf(A, B) * (A @ B.T + 1),
    (Linear() * Linear() + Polynomial(2, 1, 1)) / 4: lambda A, B: ((A @ B.T) ** 2 + (A @ B.T + 1) ** 2) / 4,
    Custom(np.inner) + np.float64(3) * RBF(0.5): lambda A, B: A @ B.T + 3 * rbf(A, B),
}


def check(kernel, route, rows, convert=np.asarray):
    (X, y), new = blobs(rows), blobs(20, seed=1)[0]
    solution = pickle.loads(pickle.dumps(route(SoftMargin(convert(X), y, kernel=kernel))))
    assert svmqp.certify(
        SoftMargin(CASES[kernel](X, X), y, kernel=Precomputed()), dual_coef=solution.dual_coef, b=solution.b
    ).optimal
    expected = CASES[kernel](new, X) @ solution.dual_coef + solution.b
    assert_allclose(solution.decision_function(convert(new)), expected, atol=1e-8)
    assert_allclose(kernel.diagonal(new), CASES[kernel](new, new).diagonal())


@pytest.mark.parametrize("route", ALL_ROUTES)
@pytest.mark.parametrize("kernel", CASES, ids=str)
def test_every_route_solves_the_matrix_written_out(kernel, route):
    check(kernel, route, 30)


@pytest.mark.parametrize("kernel", list(CASES)[:3], ids=str)
def test_engines_take_sparse_points_and_hold_no_matrix(kernel):
    check(kernel, solve, 900, sparse.csr_array)
    gram = kernel._gram(blobs(100_000)[0])
    assert not isinstance(gram, StoredGram)
    assert gram.definiteness.negative_eigenvalue is None and gram.definiteness.note is None


def test_scale_is_resolved_inside():
    problem = SoftMargin([[0], [4]], [0, 1], kernel=Linear() * (2 * RBF() + Custom(RBF())))
    assert problem.kernel == Linear() * (2 * RBF(0.25) + Custom(RBF(0.25)))


def test_scale_inside_a_function_is_refused():
    with pytest.raises(InputError, match="Give gamma as a number"):
        SoftMargin(*THREE, kernel=Custom(lambda A, B: RBF()(A, B) + A @ B.T))
    assert_allclose(RBF()([[2]], [[0], [4]]), [[np.exp(-1)] * 2])


def test_rational_combinations_are_solved_exactly():
    """(x·x′ + 1)² gives XOR α = 1/8, and a multiple of the kernel divides α."""
    kernel = 0.1 * (Linear() * Linear() + 2 * Linear() + 1)
    assert svmqp.solve_exactly(svmqp.HardMargin(*XOR, kernel)).alpha == (Fraction(10, 8),) * 4
    with pytest.raises(InputError, match="no rational values"):
        svmqp.solve_exactly(svmqp.HardMargin(*XOR, RBF(1) + Linear()))


def test_an_indefinite_part_is_tested_in_the_whole():
    X, y = blobs()
    with pytest.raises(IndefiniteKernelError):
        solve(SoftMargin(X, y, kernel=Sigmoid() + Linear()))
    for kernel in Clipped(Sigmoid() + Linear()), Clipped(Sigmoid()) + Linear():
        solution = solve(SoftMargin(X, y, kernel=kernel))
        assert_allclose(solution.decision_function(X), solution.decision, atol=1e-7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: -2 * RBF(),
        lambda: RBF() - Linear(),
        lambda: -RBF(),
        lambda: RBF() - 1,
        lambda: RBF() / 0,
        lambda: np.nan * RBF(),
        lambda: Precomputed() + RBF(),
        lambda: Precomputed().diagonal(np.eye(2)),
    ],
)
def test_what_is_no_kernel_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_repr_reads_as_it_was_written():
    assert repr(sum([RBF(0.5), 2 * Linear()])) == "RBF(gamma=0.5) + 2 * Linear()"
    assert repr(0.5 * (Linear() + 1) * RBF()) == "0.5 * (Linear() + Constant(value=1)) * RBF(gamma='scale')"
