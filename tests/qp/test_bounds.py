"""The certificate's bounds and categories on cases whose optimum is known in closed form or in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp
from svmqp import NotCertifiedError, SoftMargin, certify, kernels, solve, solve_exactly
from svmqp.estimators import SVC, LinearSVC
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.qp.judging import _tighter_bounds
from tests.routes import ALL_ROUTES, THREE, blobs


def dyadic(rows, seed=0):
    """Points that read the same as decimals and as binary fractions."""
    X, y = blobs(rows, seed=seed)
    return np.round(X * 64) / 64, y


@pytest.mark.parametrize("route", ALL_ROUTES)
@pytest.mark.parametrize("C", [2.0**-10, 1, 2.0**20])
def test_the_bounds_enclose_the_exact_optimum_and_w(route, C):
    problem = SoftMargin(*dyadic(41), C)
    solution, exact = route(problem), solve_exactly(problem)
    certificate = solution.certificate
    assert certificate.dual_objective <= exact.objective <= certificate.primal_objective
    assert certificate.dual_objective <= solution.objective <= certificate.primal_objective
    error = sum((Fraction(found) - true) ** 2 for found, true in zip(solution.w, exact.w, strict=True))
    assert error <= certificate.w_error**2 * solution.w @ solution.w
    assert certificate.w_error <= 1e-3


@pytest.mark.parametrize("solver", ["smo", "newton", "clarabel"])
@pytest.mark.parametrize("steps", [0, 1, 3])
def test_an_early_stop_has_true_bounds(solver, steps):
    problem = SoftMargin(*dyadic(200), C=64)
    with pytest.raises(NotCertifiedError) as caught:
        solve(problem, solver, max_iter=steps)
    found, exact = caught.value.solution, solve_exactly(problem)
    assert found.certificate.dual_objective <= exact.objective <= found.certificate.primal_objective
    distance = np.linalg.norm(found.w - np.array(exact.w, float))
    assert found.certificate.w_error == np.inf or distance <= found.certificate.w_error * np.linalg.norm(found.w)
    wrong = np.flatnonzero(found.categories != exact.categories)
    assert set(wrong) <= set(found.undecided)
    assert list(found.kkt_table().query("undecided").index) == list(found.undecided)


def test_printed_bounds_are_rounded_outward():
    lines = repr(solve(SoftMargin(*THREE, C=0.125)).certificate).splitlines()
    upper, lower = (Fraction(line.split()[-1]) for line in lines[1:3])
    assert lower < Fraction(3, 16) < upper
    assert "certified, relative gap" in (shown := repr(solve(SoftMargin(*THREE)))) and "w within" in shown


@pytest.mark.parametrize("alpha", [[0.1, 0.1 + 1e-11], [0.1, 0.1]])
def test_a_multiplier_just_below_its_cap_fixes_b(alpha):
    # The sums make α₂ = 0.1, which is free, so f(1) = 0.1 + b = 1.
    problem = SoftMargin([[0], [1]], [-1, 1], C=0.1, sample_weight=[1, 1 + 1e-10])
    assert not certify(problem, alpha, b=-1).optimal
    assert certify(problem, alpha, b=0.9).optimal
    assert solve(problem).b == pytest.approx(0.9)


def test_multipliers_that_were_rounded_in_print_pass():
    problem = SoftMargin(*blobs(), C=1 / 3)
    assert certify(problem, solve(problem).alpha.round(13)).optimal


@pytest.mark.parametrize("C", [1e6, 1e8])
def test_near_copies_are_right_through_the_estimator(C):
    X, y = [[1], [1 + 1e-8], [1], [-1]], [1, 1, -1, -1]
    assert SVC(C=C, gamma=1).fit(X, y).decision_function([[0.2]]) == pytest.approx(0.29578, abs=1e-5)


def test_raw_timestamps_have_proven_categories_through_the_estimator():
    rng = np.random.default_rng(3)
    X = np.c_[1.42e9 + 31536000 * rng.integers(0, 8, 40), rng.normal(size=40)]
    y = X[:, 1] + rng.normal(size=40) > 0.3
    solution = solve(SoftMargin(X, y, kernel=kernels.RBF()))
    assert not svmqp.prove(solution).undecided
    assert sorted(SVC().fit(X, y).support_) == list(solution.support)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_face_proves_every_category_of_a_large_problem_with_copies(kernel, loss):
    X, y = blobs(3000, apart=3)
    solution = solve(SoftMargin(np.vstack([X, X[:1500]]), np.append(y, y[:1500]), kernel=kernel, loss=loss))
    assert not len(solution.undecided)
    assert "undecided" not in solution.kkt_table()


def test_a_tie_in_a_large_problem_is_undecided():
    # Rows 0 and 1 give w = (1, 0), and put row 2 on the margin with α = 0.
    far = np.random.default_rng(0).uniform(2, 3, (4500, 2))
    solution = solve(svmqp.HardMargin(np.vstack([[[-1, 0], [1, 0], [1, 1]], far]), [-1] + [1] * 4502))
    assert list(solution.undecided) == [2]


def test_an_optimal_w_of_zero_has_an_absolute_bound():
    # Each point has a positive row and two negative ones, so f = −1 is optimal.
    X = np.random.default_rng(0).normal(size=(1500, 5)).repeat(3, axis=0)
    solution = solve(SoftMargin(X, [1, -1, -1] * 1500))
    assert_allclose(solution.decision, -1, atol=1e-9)
    assert "w is 0 to within" in solution.certificate.notes[0]


@pytest.mark.parametrize("name", ["adult", "web"])
@pytest.mark.parametrize("C", [1e4, 1e6])
def test_a_large_c_on_binary_features_is_certified(shared, name, C):
    data = np.load(shared / f"{name}.npz")
    (certificate,) = LinearSVC(C=C).fit(data["X"].astype(float), data["y"]).certificates_
    assert certificate.optimal and certificate.w_error <= 1e-3


def test_a_tiny_margin_of_a_nu_model_is_certified(mixture):
    rows = np.random.default_rng(0).permutation(200)[:160]
    solution = solve(svmqp.NuClassification(mixture["X"][rows], mixture["y"][rows], 0.2, kernels.RBF()))
    assert solution.counts["bounded"] <= 0.2 * 160 <= len(solution.support)


@pytest.mark.parametrize("seed", range(5))
def test_rows_on_the_boundary_stay_inliers_after_finishing_in_higher_precision(seed):
    X = np.random.default_rng(seed).normal(size=(30, 8))
    X = np.vstack([X, X + 1e-14])
    solution = solve(svmqp.OneClass(X, 0.21, kernels.RBF(0.1)))
    assert solution.certificate.basis == "ball arithmetic"
    assert (solution.predict(X)[solution.categories == "free"] == 1).all()


def test_free_rows_are_charged_their_alpha_and_not_a_large_C(monkeypatch):
    """K is the identity to 60 digits, so every α is 1. The pass in double-double would take ten times as long."""
    monkeypatch.delattr(KernelIterate, "precise_claim")
    monkeypatch.delattr(Iterate, "precise_claim")
    X, y = np.random.default_rng(0).normal(size=(1000, 40)), np.resize([1, -1], 1000)
    certificate = solve(SoftMargin(X, y, 900, kernels.RBF(16))).certificate
    assert certificate.optimal
    assert certificate.dual_objective <= 500 <= certificate.primal_objective


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("C", [0.25, 4, 64])
def test_each_tightening_holds_for_an_answer_that_is_slightly_off(seed, C):
    problem = SoftMargin(*dyadic(41, seed), C)
    dual, exact, rng = problem.standard_dual, solve_exactly(problem), np.random.default_rng(seed)
    beta = np.array(exact.dual_coef, float)
    beta *= 1 + 1e-9 * rng.normal(size=41) * dual.is_free(beta)
    iterate = iterate_at(dual, beta)
    offsets = iterate.offsets(np.zeros(41)) + 1e-8 * rng.normal()
    error = np.linalg.norm(iterate.weights - np.array(exact.w, float))
    with np.errstate(all="ignore"):
        for _, bounds in _tighter_bounds(iterate, offsets, iterate.claim(offsets)):
            assert bounds.lower[0] <= exact.objective <= bounds.upper[0]
            assert error <= bounds.w_distance[0] < 0.01
