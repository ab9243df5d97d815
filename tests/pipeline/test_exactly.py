from fractions import Fraction as F

import mpmath
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from svmqp import (
    SVDD,
    HardMargin,
    IndefiniteKernelError,
    InputError,
    NuClassification,
    SoftMargin,
    TooLargeError,
    kernels,
    solve,
    solve_exactly,
)
from svmqp.pipeline import exactly
from svmqp.pipeline.exactly import last_resort
from svmqp.runtime import Budget
from tests.extremes import exact_optimum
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
    K, coef = problem._in_fractions().gram.block(everything, everything), np.array(solution.dual_coef)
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
    assert solution.certificate.dual_objective < 1 / (2 * F(1e-14) ** 2) < solution.certificate.primal_objective


@pytest.mark.parametrize("C", [1e6, 1e8])
def test_last_resort_predicts_where_the_coefficients_cancel(C):
    problem = SoftMargin([[1], [1 + 1e-8], [1], [-1]], [1, 1, -1, -1], C, kernels.RBF(1))
    solution, exact = last_resort(solve(problem), Budget()), exact_optimum(problem)
    assert solution.certificate.dual_objective <= exact.objective <= solution.certificate.primal_objective
    assert solution.decision_function(problem.X) == pytest.approx(np.array(exact.decision, float), abs=1e-14)
    # Rows 0 and 2 cancel, which leaves the hard margin between the other two.
    near, far = 1 + 1e-8, -1
    expected = (np.exp(-((0.2 - near) ** 2)) - np.exp(-((0.2 - far) ** 2))) / (1 - np.exp(-((near - far) ** 2)))
    assert solution.decision_function([[0.2]])[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Linear() + 0 * kernels.RBF(1)], ids=["exact", "balls"])
@pytest.mark.parametrize(("model", "labels"), [(NuClassification, 2), (SVDD, 1)])
def test_last_resort_bounds_the_error_in_the_reported_w(model, labels, kernel):
    X, y = blobs(12)
    X -= X.mean(axis=0) + 1 / 8
    data = (X, y)[:labels]
    solution = last_resort(solve(model(*data, nu=0.625, kernel=kernel)), Budget())
    exact, certificate = exact_optimum(model(*data, nu=0.625)), solution.certificate
    exactly = np.vectorize(F, [object])
    w = exactly(solution.w) if hasattr(solution, "w") else exactly(solution.dual_coef) @ exactly(X)
    assert sum((w - exact.w) ** 2) <= F(certificate.w_error) ** 2 * (w @ w) < 1e-26 * (w @ w)
    assert certificate.dual_objective <= certificate.objective == float(exact.objective) <= certificate.primal_objective


def test_last_resort_has_the_right_categories_on_raw_timestamps():
    rng = np.random.default_rng(3)
    X = np.c_[1.42e9 + 31536000 * rng.integers(0, 8, 40), rng.normal(size=40)]
    y, gamma = X[:, 1] + rng.normal(size=40) > 0.3, 1 / (2 * X.var())
    solution = last_resort(solve(SoftMargin(X, y, kernel=kernels.RBF(gamma))), Budget())
    with mpmath.workprec(900):  # the KKT equations of the claimed categories, solved apart from our own code
        points, signs = mpmath.matrix(X.tolist()), np.where(y, 1, -1).astype(object)
        K = np.array(
            [[mpmath.exp(-gamma * mpmath.norm(points[i, :] - points[j, :]) ** 2) for j in range(40)] for i in range(40)]
        )
        free, coef = solution.categories == "free", signs * (solution.categories == "bounded")
        system = [[*row, 1] for row in K[free][:, free]] + [[1] * free.sum() + [0]]
        *coef[free], b = mpmath.lu_solve(system, [*(signs - K @ coef)[free], -coef.sum()])
        margins = signs * (K @ coef + b)
        assert all(0 < alpha < 1 for alpha in (signs * coef)[free])
        assert margins[solution.categories == "zero"].min() > 1 > margins[solution.categories == "bounded"].max()


def test_last_resort_finishes_an_unscaled_quartic(monkeypatch):
    monkeypatch.setattr(exactly, "LAST_RESORT_SECONDS", 60)  # it takes about two, but the machine may be busy
    X, y = load_breast_cancer(return_X_y=True)
    problem = SoftMargin(X[::3, :4], y[::3], kernel=kernels.Polynomial(4, 0.25, 1))
    solution = solve(problem)
    margins = problem.signs * solution.decision_function(problem.X)
    assert margins[solution.categories == "free"] == pytest.approx(1, abs=1e-12)
    assert margins[solution.categories == "zero"].min() > 1
    assert abs(problem.signs @ solution.alpha) < 1e-14


def test_last_resort_does_not_begin_what_would_take_long(monkeypatch):
    solution = solve(SoftMargin(*blobs(3000, apart=1), kernel=kernels.RBF(1)))
    monkeypatch.setattr(exactly.proving, "points_of", None)
    assert last_resort(solution, Budget()) is None


def test_the_problem_of_an_exact_solution_can_be_solved_again():
    exact = solve_exactly(SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=0.1))
    assert solve_exactly(exact.problem).b_interval == (F(-2, 5), F(-1, 5))
