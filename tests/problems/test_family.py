"""The ν models, regression, one-class and the squared hinge: against theory, and beside scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

from svmqp import (
    EpsilonRegression,
    HardMargin,
    InputError,
    NuClassification,
    NuRegression,
    OneClass,
    SoftMargin,
    certify,
    cross_check,
    kernels,
    solve,
    solve_exactly,
)
from tests.routes import ALL_ROUTES, THREE, blobs

X, y = blobs(80, apart=2)
X = X + 2  # away from the origin, for the linear one-class model
t = np.sin(X[:, 0]) + X[:, 1] / 2 + 50
MODELS = {
    "nu": (lambda kernel: NuClassification(X, y, 0.6, kernel), svm.NuSVC(nu=0.6), y),
    "epsilon-regression": (lambda kernel: EpsilonRegression(X, t, 2, 0.2, kernel), svm.SVR(C=2, epsilon=0.2), t),
    "nu-regression": (lambda kernel: NuRegression(X, t, 2, 0.41, kernel), svm.NuSVR(C=2, nu=0.41), t),
    "one-class": (lambda kernel: OneClass(X, 0.31, kernel), svm.OneClassSVM(nu=0.31), None),
    "squared": (lambda kernel: SoftMargin(X, y, 2, kernel, loss="squared_hinge"), None, y),
}
every_model = pytest.mark.parametrize("model", MODELS)
both_kernels = pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])
every_route = pytest.mark.parametrize("route", ALL_ROUTES)


@every_model
@both_kernels
@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_primal_and_dual_agree(model, kernel, solver):
    problem = MODELS[model][0](kernel)
    report = cross_check(problem, solver)
    assert report.ok, report
    assert certify(problem, dual_coef=report.optimum.dual_coef, b=report.optimum.b).optimal
    assert len(report.optimum.kkt_table()) == 80


@pytest.mark.parametrize("model", list(MODELS)[:4])
@both_kernels
@every_route
def test_scikit_learn_at_a_tight_tolerance_finds_the_same(model, kernel, route):
    make, peer, targets = MODELS[model]
    peer.set_params(kernel="rbf" if isinstance(kernel, kernels.RBF) else "linear", gamma=0.5, tol=1e-10).fit(X, targets)
    solution = route(make(kernel))
    expected = getattr(peer, "decision_function", peer.predict)(X)
    assert_allclose(solution.decision_function(X), expected, atol=1e-4 * np.ptp(expected))
    assert list(solution.support) == sorted(peer.support_)
    assert_allclose(solution.dual_coef[peer.support_], peer.dual_coef_[0], atol=1e-2 * solution.alpha.max())


@both_kernels
@every_route
def test_squared_hinge_is_the_hard_margin_with_a_ridge(kernel, route):
    solution = route(MODELS["squared"][0](kernel))
    hard = solve(HardMargin(kernel(X) + np.eye(80) / 4, y, kernels.Precomputed()))
    assert_allclose(solution.alpha, hard.alpha, atol=1e-9)
    assert_allclose(solution.slack, solution.alpha / 4, atol=1e-9)


@pytest.mark.parametrize("nu", [0.2, 0.5, 0.9, 1])
def test_nu_bounds_the_fractions_of_bounded_and_of_support_vectors(nu):
    kernel = kernels.RBF(0.5)
    for problem in NuClassification(X, y, nu, kernel), NuRegression(X, t, 0.1, nu, kernel), OneClass(X, nu, kernel):
        solution = solve(problem)
        assert solution.counts["bounded"] <= nu * 80 <= len(solution.support)


@both_kernels
def test_nu_solutions_are_the_plain_models_at_the_parameter_they_report(kernel):
    nu = solve(NuClassification(X, y, 0.61, kernel))
    plain = solve(SoftMargin(X, y, nu.C, kernel))
    assert_allclose(nu.alpha, plain.alpha, atol=1e-8)
    assert_allclose([nu.b, *nu.slack, *nu.mu], [plain.b, *plain.slack, *plain.mu], atol=1e-8)
    nu = solve(NuRegression(X, t, 2, 0.41, kernel))
    assert_allclose(nu.decision, solve(EpsilonRegression(X, t, 2, nu.epsilon, kernel)).decision, atol=1e-8)


@every_route
def test_two_points_in_a_tube(route):
    # The flattest line within ½ of (0, 0) and (2, 3) passes through (0, ½) and (2, 2½).
    problem = EpsilonRegression([[0], [2]], [0, 3], C=10, epsilon=0.5)
    solution = route(problem)
    assert_allclose([*solution.w, solution.b, *solution.dual_coef], [1, 0.5, -0.5, 0.5])
    assert list(solution.kkt_table().place) == ["on the tube"] * 2
    assert solve_exactly(problem).dual_coef == (-0.5, 0.5)


@every_route
def test_a_tube_that_holds_everything_leaves_b_free(route):
    solution = route(EpsilonRegression([[0], [2]], [0, 3], epsilon=2))
    assert (solution.objective, solution.b_interval, solution.margin_width) == (0, (1, 2), np.inf)
    assert "any in [1, 2]" in repr(solution)


@every_route
def test_one_class_offset_need_not_be_unique(route):
    # α = (1, 0) and w = 1, so every ρ from 1 to 3 is optimal.
    solution = route(OneClass([[1], [3]], nu=0.5))
    assert_allclose(solution.b_interval, (-3, -1))
    assert list(solution.predict([[1], [3]])) == [-1, 1]


def test_infeasible_nu_names_the_largest_feasible_one():
    with pytest.raises(InputError, match=r"infeasible.*nu ≤ 0\.666667"):
        NuClassification(*THREE, nu=0.7)
    assert solve(NuClassification(*THREE, nu=2 / 3)).categories[2] == "bounded"


@every_route
def test_zero_margin_is_explained(route):
    with pytest.raises(InputError, match=r"margin is zero.*raise nu"):
        route(NuClassification(X, y, nu=0.05))
    with pytest.raises(InputError, match=r"margin is zero.*origin"):
        route(OneClass(X - X.mean(axis=0)))


@pytest.mark.parametrize("solver", ["smo", "newton"])
def test_with_one_point_repeated_the_tube_spans_the_quartiles(solver):
    solution = solve(NuRegression(np.ones((802, 1)), np.arange(802), nu=0.5), solver)
    assert (solution.b, solution.epsilon, solution.finished_by) == (400.5, 200.5, "polish")


@every_route
def test_copies_with_both_labels_leave_even_rbf_no_margin(route):
    points = np.vstack([np.zeros((20, 3)), X[:10]])
    with pytest.raises(InputError, match="margin is zero"):
        route(NuClassification(points, y[:30], 0.3, kernels.RBF()))


def test_indefinite_one_class_has_a_kkt_point():
    solution = solve(OneClass(X - X.mean(axis=0), kernel=kernels.Sigmoid(1, 0)), allow_indefinite=True)
    assert not solution.certificate.violations and solution.alpha.sum() == pytest.approx(40)
