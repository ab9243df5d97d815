"""Answers that can be worked out by hand, on every route."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmqp import Category, HardMargin, NotSeparableError, SoftMargin, kernels, solve
from tests.routes import ALL_ROUTES, DECLARED, FIVE, THREE, XOR, blobs

every_route = pytest.mark.parametrize("route", ALL_ROUTES)


@every_route
@pytest.mark.parametrize(
    ("data", "alpha", "w"), [(THREE, [1 / 4, 0, 1 / 4], [1 / 2, 1 / 2]), (FIVE, [1 / 2, 0, 2, 0, 5 / 2], [-1, 2])]
)
def test_hard_margin_and_the_solvers_own_answer(route, data, alpha, w):
    solution = route(HardMargin(*data))
    for answer, tolerance in (solution, 1e-12), (solution.raw, 1e-4):
        assert_allclose(answer.alpha, alpha, atol=tolerance)
        assert_allclose(answer.w, w, atol=tolerance)
        assert answer.b == pytest.approx(-2, abs=tolerance)
        assert answer.objective == pytest.approx(np.dot(w, w) / 2, abs=tolerance)
    assert list(solution.support) == list(np.flatnonzero(alpha))
    assert solution.margin_width == pytest.approx(2 / np.linalg.norm(w))
    assert solution.certificate.gap <= 1e-9


@every_route
def test_multiplier_can_be_bounded_without_slack(route):
    solution = route(SoftMargin(*THREE, C=0.25))
    assert list(solution.categories) == [Category.BOUNDED, Category.ZERO, Category.BOUNDED]
    assert list(solution.alpha) == [0.25, 0, 0.25]
    assert list(solution.mu) == [0, 0.25, 0]
    assert list(solution.slack) == [0, 0, 0]
    assert list(solution.kkt_table().place) == ["on the margin", "outside the margin", "on the margin"]


@every_route
def test_b_is_an_interval_when_no_multiplier_is_free(route):
    solution = route(SoftMargin(*THREE, C=0.1))
    assert_allclose(solution.w, [0.2, 0.2])
    assert_allclose(solution.b_interval, [-0.4, -0.2])
    assert solution.b == pytest.approx(-0.3)
    assert -0.4 - 1e-5 <= solution.raw.b <= -0.2 + 1e-5
    assert_allclose(solution.raw.w, [0.2, 0.2], atol=1e-5)


@every_route
def test_xor_needs_the_quadratic_kernel(route):
    with pytest.raises(NotSeparableError) as caught:
        route(HardMargin(*XOR))
    assert_allclose(pickle.loads(pickle.dumps(caught.value)).witness.weights, 1 / 2)
    solution = route(HardMargin(*XOR, kernel=kernels.Polynomial(2, coef0=1)))
    assert_allclose(solution.alpha, 1 / 8)
    assert_allclose(solution.raw.alpha, 1 / 8, atol=1e-5)
    assert_allclose(solution.decision_function([[2, 3]]), -6)  # f = −x₁x₂
    with pytest.raises(AttributeError, match="only for the linear kernel"):
        _ = solution.w
    with pytest.raises(AttributeError, match="no upper bound"):
        _ = solution.mu


@every_route
@pytest.mark.parametrize("C", [2.5, 3, 1e6])
def test_soft_margin_is_the_hard_one_once_c_reaches_the_largest_multiplier(route, C):
    assert_allclose(route(SoftMargin(*FIVE, C=C)).alpha, [1 / 2, 0, 2, 0, 5 / 2], atol=1e-10)


@every_route
def test_two_points_under_rbf(route):
    solution = route(HardMargin([[0], [1]], ["no", "yes"], kernel=kernels.RBF(0.7)))
    assert_allclose(solution.alpha, 1 / (1 - np.exp(-0.7)))
    assert list(solution.predict([[-1], [0.4], [0.6]])) == ["no", "no", "yes"]


@every_route
def test_kkt_table_names_all_five_places(route):
    # The heavy points fix f(x) = x, and the light ones cancel in both Σαy and Σαyx.
    X = [[-1], [1], [3], [0.5], [0], [-2], [0.5], [0], [-2]]
    y = [-1, 1, 1, 1, 1, 1, -1, -1, -1]
    weights = [1000, 1000, 1, 0.01, 0.01, 0, 0.01, 0.01, 0]
    table = route(SoftMargin(X, y, sample_weight=weights)).kkt_table()
    assert list(table.columns) == [
        "label",
        "alpha",
        "mu",
        "slack",
        "functional_margin",
        "distance",
        "category",
        "place",
    ]
    assert list(table.place[1:6]) == [
        "on the margin",
        "outside the margin",
        "inside the margin",
        "on the boundary",
        "misclassified",
    ]
    assert list(table.category[1:6]) == ["free", "zero", "bounded", "bounded", "zero"]
    assert_allclose(table.slack[1:6], [0, 0, 0.5, 1, 3], atol=1e-12)
    assert_allclose(table.distance[1:6], [1, 3, 0.5, 0, 2], atol=1e-12)


def _squared_inner_product(A, B):
    return (A @ B.T + 1) ** 2


KERNELS = [
    kernels.Linear(),
    kernels.Polynomial(3, 0.5, 1),
    kernels.Polynomial(6, 0.1, 1),
    kernels.RBF(),
    kernels.Clipped(kernels.Sigmoid(0.5, -1)),
    kernels.Custom(_squared_inner_product),
    kernels.Precomputed(),
]


@every_route
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: repr(kernel)[:20])
def test_kkt_conditions_hold_when_recomputed_from_the_kernel(route, kernel):
    X, y = blobs(40, 6)
    X = X @ X.T if kernel.takes_gram else X
    problem = SoftMargin(X, y, C=2, kernel=kernel)
    solution = pickle.loads(pickle.dumps(route(problem)))
    K = problem.kernel(X, X)
    f = K @ solution.dual_coef + solution.b
    primal = solution.dual_coef @ K @ solution.dual_coef / 2 + 2 * np.maximum(1 - y * f, 0).sum()
    dual = solution.alpha.sum() - solution.dual_coef @ K @ solution.dual_coef / 2
    assert solution.objective == pytest.approx(primal, rel=1e-9) == dual
    assert abs(solution.alpha @ y) < 1e-12 and solution.alpha.max() <= 2
    assert_allclose(solution.decision_function(X), f, atol=1e-9)


@pytest.mark.parametrize("route", DECLARED)
def test_sigmoid_is_declared_where_it_is_definite(route):
    # K = tanh(1)·I, so α = 1 / tanh(1).
    assert_allclose(route(HardMargin(np.eye(2), [0, 1], kernels.Sigmoid(1, 0))).alpha, 1 / np.tanh(1))


def test_declarations_solve_by_hand_in_the_users_units():
    problem = SoftMargin(np.array(THREE[0]) * 10, THREE[1], C=5)
    primal, dual = problem.primal(), problem.dual()
    assert primal.cvxpy.solve("CLARABEL") == pytest.approx(1 / 400, rel=1e-4) == dual.cvxpy.solve("CLARABEL")
    assert_allclose(primal.w.value, [0.05, 0.05], atol=1e-5)
    assert_allclose(primal.slack.value, 0, atol=1e-5)
    assert_allclose(dual.alpha.value, [1 / 400, 0, 1 / 400], atol=1e-5)
    assert dual.balance.dual_value == pytest.approx(-2, abs=1e-3) == primal.b.value


def test_default_solver_depends_on_size_and_kernel():
    assert solve(SoftMargin(*blobs(300))).solver == "clarabel"
    assert solve(SoftMargin(*blobs(301))).solver == "newton"
    assert solve(SoftMargin(*blobs(301), kernel=kernels.RBF())).solver == "smo"
    assert solve(SoftMargin(*blobs(301)).primal()).solver == "clarabel"
