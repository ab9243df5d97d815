from fractions import Fraction as F

import numpy as np
import pytest

from svmqp import (
    HardMargin,
    IndefiniteKernelError,
    InputError,
    SoftMargin,
    TooLargeError,
    kernels,
    solve,
    solve_exactly,
)
from tests.routes import THREE, blobs


@pytest.mark.parametrize("tenth", [0.1, F(1, 10), np.float32(0.1)])
def test_a_float_is_read_as_its_shortest_decimal(tenth):
    solution = solve_exactly(SoftMargin(*THREE, C=tenth))
    assert solution.w == (F(1, 5), F(1, 5))
    assert solution.b_interval == (F(-2, 5), F(-1, 5))
    assert solve_exactly(HardMargin(np.array([[tenth], [-tenth]]), [1, -1])).w == (10,)


@pytest.mark.parametrize("far", [10**17, np.int64(10**18), F(10**30, 3)])
def test_integers_and_fractions_are_kept_as_given(far):
    solution = solve_exactly(HardMargin([[far + 1], [far]], [1, -1]))
    assert (solution.w, solution.b) == ((2,), -2 * F(int(far) if isinstance(far, np.integer) else far) - 1)


@pytest.mark.parametrize(
    "kernel", [kernels.Linear(), kernels.Polynomial(3, F(1, 3), 1), kernels.Precomputed()], ids=str
)
def test_a_hundred_points_have_no_gap_at_all(kernel):
    X, y = blobs(100, 4)
    problem = SoftMargin(kernels.RBF(1)(X) if kernel.takes_gram else X, y, kernel=kernel)
    solution, everything = solve_exactly(problem), np.arange(100)
    K, coef = problem.in_fractions().gram.block(everything, everything), np.array(solution.dual_coef)
    values = np.array(solution.decision) - solution.b
    assert list(K[:3] @ coef) == list(values[:3])
    assert coef @ values / 2 + sum(solution.slack) == solution.objective == sum(solution.alpha) - coef @ values / 2


def test_what_has_no_exact_answer_is_refused():
    with pytest.raises(InputError, match="no rational values"):
        solve_exactly(HardMargin(*THREE, kernel=kernels.RBF(1)))
    with pytest.raises(TooLargeError, match="Use solve"):
        solve_exactly(SoftMargin(*blobs(2001)))
    X, y = blobs(30, 2)
    with pytest.raises(IndefiniteKernelError, match="read exactly"):
        solve_exactly(SoftMargin(X @ X.T, y, kernel=kernels.Precomputed()))


def test_last_resort_is_named():
    solution = solve(HardMargin([[1e-14], [-1e-14], [1], [2], [3]], [1, -1, 1, 1, 1]))
    assert (solution.finished_by, solution.certificate.basis, solution.certificate.gap) == ("rational", "rational", 0)
