"""The engines at sizes where working sets, shrinking and merging come into play."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import svmqp
from svmqp import SoftMargin, certify, kernels, solve
from svmqp.qp.working_set import WorkingSet
from svmqp.solvers import kernel_engine
from tests.routes import blobs

X, y = blobs(1500, 4, apart=2.5)
X[1000:], y[1000:1400] = X[:500], y[:400]
X, t = X + 3, np.sin(X[:, 0]) + X[:, 1]
weights = np.random.default_rng(0).integers(0, 3, 1500)
MODELS = {
    "soft": lambda kernel: SoftMargin(X, y, 3, kernel, weights),
    "squared": lambda kernel: SoftMargin(X, y, 3, kernel, weights, "squared_hinge"),
    "hard": lambda kernel: svmqp.HardMargin(X, X[:, 0] > 3, kernel, np.abs(X[:, 0] - 3) > 0.05),
    "nu": lambda kernel: svmqp.NuClassification(X, y, 0.5, kernel, weights),
    "epsilon": lambda kernel: svmqp.EpsilonRegression(X, t, 1, 0.1, kernel, weights),
    "nu-regression": lambda kernel: svmqp.NuRegression(X, t, 1, 0.3, kernel),
    "one-class": lambda kernel: svmqp.OneClass(X, 0.2, kernel),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.1)], ids=["linear", "rbf"])
def test_engines_agree_and_pass_a_fresh_certificate(model, kernel):
    problem = MODELS[model](kernel)
    smo, newton = solve(problem, "smo"), solve(problem, "newton")
    assert smo.objective == pytest.approx(newton.objective, rel=2e-9)
    assert_allclose(smo.decision_function(X), newton.decision, atol=1e-6 * np.ptp(newton.decision))
    for solution in (smo, newton):
        assert solution.finished_by in ("polish", "rational")
        assert certify(problem, dual_coef=solution.dual_coef).optimal


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.1)], ids=["linear", "rbf"])
def test_start_at_the_optimum_stays_there(model, kernel):
    first = solve(MODELS[model](kernel))
    assert solve(first.problem, start=first).objective == pytest.approx(first.objective, rel=2e-9)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.1)], ids=["linear", "rbf"])
def test_start_changes_nothing_but_the_time(kernel):
    problem, solution = MODELS["soft"](kernel), solve(MODELS["nu"](kernel))
    for C in (0.01, 0.02, 30, 0.5):
        solution = solve(problem.with_C(C), start=solution)
        assert solution.objective == pytest.approx(solve(problem.with_C(C)).objective, rel=2e-9)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(1)], ids=["linear", "rbf"])
def test_text_like_data_is_never_made_dense(kernel):
    # Dense, this would take 24 GB.
    rng = np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(3000), 20), (rng.pareto(0.3, 60_000) % 10**6).astype(int)
    words = sparse.csr_array((np.full(60_000, 0.1), (rows, columns)), shape=(3000, 10**6))
    labels = words[:, :50] @ rng.standard_normal(50) > 0
    solution = solve(SoftMargin(words, labels, kernel=kernel))
    assert solution.certificate.gap <= 1e-9
    assert_allclose(solution.decision_function(words[:40]), solution.decision[:40], atol=1e-9)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=["linear", "rbf"])
def test_wide_dense_data(kernel):
    problem = SoftMargin(*blobs(900, 1100, apart=4), kernel=kernel)
    solution = solve(problem)
    assert certify(problem, solution.alpha, solution.b).optimal


def test_a_rare_class_inside_the_other_leaves_w_at_zero():
    # Every point of the large class is then on the margin, and each of the 15 others pays 2C.
    rng = np.random.default_rng(0)
    solution = solve(SoftMargin(rng.standard_normal((1500, 1)), np.arange(1500) < 15, 1e-3, kernels.RBF(0.1)))
    assert (solution.objective, solution.b) == pytest.approx((0.03, -1), rel=1e-6)


def test_regression_that_interpolates_at_a_large_c():
    points, _ = blobs(800, 30)
    solution = solve(svmqp.EpsilonRegression(points, np.sin(points[:, 0]), 1e4, 0.1, kernels.RBF()))
    assert not solution.slack.any() and solution.counts["bounded"] == 0


def test_thousands_of_free_points_pass_a_fresh_certificate():
    problem = SoftMargin(*blobs(2500, 40), 100, kernels.RBF(0.05))
    solution = solve(problem)
    assert solution.counts["free"] > 2000
    assert certify(problem, solution.alpha, solution.b).optimal


def certified_afresh(solution):
    return certify(solution.problem, dual_coef=solution.dual_coef).optimal


@pytest.mark.parametrize("model", ["soft", "squared", "epsilon", "nu-regression"])
def test_a_large_c_is_reached_by_newton_steps(model):
    problem = MODELS[model](kernels.RBF(0.05)).with_C(2.0**13)
    if "y" in problem.row_fields:
        problem = problem._remade(y=problem.y + y)
    cold = solve(problem)
    warm = solve(problem.with_C(2.0**15), start=cold)
    assert certified_afresh(cold) and certified_afresh(warm)
    # SMO alone takes millions of steps.
    assert cold.raw.iterations < 500_000 and (model == "squared" or warm.raw.iterations < 1000)


def test_a_large_c_without_an_intercept():
    assert certified_afresh(solve(SoftMargin(X, y, 2.0**14, kernels.RBF(0.5), intercept=False)))


def test_labels_without_signal_in_two_dimensions():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((2000, 2))
    assert certified_afresh(solve(SoftMargin(points, rng.random(2000) < 0.1, kernel=kernels.RBF(0.2))))
    with pytest.raises(svmqp.InputError, match="margin is zero"):
        solve(svmqp.NuClassification(points, rng.random(2000) < 0.5, kernel=kernels.RBF(0.2)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [3, 300])
@pytest.mark.parametrize("by_factor", [True, False], ids=["one factor", "pair steps"])
def test_least_squares_gives_the_solution_of_its_linear_system(by_factor, C, intercept, monkeypatch):
    monkeypatch.setattr(kernel_engine, "EVEN_SIZE", 1000 if by_factor else 0)
    points, targets, kernel = X[:1000], t[:1000], kernels.RBF(0.25)
    found = solve(svmqp.LossRegression(points, targets, svmqp.losses.Squared(), C, kernel, intercept=intercept))
    system = np.pad(kernel(points) + np.eye(1000) / (2 * C), (0, int(intercept)), constant_values=1)
    system[1000:, 1000:] = 0
    coef = np.linalg.solve(system, np.pad(targets, (0, int(intercept))))[:1000]
    assert (found.raw.iterations <= 3) == by_factor
    assert_allclose(found.decision, targets - coef / (2 * C), atol=1e-8)


@pytest.mark.parametrize("kernel", [kernels.RBF(0.5), kernels.RBF(50), kernels.Polynomial(5, 0.02, 1)], ids=str)
@pytest.mark.parametrize(
    "loss", [svmqp.losses.Huber(0.1), svmqp.losses.SquaredHinge().mirrored() + svmqp.losses.Huber(1)], ids=str
)
def test_smooth_losses_with_bounds(loss, kernel):
    assert certified_afresh(solve(svmqp.LossRegression(X, t, loss, 3, kernel, weights), "smo"))


@pytest.mark.parametrize("by_factor", [True, False], ids=["one factor", "pair steps"])
def test_least_squares_with_outlying_targets(by_factor, monkeypatch):
    monkeypatch.setattr(kernel_engine, "EVEN_SIZE", 1000 if by_factor else 0)
    targets = np.where(np.arange(1000) % 400, t[:1000], 1e9)
    assert certified_afresh(solve(svmqp.LossRegression(X[:1000], targets, svmqp.losses.Squared(), 1, kernels.RBF(0.2))))


def test_tiny_weights_do_not_slow_a_smooth_loss():
    tiny, kernel = np.where(np.arange(1000) % 400, 1, 1e-30), kernels.RBF(0.2)
    found, without = (
        solve(SoftMargin(X[:1000], y[:1000], 1, kernel, w, "squared_hinge")) for w in (tiny, tiny.round())
    )
    assert_allclose(found.decision, without.decision, atol=1e-8)
    assert found.raw.objective == pytest.approx(without.objective, rel=1e-4)
    assert found.raw.iterations < 10 * 1000


def test_a_factor_by_tiles_is_the_cholesky_factor():
    from svmqp.gram.cholesky import cholesky

    K = kernels.RBF(1)(X[:1100])
    assert_allclose(np.tril(cholesky(K.copy(), np.ones(1100))), np.linalg.cholesky(K + np.eye(1100)), atol=1e-10)


@pytest.mark.parametrize("model", ["soft", "nu", "epsilon", "nu-regression", "one-class"])
def test_a_start_from_a_sample_changes_only_the_time(model, monkeypatch):
    problem, guesses = MODELS[model](kernels.RBF(0.02)), []
    problem = problem.with_C(0.02) if hasattr(problem, "C") else problem
    expected = solve(problem)
    monkeypatch.setattr(kernel_engine, "SAMPLE_FROM", 100)
    guess = kernel_engine._start_from_sample
    monkeypatch.setattr(kernel_engine, "_start_from_sample", lambda *a: guesses.append(guess(*a)) or guesses[0])
    assert_allclose(solve(problem).decision, expected.decision, atol=1e-7 * np.ptp(expected.decision))
    assert guesses[0] is not None


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Polynomial(2, coef0=1)], ids=str)
def test_smo_does_not_follow_a_ray_for_long(kernel):
    points, labels = blobs(900, 4)
    problem = svmqp.HardMargin(np.c_[points, points[:, 0] + points[:, 1]], labels, kernel)
    with pytest.raises(svmqp.NotSeparableError):
        solve(problem, "smo", max_iter=300_000)


def test_spread_weights_under_a_smooth_loss_take_few_factorisations(monkeypatch):
    steps, step = [], WorkingSet.descend
    monkeypatch.setattr(WorkingSet, "descend", lambda *arguments: steps.append(step(*arguments)))
    solution = solve(SoftMargin(X[:900], y[:900], 1, kernels.RBF(0.2), 0.95 ** np.arange(900), "squared_hinge"))
    # At the optimum αᵢ = 2·Cᵢ·ξᵢ, however small Cᵢ is.
    assert_allclose(solution.alpha / 0.95 ** np.arange(900), 2 * solution.slack, atol=1e-8)
    assert len(steps) < 10
